//! Backlogs that outgrow the write buffer and go to run files.

use std::fs;
use std::ops::Range;

use crate::support::methods::*;
use crate::support::{NO_PROPERTIES, PERSISTENT_ONLY, Process, Raw, wait_for, wait_until};

/// Together 64 MiB, against a write buffer of 24 MiB.
const MESSAGES: u32 = 8192;
const BODY_SIZE: usize = 8192;

fn body(number: u32) -> Vec<u8> {
    number.to_be_bytes().repeat(BODY_SIZE / 4)
}

/// Publishes the backlog to `jobs`, and waits until it is confirmed and has spilled.
fn fill(broker: &Process, properties: &[u8]) {
    let mut raw = broker.raw();
    raw.call::<queue::DeclareOk>(declare("jobs"));
    raw.call::<confirm::SelectOk>(confirm::Select::default());
    (0..MESSAGES).for_each(|number| raw.publish(publish("", "jobs"), properties, &body(number)));
    while raw.expect::<basic::Ack>().delivery_tag < u64::from(MESSAGES) {}
    wait_until("the backlog spills", || bytes_in_runs(broker) > 16 << 20);
}

/// Consumes from `jobs`, expecting and acking exactly the given messages.
fn consume_range(broker: &Process, numbers: Range<u32>) -> Raw {
    let mut raw = broker.raw();
    raw.call::<basic::QosOk>(basic::Qos { prefetch_count: numbers.len() as u16, global: false });
    raw.call::<basic::ConsumeOk>(consume("jobs", "worker"));
    for number in numbers {
        raw.expect::<basic::Deliver>();
        assert!(raw.content().body == body(number), "message {number} is out of place or damaged");
    }
    raw.call::<basic::CancelOk>(basic::Cancel { consumer_tag: "worker".into(), nowait: false });
    raw.send(basic::Ack { delivery_tag: 0, multiple: true });
    raw
}

fn bytes_in_runs(broker: &Process) -> u64 {
    let files = fs::read_dir(broker.path("shard-0/runs")).unwrap();
    // A file may go between the listing and the look at its size.
    files.filter_map(|file| file.unwrap().metadata().ok()).map(|file| file.len()).sum()
}

fn ready(raw: &mut Raw) -> u32 {
    raw.call::<queue::DeclareOk>(look_up("jobs")).message_count
}

#[test]
fn backlog_survives_restarts_in_order_and_gives_its_disk_back() {
    let mut broker = Process::start();
    fill(&broker, PERSISTENT_ONLY);

    broker.crash_and_restart();
    assert_eq!(ready(&mut consume_range(&broker, 0..3000)), MESSAGES - 3000);

    broker.restart();
    assert_eq!(ready(&mut consume_range(&broker, 3000..MESSAGES)), 0);
    wait_for(0, || bytes_in_runs(&broker));
}

#[test]
fn transient_backlog_spills_too_but_does_not_survive() {
    let mut broker = Process::start();
    fill(&broker, NO_PROPERTIES);
    assert_eq!(ready(&mut consume_range(&broker, 0..1000)), MESSAGES - 1000);

    broker.crash_and_restart();
    assert_eq!(ready(&mut broker.raw()), 0);
    wait_for(0, || bytes_in_runs(&broker));
}

#[test]
fn purge_gives_the_disk_back() {
    let broker = Process::start();
    fill(&broker, PERSISTENT_ONLY);

    assert_eq!(broker.connect().purge("jobs"), MESSAGES);
    wait_for(0, || bytes_in_runs(&broker));
}

#[test]
fn damaged_run_stops_the_broker_which_names_the_file_and_tells_its_clients() {
    let mut broker = Process::start();
    fill(&broker, PERSISTENT_ONLY);
    broker.stop();
    let runs = fs::read_dir(broker.path("shard-0/runs")).unwrap();
    let oldest = runs.map(|file| file.unwrap().path()).min().unwrap();
    let mut bytes = fs::read(&oldest).unwrap();
    bytes[BODY_SIZE / 2] ^= 1;
    fs::write(&oldest, bytes).unwrap();

    broker.start_again();
    let (mut reader, bystander) = (broker.raw(), broker.raw());
    reader.send(get("jobs"));
    let text = "INTERNAL_ERROR - the broker is stopping because its storage failed. \
                For details see the broker logfile.";
    reader.expect_connection_error(541, text, (0, 0));
    bystander.expect_connection_error(541, text, (0, 0));
    assert_eq!(broker.wait().code(), Some(1));
    let log = broker.log();
    assert!(log.contains(&format!("{} is damaged at offset", oldest.display())), "{log}");
}
