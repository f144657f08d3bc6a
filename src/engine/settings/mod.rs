//! A queue's arguments and policies, parsed once, with RabbitMQ's defaults and refusals for each type of queue.

pub mod policy;
mod refusals;
mod retry;
mod stream;

use std::sync::Arc;
use std::time::Duration;

use policy::effective_arguments;
use retry::Retry;
pub use stream::StreamSettings;

use crate::engine::arguments::{
    Arguments, boolean, check_repeated, integer, milliseconds, name, natural, one_of,
};
use crate::model::{
    Applied, COMPACT, DEAD_LETTER_EXCHANGE, MAX_AGE, Name, PARTITIONS, PAUSED, QUEUE_TYPE, QueueDefinition,
    QueueKind, Refusal, Resource, SEGMENT_SIZE, TOMBSTONE_TTL, Value,
};

const QUORUM_DELIVERY_LIMIT: u32 = 20;

/// The highest priority that a quorum queue counts as normal.
const QUORUM_NORMAL_PRIORITY: u8 = 4;

/// The argument that lists those that have been changed in place. A redeclare need not repeat them.
pub const CHANGED: &str = "x-changed";

const LOCATORS: [&str; 5] = ["client-local", "balanced", "random", "least-leaders", "min-masters"];

/// The arguments that each type takes and a redeclare must repeat, in the order in which RabbitMQ compares
/// them. One that only another type takes is refused. Any other is stored, and compared with nothing.
const CLASSIC_ARGUMENTS: &[&str] = &[
    "x-expires",
    "x-message-ttl",
    DEAD_LETTER_EXCHANGE,
    "x-dead-letter-routing-key",
    "x-max-length",
    "x-max-length-bytes",
    "x-max-priority",
    "x-overflow",
    "x-queue-mode",
    "x-queue-version",
    "x-single-active-consumer",
    QUEUE_TYPE,
    "x-queue-master-locator",
    "x-queue-leader-locator",
    "x-delivery-limit",
];
const QUORUM_ARGUMENTS: &[&str] = &[
    DEAD_LETTER_EXCHANGE,
    "x-dead-letter-routing-key",
    "x-dead-letter-strategy",
    "x-expires",
    "x-max-length",
    "x-max-length-bytes",
    "x-max-in-memory-length",
    "x-max-in-memory-bytes",
    "x-overflow",
    "x-single-active-consumer",
    QUEUE_TYPE,
    "x-quorum-initial-group-size",
    "x-delivery-limit",
    "x-message-ttl",
    "x-queue-leader-locator",
];
/// Both of those types take these too.
const JOB_ARGUMENTS: &[&str] = &[
    "x-delayed-retry-min",
    "x-delayed-retry-max",
    "x-delayed-retry-multiplier",
    "x-delayed-retry-jitter",
    "x-delayed-retry-type",
    "x-ordered-by-key",
    "x-deduplication-window",
    "x-message-deduplication",
    "x-max-delivery-rate",
];
const STREAM_ARGUMENTS: &[&str] = &[
    QUEUE_TYPE,
    "x-max-length-bytes",
    MAX_AGE,
    SEGMENT_SIZE,
    "x-initial-cluster-size",
    "x-queue-leader-locator",
    PARTITIONS,
    COMPACT,
    TOMBSTONE_TTL,
    "x-deduplication-window",
    FILTER_SIZE,
];
/// As in RabbitMQ, a redeclare need not repeat it.
const FILTER_SIZE: &str = "x-stream-filter-size-bytes";

fn arguments_of(kind: QueueKind) -> impl Iterator<Item = &'static str> {
    let lists: &[&[&str]] = match kind {
        QueueKind::Classic => &[CLASSIC_ARGUMENTS, JOB_ARGUMENTS],
        QueueKind::Quorum => &[QUORUM_ARGUMENTS, JOB_ARGUMENTS],
        QueueKind::Stream => &[STREAM_ARGUMENTS],
    };
    lists.iter().copied().flatten().copied()
}

/// What happens to a message that finds its queue at a length limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overflow {
    DropHead,
    Refuse,
    RefuseAndDeadLetter,
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub kind: QueueKind,
    max_priority: u8,
    pub message_ttl: Option<Duration>,
    /// The queue is deleted once it has been unused for this long.
    pub expires: Option<Duration>,
    pub dead_letter: Option<DeadLetter>,
    /// Of the ready messages: their number, and the sum of their body sizes.
    pub max_length: u64,
    pub max_bytes: u64,
    pub overflow: Overflow,
    pub single_active_consumer: bool,
    /// How often a message may be requeued.
    pub delivery_limit: Option<u32>,
    pub consumer_timeout: Option<Duration>,
    pub retry: Option<Retry>,
    pub ordered_by_key: bool,
    /// For how long a `message-id` is refused again.
    pub deduplication_window: Option<Duration>,
    /// No two messages in the queue have the same `x-deduplication-header`.
    pub deduplicates_headers: bool,
    pub paused: bool,
    /// The time between two deliveries at the highest rate.
    pub delivery_interval: Option<Duration>,
    pub stream: Option<StreamSettings>,
    pub applied: Option<Arc<Applied>>,
}

#[derive(Clone, Debug)]
pub struct DeadLetter {
    pub exchange: Name,
    /// Replaces the message's own.
    pub routing_key: Option<Name>,
    /// A dead letter that has no route, or is refused, stays and is tried again.
    pub at_least_once: bool,
}

impl Settings {
    pub fn parse(definition: &QueueDefinition) -> Result<Self, Refusal> {
        let arguments = Arguments::new(Resource::Queue(definition.name.clone()), &definition.arguments);
        arguments.check_text(DEAD_LETTER_EXCHANGE)?;
        let kind = arguments.get(QUEUE_TYPE, |value| {
            one_of(
                value,
                QueueKind::ALL.map(|kind| (kind.as_str(), kind)),
                format!("\"unsupported queue type '{value}'\""),
            )
        })?;
        let kind = kind.unwrap_or(QueueKind::Classic);
        let foreign = |key: &[u8]| {
            let mut known = QueueKind::ALL.into_iter().flat_map(arguments_of);
            known
                .find(|known| known.as_bytes() == key)
                .filter(|known| arguments_of(kind).all(|own| own != *known))
        };
        if let Some(argument) = definition.arguments.as_table().iter().find_map(|(key, _)| foreign(key)) {
            let kind = kind.module();
            return Err(Refusal::ArgumentOfOtherType { resource: arguments.resource, argument, kind });
        }

        let settings = Self::read(kind, &arguments)?;
        if settings.dead_letter.is_none() {
            arguments.get("x-dead-letter-routing-key", |_| {
                Err::<(), _>("routing_key_but_no_dlx_defined".into())
            })?;
        }
        check_tuning(&arguments)?;
        Ok(settings)
    }

    /// The settings of a queue that has been declared, under the policies that apply to it.
    pub fn resolve(definition: &QueueDefinition, applied: Option<Applied>) -> Result<Self, Refusal> {
        let own = Self::parse(definition)?;
        let Some(applied) = applied else { return Ok(own) };
        let effective = effective_arguments(&definition.arguments, own.kind, &applied);
        let settings =
            Self::read(own.kind, &Arguments::new(Resource::Queue(definition.name.clone()), &effective))?;
        Ok(Self { applied: Some(applied.into()), ..settings })
    }

    fn read(kind: QueueKind, arguments: &Arguments<'_>) -> Result<Self, Refusal> {
        let stream = (kind == QueueKind::Stream).then(|| StreamSettings::parse(arguments)).transpose()?;
        Ok(Self {
            kind,
            stream,
            expires: arguments.get("x-expires", |value| milliseconds(value).and_then(not_zero))?,
            message_ttl: arguments.get("x-message-ttl", milliseconds)?,
            dead_letter: DeadLetter::parse(arguments)?,
            max_length: arguments.get("x-max-length", natural)?.unwrap_or(u64::MAX),
            max_bytes: arguments
                .get("x-max-length-bytes", natural)?
                .filter(|_| stream.is_none())
                .unwrap_or(u64::MAX),
            max_priority: arguments.get("x-max-priority", max_priority)?.unwrap_or(0),
            overflow: arguments
                .get("x-overflow", |value| overflow(value, kind))?
                .unwrap_or(Overflow::DropHead),
            single_active_consumer: arguments.get("x-single-active-consumer", boolean)?.unwrap_or(false),
            delivery_limit: match arguments.get("x-delivery-limit", integer)? {
                Some(..0) => None,
                Some(limit) => Some(limit.try_into().unwrap_or(u32::MAX)),
                None => (kind == QueueKind::Quorum).then_some(QUORUM_DELIVERY_LIMIT),
            },
            consumer_timeout: consumer_timeout(arguments)?,
            retry: Retry::parse(arguments)?,
            ordered_by_key: arguments.get("x-ordered-by-key", boolean)?.unwrap_or(false),
            deduplication_window: arguments
                .get("x-deduplication-window", |value| milliseconds(value).and_then(not_zero))?,
            deduplicates_headers: arguments.get("x-message-deduplication", boolean)?.unwrap_or(false),
            paused: arguments.get(PAUSED, boolean)?.unwrap_or(false),
            delivery_interval: arguments.get("x-max-delivery-rate", delivery_interval)?,
            applied: None,
        })
    }

    /// Checks that a redeclare asks for the queue that is there.
    pub fn check_equivalent(
        &self,
        current: &QueueDefinition,
        received: &QueueDefinition,
    ) -> Result<(), Refusal> {
        let resource = Resource::Queue(current.name.clone());
        Refusal::unless_equal(&resource, "durable", received.durable, current.durable)?;
        Refusal::unless_equal(&resource, "auto_delete", received.auto_delete, current.auto_delete)?;
        let changed = current.arguments.get(CHANGED);
        let is_fixed = |key: &&str| {
            *key != FILTER_SIZE
                && !changed.into_iter().flat_map(Value::items).any(|name| name == Value::text(key))
        };
        let mut compared = arguments_of(self.kind).filter(is_fixed);
        compared.try_for_each(|key| check_repeated(&resource, key, &received.arguments, &current.arguments))
    }

    /// The lane for a message of this priority.
    #[inline]
    pub fn lane_for(&self, priority: u8) -> u8 {
        match self.kind {
            QueueKind::Classic | QueueKind::Stream => priority.min(self.max_priority),
            QueueKind::Quorum => (priority > QUORUM_NORMAL_PRIORITY).into(),
        }
    }

    #[inline]
    pub fn deduplicates(&self) -> bool {
        self.deduplication_window.is_some() || self.deduplicates_headers
    }

    /// Whether a consumer with room gets every message as it comes.
    pub fn flows_freely(&self) -> bool {
        !self.paused && !self.ordered_by_key && self.delivery_interval.is_none()
    }

    #[inline]
    pub fn holds_dead_letters(&self) -> bool {
        self.dead_letter.as_ref().is_some_and(|target| target.at_least_once)
    }

    /// Whether a redelivery carries `x-delivery-count`.
    pub fn shows_delivery_count(&self) -> bool {
        self.kind == QueueKind::Quorum || self.delivery_limit.is_some() || self.retry.is_some()
    }
}

impl DeadLetter {
    fn parse(arguments: &Arguments<'_>) -> Result<Option<Self>, Refusal> {
        let exchange = arguments.get(DEAD_LETTER_EXCHANGE, name)?;
        let routing_key = arguments.get("x-dead-letter-routing-key", name)?;
        let at_least_once = arguments.get("x-dead-letter-strategy", |value| {
            one_of(value, [("at-most-once", false), ("at-least-once", true)], "invalid_dlx_strategy")
        })?;
        Ok(exchange.map(|exchange| Self {
            exchange,
            routing_key,
            at_least_once: at_least_once.unwrap_or(false),
        }))
    }
}

/// A queue and a consumer take the same argument.
pub fn consumer_timeout(arguments: &Arguments<'_>) -> Result<Option<Duration>, Refusal> {
    arguments.get("x-consumer-timeout", |value| milliseconds(value).and_then(not_zero))
}

fn delivery_interval(rate: Value<'_>) -> Result<Duration, String> {
    let rate = rate.as_number().filter(|rate| (1e-6..=1e9).contains(rate));
    rate.map(|rate| Duration::from_nanos((1e9 / rate).ceil() as u64))
        .ok_or_else(|| "\"expected deliveries a second, from 0.000001 to 1000000000\"".into())
}

/// These only tune RabbitMQ's internals. They are checked as it checks them, and have no effect.
fn check_tuning(arguments: &Arguments<'_>) -> Result<(), Refusal> {
    arguments.get("x-max-in-memory-length", natural)?;
    arguments.get("x-max-in-memory-bytes", natural)?;
    arguments.get("x-queue-mode", |value| {
        one_of(value, [("default", ()), ("lazy", ())], format!("\"unsupported queue mode '{value}'\""))
    })?;
    arguments.get("x-queue-version", |value| match natural(value)? {
        1 | 2 => Ok(()),
        other => Err(format!("\"unsupported queue version '{other}'\"")),
    })?;
    arguments.get("x-quorum-initial-group-size", |value| natural(value).and_then(not_zero))?;
    arguments.get("x-initial-cluster-size", |value| natural(value).and_then(not_zero))?;
    arguments.get(FILTER_SIZE, |value| match natural(value)? {
        16..=255 => Ok(()),
        other => Err(format!("\"expected 16 to 255, got {other}\"")),
    })?;
    arguments.get("x-queue-leader-locator", |value| {
        one_of(value, LOCATORS.map(|word| (word, ())), "invalid_queue_locator_arg")
    })?;
    Ok(())
}

fn not_zero<T: Default + PartialEq>(value: T) -> Result<T, String> {
    if value == T::default() { Err("{value_zero,0}".into()) } else { Ok(value) }
}

fn max_priority(value: Value<'_>) -> Result<u8, String> {
    let number = natural(value)?;
    u8::try_from(number).map_err(|_| format!("{{max_value_exceeded,{number}}}"))
}

fn overflow(value: Value<'_>, kind: QueueKind) -> Result<Overflow, String> {
    // RabbitMQ's quorum queues take the word, and fall back to their default.
    let with_dead_letters =
        if kind == QueueKind::Quorum { Overflow::DropHead } else { Overflow::RefuseAndDeadLetter };
    let modes = [
        ("drop-head", Overflow::DropHead),
        ("reject-publish", Overflow::Refuse),
        ("reject-publish-dlx", with_dead_letters),
    ];
    one_of(value, modes, "invalid_overflow")
}
