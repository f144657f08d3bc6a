//! The `hutchmq` command, run as people and scripts run it.

mod bench;
mod config;
mod consume;
mod first_start;
mod handler;
mod publish;
mod recovery;
mod run;
mod serve;
mod setup;
mod signals;
mod usage;
