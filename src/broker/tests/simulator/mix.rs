//! What a seed's queues are like, and how often each thing happens in it.

use std::array;

use fastrand::Rng;

use super::plan::{EXCHANGE, LONGEST_WAIT, Plan, Queue};
use super::post::{Post, Wait};
use crate::broker::tests::rig::Spec;
use crate::engine::Buffers;
use crate::model::{MAX_ENTRY, SHARED_FROM, Timestamp};

/// What a seed uses. Each is drawn on its own, so they come alone and in every combination.
#[derive(Clone, Copy, Debug)]
pub struct Features {
    pub limits: bool,
    pub schedules: bool,
    /// The exchange is a delayed one.
    pub delays: bool,
    pub retries: bool,
    pub keys: bool,
    pub duplicates: bool,
    pub walks: bool,
}

#[derive(Debug)]
pub struct Mix {
    pub limits: Buffers,
    pub features: Features,
    pub queues: Vec<Plan>,
    /// The exchange holds its delayed messages like a queue that keeps them all.
    exchange: Plan,
    pub connections: usize,
    /// The most messages that a client publishes at once. Long bursts make deep queues.
    pub burst: u32,
    /// The share of messages that are transient, have a TTL, are large, span journal entries, wait, and repeat an id.
    transient: f64,
    mortal: f64,
    large: f64,
    huge: f64,
    waiting: f64,
    repeated: f64,
    longest_ttl: u64,
    longest_wait: u64,
    /// How many keys there are, and how many headers to deduplicate by.
    pub keys: u8,
}

pub fn pick<T: Copy>(random: &mut Rng, from: &[T]) -> T {
    from[random.usize(..from.len())]
}

pub fn limits(random: &mut Rng) -> Buffers {
    Buffers {
        write_buffer: pick(random, &[1000, 2000, 6000, 30_000]),
        journal: pick(random, &[1500, 3000, 20_000]),
        uncommitted: pick(random, &[1500, 20_000]),
        cache: pick(random, &[600, 20_000]),
    }
}

impl Mix {
    pub fn new(random: &mut Rng) -> Self {
        let limits = limits(random);
        let share = pick(random, &[0.15, 0.5, 0.8]);
        let [has_limits, schedules, delays, retries, keys, duplicates, walks] =
            array::from_fn(|_| random.f64() < share);
        let features = Features { limits: has_limits, schedules, delays, retries, keys, duplicates, walks };
        let dead = Plan { durable: true, ..Plan::default() };
        let others = (0..random.u8(1..6)).map(|_| Plan::new(features, random));
        Self {
            limits,
            features,
            queues: [dead].into_iter().chain(others).collect(),
            exchange: Plan { quorum: true, ..dead },
            connections: random.usize(1..4),
            burst: pick(random, &[1, 3, 6, 6, 24]),
            transient: pick(random, &[0.0, 0.1, 0.5]),
            mortal: pick(random, &[0.0, 0.1, 0.5, 1.0]),
            large: pick(random, &[0.0, 0.01, 0.1]),
            huge: if random.u8(..30) == 0 { 0.01 } else { 0.0 },
            waiting: pick(random, &[0.1, 0.5, 0.9]),
            repeated: pick(random, &[0.1, 0.5]),
            longest_ttl: pick(random, &[30, 300, 3000]),
            longest_wait: pick(random, &[30, 300, LONGEST_WAIT]),
            keys: pick(random, &[1, 3, 12]),
        }
    }

    pub fn plan(&self, queue: Queue) -> &Plan {
        if queue == EXCHANGE { &self.exchange } else { &self.queues[queue] }
    }

    /// All that can hold messages.
    pub fn sources(&self) -> impl Iterator<Item = Queue> + use<> {
        (0..self.queues.len()).chain(self.features.delays.then_some(EXCHANGE))
    }

    pub fn post(&self, number: u32, to: Option<Queue>, now: Timestamp, random: &mut Rng) -> Post {
        let least = match random.f64() {
            draw if draw < self.huge => MAX_ENTRY,
            draw if draw < self.large => SHARED_FROM,
            _ => 0,
        };
        let spec = Spec {
            number,
            persistent: random.f64() >= self.transient,
            priority: random.u8(..7),
            ttl: (random.f64() < self.mortal).then(|| random.u64(..self.longest_ttl)),
            padding: least + random.usize(..100),
        };
        let wait = self.wait(to, now, random);
        // The model cannot tell a duplicate that is routed out of its sight.
        let may_repeat = self.features.duplicates && !matches!(wait, Some(Wait::InExchange(_)));
        let back = if random.f64() < self.repeated { pick(random, &[4, 30]) } else { 0 };
        Post {
            spec,
            to,
            wait,
            key: (self.features.keys && random.u8(..8) > 0).then(|| random.u8(..self.keys)),
            id: (may_repeat && random.u8(..8) > 0).then(|| number.saturating_sub(random.u32(..=back))),
            header: (may_repeat && random.bool()).then(|| random.u8(..self.keys)),
        }
    }

    fn wait(&self, to: Option<Queue>, now: Timestamp, random: &mut Rng) -> Option<Wait> {
        let wait = random.u64(..self.longest_wait);
        let kinds = [
            (self.features.delays && to.is_none()).then_some(Wait::InExchange(wait)),
            self.features.schedules.then_some(Wait::After(wait)),
            self.features.schedules.then_some(Wait::At(now.unix_milliseconds() + wait - 3)),
        ];
        let kinds: Vec<_> = kinds.into_iter().flatten().collect();
        random.choice(kinds).filter(|_| random.f64() < self.waiting)
    }
}
