//! What a seed's queues are like, and how often each thing happens in it.

use fastrand::Rng;

use crate::broker::tests::rig::{QUORUM, Spec, dead_letters_to};
use crate::engine::Limits;
use crate::model::{MAX_ENTRY, QueueDefinition, SHARED_FROM, Value};

/// A queue's place in [`Mix::queues`], which is also its name.
pub type Queue = usize;

/// Takes the dead letters of all the others, and is never deleted.
pub const DEAD: Queue = 0;

#[derive(Clone, Copy, Debug, Default)]
pub struct Plan {
    pub durable: bool,
    pub quorum: bool,
    pub max_priority: u8,
    pub ttl: Option<u64>,
    pub dead_letters: bool,
    pub delivery_limit: Option<u32>,
}

impl Plan {
    fn new(random: &mut Rng) -> Self {
        let durable = random.u8(..8) > 0;
        let quorum = durable && random.u8(..4) == 0;
        Self {
            durable,
            quorum,
            max_priority: if quorum || random.bool() { 0 } else { random.u8(1..6) },
            ttl: (random.u8(..4) == 0).then(|| random.u64(..400)),
            dead_letters: durable && random.bool(),
            delivery_limit: (quorum || random.u8(..3) == 0).then(|| random.u32(..4)),
        }
    }

    pub fn definition(self, queue: Queue) -> QueueDefinition {
        let dead = DEAD.to_string();
        let arguments = [
            self.quorum.then_some(QUORUM),
            (self.max_priority > 0).then_some(("x-max-priority", Value::U8(self.max_priority))),
            self.ttl.map(|ttl| ("x-message-ttl", Value::I64(ttl as i64))),
            self.delivery_limit.map(|limit| ("x-delivery-limit", Value::I64(limit.into()))),
        ];
        let dead_letters = dead_letters_to(&dead).into_iter().filter(|_| self.dead_letters);
        QueueDefinition {
            name: queue.to_string().into(),
            durable: self.durable,
            auto_delete: false,
            arguments: arguments.into_iter().flatten().chain(dead_letters).collect(),
        }
    }

    /// Whether the queue keeps this message across a restart.
    pub fn keeps(self, spec: Spec) -> bool {
        self.durable && (spec.persistent || self.quorum)
    }

    pub fn lane(self, spec: Spec) -> u8 {
        if self.quorum { (spec.priority > 4).into() } else { spec.priority.min(self.max_priority) }
    }
}

#[derive(Debug)]
pub struct Mix {
    pub limits: Limits,
    pub queues: Vec<Plan>,
    pub connections: usize,
    /// The most messages that a client publishes at once. Long bursts make deep queues.
    pub burst: u32,
    /// The share of messages that are transient, have a TTL, are large, and span journal entries.
    transient: f64,
    mortal: f64,
    large: f64,
    huge: f64,
    longest_ttl: u64,
}

pub fn pick<T: Copy>(random: &mut Rng, from: &[T]) -> T {
    from[random.usize(..from.len())]
}

impl Mix {
    pub fn new(random: &mut Rng) -> Self {
        let mut limits = Limits::default();
        (limits.write_buffer, limits.journal) =
            (pick(random, &[1000, 2000, 6000, 30_000]), pick(random, &[1500, 3000, 20_000]));
        (limits.uncommitted, limits.cache) = (pick(random, &[1500, 20_000]), pick(random, &[600, 20_000]));
        let dead = Plan { durable: true, ..Plan::default() };
        Self {
            limits,
            queues: [dead].into_iter().chain((0..random.u8(1..6)).map(|_| Plan::new(random))).collect(),
            connections: random.usize(1..4),
            burst: pick(random, &[1, 3, 6, 6, 24]),
            transient: pick(random, &[0.0, 0.1, 0.5]),
            mortal: pick(random, &[0.0, 0.1, 0.5, 1.0]),
            large: pick(random, &[0.0, 0.01, 0.1]),
            huge: if random.u8(..30) == 0 { 0.01 } else { 0.0 },
            longest_ttl: pick(random, &[30, 300, 3000]),
        }
    }

    pub fn message(&self, number: u32, random: &mut Rng) -> Spec {
        let least = match random.f64() {
            draw if draw < self.huge => MAX_ENTRY,
            draw if draw < self.large => SHARED_FROM,
            _ => 0,
        };
        Spec {
            number,
            persistent: random.f64() >= self.transient,
            priority: random.u8(..7),
            ttl: (random.f64() < self.mortal).then(|| random.u64(..self.longest_ttl)),
            padding: least + random.usize(..100),
        }
    }
}
