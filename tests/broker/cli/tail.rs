//! Reading a stream with `hutchmq stream tail` and `hutchmq consume`.

use std::io::pipe;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::consume::with_messages;
use super::run::{cli, offline};
use super::streams::{offsets, with_log};
use crate::support::{Broker, Endpoints, wait_for};

/// The bodies that it prints, in the order of the alphabet.
#[track_caller]
fn tail(broker: &Endpoints, flags: &str) -> String {
    let printed = cli(broker, &format!("stream tail log {flags}")).succeeds();
    let mut bodies: Vec<_> = printed.lines().map(|line| line.rsplit('\t').next().unwrap()).collect();
    bodies.sort_unstable();
    bodies.concat()
}

fn wait_for_a_consumer(broker: &Endpoints) {
    wait_for(json!(1), || broker.api().get("streams/%2F/log").json["consumers"].take());
}

#[track_caller]
fn assert_no_groups(broker: &Endpoints) {
    assert_eq!(broker.api().get("groups").json, json!([]));
}

#[test]
fn it_follows_new_messages_with_their_places_until_interrupted() {
    let broker = Broker::start();
    with_log(&broker);
    let mut tail = cli(&broker, "stream tail log --partition 1").start();
    wait_for_a_consumer(&broker);
    let publish = || cli(&broker, "publish --key log --header x-stream-partition=1");
    publish().arg("e").succeeds();
    publish().arg("f").arg("--header=x-message-key=a\tb").succeeds();
    wait_for("1\t1\t\te\n1\t2\ta\\tb\tf\n".to_owned(), || String::from_utf8(tail.stdout()).unwrap());
    tail.signal(Signal::INT);
    tail.succeeds();
}

#[test]
fn a_key_chooses_the_partition_and_json_has_both() {
    let broker = Broker::start();
    cli(&broker, "stream declare log --partitions 7").succeeds();
    cli(&broker, "publish --key log --header x-message-key=21").input("a\nb").succeeds();
    let message: Value = cli(&broker, "stream tail log --from last --count 1").json();
    // Kafka's hash of "21".
    let partition = (-973_932_308 & i32::MAX) % 7;
    let found = ["partition", "offset", "message_key", "payload"].map(|name| &message[name]);
    assert_eq!(json!(found), json!([partition, 1, "21", "b"]));
}

#[test]
fn it_stops_at_the_end_from_any_start_and_leaves_nothing_behind() {
    let broker = Broker::start();
    with_log(&broker);
    cli(&broker, "publish --key log --header x-stream-partition=0 --header x-stream-filter-value=7 e")
        .succeeds();
    cli(&broker, "publish --key log --header x-stream-partition=0 --header x-stream-filter-value=eu f")
        .succeeds();
    for (flags, bodies) in [
        ("", "abcdef"),
        ("--from last", "df"),
        ("--from next", ""),
        ("--from 2", "cef"),
        ("--from 1d --partition 1", "d"),
        ("--from 2001-01-01T00:00:00Z --partition 0 --count 2", "ab"),
        ("--from 2200-01-01T00:00:00Z --count 1", ""),
        ("--filter 7", "e"),
        ("--filter us --filter eu --match-unfiltered", "abcdf"),
    ] {
        assert_eq!(tail(&broker, &format!("--to-end {flags}")), bodies, "{flags}");
    }
    assert_no_groups(&broker);
}

#[test]
fn it_finds_the_end_when_compaction_has_taken_the_last_message() {
    let broker = Broker::start();
    cli(&broker, "stream declare log --compact --tombstone-ttl 1ms").succeeds();
    for (key, body) in [("kept", "a"), ("gone", "b"), ("gone", "")] {
        cli(&broker, &format!("publish --key log --header x-message-key={key}")).arg(body).succeeds();
    }
    wait_for(json!(1), || broker.api().get("streams/%2F/log").json["messages"].take());
    assert_eq!(tail(&broker, "--to-end"), "a");
}

#[test]
fn a_group_goes_on_where_it_stopped() {
    let broker = Broker::start();
    with_log(&broker);
    assert_eq!(tail(&broker, "--group g --from first --partition 0 --count 2"), "ab");
    assert_eq!(offsets(&broker, "g"), json!([2, 0]));
    assert_eq!(tail(&broker, "--group g --to-end"), "cd");
    assert_eq!(tail(&broker, "--group g --to-end"), "");
}

#[test]
fn an_interrupt_before_the_end_fails_and_a_closed_pipe_does_so_only_for_a_group() {
    let broker = Broker::start();
    with_log(&broker);
    let unread =
        |flags: &str| cli(&broker, &format!("stream tail log --to-end {flags}")).stdout(pipe().unwrap().1);
    assert_eq!(unread("").notes(&[]), "");
    cli(&broker, "queue pause log").succeeds();
    let mut waiting = cli(&broker, "stream tail log --to-end").start();
    wait_for_a_consumer(&broker);
    waiting.signal(Signal::TERM);
    waiting.fails(&["stopped before the end"]);
    assert_no_groups(&broker);

    cli(&broker, "queue resume log").succeeds();
    unread("--group g").fails(&["cannot write to stdout"]);
    assert_eq!(offsets(&broker, "g"), json!([0, 0]));
}

#[test]
fn the_vhost_comes_from_the_flag_or_the_amqp_url() {
    let broker = Broker::start();
    for line in ["vhost add shop", "stream declare log --vhost shop", "publish --key log --vhost shop a"] {
        cli(&broker, line).succeeds();
    }
    let urls = format!("--url {} --amqp-url amqp://{}/shop", broker.http_url(), broker.amqp);
    for command in [
        cli(&broker, "stream tail log --to-end --vhost shop"),
        cli(&broker, "stream --vhost shop tail log --to-end"),
        offline(&format!("stream tail log --to-end {urls}")),
    ] {
        assert_eq!(command.succeeds(), "0\t0\t\ta\n");
    }
}

#[test]
fn it_takes_nothing_from_a_queue_and_names_what_is_missing() {
    let broker = Broker::start();
    let client = with_messages(&broker, &["mine"]);
    with_log(&broker);
    for (line, advice) in [
        ("stream tail q", "queue 'q' is not a stream"),
        ("stream tail q --to-end", "queue 'q' is not a stream"),
        ("consume q --group g", "queue 'q' is not a stream"),
        ("stream tail none", "`hutchmq stream declare`"),
        ("stream tail log --partition 2 --to-end", "stream 'log' has no partition 2"),
    ] {
        cli(&broker, line).fails(&[advice]);
    }
    assert_no_groups(&broker);
    assert_eq!(client.drain("q"), ["mine"]);
}

#[test]
fn consume_reads_a_stream_and_retries_only_in_a_group() {
    let broker = Broker::start();
    with_log(&broker);
    let consume =
        |flags: &str| cli(&broker, &format!("consume log --from first --partition 0 --count 2 {flags}"));
    assert_eq!(consume("").succeeds(), "a\nb\n");
    let mut alone = consume("--requeue-after 0s -- grep b").start();
    alone.fails(&["only with --group", "failed on 1 of 2"]);
    assert_eq!(alone.stdout(), b"b\n");
    consume("--group g --requeue-after 0s -- grep b").fails(&["holds up the group", "failed on 2 of 2"]);
    consume("--group g --no-requeue -- grep b").fails(&["failed on 1 of 2"]);
    assert_eq!(offsets(&broker, "g"), json!([2, 0]));
}
