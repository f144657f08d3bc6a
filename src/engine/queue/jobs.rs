//! What a queue needs for scheduling, order per key, deduplication and a limit on its rate, and how those
//! decide which message goes next. A queue that uses none has none of it.

use std::time::Duration;

use super::ids::Ids;
use super::keys::Keys;
use super::{Among, Front, Lane, Lease, Queue};
use crate::engine::Quotas;
use crate::engine::storage::Storage;
use crate::model::{LaneId, Load, Message, Place, Side, Timestamp};

/// A queue that is this little behind its rate catches up, since timers are not exact.
const RATE_SLACK: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct Jobs {
    /// One for each side that has been used.
    pub lanes: Vec<Lane>,
    pub keys: Keys,
    pub ids: Ids,
    /// When the rate allows the next delivery, in nanoseconds since 1970.
    pub next_delivery: u128,
}

/// Whether a message that was set aside is still there.
fn waits(lanes: &[Lane], place: Place) -> bool {
    lanes.iter().any(|lane| lane.id() == place.lane && lane.still_has(place.sequence))
}

impl Queue {
    pub fn side(&mut self, side: Side) -> &mut Lane {
        let (id, keeps) = (LaneId::beside(self.id, side), self.keeps());
        let lanes = &mut self.jobs.get_or_insert_default().lanes;
        let at = lanes.iter().position(|lane| lane.id() == id).unwrap_or_else(|| {
            lanes.reserve_exact(1);
            lanes.push(Lane::new(id, keeps));
            lanes.len() - 1
        });
        &mut lanes[at]
    }

    /// The messages that are not due yet.
    pub fn scheduled(&self) -> Load {
        let mut lanes = self.jobs.iter().flat_map(|jobs| &jobs.lanes);
        lanes.find(|lane| lane.id().holds_until_due()).map(Lane::ready).unwrap_or_default()
    }

    pub fn ids(&self) -> usize {
        self.jobs.as_ref().map_or(0, |jobs| jobs.ids.count())
    }

    pub fn is_recalling(&self) -> bool {
        self.jobs.as_ref().is_some_and(|jobs| jobs.ids.is_recalling())
    }

    /// The messages to deliver from. With too many set aside, no new one is looked at.
    #[inline]
    pub fn reach(&self, quotas: &Quotas) -> Among {
        let sum = |of: fn(&Lane) -> u64| self.lanes.iter().map(of).sum::<u64>() as usize;
        let is_clogged = self.settings.retry.is_some() && sum(Lane::resting) >= quotas.retrying
            || self.settings.ordered_by_key && sum(Lane::behind_keys) >= quotas.behind_keys;
        if is_clogged { Among::Returned } else { Among::Deliverable }
    }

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
            *next = interval.as_nanos() + if *next + RATE_SLACK.as_nanos() < now { now } else { *next };
        }
    }

    /// The message to deliver next. One that must wait is set aside instead.
    #[inline(always)]
    pub fn next(&mut self, among: Among, storage: &mut Storage) -> Front {
        let front = self.front(among, storage);
        let Front::Message(lease, message) = &front else { return front };
        let is_behind_key = self.settings.ordered_by_key && !self.claim_key(lease, message);
        let lane = self.lane_of(lease);
        if is_behind_key || lane.rests_until(lease.place.sequence).is_some() {
            lane.set_aside(lease);
            return Front::SetAside;
        }
        front
    }

    fn claim_key(&mut self, lease: &Lease, message: &Message) -> bool {
        self.jobs.get_or_insert_default().keys.claim(message, lease.place, |place| waits(&self.lanes, place))
    }

    /// Some messages in a row will never be delivered again.
    #[inline]
    pub(super) fn note_departures(&mut self, first: Place, count: u64) {
        if self.jobs.as_ref().is_some_and(|jobs| !jobs.keys.is_empty() || jobs.ids.has_headers()) {
            (0..count).for_each(|step| self.note_departure(first + step));
        }
    }

    fn note_departure(&mut self, place: Place) {
        let Jobs { keys, ids, .. } = &mut **self.jobs.get_or_insert_default();
        ids.forget_header(place);
        if let Some(next) = keys.release(place, |place| waits(&self.lanes, place)) {
            self.lane(next.lane).bring_back(next.sequence);
        }
    }

    /// Every ready and scheduled message has gone.
    pub(super) fn note_purge(&mut self) {
        let Some(Jobs { keys, ids, .. }) = self.jobs.as_deref_mut() else { return };
        let stays = |place: Place| {
            self.lanes.iter().any(|lane| lane.id() == place.lane && lane.outlived_purge(place.sequence))
        };
        keys.purge(stays);
        ids.purge_headers(stays);
    }

    /// Drops what the settings no longer call for.
    pub(super) fn tidy_jobs(&mut self) {
        let Some(jobs) = self.jobs.as_deref_mut() else { return };
        if !self.settings.ordered_by_key {
            jobs.keys = Keys::default();
            self.lanes.iter_mut().for_each(Lane::bring_all_back);
        }
        if !self.settings.deduplicates_headers {
            jobs.ids.purge_headers(|_| false);
        }
    }
}
