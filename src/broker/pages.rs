//! Long listings, a page at a time, so that neither the engine nor the caller holds one whole.

use super::{Broker, CallError};
use crate::model::{Call, Listing, Lookup, Name, Query, RefusalKind, Reply};

impl Broker {
    /// Gives `take` each page from `query` on. A listing ends early if its virtual host is deleted.
    pub async fn each_page(&self, mut query: Query, mut take: impl FnMut(Listing)) -> Result<(), CallError> {
        let mut link = self.connect();
        loop {
            let page = match link.call(Call::List(query.clone())).await {
                Ok(Reply::Listing(page)) => page,
                Ok(other) => unreachable!("{other:?} does not answer a query"),
                Err(CallError::Refused(refusal)) if refusal.kind() == RefusalKind::NotFound => return Ok(()),
                Err(error) => return Err(error),
            };
            let next = following(query, &page);
            take(page);
            let Some(next) = next else { return Ok(()) };
            query = next;
        }
    }
}

/// The query for the page after `page`, unless that was the last.
pub fn following(query: Query, page: &Listing) -> Option<Query> {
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
        (Query::In(vhost, Lookup::Bindings { filter, .. }), Listing::Bindings(page)) => {
            Query::In(vhost, Lookup::Bindings { filter, after: Some(page.last()?.clone()) })
        }
        _ => return None,
    })
}
