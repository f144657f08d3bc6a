//! What operators can look up. A listing comes in pages, so that a long one stalls no client.

use super::{Binding, ChannelNumber, ConnectionId, ExchangeDefinition, Name, QueueDefinition, Resource};

/// `after` is the last item of the previous page.
#[derive(Clone, Debug)]
pub enum Query {
    Exchange(Name),
    Exchanges {
        after: Option<Name>,
    },
    /// One queue, with its consumers.
    Queue(Name),
    Queues {
        after: Option<Name>,
    },
    Bindings {
        filter: BindingFilter,
        after: Option<Binding>,
    },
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
    Exchanges(Vec<ExchangeDefinition>),
    Queue(QueueStatus, Vec<ConsumerStatus>),
    Queues(Vec<QueueStatus>),
    Bindings(Vec<Binding>),
}

impl Listing {
    pub fn exchanges(self) -> Vec<ExchangeDefinition> {
        if let Self::Exchanges(exchanges) = self { exchanges } else { Vec::new() }
    }

    pub fn queues(self) -> Vec<QueueStatus> {
        match self {
            Self::Queue(queue, _) => vec![queue],
            Self::Queues(queues) => queues,
            _ => Vec::new(),
        }
    }

    pub fn bindings(self) -> Vec<Binding> {
        if let Self::Bindings(bindings) = self { bindings } else { Vec::new() }
    }
}

#[derive(Debug)]
pub struct QueueStatus {
    pub definition: QueueDefinition,
    pub exclusive: bool,
    pub ready: u64,
    pub unacked: u64,
    /// Those that have died and not yet reached another queue.
    pub dead_letters: u64,
    /// The sum of the body sizes of the ready messages.
    pub ready_bytes: u64,
    pub unacked_bytes: u64,
    pub consumers: usize,
}

#[derive(Debug)]
pub struct ConsumerStatus {
    pub connection: ConnectionId,
    pub channel: ChannelNumber,
    pub tag: Name,
    pub no_ack: bool,
    pub exclusive: bool,
    pub prefetch: u16,
    /// False while it stands by for a single active consumer.
    pub active: bool,
}
