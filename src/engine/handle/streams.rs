//! A stream's turn: its consumers get what has committed, and its partitions are trimmed.

use crate::engine::queue::Queue;
use crate::engine::stream::Stream;
use crate::engine::{Engine, IdMap, SLICE};
use crate::model::{Count, Index, LaneId, QueueId};

/// Both halves of a stream, unless it has gone or is a queue of another type.
#[inline]
pub(super) fn halves<'a>(
    queues: &'a mut IdMap<QueueId, Box<Queue>>,
    streams: &'a mut IdMap<QueueId, Box<Stream>>,
    id: QueueId,
) -> Option<(&'a mut Queue, &'a mut Stream)> {
    let stream = streams.get_mut(&id)?;
    Some((queues.get_mut(&id)?, stream))
}

impl Engine {
    pub(in crate::engine) fn advance_stream(&mut self, id: QueueId) {
        self.feed(id);
        let Some((queue, stream)) = halves(&mut self.queues, &mut self.streams, id) else { return };
        match stream.tend(self.now, &mut self.storage, |lane| self.compactions.waiting.push_back(lane)) {
            due if due <= self.now => self.agenda.wake(queue),
            later => self.agenda.wake_by(queue, later),
        }
    }

    fn feed(&mut self, id: QueueId) {
        let Some((queue, stream)) = halves(&mut self.queues, &mut self.streams, id) else { return };
        let mut spent = 0;
        while let Some(who) = queue.consumers.next().filter(|_| !queue.settings.paused) {
            if spent >= SLICE {
                return self.agenda.wake(queue);
            }
            let taker = self.clients.touch(who.connection).taker(who);
            let taken = taker
                .and_then(|taker| Some((stream.take(who.into(), taker.room(), &mut self.storage)?, taker)));
            let Some(((portion, effort), taker)) = taken else {
                queue.consumers.skip();
                continue;
            };
            spent += effort;
            queue.consumers.rotate();
            if portion.messages.is_empty() {
                continue;
            }
            let count = portion.messages.len() as u64;
            queue.outgoing.add_deliveries(Count::Deliver, count, portion.redelivered, self.now);
            self.hosts[queue.host].flow.add_deliveries(count, portion.redelivered, self.now);
            if let Some(due) = taker.stream(id, portion, stream.remembers(who.into()), self.now) {
                self.clients.watch(who.connection, who.channel, due);
            }
        }
    }

    /// Lets consumers have the messages that are safe now.
    pub(in crate::engine) fn commit_partitions(&mut self, committed: Index) {
        while let Some((_, lane)) =
            self.storage.uncommitted_partitions.pop_front_if(|(index, _)| *index <= committed)
        {
            if let Some((queue, stream)) = halves(&mut self.queues, &mut self.streams, lane.queue()) {
                stream.commit(lane, &mut queue.consumers);
                self.agenda.wake(queue);
            }
        }
    }

    /// A read of a lane has been answered, or given up.
    pub(in crate::engine) fn after_read(&mut self, lane: LaneId) {
        if let Some((queue, stream)) = halves(&mut self.queues, &mut self.streams, lane.queue()) {
            stream.announce(lane, &mut queue.consumers);
        }
        self.wake(lane.queue());
    }

    /// Journals what the groups have settled. This comes before each batch ends, so that a crash finds all of a
    /// transaction or none.
    pub(super) fn journal_progress(&mut self) {
        while let Some(id) = self.storage.advanced.pop_first() {
            self.streams
                .get_mut(&id)
                .into_iter()
                .for_each(|stream| stream.journal_progress(&mut self.storage));
            self.storage.journal.sync_soon(self.now);
        }
    }
}
