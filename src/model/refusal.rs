//! Why the broker turns a request down. The texts are RabbitMQ's, because applications match on them.

use std::fmt::Display;

use super::{Alarm, ChannelNumber, DeliveryTag, EntityKey, Name, Resource};

/// It is displayed without its virtual host, which [`text`](Self::text) adds.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("no {0}")]
    NotFound(Resource),
    #[error("no previously declared queue")]
    NoDeclaredQueue,
    #[error("no {0}")]
    NoSuchEntity(EntityKey),

    #[error("access to vhost '{vhost}' refused for user '{user}'")]
    VhostRefused { vhost: Name, user: Name },
    #[error("the connection is in no vhost")]
    NotEntered,
    #[error("{right} access to {resource} refused for user '{user}'")]
    Forbidden { right: &'static str, resource: Resource, user: Name },
    #[error("{right} access to topic '{topic}' in {resource} refused for user '{user}'")]
    TopicForbidden { right: &'static str, topic: String, resource: Resource, user: Name },
    #[error("only an administrator may divert publishes to {0}")]
    DivertForbidden(Resource),
    #[error("operation not permitted on the default exchange")]
    DefaultExchange,
    #[error("{} name '{}' contains reserved prefix 'amq.*'", .0.kind(), .0.name())]
    ReservedName(Resource),
    #[error("deletion of system {0} not allowed")]
    SystemExchange(Resource),
    #[error("cannot publish to internal {0}")]
    InternalExchange(Resource),
    #[error("{0} in exclusive use")]
    ExclusiveConsumer(Resource),

    #[error(
        "cannot obtain exclusive access to locked {0}. It could be originally declared on another connection \
         or the exclusive property value does not match that of the original declaration."
    )]
    ExclusiveQueue(Resource),
    #[error(
        "cannot obtain access to locked {0}. basic.get operations are not supported by quorum queues with \
         single active consumer"
    )]
    GetFromSingleActive(Resource),

    #[error("inequivalent arg '{argument}' for {resource}: received {received} but current is {current}")]
    Inequivalent { resource: Resource, argument: &'static str, received: String, current: String },
    #[error("invalid arg '{argument}' for {resource}: {reason}")]
    InvalidArgument { resource: Resource, argument: &'static str, reason: String },
    #[error("invalid type '{found}' for arg '{argument}' in {resource}")]
    InvalidType { resource: Resource, argument: &'static str, found: &'static str },
    #[error("invalid arg '{argument}' for {resource} of queue type {kind}")]
    ArgumentOfOtherType { resource: Resource, argument: &'static str, kind: &'static str },
    #[error("invalid property '{1}' for {0}")]
    InvalidProperty(Resource, &'static str),
    #[error("Cannot declare a server-named queue for type {0}")]
    ServerNamed(&'static str),
    #[error("{1} not supported by stream queues {0}")]
    NotForStreams(Resource, &'static str),
    #[error("automatic acknowledgement not supported by stream {0}")]
    NoAckOnStream(Resource),
    #[error("consumer prefetch count is not set for stream {0}")]
    NoPrefetchOnStream(Resource),
    #[error("{0} is not a stream")]
    NotAStream(Resource),
    #[error("invalid x-stream-partition '{value}' for {resource}: its partitions are 0 to {}", .count - 1)]
    NoSuchPartition { resource: Resource, value: String, count: usize },
    #[error("{resource} has {count} partitions, and their number can only grow")]
    FewerPartitions { resource: Resource, count: usize },
    #[error("the partitions of {resource} times its groups and other consumers would be more than {limit}")]
    TooManyCursors { resource: Resource, limit: usize },
    #[error("no group '{1}' on {0}")]
    NoSuchGroup(Resource, Name),
    #[error("group '{1}' on {0} has members or unacked messages (stop its consumers first)")]
    GroupInUse(Resource, Name),
    #[error("the members of group '{1}' on {0} have another filter, and all must have the same")]
    OtherFilter(Resource, Name),
    /// An exchange or a binding that its kind of exchange could not route by.
    #[error("{0}")]
    Unroutable(String),
    #[error("unknown exchange type '{0}'")]
    UnknownExchangeKind(Name),
    #[error("invalid {0}: {1}")]
    InvalidEntity(EntityKey, String),
    #[error("vhost '{0}' is protected from deletion")]
    ProtectedVhost(Name),
    #[error("{0} in use")]
    InUse(Resource),
    #[error("{0} not empty")]
    NotEmpty(Resource),
    #[error("unknown delivery tag {}", .0.0)]
    UnknownDeliveryTag(DeliveryTag),
    #[error("invalid expiration '{value}': {reason}")]
    InvalidExpiration { value: String, reason: String },
    #[error("message size {size} is larger than configured max size {limit}")]
    TooLarge { size: u64, limit: usize },
    #[error("invalid message: {{unacceptable_type_in_header,\"{header}\",{found}}}")]
    InvalidCopies { header: &'static str, found: &'static str },
    #[error("invalid header '{header}': expected {expected}, got '{value}'")]
    InvalidHeader { header: &'static str, value: String, expected: &'static str },
    #[error("arg '{1}' of {0} cannot be changed (those that can start with x-, and have a policy key)")]
    Unchangeable(Resource, String),
    #[error("{0} has no room for these messages")]
    Full(Resource),
    #[error("cannot move messages from {0} to itself")]
    MoveToSource(Resource),
    #[error("{0} is not of type x-delayed-message, so it holds no messages")]
    HoldsNothing(Resource),
    #[error("user_id property set to '{claimed}' but authenticated user was '{user}'")]
    WrongUserId { claimed: String, user: Name },
    #[error(
        "delivery acknowledgement on channel {channel} timed out. Timeout value used: {milliseconds} ms. \
         This timeout value can be configured, see consumers doc guide to learn more"
    )]
    ConsumerTimeout { channel: ChannelNumber, milliseconds: u128 },

    #[error("reply consumer cannot acknowledge")]
    ReplyConsumerAcks,
    #[error("reply consumer already set")]
    SecondReplyConsumer,
    #[error("fast reply consumer does not exist")]
    NoReplyConsumer,

    #[error("cannot switch from confirm to tx mode")]
    ConfirmsAreOn,
    #[error("cannot switch from tx to confirm mode")]
    TransactionsAreOn,
    #[error("channel is not transactional")]
    NoTransaction,
    #[error("transaction is larger than {limit} bytes")]
    TransactionTooLarge { limit: usize },
    #[error("the open transactions of all connections are larger than {limit} bytes")]
    TransactionsTooLarge { limit: usize },
    /// A full queue turned a publish away. Whatever RabbitMQ's words say, none of the transaction happened.
    #[error("partial tx completion")]
    TransactionRefused,

    #[error("{setting} limit ({limit}) is reached")]
    LimitReached { setting: &'static str, limit: usize },
    #[error("cannot declare queue '{queue}': queue limit in vhost '{vhost}' ({limit}) is reached")]
    QueueLimit { queue: Name, vhost: Name, limit: usize },
    /// With the virtual host, if the limit is that of one.
    #[error("{}", connection_limit(.vhost.as_deref(), .user, *.limit))]
    ConnectionLimit { vhost: Option<Name>, user: Name, limit: usize },
    #[error(
        "number of channels opened for user '{user}' has reached the maximum allowed user limit of ({limit})"
    )]
    ChannelLimit { user: Name, limit: usize },
    #[error("the route is not shown, because it takes more than {limit} bindings to work it out")]
    RouteTooWide { limit: usize },
    #[error("nothing new can be declared while the broker is {}", .0.reason())]
    Exhausted(Alarm),
    #[error("no message is moved while the broker is {}", .0.reason())]
    NoMoves(Alarm),

    #[error("attempt to reuse consumer tag '{0}'")]
    ConsumerTagInUse(Name),

    #[error("{0} does not support global qos")]
    GlobalPrefetchOnQuorum(Resource),
    #[error(
        "cannot delete {0}. queue.delete operations with {1} flag set are not supported by quorum queues"
    )]
    ConditionalDeleteOfQuorum(Resource, &'static str),

    #[error("the broker is stopping because its storage failed. For details see the broker logfile.")]
    StorageFailed,
}

fn connection_limit(vhost: Option<&str>, user: &str, limit: usize) -> String {
    match vhost {
        Some(vhost) => format!(
            "access to vhost '{vhost}' refused for user '{user}': connection limit ({limit}) is reached"
        ),
        None => format!("connection refused for user '{user}': user connection limit ({limit}) is reached"),
    }
}

/// The families of refusal that protocols have codes for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefusalKind {
    NotFound,
    AccessRefused,
    Locked,
    PreconditionFailed,
    NotAllowed,
    NotImplemented,
    Internal,
}

impl Refusal {
    /// Checks that a redeclare repeats one of its flags.
    pub fn unless_equal<T: PartialEq + Display>(
        resource: &Resource,
        argument: &'static str,
        received: T,
        current: T,
    ) -> Result<(), Self> {
        if received == current {
            return Ok(());
        }
        let (received, current) = (format!("'{received}'"), format!("'{current}'"));
        Err(Self::Inequivalent { resource: resource.clone(), argument, received, current })
    }

    /// RabbitMQ's words for it, in a request that was made in `vhost`.
    pub fn text(&self, vhost: &str) -> String {
        let Some(resource) = self.resource() else { return self.to_string() };
        self.to_string().replacen(&resource.to_string(), &format!("{resource} in vhost '{vhost}'"), 1)
    }

    fn resource(&self) -> Option<&Resource> {
        match self {
            Self::NotFound(resource)
            | Self::Forbidden { resource, .. }
            | Self::TopicForbidden { resource, .. }
            | Self::DivertForbidden(resource)
            | Self::SystemExchange(resource)
            | Self::InternalExchange(resource)
            | Self::ExclusiveConsumer(resource)
            | Self::ExclusiveQueue(resource)
            | Self::GetFromSingleActive(resource)
            | Self::Inequivalent { resource, .. }
            | Self::InvalidArgument { resource, .. }
            | Self::InvalidType { resource, .. }
            | Self::ArgumentOfOtherType { resource, .. }
            | Self::InvalidProperty(resource, _)
            | Self::Unchangeable(resource, _)
            | Self::Full(resource)
            | Self::MoveToSource(resource)
            | Self::HoldsNothing(resource)
            | Self::InUse(resource)
            | Self::NotForStreams(resource, _)
            | Self::NoAckOnStream(resource)
            | Self::NoPrefetchOnStream(resource)
            | Self::NotAStream(resource)
            | Self::NoSuchPartition { resource, .. }
            | Self::FewerPartitions { resource, .. }
            | Self::TooManyCursors { resource, .. }
            | Self::NoSuchGroup(resource, _)
            | Self::GroupInUse(resource, _)
            | Self::OtherFilter(resource, _)
            | Self::NotEmpty(resource)
            | Self::GlobalPrefetchOnQuorum(resource)
            | Self::ConditionalDeleteOfQuorum(resource, _) => Some(resource),
            _ => None,
        }
    }

    pub fn kind(&self) -> RefusalKind {
        match self {
            Self::NotFound(_)
            | Self::NoDeclaredQueue
            | Self::NoSuchEntity(_)
            | Self::NotAStream(_)
            | Self::NoSuchGroup(..) => RefusalKind::NotFound,
            Self::VhostRefused { .. }
            | Self::NotEntered
            | Self::Forbidden { .. }
            | Self::TopicForbidden { .. }
            | Self::DivertForbidden(_)
            | Self::DefaultExchange
            | Self::ReservedName(_)
            | Self::SystemExchange(_)
            | Self::InternalExchange(_)
            | Self::ExclusiveConsumer(_) => RefusalKind::AccessRefused,
            Self::ExclusiveQueue(_) | Self::GetFromSingleActive(_) => RefusalKind::Locked,
            Self::ConsumerTagInUse(_) | Self::ConnectionLimit { .. } | Self::ChannelLimit { .. } => {
                RefusalKind::NotAllowed
            }
            Self::GlobalPrefetchOnQuorum(_)
            | Self::ConditionalDeleteOfQuorum(..)
            | Self::NotForStreams(..)
            | Self::NoAckOnStream(_) => RefusalKind::NotImplemented,
            Self::StorageFailed => RefusalKind::Internal,
            _ => RefusalKind::PreconditionFailed,
        }
    }
}
