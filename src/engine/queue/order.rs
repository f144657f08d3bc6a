//! Which message goes next, when some rest or wait for their key.

use super::{Among, Front, Lane, Queue, Step};
use crate::engine::Quotas;
use crate::engine::storage::Storage;
use crate::model::{LaneId, Message, Place, Sequence};

impl Queue {
    /// The messages to deliver from. With too many set aside, no new one is looked at.
    #[inline]
    pub fn reach(&self, quotas: &Quotas) -> Among {
        let sum = |of: fn(&Lane) -> u64| self.lanes.iter().map(of).sum::<u64>() as usize;
        let is_clogged = self.settings.retry.is_some() && sum(Lane::resting) >= quotas.retrying
            || self.settings.ordered_by_key && sum(Lane::behind_keys) >= quotas.behind_keys;
        if is_clogged { Among::Returned } else { Among::Deliverable }
    }

    /// Unless it may, the next message is always the front one.
    #[inline]
    pub fn may_hold_back(&self) -> bool {
        self.settings.ordered_by_key || self.jobs.is_some()
    }

    /// The message to deliver next. One that must wait is set aside instead.
    #[inline(always)]
    pub fn next(&mut self, among: Among, storage: &mut Storage) -> Front {
        if let Some(is_loading) = self.recall_key(storage) {
            return if is_loading { Front::Loading } else { Front::Again };
        }
        match self.front(among, storage) {
            Front::Message(lease, message) if self.sets_aside(lease.place, &message) => Front::Again,
            front => front,
        }
    }

    fn sets_aside(&mut self, place: Place, message: &Message) -> bool {
        let is_behind_key = self.settings.ordered_by_key && !self.claim_key(place, message);
        let lane = self.lane(place.lane);
        let must_wait = is_behind_key || lane.rests_until(place.sequence).is_some();
        if must_wait {
            lane.set_aside(place.sequence);
        }
        must_wait
    }

    fn claim_key(&mut self, place: Place, message: &Message) -> bool {
        let is_there = |place| self.lanes.iter().any(|lane| lane.still_has(place));
        self.jobs.get_or_insert_default().keys.claim(message, place, is_there)
    }

    /// A message is gone, and so the next one of its key may go.
    pub(super) fn pass_key_on(&mut self, place: Place) {
        let is_there = |place| self.lanes.iter().any(|lane| lane.still_has(place));
        if let Some(next) = self.jobs.get_or_insert_default().keys.release(place, is_there) {
            self.lane(next.lane).bring_back(next.sequence);
        }
    }

    /// Goes on with one key whose line has lost many messages. Returns whether there was one.
    pub fn pass_stranded_key_on(&mut self) -> bool {
        let holder = self.jobs.as_mut().and_then(|jobs| jobs.keys.stranded.pop());
        holder.inspect(|holder| self.pass_key_on(*holder)).is_some()
    }

    /// After a restart, and when order is turned on, messages may be out that have not claimed their keys.
    pub(super) fn begin_recall_of_keys(&mut self) {
        if self.settings.ordered_by_key && self.lanes.iter().any(|lane| lane.first_out(Sequence(0)).is_some())
        {
            let start = Place { lane: LaneId::new(self.id, 0), sequence: Sequence(0) };
            self.jobs.get_or_insert_default().keys.recall = Some(start);
        }
    }

    /// Looks at the next of those. Returns whether it is being read, or nothing if there is none.
    fn recall_key(&mut self, storage: &mut Storage) -> Option<bool> {
        let from = self.jobs.as_mut()?.keys.recall.take()?;
        let (lane, sequence) =
            self.lanes.iter().rev().filter(|lane| lane.id() >= from.lane).find_map(|lane| {
                Some((
                    lane,
                    lane.first_out(if lane.id() == from.lane { from.sequence } else { Sequence(0) })?,
                ))
            })?;
        let place = Place { lane: lane.id(), sequence };
        let step = if lane.is_out(sequence) { lane.step(sequence, storage) } else { Step::End };
        let is_loading = matches!(step, Step::Loading);
        if let Step::Found(lease, queued) = step
            && lease.place == place
        {
            self.claim_key(place, &queued.message);
        }
        self.jobs.get_or_insert_default().keys.recall = Some(place + u64::from(!is_loading));
        Some(is_loading)
    }
}
