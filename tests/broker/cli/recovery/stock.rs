//! A data folder with some of everything in it, and what that is.

use std::collections::BTreeMap;
use std::path::Path;

use tempfile::TempDir;

use super::files::{fingerprint, mirror};
use crate::cli::run::offline;
use crate::support::{Client, Process, persistent, table, transient};

/// Each queue's bodies in order.
pub type Contents = BTreeMap<String, Vec<String>>;

/// The number of messages that `plain` has in each of its two runs. They take three blocks.
pub const PER_RUN: usize = 150;

pub fn body(name: impl std::fmt::Display) -> String {
    format!("<{name}>{}", ".".repeat(1000))
}

pub struct Stock {
    /// It is not running.
    pub broker: Process,
    pub contents: Contents,
    /// Of `plain`.
    pub acked: Vec<String>,
    original: TempDir,
}

impl Stock {
    /// `stop` ends the last run, in which `plain` gets `late-0` to `late-5`, each with a sync of its own.
    pub fn new(stop: fn(&mut Process)) -> Self {
        let mut broker = Process::start();
        let client = broker.connect();
        client.declare("plain");
        client.declare("deleted");
        client.declare_with("ranked", table! { "x-max-priority": 2 });
        client.declare_with("quorum", table! { "x-queue-type": "quorum" });
        client.declare_exchange("both", "fanout");
        ["ranked", "quorum"].into_iter().for_each(|queue| client.bind("both", queue, ""));

        let (mut plain, mut quorum, mut ranks) = (Vec::new(), Vec::new(), [const { Vec::new() }; 3]);
        for round in 0..2 {
            let client = broker.connect();
            let bodies: Vec<_> = (0..PER_RUN).map(|n| body(round * PER_RUN + n)).collect();
            client.send("plain", &bodies);
            plain.extend(bodies);
            client.send_with("plain", "transient", transient());
            client.send("deleted", ["deleted"]);
            for (rank, bodies) in (0..).zip(&mut ranks) {
                bodies.push(body(format!("rank-{rank}-{round}")));
                let properties = persistent().with_priority(rank).with_expiration("86400000".into());
                client.send_with("ranked", &bodies[bodies.len() - 1], properties);
            }
            let (kept, large) = (body(format!("kept-{round}")), body(format!("large-{round}")).repeat(10));
            client.send_with("quorum", &kept, transient());
            client.publish("both", "", &large);
            quorum.extend([kept, large.clone()]);
            ranks[0].push(large);
            broker.restart();
        }

        let client = broker.connect();
        client.delete("deleted");
        let taker = client.new_channel();
        (0..6).map(|_| taker.get("plain")).step_by(2).for_each(|delivery| taker.ack(&delivery));
        taker.close_channel();
        let acked = (0..3).map(|n| plain.remove(n)).collect();
        for late in (0..6).map(|n| body(format!("late-{n}"))) {
            client.send("plain", [&late]);
            plain.push(late);
        }
        stop(&mut broker);

        let original = TempDir::new().unwrap();
        mirror(broker.data_dir(), original.path());
        let ranked = ranks.into_iter().rev().flatten().collect();
        let contents = [("plain", plain), ("quorum", quorum), ("ranked", ranked)];
        Self {
            broker,
            contents: contents.map(|(queue, bodies)| (queue.into(), bodies)).into(),
            acked,
            original,
        }
    }

    pub fn reset(&self) {
        mirror(self.original.path(), self.broker.data_dir());
    }

    /// Repairs the folder, and returns the report and what a broker then delivers.
    #[track_caller]
    pub fn repair_and_drain(&mut self) -> (String, Contents) {
        let report = repair(self.broker.data_dir());
        self.broker.start_again();
        let contents = drain_all(&self.broker);
        self.broker.kill();
        (report, contents)
    }
}

/// Returns the exit status, and stdout followed by stderr.
#[track_caller]
pub fn run(command: &str, folder: &Path) -> (Option<i32>, String) {
    let mut running = offline(command).arg("--data-dir").arg(folder.to_str().unwrap()).start();
    let status = running.ends();
    let said = String::from_utf8(running.stdout()).unwrap() + &running.stderr();
    assert!(!said.contains("panicked"), "{said}");
    (status, said)
}

/// Returns what `check` says, which changes nothing.
#[track_caller]
pub fn check(folder: &Path, status: i32) -> String {
    let before = fingerprint(folder);
    let (found, said) = run("check", folder);
    assert_eq!(found, Some(status), "{said}");
    assert_eq!(fingerprint(folder), before);
    said
}

/// Returns the report of a repair, after which the folder is sound.
#[track_caller]
pub fn repair(folder: &Path) -> String {
    let (status, report) = run("repair", folder);
    assert_eq!(status, Some(0), "{report}");
    let (status, said) = run("check", folder);
    assert_eq!(status, Some(0), "{report}{said}");
    report
}

/// The labels of all of a queue's messages.
#[track_caller]
pub fn labels(client: &Client, queue: &str) -> Vec<String> {
    let count = client.ready(queue) as usize;
    client.consume(queue).take(count)
}

#[track_caller]
pub fn drain_all(broker: &Process) -> Contents {
    let (client, queues) = (broker.connect(), crate::cli::run::cli(broker, "queue list").json());
    let drain = |queue: &str| {
        let bodies = labels(&client, queue).into_iter().map(|label| label.trim_end_matches(" again").into());
        (queue.into(), bodies.collect())
    };
    queues.as_array().unwrap().iter().map(|queue| drain(queue["name"].as_str().unwrap())).collect()
}

/// Short forms of the bodies, for comparing and printing.
pub fn names(contents: &Contents) -> BTreeMap<&str, Vec<(&str, usize)>> {
    fn name(body: &String) -> (&str, usize) {
        (body.split('.').next().unwrap(), crc32fast::hash(body.as_bytes()) as usize)
    }
    contents.iter().map(|(queue, bodies)| (&queue[..], bodies.iter().map(name).collect())).collect()
}

#[track_caller]
pub fn assert_says(said: &str, words: &str) {
    assert!(said.contains(words), "{words:?} is not in:\n{said}");
}
