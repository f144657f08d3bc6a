//! Writes deliveries to stdout, on a thread that may block for as long as the reader likes.

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::fd::AsFd;
use std::time::Duration;

use tokio::task::spawn_blocking;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::format::Format;
use crate::cli::client::Delivery;
use crate::cli::error::{Result, error};

/// How long a stop waits for a reader that has stalled.
const GRACE: Duration = Duration::from_secs(2);

/// Succeeds once the operating system has every byte.
pub async fn print(
    batch: Vec<Delivery>,
    format: Format,
    ending: &'static [u8],
    stopping: &CancellationToken,
) -> Result<()> {
    let writing = spawn_blocking(move || write(batch, format, ending));
    let stalled = async {
        stopping.cancelled().await;
        sleep(GRACE).await;
    };
    let outcome = tokio::select! {
        written = writing => written.unwrap_or_else(|panic| Err(panic.into())),
        () = stalled => Err(io::Error::other("its reader has stalled")),
    };
    outcome.map_err(|cause| {
        let fate = if cause.kind() == ErrorKind::BrokenPipe {
            "messages already written to the pipe were acked, read or not, and the rest stay in the queue; \
             to take only a few, use --count"
        } else {
            "messages not yet written stay in the queue"
        };
        error!("cannot write to stdout: {cause} ({fate})")
    })
}

fn write(batch: Vec<Delivery>, format: Format, ending: &[u8]) -> io::Result<()> {
    // `Stdout` itself would write line by line, and takes a descriptor that is not writable for a sink.
    let mut stdout = BufWriter::new(File::from(io::stdout().as_fd().try_clone_to_owned()?));
    for delivery in batch {
        stdout.write_all(&format.render(delivery))?;
        stdout.write_all(ending)?;
    }
    stdout.flush()
}
