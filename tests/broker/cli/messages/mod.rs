//! Looking into queues, and moving, deleting, exporting and importing their messages.

mod files;
mod peek;
mod take;

use serde_json::Value;

use super::run::cli;
use crate::support::Endpoints;

/// Runs each line, which must succeed.
#[track_caller]
fn prepare(broker: &Endpoints, lines: &[&str]) {
    for line in lines {
        cli(broker, line).succeeds();
    }
}

/// The bodies that `queue peek` finds.
#[track_caller]
fn peek(broker: &Endpoints, words: &str) -> Vec<String> {
    let found = cli(broker, &format!("queue peek {words}")).json();
    found.as_array().unwrap().iter().map(payload).collect()
}

fn payload(message: &Value) -> String {
    message["payload"].as_str().unwrap().to_owned()
}

/// Declares `queue` with the numbers up to `count` in it, and returns them.
#[track_caller]
fn fill(broker: &Endpoints, queue: &str, count: u32) -> Vec<String> {
    let bodies = crate::support::numbered(0..count);
    cli(broker, "queue declare").arg(queue).succeeds();
    cli(broker, "publish --key").arg(queue).input(bodies.join("\n")).succeeds();
    bodies
}
