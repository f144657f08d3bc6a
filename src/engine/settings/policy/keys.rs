//! The keys of a policy's definition. For a queue each stands for the argument that has `x-` before it.

use std::ops::RangeBounds;

use crate::engine::arguments::{boolean, milliseconds, name, one_of};
use crate::engine::settings::stream::{LARGEST_SEGMENT, max_age};
use crate::engine::settings::{LOCATORS, delivery_interval, retry};
use crate::model::{Author, QueueKind, TableBuf, Value};

pub struct Key {
    pub name: &'static str,
    is_valid: fn(Value<'_>) -> bool,
    /// As in RabbitMQ, a policy with this key passes over queues of any other type.
    pub types: &'static [QueueKind],
    effect: Effect,
    for_operators: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Effect {
    /// Of an argument, a policy and an operator's policy, the lowest holds.
    Limit,
    /// An argument holds over a policy.
    Choice,
    /// It is about exchanges, or only tunes RabbitMQ's internals.
    NoneOnQueues,
}

const BOTH: &[QueueKind] = &[QueueKind::Classic, QueueKind::Quorum];
const CLASSIC: &[QueueKind] = &[QueueKind::Classic];
const QUORUM: &[QueueKind] = &[QueueKind::Quorum];
const STREAMS: &[QueueKind] = &[QueueKind::Stream];
pub const ALL: &[QueueKind] = &[QueueKind::Classic, QueueKind::Quorum, QueueKind::Stream];

pub const DELIVERY_LIMIT: &str = "delivery-limit";
pub const OVERFLOW: &str = "overflow";
pub const RETRY_MIN: &str = "delayed-retry-min";

#[rustfmt::skip]
static KEYS: &[Key] = {
    use Effect::{Choice, Limit, NoneOnQueues};
    &[
        key("message-ttl", BOTH, Limit, |value| milliseconds(value).is_ok()).for_operators(),
        key("expires", BOTH, Limit, is_period).for_operators(),
        key("max-length", BOTH, Limit, |value| is_in(value, 0..)).for_operators(),
        key("max-length-bytes", ALL, Limit, |value| is_in(value, 0..)).for_operators(),
        key(DELIVERY_LIMIT, QUORUM, Limit, |value| is_in(value, ..)).for_operators(),
        key("consumer-timeout", ALL, Limit, is_period),
        key(OVERFLOW, BOTH, Choice, |value| is_word(value, ["drop-head", "reject-publish", "reject-publish-dlx"])).for_operators(),
        key("dead-letter-exchange", BOTH, Choice, |value| name(value).is_ok()),
        key("dead-letter-routing-key", BOTH, Choice, |value| name(value).is_ok()),
        key("dead-letter-strategy", QUORUM, Choice, |value| is_word(value, ["at-most-once", "at-least-once"])),
        key(RETRY_MIN, BOTH, Choice, |value| milliseconds(value).is_ok()),
        key("delayed-retry-max", BOTH, Choice, |value| milliseconds(value).is_ok()),
        key("delayed-retry-multiplier", BOTH, Choice, |value| retry::multiplier(value).is_ok()),
        key("delayed-retry-jitter", BOTH, Choice, |value| retry::jitter(value).is_ok()),
        key("delayed-retry-type", BOTH, Choice, |value| retry::verdicts(value).is_ok()),
        key("ordered-by-key", BOTH, Choice, |value| boolean(value).is_ok()),
        key("deduplication-window", ALL, Choice, is_period),
        key("x-message-deduplication", BOTH, Choice, |value| boolean(value).is_ok()),
        key("max-delivery-rate", BOTH, Limit, |value| delivery_interval(value).is_ok()).for_operators(),
        key("max-age", STREAMS, Choice, |value| max_age(value).is_ok()),
        key("stream-max-segment-size-bytes", STREAMS, Choice, |value| is_in(value, 0..=LARGEST_SEGMENT as i64)),
        key("compact", STREAMS, Choice, |value| boolean(value).is_ok()),
        key("tombstone-ttl", STREAMS, Choice, |value| milliseconds(value).is_ok()),
        key("alternate-exchange", ALL, NoneOnQueues, |value| name(value).is_ok()),
        key("queue-mode", CLASSIC, NoneOnQueues, |value| is_word(value, ["default", "lazy"])),
        key("queue-version", ALL, NoneOnQueues, |value| is_in(value, 1..=2)).for_operators(),
        key("queue-master-locator", CLASSIC, NoneOnQueues, |value| is_word(value, LOCATORS)).for_operators(),
        key("queue-leader-locator", ALL, NoneOnQueues, |value| is_word(value, LOCATORS)),
        key("max-in-memory-length", QUORUM, NoneOnQueues, |value| is_in(value, 0..)).for_operators(),
        key("max-in-memory-bytes", QUORUM, NoneOnQueues, |value| is_in(value, 0..)).for_operators(),
        key("target-group-size", QUORUM, NoneOnQueues, |value| is_in(value, 1..)).for_operators(),
        key("initial-cluster-size", STREAMS, NoneOnQueues, |value| is_in(value, 0..)),
        key("stream-filter-size-bytes", ALL, NoneOnQueues, |value| is_in(value, 16..=255)),
    ]
};

const fn key(
    name: &'static str,
    types: &'static [QueueKind],
    effect: Effect,
    is_valid: fn(Value<'_>) -> bool,
) -> Key {
    Key { name, is_valid, types, effect, for_operators: false }
}

fn is_in(value: Value<'_>, range: impl RangeBounds<i64>) -> bool {
    value.as_integer().is_some_and(|number| range.contains(&number))
}

fn is_period(value: Value<'_>) -> bool {
    milliseconds(value).is_ok_and(|period| !period.is_zero())
}

fn is_word<const N: usize>(value: Value<'_>, words: [&str; N]) -> bool {
    one_of(value, words.map(|word| (word, ())), "").is_ok()
}

impl Key {
    const fn for_operators(self) -> Self {
        Self { for_operators: true, ..self }
    }

    /// The queue's argument that it stands for. One key has the `x-` already, as its plugin spells it.
    pub fn argument(&self) -> Option<String> {
        (self.effect != Effect::NoneOnQueues).then(|| format!("x-{}", self.name.trim_start_matches("x-")))
    }

    /// What holds of two values for this key. Unless it is a limit, that is the `stronger`.
    pub fn merge<'a>(&self, stronger: Option<Value<'a>>, weaker: Option<Value<'a>>) -> Option<Value<'a>> {
        // A negative limit is none.
        let height =
            |value: &Value<'_>| value.as_number().filter(|limit| *limit >= 0.0).unwrap_or(f64::INFINITY);
        match self.effect {
            Effect::Limit => {
                stronger.into_iter().chain(weaker).min_by(|a, b| height(a).total_cmp(&height(b)))
            }
            Effect::Choice | Effect::NoneOnQueues => stronger.or(weaker),
        }
    }
}

pub fn all() -> impl Iterator<Item = &'static Key> {
    KEYS.iter()
}

pub fn check(definition: &TableBuf, author: Author) -> Result<(), String> {
    definition.as_table().iter().try_for_each(|(name, value)| {
        let shown = String::from_utf8_lossy(name);
        match all().find(|key| key.name.as_bytes() == name) {
            None => Err(format!("'{shown}' is not a recognised policy setting")),
            Some(key) if author == Author::Operator && !key.for_operators => {
                Err(format!("'{shown}' cannot be set by an operator policy"))
            }
            Some(key) if !(key.is_valid)(value) => {
                Err(format!("'{value}' is not a valid value for '{shown}'"))
            }
            Some(_) => Ok(()),
        }
    })
}
