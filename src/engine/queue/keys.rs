//! Order per key: which message holds each busy key, and which wait behind it.
//!
//! None of this is stored. After a restart those that rest get their keys back. Then the cursor meets the messages
//! in order again, and the first of each key takes it. A key is known by its hash, since two that collide only take turns.

use std::collections::VecDeque;

use xxhash_rust::xxh3::xxh3_64;

use super::shards::Shards;
use crate::engine::SLICE;
use crate::model::{LaneId, MESSAGE_KEY, Message, Place, Sequence};

#[derive(Default)]
pub struct Keys {
    lines: Shards<u64, Line>,
    /// The key of each message that holds one.
    held: Shards<Place, u64>,
    /// Holders that are gone, at which the search of a line has paused.
    pub stranded: Vec<Place>,
    /// From here on, messages that are out may have yet to claim their keys.
    pub recall: Option<Place>,
}

struct Line {
    holder: Place,
    /// Some of them may be gone.
    behind: Option<Box<Places>>,
}

impl Keys {
    pub fn is_empty(&self) -> bool {
        self.held.count() == 0
    }

    /// Returns whether a message may go. If its key is busy, it lines up. `is_there` says whether one still does.
    pub fn claim(&mut self, message: &Message, place: Place, is_there: impl Fn(Place) -> bool) -> bool {
        let Some(key) = message.key(MESSAGE_KEY).map(|key| xxh3_64(&key)) else {
            return true;
        };
        match self.lines.try_insert(key, Line { holder: place, behind: None }) {
            None => _ = self.held.try_insert(place, key),
            Some(line) if line.holder == place => {}
            Some(Line { behind: behind @ None, .. }) => {
                *behind = Some(Box::new(Places::new(place)));
                return false;
            }
            Some(Line { behind: Some(behind), .. }) => {
                behind.push(place);
                // Or the line of a stuck key would keep all that ever expired in it.
                for _ in 0..2 {
                    _ = behind.first != place && !is_there(behind.first) && behind.advance();
                }
                return false;
            }
        }
        true
    }

    /// A message is gone. If it held a key, this returns the next one that `is_there`, which holds it now.
    pub fn release(&mut self, place: Place, is_there: impl Fn(Place) -> bool) -> Option<Place> {
        let key = self.held.remove(&place)?;
        let line = self.lines.get_mut(&key).expect("a key that is held has a line");
        for passed in 0.. {
            let Some(next) = line.behind.as_ref().map(|behind| behind.first) else { break };
            line.behind.take_if(|behind| !behind.advance());
            let is_there = is_there(next);
            if is_there || passed == SLICE {
                line.holder = next;
                self.held.try_insert(next, key);
                self.stranded.extend((!is_there).then_some(next));
                return is_there.then_some(next);
            }
        }
        self.lines.remove(&key);
        None
    }

    /// All messages are gone but those that `stay`, and none of those waits.
    pub fn purge(&mut self, stays: impl Fn(Place) -> bool) {
        self.held.retain(|place, _| stays(*place));
        self.lines.retain(|_, line| {
            line.behind = None;
            stays(line.holder)
        });
    }
}

/// At least one place in one queue, at a byte or two for each that is near the one before.
struct Places {
    first: Place,
    last: Place,
    /// The steps from the first on, seven bits to a byte. A zero comes before a lane and a whole sequence.
    steps: VecDeque<u8>,
}

impl Places {
    fn new(place: Place) -> Self {
        Self { first: place, last: place, steps: VecDeque::new() }
    }

    fn push(&mut self, place: Place) {
        if place.lane == self.last.lane && place.sequence > self.last.sequence {
            self.put(place.sequence.0 - self.last.sequence.0);
        } else {
            [0, place.lane.priority().into(), place.sequence.0]
                .into_iter()
                .for_each(|number| self.put(number));
        }
        self.last = place;
    }

    /// Drops the first, unless it is the only one.
    fn advance(&mut self) -> bool {
        if self.steps.is_empty() {
            return false;
        }
        self.first = match self.take() {
            0 => Place {
                lane: LaneId::new(self.first.lane.queue(), self.take() as u8),
                sequence: Sequence(self.take()),
            },
            step => self.first + step,
        };
        true
    }

    fn put(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.steps.push_back(number as u8 | 0x80);
            number >>= 7;
        }
        self.steps.push_back(number as u8);
    }

    fn take(&mut self) -> u64 {
        let (mut number, mut shift) = (0, 0);
        while let Some(byte) = self.steps.pop_front() {
            number |= u64::from(byte & 0x7f) << shift;
            shift += 7;
            if byte < 0x80 {
                break;
            }
        }
        number
    }
}
