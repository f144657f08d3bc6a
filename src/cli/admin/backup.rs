//! `hutchmq backup`.

use std::io::{self, ErrorKind, Read};
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;

use clap::Args;
use serde_json::json;

use super::Common;
use crate::broker::offline::{self, Restore};
use crate::cli::api::{ANSWER_TIMEOUT, Api, Route};
use crate::cli::error::{Error, Result, error};
use crate::cli::folder::contents;
use crate::cli::terminal::{self, counted, printable};

const CHUNK: u64 = 256 << 10;

#[derive(Args)]
#[command(after_help = "\
The copy holds all that was confirmed before the command began. To restore it, serve it.

Examples:
  hutchmq backup /backups/monday
  hutchmq serve --data-dir /backups/monday")]
pub struct Backup {
    /// Where the copy goes, on this machine; a new or an empty folder
    dir: PathBuf,
    #[command(flatten)]
    common: Common,
}

impl Backup {
    pub fn run(self) -> Result<()> {
        self.common.refuse_vhost("a backup")?;
        let (api, restore) = (self.common.api()?, Restore::prepare(&self.dir)?);
        let checked = offline::receive(restore, Download::start(api)?)?;
        let (faults, dir) = (&checked.findings.faults, self.dir.to_string_lossy());
        if !faults.is_empty() {
            faults.iter().for_each(terminal::note);
            return Err(error!(
                "the copy has {}, and is left unfinished (stop the broker and run `hutchmq check`)",
                counted(faults.len() as u64, "fault")
            ));
        }
        let json = json!({ "data_dir": dir, "queues": checked.queues, "messages": checked.messages, "result": "written" });
        self.common.print(&json, |_| Ok(printable(&format!("{dir} is complete: {}", contents(&checked)))))
    }
}

/// An answer that may take any time, but not pause for long. ureq limits only the whole, so a thread reads it.
struct Download {
    chunks: Receiver<Result<Vec<u8>>>,
    chunk: io::Cursor<Vec<u8>>,
}

impl Download {
    fn start(api: Api) -> Result<Self> {
        let (sender, chunks) = mpsc::sync_channel(4);
        thread::spawn(move || {
            let sent = api.download(&Route::at("backup")).and_then(|mut body| {
                loop {
                    let mut chunk = Vec::new();
                    let read = body.by_ref().take(CHUNK).read_to_end(&mut chunk);
                    read.map_err(|cause| error!("the connection broke off: {cause}"))?;
                    if chunk.is_empty() || sender.send(Ok(chunk)).is_err() {
                        return Ok(());
                    }
                }
            });
            sent.or_else(|error| sender.send(Err(error)))
        });
        let mut download = Self { chunks, chunk: io::Cursor::default() };
        download.refill().map(|()| download)
    }

    fn refill(&mut self) -> Result<(), Error> {
        self.chunk = io::Cursor::new(match self.chunks.recv_timeout(ANSWER_TIMEOUT) {
            Ok(chunk) => chunk?,
            Err(RecvTimeoutError::Disconnected) => Vec::new(),
            Err(RecvTimeoutError::Timeout) => {
                return Err(error!("the broker has been silent for {} seconds", ANSWER_TIMEOUT.as_secs()));
            }
        });
        Ok(())
    }
}

impl Read for Download {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.chunk.position() == self.chunk.get_ref().len() as u64 {
            self.refill().map_err(|error| io::Error::new(ErrorKind::UnexpectedEof, error))?;
        }
        self.chunk.read(into)
    }
}
