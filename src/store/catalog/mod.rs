//! The catalog: definitions, and where each lane's messages lie, as of the last checkpoint.

mod sled;

pub use self::sled::SledCatalog;
use super::error::Result;
use crate::model::{Changes, Cursor, Head, Item, ItemKey, Malformed, put_encoded, take_encoded};

/// A key, with the value to put there or none to delete it.
pub type Write = (Vec<u8>, Option<Vec<u8>>);

/// An ordered store of keys and values.
pub trait Catalog: Send {
    /// Visits every value in order of keys.
    fn scan(&self, visit: &mut dyn FnMut(&[u8]) -> Result<(), Malformed>) -> Result<()>;
    /// Makes all of the writes or, in a crash, none.
    fn write(&mut self, batch: Vec<Write>) -> Result<()>;
    #[track_caller]
    fn sync(&mut self) -> Result<()>;
}

fn encode(value: &impl serde::Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    put_encoded(&mut bytes, value);
    bytes
}

/// Visits every item. An encoded key starts with its kind, so each comes after those that it refers to.
pub fn load(catalog: &dyn Catalog, mut visit: impl FnMut(Item) -> Result<(), Malformed>) -> Result<()> {
    catalog.scan(&mut |value| visit(take_encoded(&mut Cursor(value))?))
}

#[track_caller]
pub fn commit(catalog: &mut dyn Catalog, head: Head, changes: &Changes) -> Result<()> {
    let head = Some(Item::Head(head));
    let items = changes.iter().chain([(&ItemKey::Head, &head)]);
    catalog.write(items.map(|(key, item)| (encode(key), item.as_ref().map(encode))).collect())?;
    catalog.sync()
}
