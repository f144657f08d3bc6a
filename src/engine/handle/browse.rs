//! Walks through a queue's messages for an operator, a bounded step at a time.

use super::Origin;
use crate::engine::delivery::Lease;
use crate::engine::queue::{Lane, Queue, Step};
use crate::engine::storage::Storage;
use crate::engine::{Engine, SLICE};
use crate::model::{
    AT_ONCE, Action, Bookmark, Browse, Browsed, Filter, Index, LaneId, Leg, Peeked, Place, QueueId, Queued,
    Refusal, Reply, Resource, Sequence, State, Timestamp,
};

/// A step ends once it has looked at this much.
const STEP_SIZE: usize = 4 << 20;

/// Each lane up to its present end. Then what comes after those ends, where scheduled messages may have gone.
fn plan(queue: &Queue) -> Bookmark {
    let leg = |next, end, is_for_latecomers| Leg { next, end, is_for_latecomers };
    let start = |lane| Place { lane, sequence: Sequence(0) };
    let back = |id| queue.message_lanes().find(|lane| lane.id() == id).map_or(start(id), Lane::back);
    let priorities = (0..=queue.settings.lane_for(u8::MAX)).filter(|_| queue.scheduled().count > 0);
    let late =
        priorities.map(|priority| leg(back(LaneId::new(queue.id, priority)), Sequence(u64::MAX), true));
    let present = queue.message_lanes().rev().map(|lane| leg(start(lane.id()), lane.back().sequence, false));
    Bookmark(late.chain(present).collect())
}

/// Looks at the first place of the current leg that the filter may pass.
fn look(queue: &Queue, filter: &Filter, Bookmark(legs): &mut Bookmark, storage: &mut Storage) -> Step {
    let Some(leg) = legs.last_mut() else { return Step::End };
    let Some(lane) = queue.message_lanes().find(|lane| lane.id() == leg.next.lane) else { return Step::End };
    leg.end = leg.end.min(lane.back().sequence);
    let wanted = filter.places.as_ref().map_or(Some(&leg.next), |places| places.range(leg.next..).next());
    let states = State::ALL.into_iter().filter(|state| filter.allows(*state));
    let end = leg.end.min(states.map(|state| lane.end_of(state)).max().unwrap_or_default());
    let Some(from) = wanted.filter(|from| from.lane == lane.id() && from.sequence < end) else {
        return Step::End;
    };
    match lane.step(from.sequence, storage) {
        Step::Found(lease, _) if lease.place.sequence >= end => Step::End,
        Step::Found(lease, queued) if leg.is_for_latecomers && queued.message.schedule().is_none() => {
            Step::Skip(lease.place.sequence + 1)
        }
        step => step,
    }
}

impl Engine {
    /// The queue to walk through, and where in it.
    fn start_of(&mut self, origin: Origin, browse: &Browse) -> Result<(QueueId, Bookmark), Refusal> {
        let id = match &browse.source {
            Resource::Queue(name) => self.current_queue(origin.connection, name)?,
            Resource::Exchange(name) => {
                let router = &self.hosts[self.host_of(origin.connection)].router;
                router.exchange(name)?;
                router.delays(name).ok_or_else(|| Refusal::HoldsNothing(browse.source.clone()))?
            }
        };
        // All that lies in a stream's lanes is what it holds until it is due.
        if browse.filter.states.as_deref() != Some(&[State::Scheduled]) {
            self.queues[&id].settings.refuse_on_stream(&self.queues[&id].definition, "browsing")?;
        }
        Ok((id, browse.from.clone().unwrap_or_else(|| plan(&self.queues[&id]))))
    }

    /// Returns whether the step must wait for the disk.
    pub(super) fn browse_waits(&mut self, origin: Origin, browse: &Browse) -> bool {
        let Ok((id, mut from)) = self.start_of(origin, browse) else { return false };
        browse.action != Action::Peek && self.storage.is_catching_up()
            || matches!(look(&self.queues[&id], &browse.filter, &mut from, &mut self.storage), Step::Loading)
    }

    /// The reply waits for the returned index.
    pub(super) fn browse(&mut self, origin: Origin, browse: &Browse) -> Result<(Reply, Index), Refusal> {
        let ((id, mut mark), Browse { filter, action, limit, .. }) = (self.start_of(origin, browse)?, browse);
        let target = self.target_of(origin, id, action)?;
        let (mut done, mut size) = (Browsed::default(), 0);
        for _ in 0..SLICE {
            if mark.0.is_empty() || done.count >= *limit || size >= STEP_SIZE {
                break;
            }
            let (lease, queued) = match look(&self.queues[&id], filter, &mut mark, &mut self.storage) {
                Step::Found(lease, queued) => (lease, queued),
                Step::Loading => break,
                Step::Skip(next) => {
                    mark.skip_to(next);
                    continue;
                }
                Step::End => {
                    mark.0.pop();
                    continue;
                }
            };
            mark.skip_to(lease.place.sequence + 1);
            done.scanned += 1;
            size += queued.message.as_bytes().len();
            let Some(found) = self.peek(&lease, queued).filter(|found| filter.passes(found)) else {
                continue;
            };
            let is_done = match action {
                Action::Peek => {
                    done.peeked.push(found);
                    true
                }
                _ if found.state == State::Unacked => false,
                Action::Delete => {
                    self.delete_message(&lease);
                    true
                }
                Action::Move(_) => {
                    target.is_some_and(|target| self.move_message(&lease, &found, &found.message, target))
                }
                Action::Redrive => self.redrive(origin, &lease, &found),
            };
            *(if is_done { &mut done.count } else { &mut done.skipped }) += 1;
        }
        done.next = Some(mark).filter(|mark| !mark.0.is_empty());
        self.effort += done.scanned as usize;
        self.name_holders(&mut done.peeked);
        let has_changed = *action != Action::Peek && done.count > 0;
        Ok((Reply::Browsed(done), if has_changed { self.storage.journal.sync() } else { AT_ONCE }))
    }

    /// None for a message that has expired, and is about to go.
    fn peek(&mut self, lease: &Lease, queued: Queued) -> Option<Peeked> {
        let (place, now) = (lease.place, self.now);
        let queue = self.queue(place.lane.queue());
        let by_queue = queue.settings.message_ttl.map_or(Timestamp::NEVER, |ttl| queued.arrived + ttl);
        let lane = queue.lane(place.lane);
        let (state, deadline) = (lane.state(place.sequence), queued.deadline(place.lane));
        let due = match state {
            State::Scheduled => deadline,
            State::Unacked => None,
            _ if deadline.unwrap_or(Timestamp::NEVER).min(by_queue) < now => return None,
            State::Ready | State::Retrying => lane.rests_until(place.sequence),
        };
        let Queued { message, arrived } = queued;
        Some(Peeked { place, state, message, arrived, attempts: lane.requeues(lease), due, holder: None })
    }

    fn name_holders(&self, peeked: &mut [Peeked]) {
        let mut unacked: Vec<_> =
            peeked.iter().filter(|one| one.state == State::Unacked).map(|one| one.place).collect();
        if !unacked.is_empty() {
            unacked.sort_unstable();
            let mut holders = self.clients.holders(&unacked);
            peeked.iter_mut().for_each(|one| one.holder = holders.remove(&one.place));
        }
    }
}
