//! What the benchmarks share: a client, the broker as a process, and a report.

#![allow(dead_code, unused_imports, reason = "each benchmark compiles all of this, and uses a part")]

pub mod body;
pub mod broker;
pub mod case;
pub mod client;
pub mod measure;
pub mod mqtt;
pub mod report;
pub mod requests;
