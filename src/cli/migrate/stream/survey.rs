//! Where a stream of RabbitMQ begins and ends. It tells no offsets, and its count lags and includes offsets that
//! hold no message, so they are read from the stream itself.

use std::time::{Duration, Instant};

use super::reader::{Reader, peek};
use super::status::Partition;
use super::{STALL, stalled};
use crate::cli::client::Connection;
use crate::cli::error::Result;
use crate::model::{Table, Value};

/// RabbitMQ counts a stream's messages every five seconds.
const COUNT_LAG: Duration = Duration::from_secs(6);
/// Between two looks at the count, while no message comes.
const GLANCE: Duration = Duration::from_millis(250);
const PREFETCH: u16 = 100;
/// Publishers may outrun the search for the end. After so many messages that are to be copied, it leaves the
/// rest to the next visit.
const MAX_CHASE: usize = 100_000;

/// `copied` is the next offset to copy. An empty stream is known to have been so when the run `began`.
pub async fn survey(
    source: &mut Connection,
    stream: &str,
    copied: u64,
    was_empty: bool,
    began: Instant,
) -> Result<Partition> {
    if was_empty && source.check_queue(stream, Table::default()).await? == 0 {
        return Ok(Partition::default());
    }
    let mut reader = Reader::open(source, stream, None, Value::text("last"), PREFETCH).await?;
    let next_offset = find_end(&mut reader, copied, began).await?;
    reader.close().await?;
    let first_offset = if next_offset > copied {
        peek(source, stream, None, Value::text("first"), STALL).await?.ok_or_else(stalled)?.0
    } else {
        0
    };
    let messages = next_offset.saturating_sub(first_offset);
    Ok(Partition {
        first_offset,
        last_offset: next_offset.checked_sub(1),
        next_offset,
        messages,
        ..Partition::default()
    })
}

/// RabbitMQ's `last` is a whole batch of messages. An ack makes its channel send what there is before it serves the
/// next request, so a round trip that brings nothing shows the end.
async fn find_end(reader: &mut Reader<'_>, copied: u64, began: Instant) -> Result<u64> {
    let opened = Instant::now();
    let mut batch = reader.take(GLANCE).await?;
    while batch.is_empty() {
        let is_counted = began.elapsed() >= COUNT_LAG;
        batch = match reader.sound().await? {
            (batch, _) if !batch.is_empty() => batch,
            (_, 0) if is_counted => return Ok(0),
            _ if opened.elapsed() >= STALL => return Err(stalled()),
            _ => reader.take(GLANCE).await?,
        };
    }
    let (mut end, mut chased) = (0, 0);
    while let Some((last, _)) = batch.last().filter(|_| chased < MAX_CHASE) {
        end = last + 1;
        chased += batch.iter().filter(|(offset, _)| *offset >= copied).count();
        batch = reader.sound().await?.0;
    }
    Ok(end)
}
