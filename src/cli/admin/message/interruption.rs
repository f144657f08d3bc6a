//! Ends long work on Ctrl-C, between two requests, and says how far it has got.

use std::sync::Arc;
use std::{process, thread};

use tokio::runtime::Builder;
use tokio::sync::{Mutex, MutexGuard};

use crate::cli::error::{Context, Result};
use crate::cli::signals::Signals;
use crate::cli::terminal;

pub struct Interruption(Arc<Mutex<String>>);

impl Interruption {
    /// `tidy` runs before the last words.
    pub fn watch(tidy: impl FnOnce() + Send + 'static) -> Result<Self> {
        let runtime =
            Builder::new_current_thread().enable_io().build().context("cannot listen for signals")?;
        let mut signals = runtime.block_on(async { Signals::install() })?;
        let report = Arc::new(Mutex::new("nothing has changed".to_owned()));
        let shared = report.clone();
        thread::spawn(move || {
            runtime.block_on(async {
                signals.next().await;
                let report = tokio::select! {
                    report = shared.lock() => Some(report),
                    () = signals.next() => None,
                };
                tidy();
                let report =
                    report.as_ref().map_or("the last request may have taken effect", |report| report);
                terminal::note(format_args!("error: interrupted before the end; {report}"));
                process::exit(1);
            })
        });
        Ok(Self(report))
    }

    /// What to tell. While this is held, only a second signal ends the command.
    pub fn hold(&self) -> MutexGuard<'_, String> {
        self.0.blocking_lock()
    }
}
