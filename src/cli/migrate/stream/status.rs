//! What a HutchMQ says of a stream.

use serde::Deserialize;

use crate::cli::api::{Api, Route};
use crate::cli::error::{Context, Result};
use crate::cli::migrate::queue::Queue;
use crate::model::PartitionNumber;

#[derive(Default, Deserialize)]
pub struct Status {
    /// In order of number, here and in each group.
    pub partitions: Vec<Partition>,
    pub groups: Vec<Group>,
}

#[derive(Clone, Copy, Default, Deserialize)]
pub struct Partition {
    /// None in RabbitMQ, whose streams are one log.
    pub partition: Option<PartitionNumber>,
    pub first_offset: u64,
    pub last_offset: Option<u64>,
    pub next_offset: u64,
    pub messages: u64,
    /// The next offset to copy to it.
    pub copied_offset: u64,
}

#[derive(Deserialize)]
pub struct Group {
    pub name: String,
    pub members: Vec<serde::de::IgnoredAny>,
    pub partitions: Vec<Cursor>,
}

#[derive(Deserialize)]
pub struct Cursor {
    pub offset: u64,
}

impl Status {
    pub fn of(queue: &Queue, api: &Api) -> Result<Self> {
        let status = api.get(&Route::one("stream", &queue.vhost, &queue.name))?;
        serde_json::from_value(status).context("its answer is odd")
    }
}

impl Partition {
    /// At most so many of its messages are at `offset` or later.
    pub fn count_from(&self, offset: u64) -> u64 {
        self.next_offset.saturating_sub(offset).min(self.messages)
    }

    pub fn has_holes(&self) -> bool {
        self.first_offset + self.messages < self.next_offset
    }

    /// Whether its last offset is the one that the last copy had in the old broker.
    pub fn is_in_step(&self) -> bool {
        self.next_offset == self.copied_offset
    }
}
