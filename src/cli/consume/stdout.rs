//! Writes deliveries to stdout, on a thread that may block for as long as the reader likes.

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::fd::AsFd;
use std::time::Duration;

use tokio::task::spawn_blocking;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::format::Layout;
use super::subscription::Verdict;
use super::worker::Worker;
use crate::cli::client::Delivery;
use crate::cli::error::{Error, Result, error};

/// How long a stop waits for a reader that has stalled.
const GRACE: Duration = Duration::from_secs(2);

/// Prints and acks each delivery, until there are no more or stdout fails.
pub async fn print_all(worker: &mut Worker, layout: Layout) -> Result<io::Result<()>> {
    let stopping = worker.stopping.clone();
    loop {
        let batch = worker.take().await?;
        let (count, Some(&Delivery { tag, .. })) = (batch.len(), batch.last()) else { return Ok(Ok(())) };
        if let Err(cause) = worker.attend(print(batch, layout, &stopping)).await? {
            return Ok(Err(cause));
        }
        worker.settle(count, tag, Verdict::Ack);
    }
}

/// For a reader whose acks count.
pub fn explain(cause: io::Error) -> Error {
    let fate = if cause.kind() == ErrorKind::BrokenPipe {
        "messages already written to the pipe were acked, read or not, and the rest stay in the queue; \
         to take only a few, use --count"
    } else {
        "messages not yet written stay in the queue"
    };
    error!("cannot write to stdout: {cause} ({fate})")
}

/// Succeeds once the operating system has every byte.
async fn print(batch: Vec<Delivery>, layout: Layout, stopping: &CancellationToken) -> io::Result<()> {
    let writing = spawn_blocking(move || write(batch, layout));
    let stalled = async {
        stopping.cancelled().await;
        sleep(GRACE).await;
    };
    tokio::select! {
        written = writing => written.unwrap_or_else(|panic| Err(panic.into())),
        () = stalled => Err(io::Error::other("its reader has stalled")),
    }
}

fn write(batch: Vec<Delivery>, layout: Layout) -> io::Result<()> {
    // `Stdout` itself would write line by line, and takes a descriptor that is not writable for a sink.
    let mut stdout = BufWriter::new(File::from(io::stdout().as_fd().try_clone_to_owned()?));
    for delivery in batch {
        stdout.write_all(&layout.render(delivery))?;
    }
    stdout.flush()
}
