//! Copies one partition, up to where it ended when it was looked at.

use std::time::Duration;

use super::reader::{Entry, Reader, at, peek};
use super::status::{Partition, Status};
use super::{Copier, REMADE, STALL, stalled};
use crate::cli::error::{Context, Result, error};
use crate::cli::migrate::queue::{Link, NEW, OLD};
use crate::cli::migrate::target::{Parcel, Target};

const PREFETCH: u16 = 2000;
/// After this silence, the messages that are awaited may have gone.
const PATIENCE: Duration = Duration::from_secs(1);

pub struct Pass<'a, 'b> {
    copier: &'a mut Copier<'b>,
    there: Partition,
    /// As it was, but for its `copied_offset`.
    here: Partition,
    /// The body of the last copy, until the old broker has shown what it has at that offset.
    last_copy: Option<Vec<u8>>,
    /// The offset that the first new copy has got.
    first_copy: Option<u64>,
}

/// What came of a copy.
pub struct Passed {
    pub copied_offset: u64,
    pub first_copy: Option<u64>,
}

impl<'a, 'b> Pass<'a, 'b> {
    pub fn new(copier: &'a mut Copier<'b>, there: Partition, here: Partition) -> Self {
        Self { copier, there, here, last_copy: None, first_copy: None }
    }

    /// Begins with the last message that was copied. That shows whether it is the same stream, and its confirm
    /// that the earlier copies have been synced. A stream that is paused here gives nothing to compare it with.
    pub async fn run(mut self, Link { source, target }: &mut Link, is_paused: bool) -> Result<Passed> {
        let (name, here) = (self.copier.queue.name.clone(), self.here);
        let start = here.copied_offset.saturating_sub(1);
        if here.is_in_step() && here.last_offset == Some(start) && !is_paused {
            let patience = if here.has_holes() { PATIENCE } else { STALL };
            let last = peek(&mut target.connection, &name, here.partition, at(start), patience);
            let last = last.await.context(NEW)?.filter(|(offset, _)| *offset == start);
            self.last_copy = last.map(|(_, delivery)| delivery.body);
        }
        let reader = Reader::open(source, &name, self.there.partition, at(start), PREFETCH);
        let mut reader = reader.await.context(OLD)?;
        self.carry(&mut reader, target).await?;
        reader.close().await.context(OLD)?;
        Ok(Passed { copied_offset: self.here.copied_offset, first_copy: self.first_copy })
    }

    async fn carry(&mut self, reader: &mut Reader<'_>, target: &mut Target) -> Result<()> {
        let mut silence = Duration::ZERO;
        while !self.copier.stop.is_cancelled() {
            let batch = tokio::select! {
                            batch = reader.take(PATIENCE) => batch.context(OLD)?,
                            failure = target.connection.hold() => return Err(failure).context(NEW),
            };
            if let Some(&(last, _)) = batch.last() {
                self.publish(batch, reader, target).await?;
                if Some(last) >= self.there.last_offset {
                    break;
                }
                silence = Duration::ZERO;
                continue;
            }
            silence += PATIENCE;
            match self.look_again()? {
                // Retention or compaction has taken the rest.
                Some(now) if now.last_offset < Some(self.here.copied_offset) => break,
                _ if silence >= STALL => return Err(stalled()).context(OLD),
                _ => {}
            }
        }
        Ok(())
    }

    /// None for RabbitMQ, which always keeps its last messages.
    fn look_again(&self) -> Result<Option<Partition>> {
        let Some(number) = self.there.partition else { return Ok(None) };
        let status = Status::of(self.copier.queue, &self.copier.old.api).context(OLD)?;
        Ok(status.partitions.get(usize::from(number)).copied())
    }

    async fn publish(
        &mut self,
        batch: Vec<Entry>,
        reader: &mut Reader<'_>,
        target: &mut Target,
    ) -> Result<()> {
        let (mut parcels, mut count, mut next) = (Vec::new(), 0, self.here.copied_offset);
        for (offset, delivery) in batch {
            if offset + 1 < next {
                continue;
            } else if offset >= next {
                self.begin_at(offset);
                (count, next) = (count + 1, offset + 1);
            } else if self.last_copy.take().is_some_and(|body| body != delivery.body) {
                return Err(error!("it has another message at offset {offset} there than here, {REMADE}"));
            }
            parcels.push(Parcel::copy(delivery, self.there.partition.unwrap_or(0), at(offset))?);
        }
        let mut confirmed = Vec::new();
        let refused = tokio::select! {
            refused = target.publish(parcels, &mut confirmed) => refused.context(NEW)?,
            failure = reader.gather() => return Err(failure).context(OLD),
        };
        if !refused.is_empty() {
            return Err(error!("{NEW} has refused some of its messages (delete it here, and run again)"));
        }
        self.here.copied_offset = next;
        self.copier.report.moved(self.copier.queue, count);
        Ok(())
    }

    /// Notes the first message that is new.
    fn begin_at(&mut self, offset: u64) {
        if self.first_copy.is_some() {
            return;
        }
        (self.first_copy, self.last_copy) = (Some(offset.max(self.here.next_offset)), None);
        if self.here.next_offset > offset {
            let text = "has other messages here, so the copies come after those and get new offsets";
            self.copier.report.warn(self.copier.queue, text);
        }
    }
}
