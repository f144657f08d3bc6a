//! What has become of the messages sent so far.

use std::collections::VecDeque;
use std::ops::Range;

use super::Event;

#[derive(Default)]
pub struct Ledger {
    pub sent: u64,
    pub returned: u64,
    pub refused: u64,
    acked: u64,
    /// Whether the broker has answered, for each message from the oldest unanswered one to the newest.
    /// Answers come out of order when queues differ in speed.
    window: VecDeque<bool>,
}

impl Ledger {
    #[inline]
    pub fn record_sent(&mut self, awaits_confirm: bool) {
        self.sent += 1;
        if awaits_confirm {
            self.window.push_back(false);
        }
    }

    pub fn record(&mut self, event: &Event) {
        match *event {
            Event::Returned => self.returned += 1,
            Event::Confirmed { tag, multiple, accepted } => {
                let covered = self.covered(tag, multiple);
                let total = if accepted { &mut self.acked } else { &mut self.refused };
                for answered in self.window.range_mut(covered).filter(|answered| !**answered) {
                    *answered = true;
                    *total += 1;
                }
                while self.window.front() == Some(&true) {
                    self.window.pop_front();
                }
            }
            _ => {}
        }
    }

    /// The messages, counted from 0, that a confirm would be the first answer to.
    pub fn unanswered(&self, tag: u64, multiple: bool) -> impl Iterator<Item = u64> {
        let places = self.covered(tag, multiple).filter(|place| !self.window[*place]);
        places.map(|place| self.behind_window() + place as u64)
    }

    /// The part of the window that a confirm speaks of.
    fn covered(&self, tag: u64, multiple: bool) -> Range<usize> {
        let end = tag.min(self.sent).saturating_sub(self.behind_window()) as usize;
        if multiple { 0..end } else { end.saturating_sub(1)..end }
    }

    fn behind_window(&self) -> u64 {
        self.sent - self.window.len() as u64
    }

    pub fn in_flight(&self) -> usize {
        self.window.len()
    }

    /// The messages that are in a queue. The broker acks a returned message too.
    pub fn confirmed(&self) -> u64 {
        self.acked.saturating_sub(self.returned)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_message_counts_once_whatever_the_order_of_answers() {
        let mut ledger = Ledger::default();
        (0..5).for_each(|_| ledger.record_sent(true));
        ledger.record(&Event::Confirmed { tag: 3, multiple: false, accepted: false });
        assert_eq!(ledger.unanswered(4, true).collect::<Vec<_>>(), [0, 1, 3]);
        ledger.record(&Event::Returned);
        ledger.record(&Event::Confirmed { tag: 4, multiple: true, accepted: true });
        ledger.record(&Event::Confirmed { tag: 2, multiple: false, accepted: true });
        assert_eq!((ledger.confirmed(), ledger.refused, ledger.returned, ledger.in_flight()), (2, 1, 1, 1));
    }
}
