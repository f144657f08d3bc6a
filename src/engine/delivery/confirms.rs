//! The confirms that a channel owes. They go out in order, so `multiple` never covers an unsynced publish.

use std::collections::VecDeque;

use crate::model::{EventKind, Index, PublishTag};

#[derive(Default)]
pub struct Confirms {
    published: PublishTag,
    confirmed: PublishTag,
    /// The publishes up to each tag are safe once its index has committed. Both only grow.
    owed: VecDeque<(Index, PublishTag)>,
}

impl Confirms {
    #[inline]
    pub fn published(&mut self, safe_at: Index) {
        self.published = self.published + 1;
        match self.owed.back_mut() {
            Some((index, tag)) if *index >= safe_at => *tag = self.published,
            _ => self.owed.push_back((safe_at, self.published)),
        }
    }

    #[inline]
    pub fn awaited(&self) -> Option<Index> {
        self.owed.front().map(|(index, _)| *index)
    }

    /// One confirm for all that is safe now.
    pub fn due(&mut self, committed: Index) -> Option<EventKind> {
        let safe = self.owed.partition_point(|(index, _)| *index <= committed);
        let (_, tag) = self.owed.drain(..safe).next_back()?;
        let multiple = tag > self.confirmed + 1;
        self.confirmed = tag;
        Some(EventKind::Confirmed { tag, multiple })
    }
}
