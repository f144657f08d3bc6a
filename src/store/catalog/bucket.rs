//! Which items share a key in the catalog. All of this is stored, the divisors too: see `docs/storage.md` before changing it.

use serde::Serialize;

use super::encode;
use crate::model::{Binding, DefinitionKey, ItemKey};

/// Encoded, it starts with its kind. So each item is scanned after those that it refers to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Bucket {
    Head,
    Entities(u32),
    Exchanges(u32),
    Queues(u64),
    Bindings(u32),
    Runs(u64),
    Extents(u64, u64),
    Lanes(u64),
    Segments(u64),
    Partitions(u64),
    Groups(u64, u32),
    /// The sum of the checksums of all the others. sled drops what it finds damaged without a word.
    Sum,
    /// Its number is big-endian, so that they are scanned in order.
    Pack([u8; 8]),
}

impl Bucket {
    pub fn of(key: &ItemKey) -> Self {
        match key {
            ItemKey::Head | ItemKey::Members => Self::Head,
            ItemKey::Definition(DefinitionKey::Entity(key)) => {
                Self::Entities(crc32fast::hash(&encode(key)) % 1024)
            }
            ItemKey::Definition(DefinitionKey::Exchange(vhost, name)) => {
                Self::Exchanges(crc32fast::hash(&encode(&(vhost, stem(name)))) % 1024)
            }
            ItemKey::Definition(DefinitionKey::Queue(id)) => Self::Queues(id.0 / 64),
            ItemKey::Definition(DefinitionKey::Binding(
                vhost,
                Binding { source, destination, key, arguments },
            )) => {
                let family = (vhost, stem(source), stem(destination.name()), stem(key), arguments);
                Self::Bindings(crc32fast::hash(&encode(&family)) % 4096)
            }
            ItemKey::Pack(number) => Self::Pack(number.to_be_bytes()),
            ItemKey::Run(run) => Self::Runs(run.0 / 64),
            ItemKey::Extent(lane, run, _) => Self::Extents(run.0, lane.queue().0 / 256),
            ItemKey::Lane(lane) => Self::Lanes(lane.queue().0 / 64),
            ItemKey::Segment(run) => Self::Segments(run.number() / 64),
            ItemKey::Partition(lane) => Self::Partitions(lane.queue().0),
            ItemKey::Progress(lane, group) => {
                Self::Groups(lane.queue().0, crc32fast::hash(group.as_bytes()) % 1024)
            }
        }
    }
}

/// Names that are made together often differ only in their last digits.
fn stem(name: &str) -> &[u8] {
    let digits = name.bytes().rev().take(2).take_while(u8::is_ascii_digit).count();
    &name.as_bytes()[..name.len() - digits]
}

pub fn holds_definitions(key: &[u8]) -> bool {
    (encode(&Bucket::Entities(0))..encode(&Bucket::Runs(0))).contains(&key.to_vec())
}
