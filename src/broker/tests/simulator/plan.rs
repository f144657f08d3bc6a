//! A queue's settings, in the model's terms and in the engine's.

use std::time::Duration;

use fastrand::Rng;

use super::mix::{Features, pick};
use super::post::Post;
use crate::broker::tests::rig::{QUORUM, dead_letters_to};
use crate::model::{QueueDefinition, Value, Verdict};

/// A queue's place in [`Mix::queues`](super::mix::Mix::queues), which is also its name.
pub type Queue = usize;

/// Takes the dead letters of all the others, and is never deleted.
pub const DEAD: Queue = 0;

/// Stands for the exchange, where that holds delayed messages.
pub const EXCHANGE: Queue = Queue::MAX;

/// No delay, backoff or window is longer, in milliseconds.
pub const LONGEST_WAIT: u64 = 3000;

/// Times are in milliseconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Plan {
    pub durable: bool,
    pub quorum: bool,
    pub max_priority: u8,
    pub ttl: Option<u64>,
    pub dead_letters: bool,
    pub delivery_limit: Option<u32>,
    /// At most one of these is a length limit.
    pub drops_above: Option<u64>,
    pub refuses_above: Option<u64>,
    pub retry: Option<Retry>,
    pub ordered: bool,
    pub window: Option<u64>,
    pub unique_headers: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Retry {
    min: u64,
    max: u64,
    multiplier: Option<u8>,
    jitter: u8,
    kind: &'static str,
}

impl Retry {
    fn new(random: &mut Rng) -> Self {
        let min = pick(random, &[1, 10, 40, 300]);
        Self {
            min,
            max: pick(random, &[min, 3 * min, LONGEST_WAIT]),
            multiplier: pick(random, &[None, None, Some(2), Some(3)]),
            jitter: pick(random, &[0, 0, 25, 100]),
            kind: pick(random, &["all", "all", "all", "all", "failed", "returned", "disabled"]),
        }
    }

    /// The shortest and the longest wait after so many attempts, if this verdict leads to one.
    pub fn wait(self, verdict: Verdict, attempts: u32) -> Option<[Duration; 2]> {
        let power = |multiplier| u64::from(multiplier).saturating_pow(attempts - 1);
        let factor = self.multiplier.map_or(attempts.into(), power);
        let longest = Duration::from_millis(self.min.saturating_mul(factor).min(self.max));
        matches!(
            (self.kind, verdict),
            ("all", _) | ("failed", Verdict::Fail) | ("returned", Verdict::Requeue)
        )
        .then_some([longest * u32::from(100 - self.jitter) / 100, longest])
    }

    fn arguments<'a>(self) -> [Option<(&'a str, Value<'a>)>; 5] {
        [
            number("x-delayed-retry-min", Some(self.min)),
            number("x-delayed-retry-max", Some(self.max)),
            number("x-delayed-retry-multiplier", self.multiplier),
            number("x-delayed-retry-jitter", Some(self.jitter)),
            Some(("x-delayed-retry-type", Value::text(self.kind))),
        ]
    }
}

/// An argument or a header, if it has a value.
pub fn number(name: &str, value: Option<impl Into<u64>>) -> Option<(&str, Value<'static>)> {
    value.map(|value| (name, Value::I64(value.into() as i64)))
}

impl Plan {
    pub fn new(features: Features, random: &mut Rng) -> Self {
        let durable = random.u8(..8) > 0;
        let quorum = durable && random.u8(..4) == 0;
        let limit = (features.limits && random.bool()).then(|| pick(random, &[1, 3, 8, 30]));
        let refuses = random.bool();
        Self {
            durable,
            quorum,
            max_priority: if quorum || random.bool() { 0 } else { random.u8(1..6) },
            ttl: (random.u8(..4) == 0).then(|| random.u64(..400)),
            dead_letters: durable && random.bool(),
            delivery_limit: (quorum || random.u8(..3) == 0).then(|| random.u32(..4)),
            drops_above: limit.filter(|_| !refuses),
            refuses_above: limit.filter(|_| refuses),
            retry: (features.retries && random.u8(..4) > 0).then(|| Retry::new(random)),
            ordered: features.keys && random.u8(..4) > 0,
            window: (features.duplicates && random.bool()).then(|| pick(random, &[20, 200, LONGEST_WAIT])),
            unique_headers: features.duplicates && random.u8(..3) == 0,
        }
    }

    pub fn definition(self, queue: Queue) -> QueueDefinition {
        let dead = DEAD.to_string();
        let arguments = [
            self.quorum.then_some(QUORUM),
            (self.max_priority > 0).then_some(("x-max-priority", Value::U8(self.max_priority))),
            number("x-message-ttl", self.ttl),
            number("x-delivery-limit", self.delivery_limit),
            number("x-max-length", self.drops_above.or(self.refuses_above)),
            self.refuses_above.map(|_| ("x-overflow", Value::text("reject-publish"))),
            self.ordered.then_some(("x-ordered-by-key", Value::Bool(true))),
            number("x-deduplication-window", self.window),
            self.unique_headers.then_some(("x-message-deduplication", Value::Bool(true))),
        ];
        let retry = self.retry.into_iter().flat_map(Retry::arguments);
        let dead_letters = dead_letters_to(&dead).into_iter().filter(|_| self.dead_letters);
        QueueDefinition {
            name: queue.to_string().into(),
            durable: self.durable,
            auto_delete: false,
            arguments: arguments.into_iter().chain(retry).flatten().chain(dead_letters).collect(),
        }
    }

    /// Whether the queue keeps such a message across a restart.
    pub fn keeps(&self, persistent: bool) -> bool {
        self.durable && (persistent || self.quorum)
    }

    pub fn lane(&self, post: &Post) -> u8 {
        let priority = post.spec.priority;
        if self.quorum { (priority > 4).into() } else { priority.min(self.max_priority) }
    }

    /// Whether a delivery says how often it has been requeued.
    pub fn shows_requeues(&self) -> bool {
        self.delivery_limit.is_some() || self.retry.is_some()
    }
}
