//! What RabbitMQ refuses because of a queue's type. HutchMQ could do most of it, but applications that
//! work here should go on working there.

use super::Settings;
use crate::model::{
    CONSUMER_GROUP, MATCH_UNFILTERED, QueueDefinition, QueueKind, Refusal, Resource, STREAM_FILTER,
    STREAM_OFFSET, STREAM_PARTITION, TableBuf,
};

/// A queue of another type refuses these.
const READING_ARGUMENTS: [&str; 5] =
    [STREAM_OFFSET, STREAM_PARTITION, CONSUMER_GROUP, STREAM_FILTER, MATCH_UNFILTERED];

fn resource(queue: &QueueDefinition) -> Resource {
    Resource::Queue(queue.name.clone())
}

impl Settings {
    pub fn check_declare(
        &self,
        queue: &QueueDefinition,
        exclusive: bool,
        server_named: bool,
    ) -> Result<(), Refusal> {
        match self.kind {
            QueueKind::Classic => Ok(()),
            _ if server_named => Err(Refusal::ServerNamed(self.kind.module())),
            _ if queue.auto_delete => Err(Refusal::InvalidProperty(resource(queue), "auto-delete")),
            _ if exclusive => Err(Refusal::InvalidProperty(resource(queue), "exclusive-owner")),
            _ if !queue.durable => Err(Refusal::InvalidProperty(resource(queue), "non-durable")),
            _ => Ok(()),
        }
    }

    pub fn check_delete(
        &self,
        queue: &QueueDefinition,
        if_unused: bool,
        if_empty: bool,
    ) -> Result<(), Refusal> {
        match self.kind {
            QueueKind::Quorum if if_unused => {
                Err(Refusal::ConditionalDeleteOfQuorum(resource(queue), "if-unused"))
            }
            QueueKind::Quorum if if_empty => {
                Err(Refusal::ConditionalDeleteOfQuorum(resource(queue), "if-empty"))
            }
            _ => Ok(()),
        }
    }

    pub fn check_subscribe(
        &self,
        queue: &QueueDefinition,
        exclusive: bool,
        shares_prefetch: bool,
    ) -> Result<(), Refusal> {
        match self.kind {
            QueueKind::Quorum if shares_prefetch => Err(Refusal::GlobalPrefetchOnQuorum(resource(queue))),
            QueueKind::Classic if exclusive && self.single_active_consumer => {
                Err(Refusal::ExclusiveConsumer(resource(queue)))
            }
            _ => Ok(()),
        }
    }

    pub fn check_consumer(
        &self,
        queue: &QueueDefinition,
        arguments: &TableBuf,
        no_ack: bool,
        prefetch: u16,
    ) -> Result<(), Refusal> {
        match (self.kind, READING_ARGUMENTS.into_iter().find(|argument| arguments.get(argument).is_some())) {
            (QueueKind::Stream, _) if prefetch == 0 => Err(Refusal::NoPrefetchOnStream(resource(queue))),
            (QueueKind::Stream, _) if no_ack => Err(Refusal::NoAckOnStream(resource(queue))),
            (QueueKind::Stream, _) | (_, None) => Ok(()),
            (kind, Some(argument)) => {
                Err(Refusal::ArgumentOfOtherType { resource: resource(queue), argument, kind: kind.module() })
            }
        }
    }

    /// For an operation that takes messages out of a queue.
    pub fn refuse_on_stream(&self, queue: &QueueDefinition, operation: &'static str) -> Result<(), Refusal> {
        if self.kind == QueueKind::Stream {
            Err(Refusal::NotForStreams(resource(queue), operation))
        } else {
            Ok(())
        }
    }

    pub fn check_get(&self, queue: &QueueDefinition) -> Result<(), Refusal> {
        self.refuse_on_stream(queue, "basic.get")?;
        match self.kind {
            QueueKind::Quorum if self.single_active_consumer => {
                Err(Refusal::GetFromSingleActive(resource(queue)))
            }
            _ => Ok(()),
        }
    }
}
