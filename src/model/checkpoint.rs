//! What a checkpoint hands to the store, and what the engine reads back from it.
//!
//! The serializable types are stored: see `docs/storage.md` before changing one.

use std::collections::BTreeMap;
use std::sync::Arc;

use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use super::{
    Condemned, Definition, DefinitionKey, Index, LaneId, Malformed, Message, Place, QueueId, Queued, Record,
    RunId, Sequence, Timestamp,
};

/// From this size a run stores a message once, however many queues hold it.
pub const SHARED_FROM: usize = 8 << 10;

/// The engine's state after one journal entry, as a difference from the checkpoint before.
#[derive(Debug)]
pub struct Checkpoint {
    pub head: Head,
    /// The run to write, unless `pages` is empty.
    pub run: RunId,
    /// The messages that were in the write buffer, in order of lanes.
    pub pages: Vec<Arc<Page>>,
    pub changes: Changes,
}

/// Catalog items to put, or to delete where there is none.
pub type Changes = BTreeMap<ItemKey, Option<Item>>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Head {
    /// The last journal entry that the checkpoint includes.
    pub index: Index,
    pub time: Timestamp,
    pub next_queue: QueueId,
    pub next_run: RunId,
    /// The broker stopped cleanly here: nothing was delivered or journalled afterwards.
    pub sealed: bool,
}

/// Identifies an [`Item`]. Whatever an item refers to sorts before it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ItemKey {
    Head,
    Definition(DefinitionKey),
    Lane(LaneId),
    Extent(LaneId, RunId),
}

/// One value in the catalog.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Item {
    Head(Head),
    Definition(Definition),
    Lane(LaneId, LaneState),
    Extent(LaneId, Extent),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LaneState {
    pub next: Sequence,
    /// Every message below this may have been delivered.
    pub delivered_below: Sequence,
    /// The sum of the body sizes of the durable messages.
    pub bytes: u64,
    /// How often each message has been requeued, if at all.
    pub requeues: BTreeMap<Sequence, u32>,
    pub condemned: BTreeMap<Sequence, Condemned>,
}

/// The unsettled messages that one lane has in one run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Extent {
    pub run: RunId,
    pub first: Sequence,
    /// Sequences, less `first`.
    pub alive: RoaringBitmap,
}

/// Some neighbouring messages of a lane, in order. Never empty.
#[derive(Debug, PartialEq)]
pub struct Page {
    pub lane: LaneId,
    pub messages: Vec<(Sequence, Queued)>,
}

/// When a message's own time to live ends, with all that it takes to drop the message unread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Deadline {
    pub at: Timestamp,
    pub place: Place,
    pub body_size: u32,
    pub persistent: bool,
}

impl Deadline {
    #[inline]
    pub fn of(place: Place, queued: &Queued) -> Option<Self> {
        let message = &queued.message;
        queued.deadline().map(|at| Self {
            at,
            place,
            body_size: message.body_size(),
            persistent: message.is_persistent(),
        })
    }
}

/// Something that the engine needs from a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Read {
    /// A page that starts with this message.
    Page(RunId, Place),
    /// The block of this number, from 0, of the run's deadlines.
    Deadlines(RunId, usize),
}

impl Read {
    pub fn run(self) -> RunId {
        let (Self::Page(run, _) | Self::Deadlines(run, _)) = self;
        run
    }
}

/// The answer to a [`Read`].
#[derive(Debug, PartialEq)]
pub enum Loaded {
    Page(Page),
    /// `next` is the first deadline of the following block, if there is one.
    Deadlines {
        run: RunId,
        block: usize,
        deadlines: Vec<Deadline>,
        next: Option<Timestamp>,
    },
}

/// What the store fills as it opens. An error means that the stored state contradicts itself.
pub trait Recover {
    /// Takes one item of the catalog. Each comes after those that it refers to.
    fn restore(&mut self, item: Item) -> Result<(), Malformed>;

    /// Takes one record from the journal, with the message that follows an `Enqueue`.
    fn apply(&mut self, record: Record<'_>, message: Option<Message>) -> Result<(), Malformed>;

    /// Ends recovery after the entry `last`, and returns the runs that are still needed, in order.
    fn recovered(&mut self, last: Index, sealed: bool) -> Vec<RunId>;
}
