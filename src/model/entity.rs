//! What operators set up around queues and exchanges. These types are stored: see `docs/storage.md` before
//! changing one.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::words::words;
use super::{Name, TableBuf};

/// The virtual host that a client means if it names none.
pub const DEFAULT_VHOST: &str = "/";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Entity {
    Vhost(Vhost),
    User(User),
    Permission(Permission),
    TopicPermission(TopicPermission),
    Limit(Limit),
    Policy(Policy),
    Parameter(Parameter),
}

/// Identifies an [`Entity`]. Whatever one refers to sorts before it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum EntityKey {
    Vhost(Name),
    User(Name),
    Permission { user: Name, vhost: Name },
    TopicPermission { user: Name, vhost: Name, exchange: Name },
    Limit { holder: Name, kind: LimitKind },
    Policy { vhost: Name, author: Author, name: Name },
    Parameter(Name),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Vhost {
    pub name: Name,
    pub description: String,
    pub tags: Vec<Name>,
    /// For a declare that names no type.
    pub default_queue_type: QueueKind,
    /// It cannot be deleted.
    pub is_protected: bool,
}

/// Both are one implementation. They differ in their defaults and in what they refuse.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum QueueKind {
    #[default]
    Classic,
    /// Keeps every message, whatever its delivery mode.
    Quorum,
    /// Keeps every message too, for any number of consumers to read.
    Stream,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    pub name: Name,
    /// With none, only a certificate logs it in.
    pub password: Option<PasswordHash>,
    pub tags: Vec<Name>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PasswordHash {
    pub algorithm: HashAlgorithm,
    /// A PHC string for Argon2, and salt and digest in base64 for the rest.
    pub text: Box<str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HashAlgorithm {
    Argon2id,
    Sha256,
    Sha512,
    Md5,
}

/// Each is a regular expression for the names of queues and exchanges. An empty one allows none.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Permission {
    pub user: Name,
    pub vhost: Name,
    pub configure: String,
    pub write: String,
    pub read: String,
}

/// Regular expressions for the keys that a user may publish to a topic exchange, and bind to it with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TopicPermission {
    pub user: Name,
    pub vhost: Name,
    pub exchange: Name,
    pub write: String,
    pub read: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limit {
    /// A virtual host or a user, as `kind` says.
    pub holder: Name,
    pub kind: LimitKind,
    /// A negative one is no limit.
    pub value: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum LimitKind {
    VhostConnections,
    VhostQueues,
    UserConnections,
    UserChannels,
}

/// Settings for the queues or exchanges whose names match. Of each author's, one applies at most.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Policy {
    pub vhost: Name,
    pub author: Author,
    pub name: Name,
    pub pattern: String,
    pub apply_to: ApplyTo,
    pub priority: i64,
    pub definition: TableBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Author {
    User,
    Operator,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ApplyTo {
    All,
    Exchanges,
    Queues,
    ClassicQueues,
    QuorumQueues,
    Streams,
}

/// A value that belongs to the whole broker, such as `cluster_name`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parameter {
    pub name: Name,
    pub json: String,
}

impl Entity {
    pub fn key(&self) -> EntityKey {
        match self {
            Self::Vhost(vhost) => EntityKey::Vhost(vhost.name.clone()),
            Self::User(user) => EntityKey::User(user.name.clone()),
            Self::Permission(Permission { user, vhost, .. }) => {
                EntityKey::Permission { user: user.clone(), vhost: vhost.clone() }
            }
            Self::TopicPermission(TopicPermission { user, vhost, exchange, .. }) => {
                let (user, vhost, exchange) = (user.clone(), vhost.clone(), exchange.clone());
                EntityKey::TopicPermission { user, vhost, exchange }
            }
            Self::Limit(Limit { holder, kind, .. }) => {
                EntityKey::Limit { holder: holder.clone(), kind: *kind }
            }
            Self::Policy(Policy { vhost, author, name, .. }) => {
                EntityKey::Policy { vhost: vhost.clone(), author: *author, name: name.clone() }
            }
            Self::Parameter(parameter) => EntityKey::Parameter(parameter.name.clone()),
        }
    }
}

impl EntityKey {
    /// The virtual host that it is, or goes with.
    pub fn vhost(&self) -> Option<&Name> {
        match self {
            Self::Vhost(vhost)
            | Self::Permission { vhost, .. }
            | Self::TopicPermission { vhost, .. }
            | Self::Policy { vhost, .. } => Some(vhost),
            Self::Limit { holder, kind } => kind.is_for_vhosts().then_some(holder),
            Self::User(_) | Self::Parameter(_) => None,
        }
    }

    /// The user that it is, or goes with.
    pub fn user(&self) -> Option<&Name> {
        match self {
            Self::User(user) | Self::Permission { user, .. } | Self::TopicPermission { user, .. } => {
                Some(user)
            }
            Self::Limit { holder, kind } => (!kind.is_for_vhosts()).then_some(holder),
            Self::Vhost(_) | Self::Policy { .. } | Self::Parameter(_) => None,
        }
    }
}

impl fmt::Display for EntityKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Vhost(name) => write!(f, "vhost '{name}'"),
            Self::User(name) => write!(f, "user '{name}'"),
            Self::Permission { user, vhost } => write!(f, "permission of user '{user}' in vhost '{vhost}'"),
            Self::TopicPermission { user, vhost, exchange } => {
                write!(f, "topic permission of user '{user}' for exchange '{exchange}' in vhost '{vhost}'")
            }
            Self::Limit { holder, kind } => {
                let of = if kind.is_for_vhosts() { "vhost" } else { "user" };
                write!(f, "limit {} of {of} '{holder}'", kind.as_str())
            }
            Self::Policy { vhost, author, name } => {
                let by = if *author == Author::Operator { "operator " } else { "" };
                write!(f, "{by}policy '{name}' in vhost '{vhost}'")
            }
            Self::Parameter(name) => write!(f, "global parameter '{name}'"),
        }
    }
}

impl User {
    pub const ADMINISTRATOR: &str = "administrator";
    /// May publish with another user's name in `user_id`.
    pub const IMPERSONATOR: &str = "impersonator";

    pub fn has_tag(&self, tag: &str) -> bool {
        self.tags.iter().any(|own| **own == *tag)
    }
}

/// Leaves the secret out.
impl fmt::Debug for PasswordHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.algorithm.fmt(f)
    }
}

impl LimitKind {
    pub const ALL: [Self; 4] =
        [Self::VhostConnections, Self::VhostQueues, Self::UserConnections, Self::UserChannels];

    pub fn is_for_vhosts(self) -> bool {
        matches!(self, Self::VhostConnections | Self::VhostQueues)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::VhostConnections | Self::UserConnections => "max-connections",
            Self::VhostQueues => "max-queues",
            Self::UserChannels => "max-channels",
        }
    }
}

impl QueueKind {
    /// What RabbitMQ calls it in errors and metrics.
    pub fn module(self) -> &'static str {
        match self {
            Self::Classic => "rabbit_classic_queue",
            Self::Quorum => "rabbit_quorum_queue",
            Self::Stream => "rabbit_stream_queue",
        }
    }
}

words!(QueueKind { Classic: "classic", Quorum: "quorum", Stream: "stream" });

words!(HashAlgorithm {
    Argon2id: "argon2id",
    Sha256: "rabbit_password_hashing_sha256",
    Sha512: "rabbit_password_hashing_sha512",
    Md5: "rabbit_password_hashing_md5",
});

words!(ApplyTo {
    All: "all",
    Exchanges: "exchanges",
    Queues: "queues",
    ClassicQueues: "classic_queues",
    QuorumQueues: "quorum_queues",
    Streams: "streams",
});
