//! The settings of `serve`: one table from which keys, flags and variables follow.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::Args;
use tracing::Level;

use super::kinds::{Kind, LogFormat, Peers, Takes, Timeout};
use super::limits::LimitFlags;
use crate::cli::error::{Error, Result, error};
use crate::model::{Name, NodeNumber};
use crate::server::Secret;
use crate::server::settings::Setting;
use crate::transport::LoginName;

const DATA_DIR: &str = "data_dir";
const FOLDER: &str = "the path of a folder";

const USERS: &str = "Users and definitions";
const TLS: &str = "TLS";
const CLUSTER: &str = "Cluster";

macro_rules! options {
    ($($(#[$attribute:meta])* $key:ident: $kind:ty,)*) => {
        #[derive(Args, Default)]
        pub struct Options {
            /// Only the file's. The flag belongs to [`Paths`](super::Paths).
            #[arg(skip)]
            pub(super) data_dir: Option<PathBuf>,
            $(
                #[arg(long, env = variable(stringify!($key)), value_parser = <$kind>::parse)]
                #[arg(value_name = <$kind>::VALUE_NAME)]
                $(#[$attribute])*
                pub(super) $key: Option<$kind>,
            )*
            #[command(flatten)]
            pub(super) limits: LimitFlags,
        }

        const KEYS: &[&str] = &[DATA_DIR, $(stringify!($key)),*];

        impl Options {
            pub(super) fn takes(key: &str) -> Result<Takes> {
                Ok(match key {
                    DATA_DIR => Takes::Text(FOLDER.into()),
                    $(stringify!($key) => <$kind>::takes(),)*
                    _ => match Setting::find(key, KEYS).map_err(Error)? {
                        setting if setting.is_count() => Takes::Number(setting.takes()),
                        setting => Takes::Quantity(setting.takes()),
                    },
                })
            }

            /// Sets one by its key in the file.
            pub(super) fn set(&mut self, key: &str, text: &str) -> Result<()> {
                let bad = |advice: Error| error!("{key} cannot be {text:?}: {advice}");
                match key {
                    DATA_DIR if text.is_empty() => return Err(bad(error!("it takes {FOLDER}"))),
                    DATA_DIR => self.data_dir = Some(text.into()),
                    $(stringify!($key) => self.$key = Some(<$kind>::parse(text).map_err(bad)?),)*
                    _ => {
                        let setting = Setting::find(key, KEYS).map_err(Error)?;
                        self.limits.0.push(setting.parse(text).map_err(Error).map_err(bad)?);
                    }
                }
                Ok(())
            }

            /// What these say, or else the others.
            pub(super) fn or(self, others: Self) -> Self {
                Self {
                    data_dir: self.data_dir.or(others.data_dir),
                    $($key: self.$key.or(others.$key),)*
                    limits: LimitFlags([others.limits.0, self.limits.0].concat()),
                }
            }
        }
    };
}

options! {
    /// Where to listen for AMQP; port 0 picks a free one [default: 127.0.0.1:5672]
    amqp: SocketAddr,
    /// Where to listen for HTTP [default: 127.0.0.1:15672]
    http: SocketAddr,
    /// Where to listen for MQTT, also over WebSocket, such as 0.0.0.0:1883
    mqtt: SocketAddr,
    /// Where to listen for STOMP, also over WebSocket, such as 0.0.0.0:61613
    stomp: SocketAddr,
    /// Where to serve Prometheus's metrics without a login, such as 0.0.0.0:15692
    metrics: SocketAddr,
    /// Close a channel that leaves a delivery unsettled for this long, such as 30m [default: never]
    consumer_timeout: Timeout,
    /// How much to log to stderr: error, warn, info, debug or trace [default: info]
    log_level: Level,
    /// How to write the log: text, or json for an object a line [default: text]
    log_format: LogFormat,

    /// The administrator to create at the first start, in place of guest
    #[arg(help_heading = USERS)]
    default_user: Name,
    /// That user's password; other users of the machine can see a flag, so prefer the variable
    #[arg(help_heading = USERS, hide_env_values = true, allow_hyphen_values = true)]
    default_pass: Secret,
    /// The virtual host to create at the first start [default: /]
    #[arg(help_heading = USERS)]
    default_vhost: Name,
    /// Let guest log in from other machines, for a test setup
    #[arg(help_heading = USERS, num_args = 0..=1, default_missing_value = "true")]
    allow_remote_guest: bool,
    /// Definitions in RabbitMQ's format, to import at each start; guest is then not created
    #[arg(help_heading = USERS)]
    definitions: PathBuf,
    /// Leave out those of the definitions that cannot be honoured, instead of refusing to start
    #[arg(help_heading = USERS, num_args = 0..=1, default_missing_value = "true")]
    definitions_skip_unsupported: bool,

    /// Where to listen for AMQP over TLS, such as 0.0.0.0:5671
    #[arg(help_heading = TLS)]
    amqps: SocketAddr,
    /// Where to listen for MQTT over TLS, such as 0.0.0.0:8883
    #[arg(help_heading = TLS)]
    mqtts: SocketAddr,
    /// Where to listen for STOMP over TLS, such as 0.0.0.0:61614
    #[arg(help_heading = TLS)]
    stomps: SocketAddr,
    /// Where to listen for HTTPS, such as 0.0.0.0:15671
    #[arg(help_heading = TLS)]
    https: SocketAddr,
    /// The broker's certificate and those above it, in PEM; a change needs no restart
    #[arg(help_heading = TLS)]
    tls_cert: PathBuf,
    /// Its private key, in PEM
    #[arg(help_heading = TLS)]
    tls_key: PathBuf,
    /// The authorities whose certificates AMQP, MQTT and STOMP clients may log in with, in PEM
    #[arg(help_heading = TLS)]
    tls_client_ca: PathBuf,
    /// Refuse such a client if it shows no such certificate
    #[arg(help_heading = TLS, num_args = 0..=1, default_missing_value = "true")]
    tls_require_client_cert: bool,
    /// What in a certificate names its user: distinguished_name or common_name [default: distinguished_name]
    #[arg(help_heading = TLS)]
    tls_login_from: LoginName,

    /// This node's id in its cluster, from 0 to 65535
    #[arg(help_heading = CLUSTER)]
    node_id: NodeNumber,
    /// Where to listen for the other nodes, such as 0.0.0.0:25672
    #[arg(help_heading = CLUSTER)]
    cluster: SocketAddr,
    /// The nodes that found the cluster, or that this one is to join; names are resolved at each connect
    #[arg(help_heading = CLUSTER)]
    peers: Peers,
    /// A file with the secret that all nodes share, of 16 characters or more
    #[arg(help_heading = CLUSTER)]
    cluster_secret_file: PathBuf,
    /// The secret itself; other users of the machine can see a flag, so prefer the variable
    #[arg(help_heading = CLUSTER, hide_env_values = true, allow_hyphen_values = true, value_name = "SECRET")]
    cluster_secret: Secret,
}

impl Options {
    pub(super) fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let Self { data_dir, definitions, tls_cert, tls_key, tls_client_ca, cluster_secret_file, .. } = self;
        [data_dir, definitions, tls_cert, tls_key, tls_client_ca, cluster_secret_file].into_iter().flatten()
    }
}

pub fn variable(key: &str) -> String {
    format!("HUTCHMQ_{}", key.to_uppercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_has_each_key() {
        let manual = include_str!("../../../docs/configuration.md");
        KEYS.iter().for_each(|key| assert!(manual.contains(&format!("| `{key}` |")), "{key}"));
    }
}
