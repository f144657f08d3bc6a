//! Reading the arguments of queues, exchanges and consumers. What is wrong with one is said in
//! RabbitMQ's words.

use std::time::Duration;

use crate::model::{MAX_SHORT, Name, Refusal, Resource, TableBuf, Value, check_ttl};

pub struct Arguments<'a> {
    pub resource: Resource,
    table: &'a TableBuf,
}

impl<'a> Arguments<'a> {
    pub fn new(resource: Resource, table: &'a TableBuf) -> Self {
        Self { resource, table }
    }

    pub fn get<T>(
        &self,
        argument: &'static str,
        parse: impl FnOnce(Value<'a>) -> Result<T, String>,
    ) -> Result<Option<T>, Refusal> {
        let invalid = |reason| Refusal::InvalidArgument { resource: self.resource.clone(), argument, reason };
        self.table.get(argument).map(parse).transpose().map_err(invalid)
    }

    /// Checks the type of an argument that names an exchange, which has a text of its own.
    pub fn check_text(&self, argument: &'static str) -> Result<(), Refusal> {
        match self.table.get(argument) {
            None | Some(Value::Text(_)) => Ok(()),
            Some(other) => Err(Refusal::InvalidType {
                resource: self.resource.clone(),
                argument,
                found: other.type_name(),
            }),
        }
    }
}

/// Checks that a redeclare repeats one argument.
pub fn check_repeated(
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

fn unacceptable(value: Value<'_>) -> String {
    format!("{{unacceptable_type,{}}}", value.type_name())
}

pub fn integer(value: Value<'_>) -> Result<i64, String> {
    value.as_integer().ok_or_else(|| format!("\"expected integer, got {}\"", value.type_name()))
}

pub fn natural(value: Value<'_>) -> Result<u64, String> {
    let number = integer(value)?;
    u64::try_from(number).map_err(|_| format!("{{value_negative,{number}}}"))
}

pub fn milliseconds(value: Value<'_>) -> Result<Duration, String> {
    check_ttl(integer(value)?)
}

pub fn boolean(value: Value<'_>) -> Result<bool, String> {
    if let Value::Bool(flag) = value { Ok(flag) } else { Err(unacceptable(value)) }
}

pub fn name(value: Value<'_>) -> Result<Name, String> {
    let text = value.as_text().ok_or_else(|| unacceptable(value))?;
    let name = str::from_utf8(text).ok().filter(|name| name.len() <= MAX_SHORT);
    name.map(Name::from).ok_or_else(|| format!("\"expected at most {MAX_SHORT} bytes of UTF-8\""))
}

pub fn one_of<T, const N: usize>(
    value: Value<'_>,
    choices: [(&str, T); N],
    otherwise: impl Into<String>,
) -> Result<T, String> {
    let text = value.as_text().ok_or_else(|| unacceptable(value))?;
    choices
        .into_iter()
        .find(|(word, _)| word.as_bytes() == text)
        .map(|(_, choice)| choice)
        .ok_or_else(|| otherwise.into())
}
