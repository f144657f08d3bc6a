//! What each method on an open channel asks of the engine.

use super::content::{Assembly, Sender};
use super::fault::Fault;
use super::handshake::Terms;
use super::reply_to::{self, REPLY_TO, ReplyConsumer};
use super::wire::{Method, ReplyCode};
use crate::auth::generated_name;
use crate::model::{
    Binding, Call, Command, Control, DIVERT, DeliveryTag, ExchangeDefinition, Name, PrefetchScope,
    QueueDefinition, REPLY_QUEUES, Refusal, Resource, Subscription, Table, Topology, TransactionStep, Value,
    Verdict, resource_name,
};

#[derive(Default)]
pub struct Channel {
    pub assembly: Assembly,
    /// The broker has closed it, and ignores everything until the client agrees.
    pub closing: bool,
    /// What the empty queue name stands for.
    last_declared: Option<Name>,
    pub sender: Sender,
}

/// A refusal waits for its turn and closes the channel. A fault closes the connection at once.
enum Objection {
    Refusal(Refusal),
    Fault(Fault),
}

impl From<Refusal> for Objection {
    fn from(refusal: Refusal) -> Self {
        Self::Refusal(refusal)
    }
}

impl From<Fault> for Objection {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

pub fn second_open() -> Fault {
    Fault::new(ReplyCode::ChannelError, "second 'channel.open' seen")
}

fn not_implemented(what: impl std::fmt::Display) -> Fault {
    Fault::new(ReplyCode::NotImplemented, what)
}

fn binding(source: &str, destination: Resource, key: &str, arguments: Table<'_>) -> Binding {
    Binding { source: resource_name(source), destination, key: key.into(), arguments: arguments.to_buf() }
}

fn settle(tag: u64, multiple: bool, verdict: Verdict) -> Option<Command> {
    Some(Command::Settle { tag: DeliveryTag(tag), multiple, verdict })
}

impl Channel {
    /// The command for a method, or none while its content is to come. A fault closes the connection.
    #[inline]
    pub fn translate(&mut self, method: Method<'_>, terms: &Terms) -> Result<Option<Command>, Fault> {
        Ok(match method {
            Method::BasicPublish { exchange, routing_key, mandatory, immediate: false } => {
                self.assembly.begin(
                    exchange,
                    routing_key,
                    mandatory && !reply_to::is_reply(exchange, routing_key),
                );
                None
            }
            Method::BasicAck { delivery_tag, multiple } => settle(delivery_tag, multiple, Verdict::Ack),
            Method::BasicNack { delivery_tag, multiple, requeue } => {
                settle(delivery_tag, multiple, if requeue { Verdict::Requeue } else { Verdict::Reject })
            }
            Method::BasicReject { delivery_tag, requeue } => {
                settle(delivery_tag, false, if requeue { Verdict::Fail } else { Verdict::Reject })
            }
            _ => match self.call(method, terms) {
                Ok(call) => Some(call.into()),
                Err(Objection::Refusal(refusal)) => Some(Call::Answer(Err(refusal)).into()),
                Err(Objection::Fault(fault)) => return Err(fault.caused_by(method.id())),
            },
        })
    }

    #[inline(never)]
    fn call(&mut self, method: Method<'_>, terms: &Terms) -> Result<Call, Objection> {
        Ok(match method {
            Method::ChannelOpen {} => Err(second_open())?,
            Method::ChannelFlow { active: false } => Err(not_implemented("active=false"))?,
            Method::ChannelFlow { active: true } | Method::AccessRequest { .. } => Control::Ping.into(),

            Method::ExchangeDeclare { exchange, passive: true, .. } => {
                Topology::CheckExchange(resource_name(exchange)).into()
            }
            Method::ExchangeDeclare { exchange, kind, durable, auto_delete, internal, arguments, .. } => {
                let (name, kind, arguments) = (resource_name(exchange), kind.parse()?, arguments.to_buf());
                Topology::DeclareExchange(ExchangeDefinition {
                    name,
                    kind,
                    durable,
                    auto_delete,
                    internal,
                    arguments,
                })
                .into()
            }
            Method::ExchangeDelete { exchange, if_unused, .. } => {
                Topology::DeleteExchange { name: resource_name(exchange), if_unused }.into()
            }
            Method::ExchangeBind { destination, source, key, arguments, .. } => Topology::Bind(binding(
                source,
                Resource::Exchange(resource_name(destination)),
                key,
                arguments,
            ))
            .into(),
            Method::ExchangeUnbind { destination, source, key, arguments, .. } => Topology::Unbind(binding(
                source,
                Resource::Exchange(resource_name(destination)),
                key,
                arguments,
            ))
            .into(),

            Method::QueueDeclare { queue, passive, durable, exclusive, auto_delete, arguments, .. } => {
                let name = resource_name(queue);
                let server_named = name.is_empty() && !passive;
                let name = if server_named { generated_name("amq.gen-") } else { name };
                self.last_declared = Some(name.clone());
                match reply_to::declare(&name) {
                    Some(call) => call,
                    None if passive && arguments.get(DIVERT) == Some(Value::Bool(true)) => {
                        self.sender.is_diverted = true;
                        Call::Divert(name)
                    }
                    None if passive => Topology::CheckQueue(name).into(),
                    None => {
                        let definition =
                            QueueDefinition { name, durable, auto_delete, arguments: arguments.to_buf() };
                        Topology::DeclareQueue { definition, exclusive, server_named }.into()
                    }
                }
            }
            Method::QueueBind { queue, exchange, key, arguments, .. } => {
                Topology::Bind(self.queue_binding(queue, exchange, key, arguments)?).into()
            }
            Method::QueueUnbind { queue, exchange, key, arguments } => {
                Topology::Unbind(self.queue_binding(queue, exchange, key, arguments)?).into()
            }
            Method::QueuePurge { queue, .. } => Call::Purge(self.queue(queue)?),
            Method::QueueDelete { queue, if_unused, if_empty, .. } => {
                Topology::DeleteQueue { name: self.queue(queue)?, if_unused, if_empty }.into()
            }

            Method::BasicQos { prefetch_size: 0, prefetch_count: count, global } => {
                let scope = if global { PrefetchScope::Channel } else { terms.prefetch_scope };
                Control::SetPrefetch { count, scope }.into()
            }
            Method::BasicQos { prefetch_size, .. } => {
                Err(not_implemented(format_args!("prefetch_size!=0 ({prefetch_size})")))?
            }
            Method::BasicConsume { queue, consumer_tag, no_ack, exclusive, arguments, .. } => {
                let tag =
                    if consumer_tag.is_empty() { generated_name("amq.ctag-") } else { consumer_tag.into() };
                if queue == REPLY_TO {
                    return Ok(ReplyConsumer::subscribe(&mut self.sender.reply_consumer, tag, no_ack)?);
                }
                let (queue, arguments) = (self.queue(queue)?, arguments.to_buf());
                Call::Subscribe(Subscription {
                    queue,
                    tag,
                    no_ack,
                    exclusive,
                    creates_queue: false,
                    arguments,
                })
            }
            Method::BasicCancel { consumer_tag, .. } => {
                self.sender.reply_consumer.take_if(|consumer| &*consumer.tag == consumer_tag);
                Call::Cancel { tag: consumer_tag.into() }
            }
            Method::BasicGet { queue, no_ack } => Call::Get { queue: self.queue(queue)?, no_ack },
            Method::BasicRecover { requeue: true } | Method::BasicRecoverAsync { requeue: true } => {
                Control::Recover.into()
            }
            Method::BasicRecover { .. } | Method::BasicRecoverAsync { .. } => {
                Err(not_implemented("requeue=false"))?
            }
            Method::BasicPublish { .. } => Err(not_implemented("immediate=true"))?,
            Method::ConfirmSelect { .. } => Call::EnableConfirms,

            Method::TxSelect {} => Call::Transaction(TransactionStep::Begin),
            Method::TxCommit {} => Call::Transaction(TransactionStep::Commit),
            Method::TxRollback {} => Call::Transaction(TransactionStep::Rollback),
            _ => Err(Fault::new(ReplyCode::CommandInvalid, "unimplemented method"))?,
        })
    }

    fn queue(&self, name: &str) -> Result<Name, Refusal> {
        let name = if name.is_empty() {
            self.last_declared.clone().ok_or(Refusal::NoDeclaredQueue)?
        } else {
            resource_name(name)
        };
        // Whoever knows a reply address may publish to it, and nothing more.
        if name.starts_with(REPLY_QUEUES) { Err(Refusal::NotFound(Resource::Queue(name))) } else { Ok(name) }
    }

    /// With no queue named, an empty key stands for the queue's name too.
    fn queue_binding(
        &self,
        queue: &str,
        exchange: &str,
        key: &str,
        arguments: Table<'_>,
    ) -> Result<Binding, Refusal> {
        let name = self.queue(queue)?;
        let key = if queue.is_empty() && key.is_empty() { &name } else { key };
        Ok(binding(exchange, Resource::Queue(name.clone()), key, arguments))
    }
}
