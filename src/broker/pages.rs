//! Long listings, a page at a time, so that neither the engine nor the caller holds one whole.

use std::future::ready;

use futures_util::{Stream, TryStreamExt, stream};

use super::{Broker, CallError};
use crate::model::{Listing, Lookup, Name, Query, RefusalKind, Scan};

impl Broker {
    /// Each page from `first` on. A listing ends early if its virtual host is deleted.
    pub fn pages(&self, first: Query) -> impl Stream<Item = Result<Listing, CallError>> + use<> {
        stream::try_unfold((self.connect(), Some(first)), |(mut link, query)| async move {
            let Some(query) = query else { return Ok(None) };
            match link.list(query.clone()).await {
                Ok(page) => {
                    let next = following(query, &page);
                    Ok(Some((page, (link, next))))
                }
                Err(CallError::Refused(refusal)) if refusal.kind() == RefusalKind::NotFound => Ok(None),
                Err(error) => Err(error),
            }
        })
    }

    pub async fn each_page(&self, first: Query, take: impl FnMut(Listing)) -> Result<(), CallError> {
        self.pages(first).map_ok(take).try_for_each(|()| ready(Ok(()))).await
    }
}

/// The query for the page after `page`, unless that was the last.
fn following(query: Query, page: &Listing) -> Option<Query> {
    let name = |name: &Name| Some(name.clone());
    Some(match (query, page) {
        (Query::Entities { .. }, Listing::Entities(page)) => {
            Query::Entities { after: Some(page.last()?.key()) }
        }
        (Query::Vhosts { .. }, Listing::Vhosts(page)) => {
            Query::Vhosts { after: name(&page.last()?.vhost.name) }
        }
        (_, Listing::Connections(page)) => Query::Connections { after: Some(page.last()?.id) },
        (Query::In(vhost, Lookup::Exchanges { .. }), Listing::Exchanges(page)) => {
            Query::In(vhost, Lookup::Exchanges { after: name(&page.last()?.definition.name) })
        }
        (Query::In(vhost, _), Listing::Queues(page)) => {
            Query::In(vhost, Lookup::Queues { after: name(&page.last()?.definition.name) })
        }
        (Query::In(vhost, _), Listing::Streams(page)) => {
            Query::In(vhost, Lookup::Streams { after: name(&page.last()?.name) })
        }
        (Query::In(vhost, Lookup::Bindings { filter, .. }), Listing::Bindings(page)) => {
            Query::In(vhost, Lookup::Bindings { filter, after: Some(page.last()?.clone()) })
        }
        (Query::In(vhost, Lookup::Rows(scan)), Listing::Rows(page)) => {
            Query::In(vhost, Lookup::Rows(Scan { after: Some(page.last()?.key.clone()), ..scan }))
        }
        _ => return None,
    })
}
