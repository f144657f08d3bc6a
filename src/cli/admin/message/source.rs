//! What holds the messages: a queue, or a delayed exchange.

use std::fmt::{self, Display};

use clap::Args;

use crate::cli::api::Route;
use crate::cli::values;

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct Source {
    /// The queue
    #[arg(value_parser = values::name)]
    queue: Option<String>,
    /// An x-delayed-message exchange, in place of a queue
    #[arg(long, value_parser = values::name)]
    exchange: Option<String>,
}

impl Source {
    pub fn queue(name: String) -> Self {
        Self { queue: Some(name), exchange: None }
    }

    pub fn kind(&self) -> &'static str {
        if self.queue.is_some() { "queue" } else { "exchange" }
    }

    pub fn name(&self) -> &str {
        self.queue.as_deref().or(self.exchange.as_deref()).unwrap_or_default()
    }

    pub fn route(&self, vhost: &str) -> Route {
        Route::one(self.kind(), vhost, self.name())
    }
}

impl Display for Source {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} '{}'", self.kind(), self.name())
    }
}
