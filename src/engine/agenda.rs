//! What the engine has yet to do.

use std::collections::{BTreeSet, VecDeque};

use super::delivery::Origin;
use super::host::HostId;
use super::queue::Queue;
use crate::model::{ConnectionId, Label, Name, QueueId, Reply, Timestamp};

pub enum Errand {
    /// Brings the host's exchanges, and then its queues, under its policies, from the one that follows this name.
    ReapplyToExchanges(HostId, Option<Name>),
    ReapplyToQueues(HostId, Option<Name>),
    /// Deletes a host that nobody is in.
    Demolish(HostId),
    Answer(Origin, Label, Box<Reply>),
}

/// The queues that need attention, and when.
#[derive(Default)]
pub struct Agenda {
    pub now: VecDeque<QueueId>,
    /// Publishes or settlements have come since those last had their turns.
    pub is_behind: bool,
    pub timers: BTreeSet<(Timestamp, QueueId)>,
    /// Those with dead letters to move once storage has room again.
    pub on_room: BTreeSet<QueueId>,
    /// Those that cannot tell every duplicate yet, since they have ids to recall or to forget.
    pub unsure: BTreeSet<QueueId>,
    /// The connections with chores left, which take turns.
    pub chores: VecDeque<ConnectionId>,
    /// What is left of an operator's change. The next one waits for it.
    pub errands: VecDeque<Errand>,
}

impl Agenda {
    pub fn has_work(&self) -> bool {
        !self.now.is_empty() || !self.chores.is_empty() || !self.errands.is_empty()
    }

    #[inline]
    pub fn wake(&mut self, queue: &mut Queue) {
        if !queue.awake {
            queue.awake = true;
            self.now.push_back(queue.id);
        }
    }

    /// A queue has been recovered, has new settings, or has reached its timer.
    pub fn note_change(&mut self, queue: &mut Queue) {
        self.unsure.extend((queue.is_recalling() || queue.ids() > 0).then_some(queue.id));
        self.wake(queue);
    }

    /// Wakes `queue` at `time`, unless it is to be woken sooner.
    pub fn wake_by(&mut self, queue: &mut Queue, time: Timestamp) {
        if time < queue.timer {
            self.cancel_timer(queue);
            self.timers.insert((time, queue.id));
            queue.timer = time;
        }
    }

    pub fn cancel_timer(&mut self, queue: &mut Queue) {
        self.timers.remove(&(queue.timer, queue.id));
        queue.timer = Timestamp::NEVER;
    }
}
