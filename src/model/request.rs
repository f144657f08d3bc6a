//! What a front end asks of the engine.

use std::ops::Range;
use std::sync::Arc;

use super::{
    Admin, Binding, Browse, ChannelNumber, DeliveryTag, Edit, ExchangeDefinition, Exported, GroupChange,
    Message, Name, Peer, Query, QueueDefinition, Refusal, Reply, Resource, TableBuf,
};

/// The front end's own note on a request. It comes back unread with the reply or the refusal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Label(pub u32);

/// A connection's requests take effect in order. A refusal closes the request's channel, and requests
/// on a closed channel are dropped.
#[derive(Debug)]
pub struct Request {
    pub channel: ChannelNumber,
    pub label: Label,
    pub command: Command,
}

impl Request {
    pub fn new(channel: ChannelNumber, label: Label, command: impl Into<Command>) -> Self {
        Self { channel, label, command: command.into() }
    }

    /// On the channel of the first.
    pub fn together(requests: impl IntoIterator<Item = Self>) -> Self {
        let requests = Box::<[_]>::from_iter(requests);
        let (channel, label) = requests.first().map(|first| (first.channel, first.label)).unwrap_or_default();
        Self { channel, label, command: Command::Together { requests, needs_room: false } }
    }
}

/// The commands that come once a message are small and get no reply.
#[derive(Debug)]
pub enum Command {
    Publish {
        message: Message,
        mandatory: bool,
    },
    /// `multiple` covers every unsettled delivery up to `tag`, or all of them if that is zero.
    Settle {
        tag: DeliveryTag,
        multiple: bool,
        verdict: Verdict,
    },
    /// The same as an ack for each of these tags in turn.
    Ack(Range<DeliveryTag>),
    /// It is confirmed as a publish is, and needs no permission.
    Edit(Box<Edit>),
    /// Requests that survive a crash together or not at all. They are dropped if any of their channels is closed, and
    /// from the first that is refused. Only the first may be of a kind that has to wait.
    Together {
        requests: Box<[Request]>,
        /// They are publishes and edits, and all are turned away if any queue would turn away one of them.
        needs_room: bool,
    },
    Call(Box<Call>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Ack,
    /// Put the message back in its place.
    Requeue,
    /// The same, for a consumer that has tried it and failed, or is lost.
    Fail,
    /// Dead-letter the message, or drop it.
    Reject,
}

/// A command that is answered with a [`Reply`](super::Reply) or a [`Refusal`].
#[derive(Debug)]
pub enum Call {
    /// A connection can open channels once it has entered.
    Enter(Entry),
    Admin(Admin),
    List(Query),

    Control(Control),
    Topology(Topology),
    Subscribe(Subscription),
    Cancel {
        tag: Name,
    },
    Get {
        queue: Name,
        no_ack: bool,
    },
    Purge(Name),
    /// Answered with [`Reply::Browsed`].
    Browse(Browse),
    /// Answered with [`Reply::Put`] once the change is safe.
    ChangeGroup {
        stream: Name,
        group: Name,
        change: GroupChange,
    },
    /// Puts all of these messages in a queue, or none.
    ImportMessages {
        queue: Name,
        messages: Vec<Exported>,
    },
    /// From now on the channel's publishes go to this queue as they are, and are not routed. Only an
    /// administrator may ask for it.
    Divert(Name),
    EnableConfirms,
    Transaction(TransactionStep),
    /// An answer that the front end has found itself, to be given in its turn.
    Answer(Result<Reply, Refusal>),
}

/// Puts a connection in a virtual host, with the permissions of a user who has logged in. It is made once.
#[derive(Debug)]
pub struct Entry {
    pub vhost: Name,
    pub user: Name,
    /// What the client calls itself, which topic permissions may refer to.
    pub client_id: Option<Name>,
    /// With one, the connection is listed, and counts against the limits of both.
    pub peer: Option<Arc<Peer>>,
}

/// A call about its own channel or connection.
#[derive(Clone, Copy, Debug)]
pub enum Control {
    OpenChannel,
    CloseChannel,
    /// Closes every channel and deletes the connection's exclusive queues.
    CloseConnection,
    /// Does nothing, in its turn.
    Ping,
    /// The same, but is answered once the connection's settlements and edits are safe.
    Flush,
    /// Limits unsettled deliveries. Zero is no limit.
    SetPrefetch {
        count: u16,
        scope: PrefetchScope,
    },
    /// Requeues all of the channel's unsettled deliveries.
    Recover,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionStep {
    /// From now on the channel's publishes and settlements take effect at each commit.
    Begin,
    Commit,
    Rollback,
}

/// A call about definitions. It is answered once every durable one is safe.
#[derive(Debug)]
pub enum Topology {
    DeclareExchange(ExchangeDefinition),
    CheckExchange(Name),
    DeleteExchange {
        name: Name,
        if_unused: bool,
    },
    DeclareQueue {
        definition: QueueDefinition,
        exclusive: bool,
        server_named: bool,
    },
    CheckQueue(Name),
    /// Gives some arguments new values, or with a void, none.
    ChangeQueue {
        name: Name,
        arguments: TableBuf,
    },
    DeleteQueue {
        name: Name,
        if_unused: bool,
        if_empty: bool,
    },
    Bind(Binding),
    Unbind(Binding),
}

impl Call {
    /// The others are answered whatever state their channel is in.
    pub fn needs_channel(&self) -> bool {
        use Control::{CloseChannel, CloseConnection, Flush, OpenChannel, Ping};
        !matches!(
            self,
            Self::Enter(_)
                | Self::Admin(_)
                | Self::List(_)
                | Self::Control(OpenChannel | CloseChannel | CloseConnection | Ping | Flush)
        )
    }

    /// The queue that the call acts on, if any.
    pub fn queue(&self) -> Option<&Name> {
        match self {
            Self::Subscribe(Subscription { queue, .. })
            | Self::Get { queue, .. }
            | Self::Purge(queue)
            | Self::ChangeGroup { stream: queue, .. }
            | Self::ImportMessages { queue, .. }
            | Self::Browse(Browse { source: Resource::Queue(queue), .. })
            | Self::Divert(queue) => Some(queue),
            Self::Topology(Topology::DeclareQueue { definition, .. }) => Some(&definition.name),
            Self::Topology(
                Topology::CheckQueue(name)
                | Topology::ChangeQueue { name, .. }
                | Topology::DeleteQueue { name, .. },
            ) => Some(name),
            Self::Topology(Topology::Bind(Binding { destination: Resource::Queue(name), .. })) => Some(name),
            _ => None,
        }
    }
}

impl From<Control> for Call {
    fn from(control: Control) -> Self {
        Self::Control(control)
    }
}

impl From<Admin> for Call {
    fn from(admin: Admin) -> Self {
        Self::Admin(admin)
    }
}

impl From<Topology> for Call {
    fn from(topology: Topology) -> Self {
        Self::Topology(topology)
    }
}

impl From<Edit> for Command {
    fn from(edit: Edit) -> Self {
        Self::Edit(Box::new(edit))
    }
}

impl<T: Into<Call>> From<T> for Command {
    fn from(call: T) -> Self {
        Self::Call(Box::new(call.into()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PrefetchScope {
    /// Each consumer that subscribes from now on.
    NewConsumers,
    /// Those, and each that is running.
    EachConsumer,
    /// All of the channel's consumers together.
    Channel,
}

#[derive(Clone, Debug)]
pub struct Subscription {
    pub queue: Name,
    pub tag: Name,
    /// A message is settled as it is delivered.
    pub no_ack: bool,
    /// Nobody else may subscribe to the queue.
    pub exclusive: bool,
    /// The queue is made for this consumer, and goes with it.
    pub creates_queue: bool,
    pub arguments: TableBuf,
}
