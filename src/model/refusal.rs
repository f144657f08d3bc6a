//! Why the broker turns a request down. The texts are RabbitMQ's, because applications match on them.

use std::fmt::Display;

use super::{DeliveryTag, Name, Resource};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("no {0}")]
    NotFound(Resource),
    #[error("no previously declared queue")]
    NoDeclaredQueue,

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

    #[error("inequivalent arg '{argument}' for {resource}: received {received} but current is {current}")]
    Inequivalent { resource: Resource, argument: &'static str, received: String, current: String },
    #[error("invalid arg '{argument}' for {resource}: {reason}")]
    InvalidArgument { resource: Resource, argument: &'static str, reason: String },
    #[error("invalid type '{found}' for arg '{argument}' in {resource}")]
    InvalidType { resource: Resource, argument: &'static str, found: &'static str },
    #[error("{0}")]
    InvalidBinding(String),
    #[error("unknown exchange type '{0}'")]
    UnknownExchangeKind(Name),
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

    #[error("attempt to reuse consumer tag '{0}'")]
    ConsumerTagInUse(Name),
}

/// The families of refusal that protocols have codes for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefusalKind {
    NotFound,
    AccessRefused,
    Locked,
    PreconditionFailed,
    NotAllowed,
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

    pub fn kind(&self) -> RefusalKind {
        match self {
            Self::NotFound(_) | Self::NoDeclaredQueue => RefusalKind::NotFound,
            Self::DefaultExchange
            | Self::ReservedName(_)
            | Self::SystemExchange(_)
            | Self::InternalExchange(_)
            | Self::ExclusiveConsumer(_) => RefusalKind::AccessRefused,
            Self::ExclusiveQueue(_) => RefusalKind::Locked,
            Self::Inequivalent { .. }
            | Self::InvalidArgument { .. }
            | Self::InvalidType { .. }
            | Self::InvalidBinding(_)
            | Self::UnknownExchangeKind(_)
            | Self::InUse(_)
            | Self::NotEmpty(_)
            | Self::UnknownDeliveryTag(_)
            | Self::InvalidExpiration { .. }
            | Self::TooLarge { .. } => RefusalKind::PreconditionFailed,
            Self::ConsumerTagInUse(_) => RefusalKind::NotAllowed,
        }
    }
}
