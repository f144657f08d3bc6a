//! `hutchmq serve`.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tracing::{Level, warn};

use super::error::{Context, Result, error};
use super::signals::Signals;
use super::values;
use crate::{Config, Server};

#[derive(Args)]
#[command(after_help = "\
The user guest, password guest, works from this machine only.
Ctrl-C, SIGTERM and SIGHUP close the connections, sync and exit.

Examples:
  hutchmq serve
  hutchmq serve --data-dir /var/lib/hutchmq
  hutchmq serve --consumer-timeout 30m                         # take messages back from stuck consumers
  hutchmq serve --amqp 127.0.0.1:5673 --http 127.0.0.1:15673   # beside another broker")]
pub struct Serve {
    /// Where definitions and messages are kept; created if missing
    #[arg(long, value_name = "DIR", env = "HUTCHMQ_DATA_DIR", default_value = "hutchmq-data")]
    data_dir: PathBuf,
    /// Where to listen for AMQP; port 0 picks a free one
    #[arg(long, value_name = "ADDR", env = "HUTCHMQ_AMQP", default_value = "127.0.0.1:5672")]
    #[arg(value_parser = address)]
    amqp: SocketAddr,
    /// Where to listen for HTTP
    #[arg(long, value_name = "ADDR", env = "HUTCHMQ_HTTP", default_value = "127.0.0.1:15672")]
    #[arg(value_parser = address)]
    http: SocketAddr,
    /// Close a channel that leaves a delivery unsettled for this long, such as 30m [default: never]
    #[arg(long, value_name = "DURATION", env = "HUTCHMQ_CONSUMER_TIMEOUT", value_parser = consumer_timeout)]
    consumer_timeout: Option<Duration>,
    /// How much to log to stderr
    #[arg(long, value_name = "LEVEL", env = "HUTCHMQ_LOG_LEVEL", default_value = "info", ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(LEVELS).try_map(|name| name.parse::<Level>()))]
    log_level: Level,
}

const LEVELS: [&str; 5] = ["error", "warn", "info", "debug", "trace"];

impl Serve {
    pub async fn run(self) -> Result<()> {
        start_logging(self.log_level)?;
        raise_open_files_limit();
        // A signal that comes during recovery waits for it, and then stops the broker cleanly.
        let mut signals = Signals::install()?;

        let mut config = Config::new(self.data_dir);
        (config.amqp, config.http, config.consumer_timeout) = (self.amqp, self.http, self.consumer_timeout);
        let server = Server::start(config).await?;
        tokio::select! {
            () = signals.next() => {}
            () = server.failed() => {}
        }
        Ok(server.stop().await?)
    }
}

/// Of a name's addresses this takes IPv4 first, which is where clients look for `localhost`.
fn address(text: &str) -> Result<SocketAddr> {
    let advice = "write it as HOST:PORT, such as 127.0.0.1:5672, or 0.0.0.0:5672 for every interface";
    let found = text.to_socket_addrs().map_err(|cause| error!("{cause} ({advice})"))?;
    found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| error!("the host has no address ({advice})"))
}

fn consumer_timeout(text: &str) -> Result<Duration> {
    let timeout = Some(values::duration(text)?).filter(|timeout| !timeout.is_zero());
    timeout.ok_or_else(|| error!("no consumer could be that quick (leave the flag out for no timeout)"))
}

/// Takes `tracing` events only. sled chatters through the `log` crate, which nothing listens to.
fn start_logging(level: Level) -> Result<()> {
    // Reporting a failed write on a stderr that has closed would panic in whichever thread logs.
    let log = tracing_subscriber::fmt().log_internal_errors(false);
    let log = log.with_writer(io::stderr).with_max_level(level).with_target(false);
    tracing::subscriber::set_global_default(log.finish()).context("cannot start logging")
}

/// Each connection is an open file, and the usual soft limit of 1024 exists only for `select`'s sake.
fn raise_open_files_limit() {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    if let Err(cause) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        warn!(
            "cannot raise the limit on open files: {cause} (raise it with `ulimit -n` for many connections)"
        );
    }
}
