//! The engine's listings as streams of pages, so that nobody holds more of a long one than they need.

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};

use super::error::Result;
use crate::broker::Broker;
use crate::model::{Listing, Lookup, Name, Query};

pub type Pages<T> = BoxStream<'static, Result<Vec<T>>>;

/// Something in the virtual host of this name.
pub struct In<T>(pub Name, pub T);

/// All that `first` lists, from where it starts. A virtual host that goes meanwhile has nothing more.
pub fn all<T: Send + 'static>(broker: &Broker, first: Query, items: fn(Listing) -> Vec<T>) -> Pages<T> {
    broker.pages(first).map_ok(items).err_into().boxed()
}

/// The same for each of `vhosts` in turn.
pub fn within<T: Send + 'static>(
    broker: &Broker,
    vhosts: Vec<Name>,
    first: Lookup,
    items: fn(Listing) -> Vec<T>,
) -> Pages<In<T>> {
    let broker = broker.clone();
    let pages_of = move |vhost: Name| {
        let pages = all(&broker, Query::In(vhost.clone(), first.clone()), items);
        map(pages, move |item| Some(In(vhost.clone(), item)))
    };
    stream::iter(vhosts).flat_map(pages_of).boxed()
}

/// Puts in each item's place the items that `change` makes of it.
pub fn map<T: 'static, I: IntoIterator>(
    pages: Pages<T>,
    change: impl Fn(T) -> I + Send + 'static,
) -> Pages<I::Item> {
    pages.map_ok(move |page| page.into_iter().flat_map(&change).collect()).boxed()
}

/// Pages of what is at hand.
pub fn of<T: Send + 'static>(items: Vec<T>) -> Pages<T> {
    const PAGE: usize = 256;
    stream::iter(items).chunks(PAGE).map(Ok).boxed()
}
