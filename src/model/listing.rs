//! What operators can look up. A listing comes in pages, so that a long one stalls no client.

use std::sync::Arc;
use std::time::Duration;

use super::{
    Binding, ChannelNumber, ConnectionId, Entity, EntityKey, ExchangeDefinition, ExchangeKind, Flow, Message,
    Name, Peer, QueueDefinition, QueueKind, Reading, Resource, Scan, Scanned, StreamStatus, TableBuf,
    Timestamp, Vhost,
};

/// `after` is the last item of the previous page. A query for one thing is refused if that is missing.
#[derive(Clone, Debug)]
pub enum Query {
    Entity(EntityKey),
    /// Of all kinds, in the order of their keys.
    Entities {
        after: Option<EntityKey>,
    },
    Vhost(Name),
    Vhosts {
        after: Option<Name>,
    },
    /// The flow through every virtual host that there is or has been.
    Totals,
    /// With their channels and consumers.
    Connections {
        after: Option<ConnectionId>,
    },
    /// A query about one virtual host.
    In(Name, Lookup),
}

#[derive(Clone, Debug)]
pub enum Lookup {
    Exchange(Name),
    Exchanges {
        after: Option<Name>,
    },
    /// One queue, with its consumers.
    Queue(Name),
    Queues {
        after: Option<Name>,
    },
    Stream(Name),
    Streams {
        after: Option<Name>,
    },
    Bindings {
        filter: BindingFilter,
        after: Option<Binding>,
    },
    /// Where this message would go, and why.
    Route(Message),
    Rows(Scan),
}

/// Which bindings to list. The default exchange's are implied by the queues, and not listed.
#[derive(Clone, Debug)]
pub enum BindingFilter {
    All,
    From(Name),
    To(Resource),
}

/// One page, in order. An empty page is the last.
#[derive(Debug)]
pub enum Listing {
    Entities(Vec<Entity>),
    Vhosts(Vec<VhostStatus>),
    Totals(Box<Totals>),
    Connections(Vec<ConnectionStatus>),
    Exchanges(Vec<ExchangeStatus>),
    Queue(Box<QueueStatus>, Vec<ConsumerStatus>),
    Queues(Vec<QueueStatus>),
    Streams(Vec<StreamStatus>),
    Bindings(Vec<Binding>),
    Route(Route),
    Rows(Vec<Scanned>),
}

impl Listing {
    pub fn entities(self) -> Vec<Entity> {
        if let Self::Entities(entities) = self { entities } else { Vec::new() }
    }

    pub fn vhosts(self) -> Vec<VhostStatus> {
        if let Self::Vhosts(vhosts) = self { vhosts } else { Vec::new() }
    }

    pub fn connections(self) -> Vec<ConnectionStatus> {
        if let Self::Connections(connections) = self { connections } else { Vec::new() }
    }

    pub fn exchanges(self) -> Vec<ExchangeStatus> {
        if let Self::Exchanges(exchanges) = self { exchanges } else { Vec::new() }
    }

    pub fn queues(self) -> Vec<QueueStatus> {
        match self {
            Self::Queue(queue, _) => vec![*queue],
            Self::Queues(queues) => queues,
            _ => Vec::new(),
        }
    }

    pub fn streams(self) -> Vec<StreamStatus> {
        if let Self::Streams(streams) = self { streams } else { Vec::new() }
    }

    pub fn rows(self) -> Vec<Scanned> {
        if let Self::Rows(rows) = self { rows } else { Vec::new() }
    }

    pub fn bindings(self) -> Vec<Binding> {
        if let Self::Bindings(bindings) = self { bindings } else { Vec::new() }
    }
}

#[derive(Debug)]
pub struct VhostStatus {
    pub vhost: Vhost,
    pub flow: Flow,
    pub exchanges: usize,
    pub queues: usize,
}

/// The counts are since the broker started.
#[derive(Clone, Debug, Default)]
pub struct Totals {
    pub flow: Flow,
    /// The copies of clients' messages that were routed to queues.
    pub routed: u64,
    pub connections: Churn,
    pub channels: Churn,
    pub queues: Churn,
    /// For each [`Death`](super::Death), the messages that were dead-lettered, and those that were dropped.
    pub dead_lettered: [u64; 4],
    pub dropped: [u64; 4],
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Churn {
    pub created: u64,
    pub closed: u64,
}

/// The policies that apply to a queue or an exchange.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Applied {
    pub policy: Option<Name>,
    pub operator_policy: Option<Name>,
    /// What the two say together.
    pub definition: TableBuf,
}

#[derive(Debug)]
pub struct ExchangeStatus {
    pub definition: ExchangeDefinition,
    pub applied: Option<Arc<Applied>>,
    /// What clients have published to it, and the copies of that which it has put in queues.
    pub published: Reading,
    pub routed: Reading,
    /// The messages that it holds, if it is a delayed one.
    pub delayed: Option<u64>,
}

#[derive(Debug)]
pub struct QueueStatus {
    pub definition: QueueDefinition,
    pub kind: QueueKind,
    pub applied: Option<Arc<Applied>>,
    pub delivery_limit: Option<u32>,
    pub exclusive: bool,
    pub paused: bool,
    pub ready: u64,
    pub scheduled: u64,
    pub retrying: u64,
    pub unacked: u64,
    /// Those that have died and not yet reached another queue.
    pub dead_letters: u64,
    /// The ids and headers that it remembers, to know duplicates by.
    pub ids: usize,
    /// The sum of the body sizes of the ready and the retrying messages.
    pub ready_bytes: u64,
    pub unacked_bytes: u64,
    /// How long the oldest ready message has been there.
    pub age: Option<Duration>,
    pub consumers: usize,
    pub flow: Flow,
}

impl QueueStatus {
    /// The messages in any state.
    pub fn messages(&self) -> u64 {
        self.ready + self.scheduled + self.retrying + self.unacked + self.dead_letters
    }
}

#[derive(Debug)]
pub struct ConnectionStatus {
    pub id: ConnectionId,
    pub peer: Arc<Peer>,
    pub user: Name,
    pub vhost: Name,
    pub since: Timestamp,
    /// Its next publish waits for disk or memory.
    pub is_held: bool,
    pub channels: Vec<ChannelStatus>,
}

#[derive(Debug)]
pub struct ChannelStatus {
    pub number: ChannelNumber,
    /// For each new consumer, and for all together. Zero is no limit.
    pub consumer_prefetch: u16,
    pub prefetch: u16,
    pub unacked: usize,
    /// None unless the channel confirms.
    pub unconfirmed: Option<u64>,
    /// The publishes and settlements of its transaction. None unless it is transactional.
    pub uncommitted: Option<(usize, usize)>,
    pub flow: Flow,
    pub consumers: Vec<ConsumerStatus>,
}

#[derive(Debug)]
pub struct ConsumerStatus {
    pub peer: Option<Arc<Peer>>,
    pub user: Name,
    pub channel: ChannelNumber,
    pub queue: Name,
    pub tag: Name,
    pub no_ack: bool,
    pub exclusive: bool,
    pub prefetch: u16,
    pub timeout: Option<Duration>,
    pub arguments: TableBuf,
    pub activity: Activity,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Up,
    SingleActive,
    /// It stands by for a single active consumer.
    Waiting,
}

#[derive(Debug, Default)]
pub struct Route {
    pub queues: Vec<Name>,
    /// The exchanges that the message passes, from the one that it is published to.
    pub steps: Vec<RouteStep>,
}

#[derive(Debug)]
pub struct RouteStep {
    pub exchange: Name,
    pub kind: ExchangeKind,
    /// Those that match.
    pub bindings: Vec<Binding>,
    /// Where it goes on to because none does.
    pub alternate: Option<Name>,
}
