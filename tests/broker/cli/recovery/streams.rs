//! Check, repair and backup of streams.

use std::fs;

use tempfile::TempDir;

use super::backup::{backup, restore};
use super::files::{Harm, find};
use super::stock::{assert_says, check, repair};
use crate::streams::{from_first, join, position, reader, set_up};
use crate::support::{Process, label, table};

const COUNT: u64 = 100;

fn body(number: u64) -> String {
    format!("{:-<1000}", format!("event-{number}"))
}

/// A stopped broker whose stream has all but one message in a segment, and a group that has acked the first.
fn stock() -> Process {
    let mut broker = Process::start();
    let client = set_up(&broker, table! {});
    client.send("log", (0..COUNT - 1).map(body));
    client.ack(&join(&client, "billing").receive());
    client.disconnect();
    broker.restart();
    broker.connect().send("log", [body(COUNT - 1)]);
    broker.kill();
    broker
}

/// Starts the broker, and returns the offsets that have no message. The others must have their own.
fn missing(broker: &mut Process) -> Vec<u64> {
    broker.start_again();
    let client = reader(broker);
    client.send("log", [body(COUNT)]);
    let (mut consumer, mut missing) = (from_first(&client), Vec::from_iter(0..=COUNT));
    while missing.last() == Some(&COUNT) {
        let delivery = consumer.receive();
        assert_eq!(label(&delivery), body(position(&delivery).1));
        missing.retain(|offset| *offset != position(&delivery).1);
    }
    missing
}

fn group_offset(broker: &Process) -> u64 {
    position(&join(&reader(broker), "billing").receive()).1
}

#[test]
fn damage_costs_one_block_and_moves_no_offset() {
    let mut broker = stock();
    assert_says(&check(broker.data_dir(), 0), "100 messages");
    let (path, at) = find(&broker.path("shard-0/runs"), "event-20-");
    Harm::Flip(0).inflict(&path, at);
    assert_says(&check(broker.data_dir(), 1), "a block fails its checksum");
    assert_says(&repair(broker.data_dir()), "queue 'log': 83 saved, 17 lost");
    assert_eq!(missing(&mut broker), Vec::from_iter(17..34));
    assert_eq!(group_offset(&broker), 1);
}

#[test]
fn segment_whose_start_is_wiped_keeps_the_rest() {
    let mut broker = stock();
    let (path, _) = find(&broker.path("shard-0/runs"), "event-0-");
    let mut bytes = fs::read(&path).unwrap();
    bytes[..4096].fill(0);
    fs::write(path, bytes).unwrap();
    repair(broker.data_dir());
    assert_eq!(missing(&mut broker), Vec::from_iter(0..17));
}

#[test]
fn deleted_catalog_costs_no_message() {
    let mut broker = stock();
    fs::remove_dir_all(broker.path("shard-0/catalog")).unwrap();
    assert_says(&repair(broker.data_dir()), "consumer groups may be set back or gone");
    assert_eq!(missing(&mut broker), [0; 0]);
}

#[test]
fn backup_has_messages_and_groups() {
    let (mut original, folder) = (stock(), TempDir::new().unwrap());
    original.start_again();
    backup(&original, folder.path()).succeeds();
    let mut broker = restore(folder.path());
    broker.stop();
    assert_eq!(missing(&mut broker), [0; 0]);
    assert_eq!(group_offset(&broker), 1);
}
