//! `hutchmq migrate`.

mod definitions;
mod differences;
mod queue;
mod report;
mod room;
mod side;
mod source;
mod stream;
mod target;
mod tour;

use std::path::PathBuf;

use clap::{ArgGroup, Args};
use fancy_regex::Regex;
use tokio_util::sync::CancellationToken;

use self::report::Report;
use self::side::Side;
use self::tour::Tour;
use super::admin::Common;
use super::api::{Api, HTTP, Route};
use super::client::AMQP;
use super::error::{Result, error};
use super::signals::Signals;
use super::terminal;
use super::url::{Scheme, Url};

const FROM: Scheme = Scheme {
    source: "--from or HUTCHMQ_FROM",
    ca_source: "--from-ca-file",
    if_absent: "is its management plugin on? check",
    ..HTTP
};
const FROM_AMQP: Scheme =
    Scheme { source: "--from-amqp-url or HUTCHMQ_FROM_AMQP_URL", ca_source: FROM.ca_source, ..TO_AMQP };
const TO_AMQP: Scheme = Scheme { if_absent: "say where it takes AMQP with", ..AMQP };

#[derive(Args)]
#[command(group(ArgGroup::new("moving").args(["messages", "follow"]).multiple(true)))]
#[command(after_help = "\
Both users must be administrators. A message leaves the old broker only once this one has confirmed it,
and streams are copied. Ctrl-C stops cleanly, and the same command goes on from there.

Examples:
  hutchmq migrate --from http://admin@rabbit:15672 --dry-run
  hutchmq migrate --from http://admin@rabbit:15672 --messages
  hutchmq migrate --from https://admin@rabbit:15671 --vhost shop --follow --queues '^billing\\.'")]
pub struct Migrate {
    /// The old broker's HTTP API, as http[s]://USER:PASSWORD@HOST:PORT; a password left out is asked for
    #[arg(long, value_name = "URL", env = "HUTCHMQ_FROM", hide_env_values = true)]
    from: String,
    /// Also move the waiting messages, which takes them out of the old broker, and copy streams
    #[arg(long)]
    messages: bool,
    /// Move only the messages of queues and streams whose names match this regular expression
    #[arg(long, value_name = "PATTERN", requires = "moving", value_parser = Regex::new)]
    queues: Option<Regex>,
    /// Keep moving the messages that come to those queues, until Ctrl-C
    #[arg(long, requires = "queues", conflicts_with = "dry_run")]
    follow: bool,
    /// Leave this broker's definitions as they are
    #[arg(long, requires = "moving")]
    no_definitions: bool,
    /// Only say what would happen
    #[arg(long)]
    dry_run: bool,
    /// Where the old broker takes AMQP, if not where its API says
    #[arg(long, value_name = "URL", env = "HUTCHMQ_FROM_AMQP_URL", hide_env_values = true)]
    from_amqp_url: Option<String>,
    /// For TLS to the old broker, trust the authorities in this PEM file, and not the system's
    #[arg(long, value_name = "FILE", env = "HUTCHMQ_FROM_CA_FILE")]
    from_ca_file: Option<PathBuf>,
    /// Where this broker takes AMQP, if not where its API says
    #[arg(long, value_name = "URL", display_order = 100, env = "HUTCHMQ_AMQP_URL", hide_env_values = true)]
    amqp_url: Option<String>,
    #[command(flatten)]
    common: Common,
}

impl Migrate {
    pub async fn run(self) -> Result<()> {
        let mut report = Report::new(self.common.json, self.dry_run);
        let outcome = self.migrate(&mut report).await;
        report.finish(outcome)
    }

    async fn migrate(&self, report: &mut Report) -> Result<()> {
        let old = Api::new(Url::parse(&self.from, &FROM)?, self.from_ca_file.as_deref())?;
        let new = self.common.api()?;
        side::check_apart(&old.url, &new.url)?;
        let overview = new.require_hutchmq("the new side of a migration")?;

        if !self.no_definitions {
            let mut copied = old.get(&Route::at("definitions"))?;
            if let Some(vhost) = self.common.scope() {
                definitions::narrow(&mut copied, vhost)?;
            }
            let differences =
                differences::list(&old.overview()?, &copied, &overview, &new.list(&Route::at("users"))?);
            report.definitions(definitions::import(copied, &old.url, &new, self.dry_run)?, differences)?;
        }
        if !self.messages && !self.follow {
            return Ok(());
        }

        let old = Side::new(old, self.from_amqp_url.as_deref(), &FROM_AMQP, self.from_ca_file.as_deref())?;
        let new = Side::new(new, self.amqp_url.as_deref(), &TO_AMQP, self.common.ca_file.as_deref())?;
        if let Some(named) = old.amqp_url().vhost().filter(|named| self.common.scope() != Some(named)) {
            return Err(error!(
                "{} names the vhost '{named}' (add --vhost to move only that one, or leave it out of the URL)",
                FROM_AMQP.source
            ));
        }
        side::check_apart(old.amqp_url(), new.amqp_url())?;
        let stop = CancellationToken::new();
        let mut tour = Tour::new(&old, &new, self.common.scope(), self.queues.as_ref(), report, &stop);
        if self.dry_run {
            return tour.rehearse().await;
        }
        let signals = Signals::install()?;
        let outcome = tokio::select! {
            outcome = tour.run(self.follow) => outcome,
            () = second_signal(signals, &stop) => {
                Err(error!("interrupted (the messages that were on their way may now be in both brokers)"))
            }
        };
        outcome.and(tour.give_up_permissions())
    }
}

/// The first one only asks to stop.
async fn second_signal(mut signals: Signals, stop: &CancellationToken) {
    signals.next().await;
    stop.cancel();
    terminal::note("stopping once the messages on their way have arrived (Ctrl-C again does not wait)");
    signals.next().await;
}
