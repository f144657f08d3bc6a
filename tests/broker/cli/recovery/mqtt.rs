//! What MQTT keeps beside its queues.

use std::path::Path;

use tempfile::TempDir;

use super::backup::backup;
use super::files::{Harm, find, mirror};
use super::stock::repair;
use crate::support::Process;
use crate::support::mqtt::*;

fn assert_whole(folder: &Path) {
    let mut broker = Process::start_with(Process::ALL_PROTOCOLS);
    broker.kill();
    mirror(folder, broker.data_dir());
    broker.start_again();
    let mut client = Mqtt::open(broker.mqtt(), lasting("c"));
    client.ask_for(&["kept/#"], options(0), 0);
    assert_eq!(client.take(2), ["kept/early 1 q0 retained", "kept/late 2 q0 retained"]);
    assert_eq!(client.unsubscribe("$share/g/jobs"), "UNSUBACK 0");
}

#[test]
fn retained_messages_and_sessions_are_in_a_backup_and_outlast_a_repair() {
    let mut broker = Process::start_with(Process::ALL_PROTOCOLS);
    let mut client = Mqtt::open(broker.mqtt(), lasting("c"));
    client.subscribe("$share/g/jobs", 1);
    ["kept/early", "kept/gone"].into_iter().for_each(|topic| client.publish_as(retained(topic, "1")));
    broker.connect().declare("q");
    broker.connect().send("q", ["to be damaged"]);
    broker.restart();
    let mut client = Mqtt::open(broker.mqtt(), clean("other"));
    client.publish_as(retained("kept/gone", ""));
    client.publish_as(retained("kept/late", "2"));

    let (copy, crashed) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    broker.kill();
    mirror(broker.data_dir(), crashed.path());
    let (run, offset) = find(&crashed.path().join("shard-0/runs"), "to be damaged");
    Harm::Flip(0).inflict(&run, offset);
    repair(crashed.path());
    assert_whole(crashed.path());

    broker.start_again();
    backup(&broker, copy.path()).succeeds();
    assert_whole(copy.path());
}
