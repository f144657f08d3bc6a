//! A queue's arguments, parsed once.

use std::time::Duration;

use crate::model::{MAX_SHORT, Name, QueueDefinition, Refusal, Resource, TableBuf, Value, check_ttl};

/// The arguments that a redeclare must repeat, in the order in which RabbitMQ compares them.
const COMPARED: [&str; 4] =
    ["x-message-ttl", "x-dead-letter-exchange", "x-dead-letter-routing-key", "x-max-priority"];

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub max_priority: u8,
    pub message_ttl: Option<Duration>,
    pub dead_letter: Option<DeadLetter>,
}

#[derive(Clone, Debug)]
pub struct DeadLetter {
    pub exchange: Name,
    /// Replaces the message's own.
    pub routing_key: Option<Name>,
}

impl Settings {
    pub fn parse(definition: &QueueDefinition) -> Result<Self, Refusal> {
        let arguments = Arguments(definition);
        let message_ttl = arguments.get("x-message-ttl", |value| check_ttl(integer(value)?))?;
        let exchange = arguments.get("x-dead-letter-exchange", name)?;
        let routing_key = arguments.get("x-dead-letter-routing-key", |value| {
            name(value).and_then(|key| {
                exchange.as_ref().and(Some(key)).ok_or("routing_key_but_no_dlx_defined".into())
            })
        })?;
        let max_priority = arguments.get("x-max-priority", |value| {
            let number = natural(value)?;
            u8::try_from(number).map_err(|_| format!("{{max_value_exceeded,{number}}}"))
        })?;
        Ok(Self {
            max_priority: max_priority.unwrap_or(0),
            message_ttl,
            dead_letter: exchange.map(|exchange| DeadLetter { exchange, routing_key }),
        })
    }

    /// Checks that a redeclare asks for the queue that is there.
    pub fn check_equivalent(current: &QueueDefinition, received: &QueueDefinition) -> Result<(), Refusal> {
        let resource = Resource::Queue(current.name.clone());
        Refusal::unless_equal(&resource, "durable", received.durable, current.durable)?;
        Refusal::unless_equal(&resource, "auto_delete", received.auto_delete, current.auto_delete)?;
        COMPARED
            .into_iter()
            .try_for_each(|key| check_argument(&resource, key, &received.arguments, &current.arguments))
    }
}

/// Checks that a redeclare repeats one argument.
pub fn check_argument(
    resource: &Resource,
    argument: &'static str,
    received: &TableBuf,
    current: &TableBuf,
) -> Result<(), Refusal> {
    let typed = |value: Option<Value<'_>>| {
        value
            .map_or("none".to_owned(), |value| format!("the value '{value}' of type '{}'", value.type_name()))
    };
    let (received, current) = match (received.get(argument), current.get(argument)) {
        (None, None) => return Ok(()),
        (Some(received), Some(current)) if received.is_equivalent(current) => return Ok(()),
        (Some(received), Some(current)) => (format!("'{received}'"), format!("'{current}'")),
        (received, current) => (typed(received), typed(current)),
    };
    Err(Refusal::Inequivalent { resource: resource.clone(), argument, received, current })
}

struct Arguments<'a>(&'a QueueDefinition);

impl Arguments<'_> {
    /// `parse` gives RabbitMQ's words for what is wrong with a value.
    fn get<T>(
        &self,
        argument: &'static str,
        parse: impl FnOnce(Value<'_>) -> Result<T, String>,
    ) -> Result<Option<T>, Refusal> {
        self.0.arguments.get(argument).map(parse).transpose().map_err(|reason| Refusal::InvalidArgument {
            resource: Resource::Queue(self.0.name.clone()),
            argument,
            reason,
        })
    }
}

fn integer(value: Value<'_>) -> Result<i64, String> {
    value.as_integer().ok_or_else(|| format!("\"expected integer, got {}\"", value.type_name()))
}

fn natural(value: Value<'_>) -> Result<u64, String> {
    let number = integer(value)?;
    u64::try_from(number).map_err(|_| format!("{{value_negative,{number}}}"))
}

fn name(value: Value<'_>) -> Result<Name, String> {
    let text = value.as_text().ok_or_else(|| format!("{{unacceptable_type,{}}}", value.type_name()))?;
    let name = str::from_utf8(text).ok().filter(|name| name.len() <= MAX_SHORT);
    name.map(Name::from).ok_or_else(|| format!("\"expected at most {MAX_SHORT} bytes of UTF-8\""))
}
