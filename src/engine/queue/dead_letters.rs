//! The messages that have died in a queue and not yet reached the next, in order of death.
//!
//! With at-least-once dead-lettering, a letter that has no route or finds a queue full is held. The held
//! are tried again in rounds, and only when the routes have changed or one of those queues has room.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use crate::engine::delivery::Lease;
use crate::engine::router::Revision;
use crate::engine::sparse::Empty;
use crate::model::{Death, Place, QueueId, Timestamp};

const MAX_DUE: usize = 4096;

const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// Each held letter lengthens the pause by this, so that rounds take a bounded share of the engine.
const PAUSE_PER_LETTER: Duration = Duration::from_micros(100);

/// How far to look for a letter that lies on the same page as another, or failing that, to read ahead.
const NEIGHBOURS: usize = 16;

#[derive(Clone)]
pub struct Letter {
    pub lease: Lease,
    pub death: Death,
    /// The queues that already have it. A restart forgets these, and they get it again.
    pub served: Vec<QueueId>,
}

#[derive(Default)]
pub struct DeadLetters {
    /// These move as soon as their bodies are in memory and storage has room.
    due: VecDeque<Letter>,
    held: Option<Box<Held>>,
    /// The sum of the body sizes of the due and the held.
    bytes: u64,
}

#[derive(Default)]
struct Held {
    letters: VecDeque<Letter>,
    /// How many are still to be tried in this round. Those that fail again go to the back.
    untried: usize,
    retry_at: Timestamp,
    /// The routes that they were tried with, and whether any of them had none.
    revision: Revision,
    unrouted: bool,
    /// The queues that turned one away. No later letter may overtake it there.
    blocked: BTreeSet<QueueId>,
}

impl Empty for DeadLetters {
    const EMPTY: &Self = &Self { due: VecDeque::new(), held: None, bytes: 0 };
}

impl DeadLetters {
    pub fn push(&mut self, lease: Lease, death: Death) {
        self.bytes += u64::from(lease.body_size);
        self.due.push_back(Letter { lease, death, served: Vec::new() });
    }

    #[inline]
    pub fn has_due(&self) -> bool {
        !self.due.is_empty()
    }

    #[inline]
    pub fn has_held(&self) -> bool {
        self.held.is_some()
    }

    /// Whether the next to move lie far apart, as when they have expired all through a backlog.
    pub fn are_scattered(&self) -> bool {
        let mut places = self.upcoming().map(|lease| lease.place);
        let is_near = |first: Place, other: Place| {
            other.lane == first.lane && other.sequence.0.abs_diff(first.sequence.0) <= NEIGHBOURS as u64
        };
        !self.has_held() && places.next().is_some_and(|first| !places.any(|other| is_near(first, other)))
    }

    /// The next few to move.
    pub fn upcoming(&self) -> impl Iterator<Item = &Lease> {
        self.due.iter().take(NEIGHBOURS).map(|letter| &letter.lease)
    }

    /// How many more may die before these have moved, so that they do not grow with the queue's backlog.
    #[inline]
    pub fn room(&self) -> usize {
        MAX_DUE.saturating_sub(self.due.len())
    }

    /// Their number, and the sum of their body sizes.
    pub fn tally(&self) -> (u64, u64) {
        ((self.due.len() + self.held.as_ref().map_or(0, |held| held.letters.len())) as u64, self.bytes)
    }

    pub fn blocked(&self) -> impl Iterator<Item = QueueId> {
        self.held.iter().flat_map(|held| held.blocked.iter().copied())
    }

    pub fn is_blocked(&self, queue: QueueId) -> bool {
        self.held.as_ref().is_some_and(|held| held.blocked.contains(&queue))
    }

    /// Picks the letter to try next. `unblocked` says that a queue that was full has room.
    pub fn pick(&mut self, now: Timestamp, revision: Revision, unblocked: bool) -> Option<Letter> {
        let Some(held) = &mut self.held else { return self.due.front().cloned() };
        let rerouted = held.revision != revision;
        if rerouted && held.unrouted {
            // An earlier letter may have a route now, so all that are later wait behind it for a new round.
            held.letters.rotate_left(std::mem::take(&mut held.untried));
            held.letters.append(&mut self.due);
        }
        if held.untried == 0 && held.retry_at <= now && (rerouted || unblocked) {
            (held.untried, held.revision, held.unrouted) = (held.letters.len(), revision, false);
            held.blocked.clear();
        }
        if held.untried > 0 { held.letters.front() } else { self.due.front() }.cloned()
    }

    fn take_picked(&mut self) -> Letter {
        let letter = match self.held.as_mut().filter(|held| held.untried > 0) {
            Some(held) => {
                held.untried -= 1;
                held.letters.pop_front()
            }
            None => self.due.pop_front(),
        };
        letter.expect("a letter is picked before it is moved or held")
    }

    /// The letter that was picked has reached all of its queues.
    pub fn moved(&mut self) {
        self.bytes -= u64::from(self.take_picked().lease.body_size);
        self.held.take_if(|held| held.letters.is_empty());
    }

    /// The letter that was picked has reached the queues `served`, and waits for those that are `full`, or
    /// if there are none, for a route.
    pub fn hold(&mut self, served: &[QueueId], full: Vec<QueueId>, now: Timestamp, revision: Revision) {
        let is_retry = self.held.as_ref().is_none_or(|held| held.untried > 0);
        let mut letter = self.take_picked();
        letter.served.extend(served);
        let held = self.held.get_or_insert_with(|| Box::new(Held { revision, ..Held::default() }));
        held.letters.push_back(letter);
        held.unrouted |= full.is_empty();
        held.blocked.extend(full);
        if is_retry {
            held.retry_at = now + (RETRY_PAUSE + PAUSE_PER_LETTER * held.letters.len() as u32);
        }
    }

    /// When to see whether the held letters can move.
    pub fn look_again_at(&self, now: Timestamp) -> Timestamp {
        let at = |held: &Held| if held.retry_at > now { held.retry_at } else { now + RETRY_PAUSE };
        self.held.as_deref().map_or(Timestamp::NEVER, at)
    }
}
