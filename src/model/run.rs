//! Runs as the engine sees them: what a lane has in one, reading it back, and merging what is left.
//!
//! The serializable types are stored: see `docs/storage.md` before changing one.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{ConnectionId, LaneId, Marks, Message, Place, Queued, RunId, SegmentFile, Sequence, Timestamp};

/// From this size a run stores a message once, however many queues hold it.
pub const SHARED_FROM: usize = 8 << 10;

/// A number of messages, and the sum of their body sizes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Load {
    pub count: u64,
    pub bytes: u64,
}

impl Load {
    #[inline]
    pub fn of(body_size: u32) -> Self {
        Self { count: 1, bytes: body_size.into() }
    }

    #[inline]
    pub fn add(&mut self, other: Self) {
        self.count = self.count.saturating_add(other.count);
        self.bytes = self.bytes.saturating_add(other.bytes);
    }

    /// Takes away as much of `other` as there is, and returns that.
    #[inline]
    pub fn subtract(&mut self, other: Self) -> Self {
        let taken = Self { count: other.count.min(self.count), bytes: other.bytes.min(self.bytes) };
        (self.count, self.bytes) = (self.count - taken.count, self.bytes - taken.bytes);
        taken
    }

    /// About the memory that these messages would take.
    #[inline]
    pub fn weight(self) -> u64 {
        self.bytes.saturating_add(self.count.saturating_mul(128))
    }

    /// At most `count` of these messages, supposing that they are all of one size.
    #[inline]
    pub fn share(self, count: u64) -> Self {
        if count >= self.count { self } else { Self { count, bytes: self.bytes / self.count * count } }
    }
}

/// What a run was written with.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunInfo {
    pub id: RunId,
    /// Of its file.
    pub size: u64,
    pub load: Load,
    /// The first and the last of its messages' own deadlines.
    pub deadlines: Option<(Timestamp, Timestamp)>,
}

/// The messages that one lane has in one run. Some of its sequences may have none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Extent {
    pub run: RunId,
    /// The start moves up as messages are settled. The end stays.
    pub sequences: Range<Sequence>,
    /// What has been settled behind a message that has not.
    pub holes: Marks,
    /// The messages that are left. The count is never too low, and the bytes are an estimate.
    pub load: Load,
}

impl Extent {
    pub fn contains(&self, sequence: Sequence) -> bool {
        self.sequences.contains(&sequence) && !self.holes.contains(sequence)
    }
}

/// Tells which of a lane's stored messages are gone although no hole marks them. Holes for these would lie
/// all through a backlog, and take memory in proportion to it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Horizon {
    /// Every message whose own deadline and sequence sort before this is gone, unless it is condemned.
    pub expired_before: (Timestamp, Sequence),
    /// The transient messages before this went with a restart.
    pub restarted_at: Sequence,
}

impl Horizon {
    #[inline]
    pub fn hides(&self, sequence: Sequence, deadline: Option<Timestamp>, persistent: bool) -> bool {
        deadline.is_some_and(|deadline| (deadline, sequence) < self.expired_before)
            || !persistent && sequence < self.restarted_at
    }
}

/// All the messages that a run has for some sequences of a lane, in order.
#[derive(Debug, PartialEq)]
pub struct Page {
    pub lane: LaneId,
    pub sequences: Range<Sequence>,
    pub messages: Vec<(Sequence, Queued)>,
}

/// When a message's own time to live ends or it falls due, with all that it takes to drop the message unread.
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
        queued.deadline(place.lane).map(|at| Self {
            at,
            place,
            body_size: message.body_size(),
            persistent: message.is_persistent(),
        })
    }
}

impl Page {
    /// Its messages at these sequences.
    pub fn within(&self, range: &Range<Sequence>) -> &[(Sequence, Queued)] {
        let before = |sequence| self.messages.partition_point(|(other, _)| *other < sequence);
        &self.messages[before(range.start)..before(range.end)]
    }

    pub fn deadlines(&self) -> impl Iterator<Item = Deadline> {
        let place = |sequence| Place { lane: self.lane, sequence };
        self.messages.iter().filter_map(move |(sequence, queued)| Deadline::of(place(*sequence), queued))
    }
}

/// Something that the engine needs from a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Read {
    /// A page that starts at a place, and ends at a sequence if not sooner.
    Page { run: RunId, from: Place, end: Sequence },
    /// The block of this number, or a later one if all of its deadlines are before `from`.
    Deadlines { run: RunId, block: usize, from: Timestamp },
    /// A page of about so many bytes that starts at a place. The file holds the offsets before `end`.
    Segment { file: SegmentFile, from: Place, end: Sequence, bytes: u64 },
    /// The first offset in the file that arrived at the search's time or later, or else `end`.
    Offset { file: SegmentFile, search: Search, end: Sequence },
}

/// A client's question about where a partition was at some time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Search {
    pub by: ConnectionId,
    pub lane: LaneId,
    pub time: Timestamp,
}

impl Read {
    pub fn run(self) -> RunId {
        match self {
            Self::Page { run, .. } | Self::Deadlines { run, .. } => run,
            Self::Segment { file, .. } | Self::Offset { file, .. } => file.run,
        }
    }

    /// Where its page starts, if it is for one.
    pub fn page(self) -> Option<Place> {
        match self {
            Self::Page { from, .. } | Self::Segment { from, .. } => Some(from),
            Self::Deadlines { .. } | Self::Offset { .. } => None,
        }
    }
}

/// The answer to a [`Read`].
#[derive(Debug, PartialEq)]
pub enum Loaded {
    Page(Page),
    /// `next` is the first deadline and the number of the following block, if there is one.
    Deadlines {
        run: RunId,
        /// A small message that falls due comes with its deadline.
        deadlines: Vec<(Deadline, Option<Message>)>,
        next: Option<(Timestamp, usize)>,
    },
    Offset(Search, Sequence),
}

/// Copies what is left of some extents to a new run.
#[derive(Debug)]
pub struct Merge {
    pub run: RunId,
    pub load: Load,
    pub parts: Vec<MergePart>,
}

#[derive(Debug)]
pub struct MergePart {
    pub lane: LaneId,
    pub extent: Extent,
    pub horizon: Horizon,
    /// In order.
    pub condemned: Vec<Sequence>,
}

impl MergePart {
    pub fn keeps(&self, sequence: Sequence, queued: &Queued) -> bool {
        !self.horizon.hides(sequence, queued.deadline(self.lane), queued.message.is_persistent())
            || self.condemned.binary_search(&sequence).is_ok()
    }
}
