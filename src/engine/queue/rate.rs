//! A pause, and a limit on the rate of deliveries.

use std::time::Duration;

use super::Queue;
use crate::model::Timestamp;

/// A queue that is this little behind its rate catches up, since timers are not exact.
const SLACK: Duration = Duration::from_millis(10);

impl Queue {
    /// When a pause or the rate allows the next delivery, unless that is now.
    #[inline]
    pub fn held_until(&self, now: Timestamp) -> Option<Timestamp> {
        if self.settings.paused {
            return Some(Timestamp::NEVER);
        }
        let next = self.settings.delivery_interval.and(self.jobs.as_ref())?.next_delivery;
        Some(Timestamp(next.div_ceil(1000) as u64)).filter(|next| *next > now)
    }

    #[inline]
    pub(super) fn count_against_rate(&mut self, now: Timestamp) {
        if let Some(interval) = self.settings.delivery_interval {
            let (next, now) =
                (&mut self.jobs.get_or_insert_default().next_delivery, u128::from(now.0) * 1000);
            *next = interval.as_nanos() + if *next + SLACK.as_nanos() < now { now } else { *next };
        }
    }
}
