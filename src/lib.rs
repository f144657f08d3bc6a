//! HutchMQ is a message broker that speaks AMQP 0-9-1, MQTT and STOMP, and syncs what it confirms.
//!
//! The library embeds the whole broker, for instance in another program's tests:
//!
//! ```
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let folder = tempfile::tempdir()?;
//! let server = hutchmq::Server::start(hutchmq::Config::new(folder.path())).await?;
//! assert!(server.amqp_url().starts_with("amqp://guest:guest@127.0.0.1:"));
//! server.stop().await?;
//! # Ok(())
//! # }
//! ```

#![cfg_attr(
    not(feature = "cli"),
    allow(dead_code, unused_imports, reason = "the commands use more than a broker does")
)]

mod amqp;
mod auth;
mod broker;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod cluster;
mod console;
mod conversation;
mod definitions;
mod engine;
mod files;
mod http;
mod metrics;
mod model;
mod mqtt;
mod server;
mod stomp;
mod store;
#[cfg(test)]
mod testing;
mod transport;

#[cfg(fuzzing)]
#[doc(hidden)]
pub use broker::tests::fuzz;
pub use server::{Config, Error, Server};
