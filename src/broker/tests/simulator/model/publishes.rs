//! Which queues take a publish, which have had it, and which turn it away.

use std::time::Duration;

use super::super::act::Defined;
use super::super::plan::{DEAD, EXCHANGE, Queue};
use super::super::post::{Post, Wait};
use super::super::timeline::{Moment, Timeline};
use super::Model;
use super::entry::Entry;
use super::state::{Span, State, gone};
use crate::model::Timestamp;

/// What a queue remembers of a `message-id`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Accepted {
    /// When its window ends.
    pub until: Span<Timestamp>,
    /// Whether that outlasts a restart, for certain and at best.
    pub durable: Span<bool>,
}

/// What one queue may do with a publish.
#[derive(Clone, Copy, Debug)]
struct Options {
    queue: Queue,
    take: bool,
    drop: bool,
    refuse: bool,
}

impl Model<'_> {
    pub(super) fn route(&self, post: &Post) -> Vec<Queue> {
        let is_routed = |queue: &Queue| match post.to {
            Some(to) => to == *queue && self.defined.contains(&Defined::Queue(to)),
            None => self.defined.contains(&Defined::Binding(*queue)),
        };
        match post.wait {
            Some(Wait::InExchange(1..)) => vec![EXCHANGE],
            _ => (0..self.mix.queues.len()).filter(is_routed).collect(),
        }
    }

    /// How many ids a queue remembers.
    pub(super) fn remembered(&self, queue: Queue) -> Span<u64> {
        let ends = || self.ids.range((queue, 0)..=(queue, u32::MAX)).map(|(_, id)| id.latest().until);
        Span {
            first: ends().filter(|until| until.first > self.now.time).count() as u64,
            last: ends().filter(|until| until.last > self.now.time).count() as u64,
        }
    }

    fn options(&self, post: &Post, queue: Queue) -> Options {
        let plan = self.mix.plan(queue);
        let until =
            post.id.and_then(|id| self.ids.get(&(queue, id))).map(|id| id.latest().until).unwrap_or_default();
        let twins = match post.header.filter(|_| plan.unique_headers) {
            None => Span::at(0),
            header => self.sum(|state| state.is_in(queue), |entry| (entry.post.header == header).into()),
        };
        // A quorum queue takes the publish that carries it past its limit.
        let (length, room) = match plan.refuses_above {
            None => (Span::at(0), 1),
            Some(limit) => (self.waiting(queue), limit + u64::from(plan.quorum)),
        };
        let may_be_new = until.first <= self.now.time;
        Options {
            queue,
            take: may_be_new && twins.first == 0 && length.first < room,
            drop: until.last > self.now.time,
            refuse: may_be_new && (twins.last > 0 || length.last >= room),
        }
    }

    /// `outcome` is what its confirm says, if it gets one. Returns the moment that an ack makes safe.
    pub(super) fn publish(&mut self, post: Post, route: Vec<Queue>, outcome: Option<bool>) -> Moment {
        self.now.turn += 1;
        let mut all: Vec<_> = route.into_iter().map(|queue| self.options(&post, queue)).collect();
        let refusers = all.iter().filter(|options| options.refuse).count();
        assert!(outcome != Some(false) || refusers > 0, "nacked for no reason: {post:?}");
        self.note("publishes nacked", (outcome == Some(false)).into());
        for options in all.iter_mut().filter(|options| options.refuse) {
            match outcome {
                Some(true) => options.refuse = false,
                Some(false) if refusers == 1 => (options.take, options.drop) = (false, false),
                _ => {}
            }
            assert!(options.take || options.drop || options.refuse, "{options:?} takes {post:?}");
        }
        let promised = all.into_iter().map(|options| self.offer(post, options)).max();
        promised.filter(|_| outcome != Some(false)).unwrap_or(0)
    }

    fn offer(&mut self, post: Post, Options { queue, take, drop, refuse }: Options) -> Moment {
        let (plan, is_certain) = (self.mix.plan(queue), !drop && !refuse);
        if !take {
            let original = post.id.and_then(|id| self.ids.get(&(queue, id))).filter(|_| !refuse);
            let promised = original.filter(|id| id.latest().durable.first).map_or(0, Timeline::changed_at);
            self.note("duplicates dropped", (!refuse).into());
            return promised;
        }
        let arrived = State::arriving(queue, post.due(self.now.time), self.now);
        let state = State { persistent: post.spec.persistent, ..arrived };
        let copies: Vec<_> = match queue {
            EXCHANGE => (DEAD + 1..self.mix.queues.len()).map(Some).collect(),
            _ => vec![post.to.is_none().then_some(queue)],
        };
        for key in copies.into_iter().map(|copy| (post.spec.number, copy)) {
            self.entries.insert(key, Entry::new(post));
            self.change(key, |_| [state].into_iter().chain((!is_certain).then(gone)));
        }
        let is_durable = state.is_durable(self.mix);
        if let Some((id, window)) = post.id.zip(plan.window) {
            let id = self.ids.entry((queue, id)).or_insert_with(|| Timeline::new(Accepted::default()));
            let until = self.now.time + Duration::from_millis(window);
            let mut accepted = Accepted { until: Span::at(until), durable: Span::at(is_durable) };
            if !is_certain {
                accepted.until.cover(id.latest().until);
                accepted.durable.cover(Span { first: false, ..id.latest().durable });
            }
            id.set(self.moment, accepted);
        }
        self.moment_if(is_certain && is_durable)
    }
}
