//! Walks through a queue's messages for an operator, a bounded step at a time.

use super::Origin;
use crate::engine::queue::{Lease, Queue, Step};
use crate::engine::storage::Storage;
use crate::engine::{Engine, SLICE};
use crate::model::{
    AT_ONCE, Action, Bookmark, Browse, Browsed, Filter, Index, Peeked, Place, QueueId, Queued, Refusal,
    Reply, Resource, Sequence, State, Timestamp,
};

/// A step ends once it has looked at this much.
const STEP_SIZE: usize = 4 << 20;

/// Where a walk stands after one look.
enum Look {
    At(Lease, Queued),
    From(Place),
    Loading,
    End,
}

/// Looks at the first place from the bookmark on that the filter may pass.
fn look(queue: &Queue, filter: &Filter, Bookmark { next, began }: Bookmark, storage: &mut Storage) -> Look {
    let mut lanes = queue.message_lanes().skip_while(|lane| lane.id() != next.lane);
    let Some(lane) = lanes.next() else { return Look::End };
    let onward =
        lanes.next().map_or(Look::End, |lane| Look::From(Place { lane: lane.id(), sequence: Sequence(0) }));

    let wanted = filter.places.as_ref().map_or(Some(&next), |places| places.range(next..).next());
    let end =
        State::ALL.into_iter().filter(|state| filter.allows(*state)).map(|state| lane.end_of(state)).max();
    let Some(from) = wanted.filter(|from| from.lane == lane.id() && Some(from.sequence) < end) else {
        return onward;
    };
    match lane.step(from.sequence, storage) {
        Step::Found(lease, queued) if queued.arrived <= began => Look::At(lease, queued),
        Step::Skip(sequence) => Look::From(Place { sequence, ..next }),
        Step::Loading => Look::Loading,
        Step::Found(..) | Step::End => onward,
    }
}

impl Engine {
    /// The queue to walk through, and where in it, unless it has never had a message.
    fn start_of(&mut self, origin: Origin, browse: &Browse) -> Result<(QueueId, Option<Bookmark>), Refusal> {
        let id = match &browse.source {
            Resource::Queue(name) => self.current_queue(origin.connection, name)?,
            Resource::Exchange(name) => {
                let router = &self.hosts[self.host_of(origin.connection)].router;
                router.exchange(name)?;
                router.delays(name).ok_or_else(|| Refusal::HoldsNothing(browse.source.clone()))?
            }
        };
        let first = self.queues[&id].message_lanes().next();
        let first = first
            .map(|lane| Bookmark { next: Place { lane: lane.id(), sequence: Sequence(0) }, began: self.now });
        Ok((id, browse.from.or(first)))
    }

    /// Returns whether the step must wait for the disk.
    pub(super) fn prepare_browse(&mut self, origin: Origin, browse: &Browse) -> bool {
        let Ok((id, Some(from))) = self.start_of(origin, browse) else { return false };
        browse.action != Action::Peek && self.storage.is_catching_up()
            || match look(&self.queues[&id], &browse.filter, from, &mut self.storage) {
                Look::Loading => true,
                _ => browse.action.moves() && self.storage.is_congested(),
            }
    }

    /// The reply waits for the returned index.
    pub(super) fn browse(&mut self, origin: Origin, browse: &Browse) -> Result<(Reply, Index), Refusal> {
        let ((id, next), Browse { filter, action, limit, .. }) = (self.start_of(origin, browse)?, browse);
        let target = self.target_of(origin, id, action)?;
        let (mut done, mut size) = (Browsed { next, ..Browsed::default() }, 0);
        for _ in 0..SLICE {
            let Some(mark) = done.next.as_mut().filter(|_| done.count < *limit && size < STEP_SIZE) else {
                break;
            };
            let (lease, queued) = match look(&self.queues[&id], filter, *mark, &mut self.storage) {
                Look::At(lease, queued) => (lease, queued),
                Look::From(place) => {
                    mark.next = place;
                    continue;
                }
                Look::Loading => break,
                Look::End => {
                    done.next = None;
                    break;
                }
            };
            (mark.next, done.scanned, size) =
                (lease.place + 1, done.scanned + 1, size + queued.message.as_bytes().len());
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
