//! A line on stderr that follows long work, if stderr is a terminal.

use indicatif::{HumanCount, ProgressBar};

use super::interruption::Interruption;
use crate::cli::error::Result;
use crate::cli::terminal;

const BAR: &str = "{bar:30} {percent}%, {eta} to go  {msg}";
const COUNTER: &str = "{msg}";

pub struct Progress {
    bar: ProgressBar,
    total: Option<u64>,
    /// Such as "moved".
    pub done: &'static str,
}

impl Progress {
    /// It shows nothing until it is told to, and asks for `total` only if there is someone to tell.
    pub fn new(done: &'static str, total: impl FnOnce() -> Option<u64>) -> Self {
        let bar = ProgressBar::no_length().with_style(terminal::progress_style(""));
        Self { total: if bar.is_hidden() { None } else { total() }, bar, done }
    }

    /// `position` is in the unit of the total.
    pub fn show(&self, position: u64, messages: u64) {
        self.bar.set_style(terminal::progress_style(if self.total.is_some() { BAR } else { COUNTER }));
        self.bar.update(|state| {
            state.set_len(self.total.unwrap_or(0).max(position));
            state.set_pos(position);
        });
        self.bar.set_message(format!("{} {}", HumanCount(messages), self.done));
    }

    /// For what may write to the same terminal.
    pub fn aside<T>(&self, work: impl FnOnce() -> T) -> T {
        self.bar.suspend(work)
    }

    pub fn watch_signals(&self) -> Result<Interruption> {
        let bar = self.bar.clone();
        Interruption::watch(move || bar.finish_and_clear())
    }

    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }
}
