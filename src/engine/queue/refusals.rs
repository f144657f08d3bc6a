//! What RabbitMQ refuses because of a queue's type. HutchMQ could do most of it, but applications that
//! work here should go on working there.

use super::Settings;
use crate::model::{QueueDefinition, QueueKind, Refusal, Resource};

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
            QueueKind::Quorum if server_named => Err(Refusal::ServerNamedQuorum),
            QueueKind::Quorum if queue.auto_delete => {
                Err(Refusal::InvalidProperty(resource(queue), "auto-delete"))
            }
            QueueKind::Quorum if exclusive => {
                Err(Refusal::InvalidProperty(resource(queue), "exclusive-owner"))
            }
            QueueKind::Quorum if !queue.durable => {
                Err(Refusal::InvalidProperty(resource(queue), "non-durable"))
            }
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

    pub fn check_get(&self, queue: &QueueDefinition) -> Result<(), Refusal> {
        match self.kind {
            QueueKind::Quorum if self.single_active_consumer => {
                Err(Refusal::GetFromSingleActive(resource(queue)))
            }
            _ => Ok(()),
        }
    }
}
