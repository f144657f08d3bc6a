//! `hutchmq serve`.

use std::io;

use clap::Args;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::disable_transparent_huge_pages;
use sd_notify::NotifyState;
use tracing::subscriber::set_global_default;
use tracing::{Level, warn};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::SubscriberExt;

use super::config::{LogFormat, Options, Paths};
use super::error::{Context, Result};
use super::signals::Signals;
use crate::Server;

#[derive(Args)]
#[command(after_help = "\
A flag wins over its variable, and both over the file, whose keys are the flags' names with _ for -.
The data folder is created if it is missing. Several limits have lower defaults where memory is short.
A first start creates the user guest, password guest, who can log in from this machine only.
Ctrl-C, SIGTERM and SIGHUP close the connections, sync and exit.

Examples:
  hutchmq serve
  hutchmq serve --data-dir /var/lib/hutchmq
  hutchmq serve --config /etc/hutchmq.toml --min-free-disk 2GiB
  hutchmq serve --definitions rabbit.json                      # with the users and queues of an export
  hutchmq serve --mqtt 0.0.0.0:1883 --stomp 0.0.0.0:61613
  hutchmq serve --amqps 0.0.0.0:5671 --tls-cert cert.pem --tls-key key.pem
  hutchmq serve --consumer-timeout 30m                         # take messages back from stuck consumers
  hutchmq serve --node-id 1 --cluster 0.0.0.0:25672 --peers 1=a:25672,2=b:25672,3=c:25672 --cluster-secret-file secret
  hutchmq serve --amqp 127.0.0.1:5673 --http 127.0.0.1:15673   # beside another broker")]
pub struct Serve {
    #[command(flatten)]
    paths: Paths,
    #[command(flatten)]
    options: Options,
}

impl Serve {
    pub async fn run(self) -> Result<()> {
        let (data_dir, from_file) = self.paths.resolve()?;
        let (config, log_level, log_format) = self.options.over(from_file, data_dir)?;
        start_logging(log_level, log_format)?;
        raise_open_files_limit();
        refuse_huge_pages();
        // A signal that comes during recovery waits for it, and then stops the broker cleanly.
        let mut signals = Signals::install()?;

        let server = Server::start(config).await?;
        tell_systemd(NotifyState::Ready);
        tokio::select! {
            () = signals.next() => {}
            () = server.failed() => {}
        }
        tell_systemd(NotifyState::Stopping);
        Ok(server.stop().await?)
    }
}

fn tell_systemd(state: NotifyState<'_>) {
    if let Err(cause) = sd_notify::notify(&[state]) {
        warn!("cannot write to the socket that NOTIFY_SOCKET names: {cause}");
    }
}

/// Takes `tracing` events only. sled chatters through the `log` crate, which nothing listens to.
fn start_logging(level: Level, format: LogFormat) -> Result<()> {
    // Reporting a failed write on a stderr that has closed would panic in whichever thread logs.
    let log = tracing_subscriber::fmt().log_internal_errors(false);
    let log = log.with_writer(io::stderr).with_max_level(level).with_target(false);
    // openraft reports each call that fails as an error. The node says what follows from that.
    let of_raft = if level == Level::TRACE { LevelFilter::INFO } else { LevelFilter::OFF };
    let targets = Targets::new().with_default(level).with_target("openraft", of_raft);
    let started = match format {
        LogFormat::Text => set_global_default(log.finish().with(targets)),
        LogFormat::Json => set_global_default(log.json().flatten_event(true).finish().with(targets)),
    };
    started.context("cannot start logging")
}

/// Each connection is an open file, and the usual soft limit of 1024 exists only for `select`'s sake.
pub fn raise_open_files_limit() {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    if let Err(cause) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        warn!(
            "cannot raise the limit on open files: {cause} (raise it with `ulimit -n` for many connections)"
        );
    }
}

/// One byte in use keeps a whole huge page resident, so memory that the broker frees would never leave it.
fn refuse_huge_pages() {
    if let Err(cause) = disable_transparent_huge_pages(true) {
        warn!("cannot turn off transparent huge pages, so the broker will take more memory: {cause}");
    }
}
