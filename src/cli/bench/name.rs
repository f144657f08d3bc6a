//! A run's name, which is all that a later run needs to find its streams and to know their messages.

use std::fmt::{self, Display};

use crate::cli::error::{Context, Result, error};

const PREFIX: &str = "bench-";

#[derive(Clone, Copy)]
pub struct RunName(pub u64);

impl RunName {
    pub fn random() -> Result<Self> {
        getrandom::u64().map(Self).context("cannot get random bytes")
    }

    /// Takes no other form, so that a replay deletes only what a run has declared.
    pub fn parse(text: &str) -> Result<Self> {
        let name =
            text.strip_prefix(PREFIX).and_then(|digits| u64::from_str_radix(digits, 16).ok()).map(Self);
        name.filter(|name| name.to_string() == text)
            .ok_or_else(|| error!("it must be the name that --fill printed: {PREFIX} and 16 hex digits"))
    }
}

impl Display for RunName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{PREFIX}{:016x}", self.0)
    }
}
