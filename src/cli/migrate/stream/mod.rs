//! Copies a stream. The new broker keeps, with each partition, how far the copy has come, and takes no offset
//! twice. So this has no state to lose.

mod groups;
mod pass;
mod reader;
mod status;
mod survey;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use self::pass::Pass;
use self::reader::at;
use self::status::{Partition, Status};
use super::queue::{Link, NEW, OLD, Queue};
use super::report::Report;
use super::side::Side;
use super::target::Parcel;
use crate::cli::api::Api;
use crate::cli::client::Connection;
use crate::cli::error::{Context, Error, Result, error};

/// The old broker is given up on after this silence.
const STALL: Duration = Duration::from_secs(60);
const REMADE: &str =
    "so it is not the stream that was copied before (delete it here, and run again with definitions)";

/// For each partition that this run has caught up with: its end there, and its `copied_offset` here.
pub type Finished = BTreeMap<usize, (u64, u64)>;

pub struct Copier<'a> {
    pub queue: &'a mut Queue,
    pub old: &'a Side,
    pub new: &'a Api,
    pub report: &'a mut Report,
    pub stop: &'a CancellationToken,
    /// When the run did.
    pub began: Instant,
}

impl Copier<'_> {
    /// Copies what it has now and has not been copied.
    pub async fn run(mut self, link: &mut Link) -> Result<()> {
        link.target.divert(&self.queue.name).await.context(NEW)?;
        let listed = self.new.get(&self.queue.route()).context(NEW)?;
        self.queue.check_kind(&listed)?;
        // These offsets may be ahead of the sync. A crash that takes them back also ends `link`.
        let here = Status::of(self.queue, self.new).context(NEW)?;
        let there = self.survey(&mut link.source, &here).await?;
        let mut first_copies = Vec::new();
        for (number, (&from, &to)) in there.partitions.iter().zip(&here.partitions).enumerate() {
            let mut state = (from.next_offset, to.copied_offset);
            if from.messages > 0 && self.queue.finished.get(&number) != Some(&state) {
                let passed = Pass::new(&mut self, from, to).run(link, listed["paused"] == true).await?;
                state.1 = passed.copied_offset;
                first_copies.extend(passed.first_copy.map(|offset| (number, offset)));
            }
            if self.stop.is_cancelled() {
                return Ok(());
            }
            // Or the offsets after the last message would be given out again here.
            if from.last_offset < Some(state.1) && state.1 < from.next_offset {
                let gap = Parcel::gap(from.partition.unwrap_or(0), at(from.next_offset - 1));
                link.target.publish(vec![gap], &mut Vec::new()).await.context(NEW)?;
                state.1 = from.next_offset;
            }
            self.queue.finished.insert(number, state);
        }
        let here = Status::of(self.queue, self.new).context(NEW)?;
        let has_dropped = |(number, offset): (usize, u64)| {
            here.partitions.get(number).is_some_and(|partition| partition.first_offset > offset)
        };
        if first_copies.into_iter().any(has_dropped) {
            self.report
                .warn(self.queue, "has already dropped its oldest copies here, by retention or compaction");
        }
        self.copy_groups(&there, &here).context(NEW)
    }

    /// Counts what [`run`](Self::run) would copy.
    pub async fn rehearse(mut self, source: &mut Connection) -> Result<()> {
        let mut here = Status::default();
        if !self.new.lacks(&self.queue.route()) {
            self.queue.check_kind(&self.new.get(&self.queue.route()).context(NEW)?)?;
            here = Status::of(self.queue, self.new).context(NEW)?;
        }
        let there = self.survey(source, &here).await?;
        let copied = here.partitions.iter().map(|to| to.copied_offset).chain(std::iter::repeat(0));
        let due = there.partitions.iter().zip(copied).map(|(from, copied)| from.count_from(copied));
        self.report.moved(self.queue, due.sum());
        Ok(())
    }

    /// The stream in the old broker, if it can go on from what is `here`.
    async fn survey(&mut self, source: &mut Connection, here: &Status) -> Result<Status> {
        let there = if self.old.is_hutchmq() {
            Status::of(self.queue, &self.old.api).context(OLD)?
        } else {
            let copied = here.partitions.first().map_or(0, |to| to.copied_offset);
            let was_empty = self.queue.finished.get(&0) == Some(&(0, 0));
            let log = survey::survey(source, &self.queue.name, copied, was_empty, self.began);
            Status { partitions: vec![log.await.context(OLD)?], groups: Vec::new() }
        };
        let (wanted, count) = (there.partitions.len(), here.partitions.len());
        if (1..wanted).contains(&count) {
            return Err(error!(
                "it has {wanted} partitions there and {count} here (raise its x-partitions here)"
            ));
        } else if count > wanted {
            self.report.warn(
                self.queue,
                "has more partitions here, so a key's new messages may not join its copies",
            );
        }
        let mut pairs = there.partitions.iter().zip(&here.partitions);
        pairs.try_for_each(|(from, to)| self.check_continuity(from, to.copied_offset)).map(|()| there)
    }

    fn check_continuity(&mut self, there: &Partition, copied: u64) -> Result<()> {
        if there.next_offset < copied {
            return Err(error!(
                "it ends there before offset {}, which has been copied, {REMADE}",
                copied - 1
            ));
        } else if (1..there.first_offset).contains(&copied) {
            self.report.warn(
                self.queue,
                "has dropped messages in the old broker since the last copy, which are not here",
            );
        }
        Ok(())
    }
}

/// About how many messages the stream has in the new broker.
pub fn count_here(queue: &Queue, new: &Api) -> u64 {
    Status::of(queue, new).unwrap_or_default().partitions.iter().map(|partition| partition.messages).sum()
}

fn stalled() -> Error {
    error!("the stream has more messages, and none has come for {STALL:?}")
}
