//! The confirms that a channel owes. They go out in order, so `multiple` never covers an unsynced publish.

use std::collections::VecDeque;
use std::mem;

use crate::model::{EventKind, Index, PublishTag};

/// The entries that a channel keeps room for while it owes nothing.
const IDLE_ROOM: usize = 8;

/// What became of a publish.
#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    /// No queue turned it away.
    pub accepted: bool,
    /// Its publisher may know once this has committed.
    pub safe_at: Index,
}

#[derive(Default)]
pub struct Confirms {
    published: PublishTag,
    confirmed: PublishTag,
    /// The most publishes unconfirmed at once, since there were last none, and in the burst before that.
    peak: u64,
    last_peak: u64,
    /// Each outcome is that of the publishes up to its tag.
    owed: VecDeque<(Outcome, PublishTag)>,
}

impl Confirms {
    /// Returns whether the publisher may now be waiting: it has as many under way as it has had of late.
    #[inline]
    pub fn published(&mut self, outcome: Outcome) -> bool {
        self.published = self.published + 1;
        match self.owed.back_mut() {
            Some((last, tag)) if last.accepted == outcome.accepted && last.safe_at >= outcome.safe_at => {
                *tag = self.published
            }
            _ => self.owed.push_back((outcome, self.published)),
        }
        let under_way = self.unconfirmed();
        self.peak = self.peak.max(under_way);
        under_way >= self.peak.max(self.last_peak)
    }

    #[inline]
    pub fn awaited(&self) -> Option<Index> {
        self.owed.front().map(|(outcome, _)| outcome.safe_at)
    }

    pub fn unconfirmed(&self) -> u64 {
        self.published.0 - self.confirmed.0
    }

    /// One confirm for the next publishes that are safe and had the same outcome, and how many it accepts.
    pub fn due(&mut self, committed: Index) -> Option<(EventKind, u64)> {
        let (Outcome { accepted, .. }, mut tag) =
            self.owed.pop_front_if(|(next, _)| next.safe_at <= committed)?;
        while let Some((_, later)) =
            self.owed.pop_front_if(|(next, _)| next.safe_at <= committed && next.accepted == accepted)
        {
            tag = later;
        }
        if self.owed.is_empty() {
            self.owed.shrink_to(IDLE_ROOM);
            self.last_peak = mem::take(&mut self.peak);
        }
        let count = tag.0 - self.confirmed.0;
        self.confirmed = tag;
        Some((EventKind::Confirmed { tag, multiple: count > 1, accepted }, if accepted { count } else { 0 }))
    }
}
