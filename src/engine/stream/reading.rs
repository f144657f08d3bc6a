//! What a consumer's arguments ask of a stream.

use std::collections::BTreeSet;

use super::named_partition;
use crate::engine::arguments::{Arguments, boolean, name};
use crate::model::{
    CONSUMER_GROUP, FILTER_VALUE, MATCH_UNFILTERED, Message, Name, PartitionNumber, Refusal, STREAM_FILTER,
    STREAM_OFFSET, STREAM_PARTITION, Sequence, Start, Timestamp, Value,
};

pub struct Reading {
    pub start: Start,
    pub partition: Option<PartitionNumber>,
    pub group: Option<Name>,
    pub filter: Option<Filter>,
}

#[derive(PartialEq, Eq)]
pub struct Filter {
    values: BTreeSet<Vec<u8>>,
    matches_unfiltered: bool,
}

impl Reading {
    /// The one partition that it needs a start in, if it does not need one in each.
    pub fn only(&self) -> Option<PartitionNumber> {
        self.partition.filter(|_| self.group.is_none())
    }

    /// For a stream with so many `partitions`.
    pub fn parse(arguments: &Arguments<'_>, partitions: usize) -> Result<Self, Refusal> {
        let partition = |value: Value<'_>| {
            let missing = || format!("\"expected 0 to {}, got '{value}'\"", partitions - 1);
            named_partition(value, partitions).map(|number| number as PartitionNumber).ok_or_else(missing)
        };
        let group = |value| {
            Some(name(value)?)
                .filter(|name| !name.is_empty() && !name.contains(char::is_control))
                .ok_or_else(|| "\"expected a name without control characters\"".into())
        };
        let matches_unfiltered = arguments.get(MATCH_UNFILTERED, boolean)?.unwrap_or(false);
        Ok(Self {
            start: arguments.get(STREAM_OFFSET, start)?.unwrap_or(Start::Next),
            partition: arguments.get(STREAM_PARTITION, partition)?,
            group: arguments.get(CONSUMER_GROUP, group)?,
            filter: arguments
                .get(STREAM_FILTER, filter_values)?
                .map(|values| Filter { values, matches_unfiltered }),
        })
    }
}

fn start(value: Value<'_>) -> Result<Start, String> {
    let start = match value {
        Value::Timestamp(seconds) => {
            Some(Start::Time(Timestamp::from_unix_milliseconds(seconds.saturating_mul(1000))))
        }
        Value::Text(word) => str::from_utf8(word).ok().and_then(Start::from_word),
        other => other
            .as_integer()
            .map(|offset| Start::Offset(Sequence(offset.max(0).unsigned_abs()).min(Sequence::LAST))),
    };
    start.ok_or_else(|| {
        let kind = value.type_name();
        format!("{{invalid_stream_offset_arg,{{{kind},{value}}}}} (expected first, last, next, an integer, a timestamp, or an interval such as 1h)")
    })
}

fn filter_values(value: Value<'_>) -> Result<BTreeSet<Vec<u8>>, String> {
    let values: Vec<_> = if let Value::Array(_) = value { value.items().collect() } else { vec![value] };
    let texts: Option<BTreeSet<_>> = values.into_iter().map(|value| value.as_text().map(Vec::from)).collect();
    texts
        .filter(|texts| !texts.is_empty())
        .ok_or_else(|| "\"expected a string, or an array of one or more\"".into())
}

impl Filter {
    #[inline]
    pub fn passes(&self, message: &Message) -> bool {
        let value = message.headers().get(FILTER_VALUE).filter(|value| *value != Value::Void);
        value.map_or(self.matches_unfiltered, |value| self.values.contains(&*value.to_key()))
    }
}
