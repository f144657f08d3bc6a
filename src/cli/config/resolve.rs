//! From settings in several places to one broker's configuration.

use std::env::{self, VarError};
use std::io;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use tracing::Level;

use super::kinds::{LogFormat, Peers};
use super::options::Options;
use crate::Config;
use crate::auth::GUEST;
use crate::cli::error::{Context, Result, error};
use crate::files::read_up_to;
use crate::server::{Access, NodeConfig, Secret};
use crate::transport::{ClientCertificates, TlsFiles};

const MIN_SECRET: usize = 16;

fn read_secret(path: &Path) -> io::Result<String> {
    let bytes = read_up_to(path, 1)?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(io::Error::other("it is not text (`openssl rand -hex 32` makes a secret)")),
    }
}

impl Options {
    /// What these say, or else RabbitMQ's variables, or else the file, or else the defaults.
    pub fn over(self, file: Self, data_dir: PathBuf) -> Result<(Config, Level, LogFormat)> {
        let all = self.or(Self::of_rabbitmq()?).or(file);
        all.check()?;

        let local = |port| (Ipv4Addr::LOCALHOST, port).into();
        let mut config = Config::new(data_dir);
        config.amqp = all.amqp.unwrap_or(local(5672));
        config.http = all.http.unwrap_or(local(15672));
        (config.mqtt, config.stomp, config.metrics) = (all.mqtt, all.stomp, all.metrics);
        config.node = all.node()?;
        config.consumer_timeout = all.consumer_timeout.and_then(|timeout| timeout.0);
        config.chosen = all.limits.0;
        config.access = Access {
            default_user: all.default_user,
            default_pass: all.default_pass,
            default_vhost: all.default_vhost,
            allow_remote_guest: all.allow_remote_guest == Some(true),
            definitions: all.definitions,
            definitions_skip_unsupported: all.definitions_skip_unsupported == Some(true),
        };
        if let Some((cert, key)) = all.tls_cert.zip(all.tls_key) {
            let files = TlsFiles { cert, key, clients: None };
            let clients = all.tls_client_ca.map(|ca| ClientCertificates {
                ca,
                are_required: all.tls_require_client_cert == Some(true),
                login_name: all.tls_login_from.unwrap_or_default(),
            });
            config.https = all.https.map(|address| (address, files.clone()));
            let files = TlsFiles { clients, ..files };
            [config.amqps, config.mqtts, config.stomps] =
                [all.amqps, all.mqtts, all.stomps].map(|address| Some((address?, files.clone())));
        }
        Ok((config, all.log_level.unwrap_or(Level::INFO), all.log_format.unwrap_or(LogFormat::Text)))
    }

    fn node(&self) -> Result<Option<NodeConfig>> {
        let (Some(number), Some(address), Some(Peers(peers))) = (self.node_id, self.cluster, &self.peers)
        else {
            return Ok(None);
        };
        let secret = match (&self.cluster_secret, &self.cluster_secret_file) {
            (Some(Secret(secret)), None) => secret.clone(),
            (None, Some(path)) => read_secret(path).context(format!("cannot read {}", path.display()))?,
            (None, None) => {
                return Err(error!(
                    "a node needs its cluster's secret, in HUTCHMQ_CLUSTER_SECRET or cluster_secret_file"
                ));
            }
            _ => {
                return Err(error!(
                    "a node takes its secret from one place: HUTCHMQ_CLUSTER_SECRET or cluster_secret_file"
                ));
            }
        };
        // A file ends in a line break, and so may a variable that was made of one.
        let secret = Secret::from(secret.trim());
        if secret.0.chars().count() < MIN_SECRET {
            return Err(error!(
                "the cluster's secret needs {MIN_SECRET} characters or more (`openssl rand -hex 32` makes one)"
            ));
        } else if address.port() == 0 {
            return Err(error!("cluster needs a port that the other nodes know, so it cannot be 0"));
        } else if address.ip().is_unspecified() && !peers.contains_key(&number) {
            return Err(error!(
                "the others cannot reach node {number} at {address}: give its address in peers too"
            ));
        }
        let mut peers = peers.clone();
        peers.entry(number).or_insert_with(|| address.to_string());
        Ok(Some(NodeConfig { number, address, peers, secret }))
    }

    /// So that a container that was set up for RabbitMQ needs only another image.
    fn of_rabbitmq() -> Result<Self> {
        let mut options = Self::default();
        for key in ["default_user", "default_pass", "default_vhost"] {
            let variable = format!("RABBITMQ_{}", key.to_uppercase());
            match env::var(&variable) {
                Ok(text) => options.set(key, &text).context(variable)?,
                Err(VarError::NotUnicode(_)) => return Err(error!("{variable} is not UTF-8")),
                Err(VarError::NotPresent) => {}
            }
        }
        Ok(options)
    }

    /// A setting that could do nothing is a mistake, and with these a dangerous one.
    fn check(&self) -> Result<()> {
        macro_rules! set {
            ($($key:ident)*) => { [$((stringify!($key), self.$key.is_some())),*] };
        }
        let [amqps, https, cert, key, ca, login_from, password, definitions] =
            set!(amqps https tls_cert tls_key tls_client_ca tls_login_from default_pass definitions);
        let [node_id, cluster, peers, secret_file] = set!(node_id cluster peers cluster_secret_file);
        let [mqtts, stomps] = set!(mqtts stomps);
        let messaging = ("amqps, mqtts or stomps", amqps.1 || mqtts.1 || stomps.1);
        let listener = ("amqps, mqtts, stomps or https", messaging.1 || https.1);
        let user = ("default_user", self.default_user.as_deref().is_some_and(|user| user != GUEST));
        let require = ("tls_require_client_cert", self.tls_require_client_cert == Some(true));
        let skip = ("definitions_skip_unsupported", self.definitions_skip_unsupported == Some(true));
        let needs = [
            (amqps, cert),
            (mqtts, cert),
            (stomps, cert),
            (https, cert),
            (cert, key),
            (key, cert),
            (cert, listener),
            (ca, messaging),
            (require, ca),
            (login_from, ca),
            (user, password),
            (skip, definitions),
            (node_id, cluster),
            (cluster, peers),
            (peers, node_id),
            (secret_file, node_id),
            (("cluster_secret", self.cluster_secret.is_some()), node_id),
        ];
        match needs.into_iter().find(|((_, is_set), (_, is_met))| *is_set && !is_met) {
            Some(((one, _), (other, _))) => {
                Err(error!("{one} needs {other} too (`hutchmq serve --help` lists the settings)"))
            }
            None => Ok(()),
        }
    }
}
