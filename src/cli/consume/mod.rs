//! `hutchmq consume` and `hutchmq stream tail`.

mod end;
mod family;
mod format;
mod handler;
mod reading;
mod stdout;
mod subscription;
mod tail;
mod worker;

use std::ffi::OsString;
use std::time::Duration;

use clap::Args;
use tokio::time::sleep;

use self::format::{Format, Layout, Place};
use self::handler::Handler;
use self::reading::Reading;
use self::subscription::Verdict;
pub use self::tail::Tail;
use self::worker::Worker;
use super::client::Broker;
use super::error::{Result, error};
use super::terminal::{self, messages};
use super::values;

/// How many messages may be on their way to stdout. A handler takes one at a time, to leave the rest to
/// other workers.
const PRINT_PREFETCH: u16 = 1000;
/// News of a handler's death can overtake the signal that killed it, so a verdict waits this long.
const SIGNAL_LAG: Duration = Duration::from_millis(10);
const RETRY_ADVICE: &str = " (one that always fails holds up the queue; to give up on it, use --no-requeue, or \
                            declare the queue with --arg x-delivery-limit=N)";
const STREAM_ADVICE: &str = " (if it is from a stream, it comes again only with --group)";

#[derive(Args)]
#[command(after_help = "\
A message is acked once it is printed, or once its handler exits with 0.
A message whose handler always fails is retried for ever and holds up those behind it, unless you use
--no-requeue or declare the queue with --arg x-delivery-limit=N. Both dead-letter the message, which
drops it unless the queue is set up as `hutchmq queue declare --help` shows.
A stream keeps its messages and gives those that come from now on, unless --from or --group says otherwise.
Only with --group does it remember acks and retry failures.
Ctrl-C, SIGTERM and SIGHUP finish what is in hand and then stop; another Ctrl-C or SIGTERM stops at once.

Examples:
  hutchmq consume billing                             # print bodies until stopped
  hutchmq consume billing --count 1 --json            # one message with its properties
  hutchmq consume scans --count 1 --no-newline > scan.pdf
  hutchmq consume billing -- ./handle.sh              # the body is on its stdin
  hutchmq consume billing --no-requeue -- jq -e .id   # dead-letter what fails
  hutchmq consume events --group mailer --from first -- ./send.sh")]
pub struct Consume {
    /// The queue or the stream
    #[arg(value_parser = values::name)]
    queue: String,
    /// A command to run for each message, in place of printing it
    #[arg(last = true)]
    handler: Vec<OsString>,
    /// Stop after N messages, waiting for them if need be
    #[arg(long, value_name = "N", value_parser = count)]
    count: Option<u64>,
    /// Give each message as a line of JSON, with its routing key and properties
    #[arg(long)]
    json: bool,
    /// Print no newline after a body
    #[arg(long, conflicts_with_all = ["handler", "json"])]
    no_newline: bool,
    /// How long to pause before a failed handler's message goes back to the queue
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = values::duration)]
    #[arg(requires = "handler", conflicts_with = "no_newline")]
    requeue_after: Duration,
    /// Dead-letter a failed handler's message. If the queue has no dead-letter exchange, it is dropped
    #[arg(long, requires = "handler", conflicts_with_all = ["requeue_after", "no_newline"])]
    no_requeue: bool,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    broker: Broker,
}

impl Consume {
    pub async fn run(self) -> Result<()> {
        let handler =
            self.handler.split_first().map(|(program, rest)| Handler::find(program, rest)).transpose()?;
        let prefetch = if handler.is_some() { 1 } else { PRINT_PREFETCH };
        let connection = self.broker.connect("hutchmq consume").await?;
        let mut worker =
            Worker::subscribe(connection, &self.queue, &self.reading, prefetch, self.count).await?;
        let outcome = match &handler {
            Some(handler) => self.handle_all(&mut worker, handler).await,
            None => {
                let ending: &[u8] = if self.no_newline { b"" } else { b"\n" };
                let layout = Layout { format: Format::for_stdout(self.json), has_place: false, ending };
                stdout::print_all(&mut worker, layout)
                    .await
                    .and_then(|written| written.map_err(stdout::explain))
            }
        };

        let Worker { taken, failed, .. } = worker;
        outcome.and(worker.close().await)?;
        check_count(taken, self.count)?;
        match self.count {
            Some(count) if failed > 0 => Err(error!("the handler failed on {failed} of {}", messages(count))),
            _ => Ok(()),
        }
    }

    async fn handle_all(&self, worker: &mut Worker, handler: &Handler<'_>) -> Result<()> {
        let stopping = worker.stopping.clone();
        let (format, ending): (_, &[u8]) =
            if self.json { (Format::Json, b"\n") } else { (Format::Exact, b"") };
        let layout = Layout { format, has_place: false, ending };
        // A prefetch of one makes every batch a single delivery.
        while let Some(delivery) = worker.take().await?.pop().filter(|_| !stopping.is_cancelled()) {
            let tag = delivery.tag;
            let may_be_passed = self.reading.group.is_none() && Place::of(&delivery).is_some();
            let status = worker.attend(handler.run(layout.render(delivery))).await??;
            if !status.success() {
                worker.attend(sleep(SIGNAL_LAG)).await?;
            }
            let verdict = if status.success() {
                Verdict::Ack
            } else if stopping.is_cancelled() {
                // Ctrl-C reaches the handler too, which is no fault of the message.
                Verdict::Requeue
            } else if self.no_requeue {
                terminal::note(format_args!("the handler failed ({status}); rejecting its message"));
                Verdict::Reject
            } else {
                let pause = humantime::format_duration(self.requeue_after);
                let advice = match worker.failed {
                    _ if may_be_passed => STREAM_ADVICE,
                    0 if self.reading.group.is_none() => RETRY_ADVICE,
                    0 => " (one that always fails holds up the group; to give up on it, use --no-requeue)",
                    _ => "",
                };
                terminal::note(format_args!(
                    "the handler failed ({status}); requeueing its message in {pause}{advice}"
                ));
                worker.attend(stopping.run_until_cancelled(sleep(self.requeue_after))).await?;
                Verdict::Requeue
            };
            worker.settle(1, tag, verdict);
        }
        Ok(())
    }
}

fn check_count(taken: u64, wanted: Option<u64>) -> Result<()> {
    match wanted {
        Some(count) if taken < count => Err(error!("stopped after {taken} of {}", messages(count))),
        _ => Ok(()),
    }
}

fn count(text: &str) -> Result<u64> {
    let count = text.parse().ok().filter(|count| *count > 0);
    count.ok_or_else(|| {
        error!("a count is a whole number, 1 or more (leave the flag out to go on until stopped)")
    })
}
