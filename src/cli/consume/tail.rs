//! `hutchmq stream tail`: `consume` that says where each message stands, and can stop at the end.

use std::io::ErrorKind;
use std::sync::Arc;

use clap::Args;

use super::end::End;
use super::format::{Format, Layout};
use super::reading::Reading;
use super::worker::Worker;
use super::{PRINT_PREFETCH, check_count, count, stdout};
use crate::cli::admin::Common;
use crate::cli::client::Broker;
use crate::cli::error::{Context, Error, Result, error};
use crate::cli::values;
use crate::model::Start;

#[derive(Args)]
#[command(after_help = "\
Each message is a line with its partition, offset, key and body, parted by tabs. Reading removes nothing.
It starts at the next message to come and goes on until Ctrl-C, or with --to-end it starts at the first.

Examples:
  hutchmq stream tail events                          # follow what is published
  hutchmq stream tail events --to-end                 # print all that is there
  hutchmq stream tail events --from 15m --filter eu --json
  hutchmq stream tail events --partition 2 --from 1041 --count 1
  hutchmq stream tail events --group audit --to-end   # what is new since the last time")]
pub struct Tail {
    /// The stream
    #[arg(value_parser = values::name)]
    name: String,
    #[command(flatten)]
    reading: Reading,
    /// Stop after N messages, waiting for them unless --to-end is given
    #[arg(long, value_name = "N", value_parser = count)]
    count: Option<u64>,
    /// Stop once all that the stream holds now has been read. This asks the HTTP API too
    #[arg(long)]
    to_end: bool,
    #[command(flatten)]
    broker: Broker,
}

impl Tail {
    pub async fn run(mut self, common: &Common) -> Result<()> {
        // With this argument a queue refuses the consumer, which would take its messages away.
        self.reading.from.get_or_insert(if self.to_end { Start::First } else { Start::Next });
        let moves_offsets = self.reading.group.is_some();
        let end = match self.to_end {
            true => {
                Some(End::find(common.api()?, &self.broker.vhost().await?, &self.name, &mut self.reading)?)
            }
            false => None,
        };
        let layout = Layout { format: Format::for_stdout(common.json), has_place: true, ending: b"\n" };
        let outcome = self.print(layout, end.clone(), moves_offsets).await;
        match (outcome, end.map_or(Ok(()), |end| end.clean_up())) {
            (Err(first), Err(second)) => Err(error!("{first}; {second}")),
            (outcome, cleaning) => outcome.and(cleaning),
        }
    }

    async fn print(&self, layout: Layout, end: Option<Arc<End>>, moves_offsets: bool) -> Result<()> {
        let connection = self.broker.connect("hutchmq stream tail").await?;
        let worker =
            Worker::subscribe(connection, &self.name, &self.reading, PRINT_PREFETCH, self.count).await;
        let mut worker = worker.map_err(|refusal| {
            Error(refusal.0.replace("`hutchmq queue declare`", "`hutchmq stream declare`"))
        })?;
        let watch = end.map(|end| {
            let finishing = worker.finishing.clone().drop_guard();
            tokio::spawn(async move { end.reached().await.map(|()| drop(finishing)) })
        });
        let printing = stdout::print_all(&mut worker, layout).await;
        let (taken, has_ended) = (worker.taken, worker.finishing.is_cancelled());
        watch.iter().for_each(|watch| watch.abort());
        let closing = worker.close().await;

        match printing? {
            Err(cause) if cause.kind() == ErrorKind::BrokenPipe && !moves_offsets => return closing,
            Err(cause) if moves_offsets => return Err(stdout::explain(cause)),
            written => written.context("cannot write to stdout").and(closing)?,
        }
        match watch {
            _ if Some(taken) == self.count => Ok(()),
            Some(watch) if has_ended => watch.await.context("cannot watch for the end")?,
            Some(_) => Err(error!("stopped before the end")),
            None => check_count(taken, self.count),
        }
    }
}
