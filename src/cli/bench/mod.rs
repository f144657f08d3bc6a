//! `hutchmq bench`: a load for any AMQP 0-9-1 broker.
//!
//! It often shares a machine with the broker, so it runs on one thread, and reads the clock and takes its one
//! lock for each read or write, never for each message.

mod body;
mod consumer;
mod interrupts;
mod load;
mod name;
mod properties;
mod publisher;
mod report;
mod routes;
mod run;
mod tally;
mod timer;
mod topology;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use tokio::task::JoinSet;
use tokio::time::timeout;

use self::consumer::Consumer;
use self::interrupts::{Interrupts, Urge};
use self::load::Load;
use self::publisher::Publisher;
use self::report::Report;
use self::run::Run;
use super::client::Broker;
use super::error::{Context, Result, error};
use super::{serve, terminal};

/// Closing is a courtesy, and a broker that has paused a publisher does not answer it.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

/// The publishers and consumers. Before the run is over, one ends only by failing.
type Clients = JoinSet<Result<()>>;

#[derive(Args)]
#[command(after_help = "\
It declares an exchange and durable queues under a random name, and deletes them afterwards.
It fails if a message is missing, repeated, damaged, out of order, nacked or never confirmed.
Latency runs from when a message was due until it is received, so give --rate to measure it: at full speed it
is mostly time spent behind other messages.
Ctrl-C ends the run early, with a report.
To measure a replay from disk, restart the broker or drop the page cache between --fill and --replay.

Examples:
  hutchmq bench                                                # transient messages of 16 B, at full speed
  hutchmq bench --size 1KiB --persistent --confirm 2000 --prefetch 2000
  hutchmq bench --rate 5000 --persistent --confirm 100 --prefetch 100 --json
  hutchmq bench --publishers 1000 --rate 2000 --consumers 100 --prefetch 1
  hutchmq bench --exchange-type topic --queues 10 --bindings 3000
  hutchmq bench --header x-deliver-after=100ms
  hutchmq bench --prefetch 2000 --nack 10 --arg x-delayed-retry-min=10ms
  hutchmq bench --prefetch 500 --consumers 4 --message-keys 10000 --arg x-ordered-by-key=true
  hutchmq bench --ids --arg x-deduplication-window=10s
  hutchmq bench --amqp-url amqp://127.0.0.1:5673 --arg x-queue-type=quorum --persistent --confirm 2000
  hutchmq bench --stream --partitions 4 --consumers 2 --size 256 --confirm 5000
  hutchmq bench --fill --count 5000000 --size 256 --confirm 5000     # prints the next command
  hutchmq bench --replay bench-5f0c2a9e71d4b836 --count 5000000 --size 256")]
pub struct Bench {
    #[command(flatten)]
    load: Load,
    /// Print the report as JSON, also after a failure
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    broker: Broker,
}

impl Bench {
    pub async fn run(self) -> Result<()> {
        let run = Arc::new(Run::new(self.load)?);
        let interrupts = Interrupts::install()?;
        serve::raise_open_files_limit();

        let (mut declared, mut clients) = (topology::Declared::default(), Clients::new());
        let measuring = async {
            declared.declare(&self.broker, &run, &interrupts).await?;
            connect(&self.broker, &run, &interrupts, &mut clients).await?;
            watch::until_done(&run, &interrupts, &mut clients).await
        };
        let outcome = interrupts.unless(Urge::SkipWaiting, measuring).await;
        let (mut report, name) = (Report::new(&run), &run.routes.exchange);
        let has_succeeded = outcome.is_ok() && report.fault().is_none();
        if has_succeeded {
            declared.succeed(&run.load);
            report.replay = run.load.fill.then(|| run.load.replay_flags(name));
        }

        run.over.cancel();
        let _ = timeout(CLOSE_TIMEOUT, async { while clients.join_next().await.is_some() {} }).await;
        clients.shutdown().await;
        let removal = interrupts.unless(Urge::SkipCleanup, declared.delete(&self.broker, &run)).await;
        let removal =
            removal.context(format_args!("cannot delete the exchange {name} and the queues {name}.*"));

        let advice = run
            .load
            .replay
            .filter(|_| !has_succeeded)
            .map(|_| error!("nothing was deleted (are these the flags that --fill printed?)"));
        let faults = [outcome.err(), report.fault(), advice, removal.err()];
        let faults: Vec<_> = faults.into_iter().flatten().map(|fault| fault.0).collect();
        let failure = (!faults.is_empty()).then(|| faults.join("; "));
        if self.json {
            terminal::print(&report.to_json(failure.as_deref()))?;
        } else if report.has_figures() {
            terminal::print(&report.to_string())?;
        }
        failure.map_or(Ok(()), |failure| Err(error!("{failure}")))
    }
}

/// Each client runs from the moment it connects, to keep up its heartbeats while the others do.
async fn connect(
    broker: &Broker,
    run: &Arc<Run>,
    interrupts: &Interrupts,
    clients: &mut Clients,
) -> Result<()> {
    let consumers = if run.load.fill { 0 } else { run.load.consumers };
    let publishers = if run.load.replay.is_some() { 0 } else { run.load.publishers };
    for number in 0..consumers {
        interrupts.check()?;
        let connection = broker.connect(&format!("hutchmq bench consumer {number}")).await?;
        clients.spawn(Consumer::open(connection, run.clone(), number).await?.run());
    }
    for number in 0..publishers {
        interrupts.check()?;
        let connection = broker.connect(&format!("hutchmq bench publisher {number}")).await?;
        clients.spawn(Publisher::open(connection, run.clone(), number).await?.run());
    }
    Ok(())
}
