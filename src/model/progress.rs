//! How far a consumer group has come in a partition. It is stored: see `docs/storage.md` before changing it.

use serde::{Deserialize, Serialize};

use super::{Marks, Sequence};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// The first offset that has not been taken.
    pub next: Sequence,
    /// What has been taken and not settled. So an ack counts even while an earlier message has none.
    pub unsettled: Marks,
    /// After a crash, any message before this may have been delivered.
    pub doubted_below: Sequence,
}

impl Progress {
    pub fn at(next: Sequence) -> Self {
        Self { next, ..Self::default() }
    }

    /// The group's offset: all before it is settled.
    pub fn offset(&self) -> Sequence {
        self.unsettled.first().unwrap_or(self.next)
    }

    /// Takes all that is before `next`.
    pub fn take_up_to(&mut self, next: Sequence) {
        self.unsettled.insert(&(self.next..next));
        self.next = self.next.max(next);
    }

    /// Replays a [`Record::Advance`](super::Record::Advance).
    pub fn advance(&mut self, next: Sequence, settled: &Marks) {
        self.take_up_to(next);
        self.unsettled.subtract(settled);
    }
}
