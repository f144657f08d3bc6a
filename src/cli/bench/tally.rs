//! What has become of the messages.
//!
//! A strand in order costs one number. Only a message that is overdue has an entry of its own, and publishers
//! wait while too many are outstanding, so memory does not grow with the run even if messages are lost.

use std::cmp::Ordering;

use foldhash::HashSet;
use serde::Serialize;

use super::routes::Place;

/// `published`, `confirmed` and `nacked` count messages, and the others each queue's copy.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    pub published: u64,
    pub confirmed: u64,
    pub nacked: u64,
    /// Whole, and for the first time.
    pub received: u64,
    /// Given back by a consumer, to come again.
    pub requeued: u64,
    pub repeated: u64,
    pub damaged: u64,
    /// Came after a later one of their strand, which is a fault only if the load shows order.
    #[serde(skip)]
    pub overtaken: u64,
}

pub struct Tally {
    pub counts: Counts,
    /// What an earlier run has published.
    filled: u64,
    /// The deliveries that each message makes.
    copies: u64,
    /// For each strand, the position after the highest that has arrived.
    next: Vec<u64>,
    /// What has not arrived although a later message of its strand has.
    skipped: HashSet<Place>,
    /// What was nacked and has not arrived. It still may, since a nack promises nothing.
    excused: HashSet<Place>,
}

impl Tally {
    pub fn new(strands: usize, copies: usize, filled: u64) -> Self {
        Self {
            counts: Counts::default(),
            filled,
            copies: copies as u64,
            next: vec![0; strands],
            skipped: HashSet::default(),
            excused: HashSet::default(),
        }
    }

    /// Takes the delivery of a message that is known to have been sent, and says whether it is the first.
    #[inline]
    pub fn arrive(&mut self, place: Place) -> bool {
        let Place { strand, position } = place;
        let next = self.next[strand];
        match position.cmp(&next) {
            Ordering::Equal => {}
            Ordering::Greater => {
                self.skipped.extend((next..position).map(|position| Place { strand, position }))
            }
            Ordering::Less if self.skipped.remove(&place) => self.counts.overtaken += 1,
            Ordering::Less => {
                self.counts.repeated += 1;
                return false;
            }
        }
        self.next[strand] = next.max(position + 1);
        self.counts.received += 1;
        if !self.excused.is_empty() {
            self.excused.remove(&place);
        }
        true
    }

    pub fn excuse(&mut self, place: Place) {
        if place.position >= self.next[place.strand] || self.skipped.contains(&place) {
            self.excused.insert(place);
        }
    }

    /// The deliveries that the broker owes. A damaged one is taken to be one of them.
    pub fn outstanding(&self) -> u64 {
        let Counts { published, received, damaged, .. } = self.counts;
        ((self.filled + published) * self.copies)
            .saturating_sub(received + damaged + self.excused.len() as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(position: u64) -> Place {
        Place { strand: 1, position }
    }

    fn after(published: u64, arrivals: impl IntoIterator<Item = u64>) -> Tally {
        let mut tally = Tally::new(2, 1, 0);
        tally.counts.published = published;
        for position in arrivals {
            tally.arrive(at(position));
        }
        tally
    }

    #[test]
    fn a_repeat_does_not_make_up_for_a_loss() {
        let tally = after(5, [0, 3, 1, 1, 3]);
        let Counts { received, repeated, overtaken, .. } = tally.counts;
        assert_eq!([received, repeated, overtaken, tally.outstanding()], [3, 2, 1, 2]);
    }

    #[test]
    fn a_nack_excuses_its_own_message_and_no_other() {
        let mut tally = after(5, [0, 2]);
        [0, 1, 3].into_iter().for_each(|position| tally.excuse(at(position)));
        assert_eq!(tally.outstanding(), 1);
        assert!(tally.arrive(at(3)));
        assert_eq!(tally.outstanding(), 1);
    }

    #[test]
    fn nothing_is_kept_of_what_has_arrived() {
        let tally = after(10_000, (0..10_000).map(|position| position ^ 7));
        assert_eq!(tally.outstanding(), 0);
        assert!(tally.skipped.is_empty() && tally.skipped.capacity() < 64);
    }
}
