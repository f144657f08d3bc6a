//! The flags that say how to read a stream, and the consumer's arguments that they become.

use clap::Args;

use crate::cli::api::not_a_stream;
use crate::cli::client::Connection;
use crate::cli::error::{Error, Result, error};
use crate::cli::values;
use crate::model::{
    ArrayBuf, CONSUMER_GROUP, MATCH_UNFILTERED, PRODUCT, PartitionNumber, STREAM_FILTER, STREAM_OFFSET,
    STREAM_PARTITION, Start, TableBuf, Value,
};

#[derive(Args)]
pub struct Reading {
    /// Where to start in a stream: first, last, next, an offset, how long ago (1h) or a time (2031-05-17T09:30:00Z)
    #[arg(long, value_name = "START", value_parser = values::start)]
    pub from: Option<Start>,
    /// Read only this partition, counting from 0
    #[arg(long, value_name = "N", value_parser = values::partition)]
    pub partition: Option<PartitionNumber>,
    /// Read as a member of this consumer group, and move its offsets. --from counts only if the group is new
    #[arg(long, value_parser = values::name)]
    pub group: Option<String>,
    /// Read only messages with this x-stream-filter-value; repeatable
    #[arg(long = "filter", value_name = "VALUE")]
    filters: Vec<String>,
    /// Also those that have no x-stream-filter-value
    #[arg(long, requires = "filters")]
    match_unfiltered: bool,
}

impl Reading {
    /// For the broker at the other end of `connection`. A queue refuses them, unless there are none.
    pub fn arguments(&self, connection: &Connection) -> Result<TableBuf> {
        let is_hutchmq = connection.server.get("product") == Some(Value::text(PRODUCT));
        if !is_hutchmq && (self.partition.is_some() || self.group.is_some()) {
            return Err(error!("--partition and --group need a HutchMQ, and this broker would ignore them"));
        }
        let mut arguments = TableBuf::default();
        match self.from {
            None => {}
            Some(Start::Offset(offset)) => arguments.push(STREAM_OFFSET, Value::I64(offset.0.cast_signed())),
            Some(Start::Time(time)) => arguments.push(STREAM_OFFSET, Value::Timestamp(time.unix_seconds())),
            Some(word) => arguments.push(STREAM_OFFSET, Value::text(&values::spell_start(word))),
        }
        if let Some(partition) = self.partition {
            arguments.push(STREAM_PARTITION, Value::I32(partition.into()));
        }
        if let Some(group) = &self.group {
            arguments.push(CONSUMER_GROUP, Value::text(group));
        }
        if !self.filters.is_empty() {
            let filters: ArrayBuf = self.filters.iter().map(|filter| Value::text(filter)).collect();
            arguments.push(STREAM_FILTER, Value::Array(filters.as_array()));
            arguments.push(MATCH_UNFILTERED, Value::Bool(self.match_unfiltered));
        }
        Ok(arguments)
    }

    /// Puts the broker's refusal of a subscription in the terms of these flags.
    pub fn explain(&self, name: &str, refusal: Error) -> Error {
        match &refusal.0 {
            reason if reason.starts_with("invalid arg") && reason.contains("of queue type") => {
                not_a_stream(name)
            }
            reason if reason.starts_with(&format!("invalid arg '{STREAM_PARTITION}'")) => error!(
                "stream '{name}' has no partition {} (`hutchmq stream show` lists those that it has)",
                self.partition.unwrap_or_default()
            ),
            _ => refusal,
        }
    }
}
