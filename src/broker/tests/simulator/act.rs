//! What a client can ask for, in the model's terms and in the engine's.

use super::mix::Mix;
use super::plan::{EXCHANGE, Queue};
use super::post::{FANOUT, Post};
use super::walk::{Deed, Walk};
use crate::broker::tests::rig::look_up;
use crate::model::*;

/// A connection's place among a life's connections, and a channel on it. Neither is used twice.
pub type Channel = (usize, ChannelNumber);

/// The one exchange routes as a fanout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Defined {
    Exchange,
    Queue(Queue),
    Binding(Queue),
}

/// A consumer, or a get.
#[derive(Clone, Copy, Debug)]
pub struct Taker {
    pub queue: Queue,
    pub no_ack: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Act {
    Open,
    EnableConfirms,
    Prefetch(u16),
    Close,
    Disconnect,
    Define(Defined),
    Undefine(Defined),
    Purge(Queue),
    Publish(Post),
    Get(Taker),
    /// With the consumer's tag.
    Subscribe(u32, Taker),
    Cancel(u32),
    Settle {
        tag: DeliveryTag,
        multiple: bool,
        verdict: Verdict,
    },
    Transaction(TransactionStep),
    /// Its next step.
    Walk(Walk),
    /// Lists the queues, at a moment when the broker has nothing left to do.
    Inspect,
}

fn name(number: impl ToString) -> Name {
    number.to_string().into()
}

pub fn binding(queue: Queue) -> Binding {
    let destination = Resource::Queue(name(queue));
    Binding { source: FANOUT.into(), destination, key: "".into(), arguments: TableBuf::default() }
}

pub fn exchange(mix: &Mix) -> ExchangeDefinition {
    let delayed = mix.features.delays.then_some((DELAYED_TYPE, Value::text("fanout")));
    ExchangeDefinition {
        name: FANOUT.into(),
        kind: if mix.features.delays { ExchangeKind::Delayed } else { ExchangeKind::Fanout },
        durable: true,
        auto_delete: false,
        internal: false,
        arguments: delayed.into_iter().collect(),
    }
}

impl Act {
    /// A walk goes on `from` its last answer.
    pub fn command(self, mix: &Mix, from: Option<Bookmark>) -> Command {
        match self {
            Self::Open => Control::OpenChannel.into(),
            Self::EnableConfirms => Call::EnableConfirms.into(),
            Self::Prefetch(count) => {
                Control::SetPrefetch { count, scope: PrefetchScope::NewConsumers }.into()
            }
            Self::Close => Control::CloseChannel.into(),
            Self::Disconnect => Control::CloseConnection.into(),
            Self::Define(Defined::Exchange) => Topology::DeclareExchange(exchange(mix)).into(),
            Self::Define(Defined::Queue(queue)) => {
                let definition = mix.queues[queue].definition(queue);
                Topology::DeclareQueue { definition, exclusive: false, server_named: false }.into()
            }
            Self::Define(Defined::Binding(queue)) => Topology::Bind(binding(queue)).into(),
            Self::Undefine(Defined::Exchange) => {
                Topology::DeleteExchange { name: FANOUT.into(), if_unused: false }.into()
            }
            Self::Undefine(Defined::Queue(queue)) => {
                Topology::DeleteQueue { name: name(queue), if_unused: false, if_empty: false }.into()
            }
            Self::Undefine(Defined::Binding(queue)) => Topology::Unbind(binding(queue)).into(),
            Self::Purge(queue) => Call::Purge(name(queue)).into(),
            Self::Publish(post) => Command::Publish { message: post.message(), mandatory: false },
            Self::Get(Taker { queue, no_ack }) => Call::Get { queue: name(queue), no_ack }.into(),
            Self::Subscribe(tag, Taker { queue, no_ack }) => Call::Subscribe(Subscription {
                queue: name(queue),
                tag: name(tag),
                no_ack,
                exclusive: false,
                creates_queue: false,
                arguments: TableBuf::default(),
            })
            .into(),
            Self::Cancel(tag) => Call::Cancel { tag: name(tag) }.into(),
            Self::Settle { tag, multiple, verdict } => Command::Settle { tag, multiple, verdict },
            Self::Transaction(step) => Call::Transaction(step).into(),
            Self::Walk(walk) => Call::Browse(walk.step(from)).into(),
            Self::Inspect => look_up(Lookup::Queues { after: None }).into(),
        }
    }

    /// What must be there for the request not to be refused.
    pub fn needs(self) -> Vec<Defined> {
        match self {
            Self::Define(Defined::Binding(queue)) => vec![Defined::Exchange, Defined::Queue(queue)],
            Self::Publish(Post { to: None, .. }) | Self::Walk(Walk { source: EXCHANGE, .. }) => {
                vec![Defined::Exchange]
            }
            Self::Walk(Walk { source, deed: Deed::Move(target), .. }) => {
                [source, target].map(Defined::Queue).into()
            }
            Self::Purge(queue)
            | Self::Walk(Walk { source: queue, .. })
            | Self::Get(Taker { queue, .. })
            | Self::Subscribe(_, Taker { queue, .. }) => {
                vec![Defined::Queue(queue)]
            }
            _ => Vec::new(),
        }
    }
}
