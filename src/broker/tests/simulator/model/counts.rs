//! Judging what the engine says that it holds.

use super::super::plan::Queue;
use super::Model;
use super::entry::Entry;
use super::state::{Span, Stage, State};
use crate::model::QueueStatus;

impl Model<'_> {
    /// A sum over the messages in some states, of which some may be in doubt.
    pub(super) fn sum(&self, test: impl Fn(&State) -> bool, measure: impl Fn(&Entry) -> u64) -> Span<u64> {
        let mut sum = Span::at(0);
        for entry in self.entries.values().filter(|entry| entry.may(&test)) {
            sum.last += measure(entry);
            sum.first += if entry.must(&test) { measure(entry) } else { 0 };
        }
        sum
    }

    /// Those that a purge drops, and that count against a limit which refuses publishes.
    pub(super) fn waiting(&self, queue: Queue) -> Span<u64> {
        self.sum(|state| state.waits_in(queue), |_| 1)
    }

    /// At a moment when the broker has nothing left to do.
    pub(super) fn check_status(&self, status: &QueueStatus) {
        let queue = status.definition.name.parse().unwrap();
        let plan = self.mix.plan(queue);
        let count = |stage| self.sum(|state| state.is(stage, queue), |_| 1);
        let headers = self.sum(
            |state| state.is_in(queue),
            |entry| (plan.unique_headers && entry.post.header.is_some()).into(),
        );
        let ids = self.remembered(queue);
        let sums = [
            ("ready", status.ready, count(Stage::Ready)),
            ("scheduled", status.scheduled, count(Stage::Scheduled)),
            ("retrying", status.retrying, count(Stage::Retrying)),
            ("unacked", status.unacked, count(Stage::Unacked)),
            ("dead letters", status.dead_letters, Span::at(0)),
            (
                "ready bytes",
                status.ready_bytes,
                self.sum(|state| state.queue == queue && state.is_in_line(), Entry::body_size),
            ),
            (
                "unacked bytes",
                status.unacked_bytes,
                self.sum(|state| state.is(Stage::Unacked, queue), Entry::body_size),
            ),
            (
                "ids",
                status.ids as u64,
                Span { first: ids.first + headers.first, last: ids.last + headers.last },
            ),
            (
                "in line",
                status.ready + status.retrying,
                Span { first: 0, last: plan.drops_above.unwrap_or(u64::MAX) },
            ),
        ];
        for (what, reported, expected) in sums {
            assert!(
                expected.contains(reported),
                "at moment {}, queue {queue} reports {reported} {what}, and not {expected:?}",
                self.moment
            );
        }
    }
}
