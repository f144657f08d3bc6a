//! What a broker is started with.

use std::collections::BTreeMap;
use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use super::settings::{Chosen, Setting};
use super::{Cause, Error};
use crate::broker::Limits;
use crate::model::{Name, NodeNumber};
use crate::transport::TlsFiles;

/// Where a broker keeps its data, where it listens, and its limits.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// Created if it is not there. Only one broker at a time can use it.
    pub data_dir: PathBuf,
    /// The address for AMQP 0-9-1. Port 0 takes any free one.
    pub amqp: SocketAddr,
    /// The address for the HTTP API. Port 0 takes any free one.
    pub http: SocketAddr,
    /// The address for MQTT, if any. It takes WebSocket too.
    pub mqtt: Option<SocketAddr>,
    /// The address for STOMP, if any. It takes WebSocket too.
    pub stomp: Option<SocketAddr>,
    pub(crate) consumer_timeout: Option<Duration>,
    pub(crate) chosen: Vec<Chosen>,
    pub(crate) amqps: Option<(SocketAddr, TlsFiles)>,
    pub(crate) mqtts: Option<(SocketAddr, TlsFiles)>,
    pub(crate) stomps: Option<(SocketAddr, TlsFiles)>,
    pub(crate) https: Option<(SocketAddr, TlsFiles)>,
    pub(crate) metrics: Option<SocketAddr>,
    pub(crate) access: Access,
    pub(crate) node: Option<NodeConfig>,
}

/// What makes a broker a node of a cluster.
#[derive(Clone, Debug)]
pub(crate) struct NodeConfig {
    pub number: NodeNumber,
    /// Where it listens for the others.
    pub address: SocketAddr,
    pub peers: BTreeMap<NodeNumber, String>,
    pub secret: Secret,
}

/// The settings of these names.
#[derive(Clone, Debug, Default)]
pub(crate) struct Access {
    pub default_user: Option<Name>,
    pub default_pass: Option<Secret>,
    pub default_vhost: Option<Name>,
    pub allow_remote_guest: bool,
    pub definitions: Option<PathBuf>,
    pub definitions_skip_unsupported: bool,
}

/// Text that is never shown.
#[derive(Clone)]
pub(crate) struct Secret(pub String);

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}

impl Config {
    /// A broker on free ports of 127.0.0.1.
    pub fn new(data_dir: impl Into<PathBuf>) -> Self {
        let any_port = (Ipv4Addr::LOCALHOST, 0).into();
        Self {
            data_dir: data_dir.into(),
            amqp: any_port,
            http: any_port,
            mqtt: None,
            stomp: None,
            consumer_timeout: None,
            chosen: Vec::new(),
            amqps: None,
            mqtts: None,
            stomps: None,
            https: None,
            metrics: None,
            access: Access::default(),
            node: None,
        }
    }

    /// Sets a limit by its key and value in the configuration file. `docs/configuration.md` lists them.
    ///
    /// ```
    /// let mut config = hutchmq::Config::new("data");
    /// config.set_limit("max_message_size", "16MiB")?;
    /// assert!(config.set_limit("stall_timeout", "soon").is_err());
    /// # Ok::<(), hutchmq::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If there is no such limit, or the value does not suit it.
    pub fn set_limit(&mut self, key: &str, value: &str) -> Result<(), Error> {
        let setting = Setting::find(key, &[]).map_err(Cause::Setting)?;
        let chosen = setting.parse(value).map_err(|advice| format!("{key} cannot be {value:?}: {advice}"));
        self.chosen.push(chosen.map_err(Cause::Setting)?);
        Ok(())
    }

    /// The defaults follow from the memory, so that is settled first.
    pub(super) fn limits(&self, available_memory: usize) -> Limits {
        let within = |memory| {
            let mut limits = Limits::within(memory);
            self.chosen.iter().for_each(|chosen| chosen.apply(&mut limits));
            limits
        };
        let memory = within(available_memory).quotas.memory.min(available_memory);
        let mut limits = within(memory);
        limits.quotas.memory = memory;
        limits
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn defaults_shrink_with_the_memory_and_what_is_set_does_not() {
        let mut config = Config::new("data");
        config.set_limit("cache_size", "20MiB").unwrap();
        config.set_limit("max_memory", "256MiB").unwrap();
        for (available, memory) in [(8 << 30, 256 << 20), (64 << 20, 64 << 20)] {
            let Limits { quotas, buffers, message, .. } = config.limits(available);
            assert_eq!((quotas.memory, message, buffers.cache), (memory, memory / 16, 20 << 20));
            assert!(buffers.write_buffer <= memory / 16);
        }
    }
}
