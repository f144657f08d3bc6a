//! The `hutchmq` command, run as people and scripts run it.

mod access;
mod bench;
mod change;
mod config;
mod consume;
mod definitions;
mod first_start;
mod handler;
mod inspect;
mod messages;
mod migrate;
mod publish;
mod recovery;
pub mod run;
mod serve;
mod setup;
mod signals;
mod streams;
mod tail;
mod tls;
mod usage;
