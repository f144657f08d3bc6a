//! What a checkpoint hands to the store, and what recovery hands back.
//!
//! The serializable types are stored: see `docs/storage.md` before changing one.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    Append, Bits, Condemned, Counts, Cursor, Definition, DefinitionKey, Extent, Index, LaneId, Load,
    Malformed, Members, Message, Name, Pack, Page, PartitionState, Position, Progress, QueueId, Record,
    Rests, RunId, RunInfo, Segment, Sequence, Timestamp, put_encoded, take_encoded,
};

/// The engine's state after one batch of the journal, as a difference from the checkpoint before.
#[derive(Debug)]
pub struct Checkpoint {
    pub head: Head,
    /// The run to write, unless `pages` is empty.
    pub run: RunId,
    /// The messages that were in the write buffer, in order of lanes, and their sum.
    pub pages: Vec<Arc<Page>>,
    pub load: Load,
    /// Those of streams.
    pub appends: Vec<Append>,
    pub changes: Changes,
}

/// What a checkpoint has written.
#[derive(Debug, Default)]
pub struct Written {
    /// Its run, if it had one, and the segments that have grown.
    pub runs: Vec<RunInfo>,
    pub bytes: u64,
}

/// Changes to the catalog, in order. They are kept encoded, which takes a tenth of the memory.
#[derive(Debug, Default)]
pub struct Changes(Vec<u8>);

#[derive(Debug, Serialize, Deserialize)]
pub enum Change {
    Put(Item),
    Delete(ItemKey),
}

impl Change {
    pub fn key(&self) -> ItemKey {
        match self {
            Self::Put(item) => item.key(),
            Self::Delete(key) => key.clone(),
        }
    }
}

impl Changes {
    pub fn put(&mut self, item: Item) {
        put_encoded(&mut self.0, &Change::Put(item));
    }

    pub fn delete(&mut self, key: ItemKey) {
        put_encoded(&mut self.0, &Change::Delete(key));
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// Each change with its position, from which [`at`](Self::at) gives it again.
    pub fn iter(&self) -> impl Iterator<Item = (usize, Change)> {
        let mut input = Cursor(&self.0);
        std::iter::from_fn(move || {
            let position = self.0.len() - input.0.len();
            (!input.0.is_empty()).then(|| (position, decode(&mut input)))
        })
    }

    pub fn at(&self, position: usize) -> Change {
        decode(&mut Cursor(&self.0[position..]))
    }
}

fn decode(input: &mut Cursor<'_>) -> Change {
    take_encoded(input).expect("changes never leave memory")
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Head {
    /// The last batch of the journal that the checkpoint includes.
    pub index: Index,
    pub term: u64,
    pub time: Timestamp,
    /// Every deadline of a message's own before this has been dealt with.
    pub deadlines_met: Timestamp,
    pub next_queue: QueueId,
    pub next_run: RunId,
    /// The broker stopped cleanly here: nothing was delivered or journalled afterwards.
    pub sealed: bool,
}

impl Head {
    pub fn position(&self) -> Position {
        Position { term: self.term, index: self.index }
    }
}

/// Identifies an [`Item`]. Whatever an item refers to sorts before it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ItemKey {
    Head,
    Definition(DefinitionKey),
    Run(RunId),
    /// With the end of its sequences.
    Extent(LaneId, RunId, Sequence),
    Lane(LaneId),
    Segment(RunId),
    Partition(LaneId),
    Progress(LaneId, Name),
    Members,
    Pack(u64),
}

/// One value in the catalog.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Item {
    Head(Head),
    Definition(Definition),
    Run(RunInfo),
    /// Its load is that of the durable messages.
    Extent(LaneId, Extent),
    Lane(LaneId, LaneState),
    Segment(Segment),
    Partition(LaneId, PartitionState),
    /// With the name of its group.
    Progress(LaneId, Name, Progress),
    /// As in [`Stamp`](super::Stamp).
    Members(Position, Members),
    /// With its number.
    Pack(u64, Pack),
}

impl Item {
    pub fn key(&self) -> ItemKey {
        match self {
            Self::Head(_) => ItemKey::Head,
            Self::Definition(definition) => ItemKey::Definition(definition.key()),
            Self::Run(run) => ItemKey::Run(run.id),
            Self::Extent(lane, extent) => ItemKey::Extent(*lane, extent.run, extent.sequences.end),
            Self::Lane(lane, _) => ItemKey::Lane(*lane),
            Self::Segment(segment) => ItemKey::Segment(segment.run),
            Self::Partition(lane, _) => ItemKey::Partition(*lane),
            Self::Progress(lane, group, _) => ItemKey::Progress(*lane, group.clone()),
            Self::Members(..) => ItemKey::Members,
            Self::Pack(number, _) => ItemKey::Pack(*number),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LaneState {
    pub next: Sequence,
    /// Every message below this may have been delivered.
    pub delivered_below: Sequence,
    /// As in [`Horizon`](super::Horizon).
    pub expired_before: (Timestamp, Sequence),
    /// When the message that was last seen at the front arrived, or zero if that is not known.
    pub front_arrived: Timestamp,
    /// The durable messages, exactly.
    pub load: Load,
    /// Newer loads for the extents with these ends. Expiry thins all of a backlog's extents at once, and
    /// this spares each an item of its own.
    pub thinned: Vec<(Sequence, Load)>,
    /// How often each message has been requeued.
    pub requeues: Counts,
    pub condemned: Vec<(Sequence, Condemned)>,
    /// The messages that wait to be retried, and until when.
    pub rests: Rests,
    /// Those below `delivered_below` that were passed over for a busy key. Only a seal stores any.
    pub unseen: Bits,
}

/// What the store fills as it opens. An error means that the stored state contradicts itself.
pub trait Recover {
    /// Takes one item of the catalog. Each comes after those that it refers to.
    fn restore(&mut self, item: Item) -> Result<(), Malformed>;

    /// Takes one record from the journal, with the message that follows an `Enqueue`.
    fn apply(&mut self, record: Record<'_>, message: Option<Message>) -> Result<(), Malformed>;

    /// Takes a batch from the journal.
    fn apply_all(&mut self, records: &[u8]) -> Result<(), Malformed> {
        let mut input = Cursor(records);
        while !input.0.is_empty() {
            let (record, message) = Record::read(&mut input)?;
            self.apply(record, message)?;
        }
        Ok(())
    }

    /// Ends recovery after the batch `last`, and returns the runs that are still needed, in order.
    fn recovered(&mut self, last: Index, sealed: bool) -> Vec<RunInfo>;
}
