//! What a queue needs for scheduling, order per key, deduplication and a limit on its rate. A queue that uses
//! none has none of it.

use super::ids::Ids;
use super::keys::Keys;
use super::{Lane, Queue};
use crate::engine::settings::Settings;
use crate::model::{LaneId, Load, Place, Side};

#[derive(Default)]
pub struct Jobs {
    /// One for each side that has been used.
    pub lanes: Vec<Lane>,
    pub keys: Keys,
    pub ids: Ids,
    /// When the rate allows the next delivery, in nanoseconds since 1970.
    pub next_delivery: u128,
    /// The time to live has changed while clients held messages.
    pub has_outdated_leases: bool,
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

    /// Some messages in a row will never be delivered again.
    #[inline]
    pub(super) fn note_departures(&mut self, first: Place, count: u64) {
        if self.jobs.as_ref().is_some_and(|jobs| !jobs.keys.is_empty() || jobs.ids.has_headers()) {
            for place in (0..count).map(|step| first + step) {
                self.jobs.get_or_insert_default().ids.forget_header(place);
                self.pass_key_on(place);
            }
        }
    }

    /// Every ready and scheduled message has gone.
    pub(super) fn note_purge(&mut self) {
        let Some(Jobs { keys, ids, .. }) = self.jobs.as_deref_mut() else { return };
        keys.purge(|place| self.lanes.iter().any(|lane| lane.still_has(place)));
        ids.keep_headers_of(self.lanes.iter().flat_map(Lane::places));
    }

    /// Drops what the settings no longer call for, and starts on what they do.
    pub(super) fn change_jobs(&mut self, old: &Settings) {
        if let Some(jobs) = self.jobs.as_deref_mut() {
            if self.settings.delivery_interval != old.delivery_interval {
                jobs.next_delivery = 0;
            }
            if !self.settings.ordered_by_key {
                jobs.keys = Keys::default();
                self.lanes.iter_mut().for_each(Lane::bring_all_back);
            }
            if !self.settings.deduplicates_headers {
                jobs.ids.keep_headers_of([]);
            }
        }
        if self.settings.message_ttl != old.message_ttl
            && self.lanes.iter().any(|lane| lane.taken().count > 0)
        {
            self.jobs.get_or_insert_default().has_outdated_leases = true;
        }
        if !old.ordered_by_key {
            self.begin_recall_of_keys();
        }
        if self.settings.deduplicates_headers && !old.deduplicates_headers {
            self.begin_recall();
        }
    }
}
