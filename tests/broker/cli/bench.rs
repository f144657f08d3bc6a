//! `hutchmq bench`: what it counts, and what it leaves behind.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::run::{Running, cli, outlast_heartbeats, terminal};
use crate::support::{BODY, Broker, Endpoints, METHOD, Process, frame, wait_until};

const DELIVER: [u8; 4] = [0, 60, 0, 60];
const ACK: [u8; 4] = [0, 60, 0, 80];

/// The queues or exchanges that a run has declared.
fn declared(broker: &Endpoints, kind: &str) -> Vec<Value> {
    let Value::Array(mut all) = broker.api().get(kind).json else { panic!("no list of {kind}") };
    all.retain(|object| object["name"].as_str().unwrap().starts_with("bench-"));
    all
}

#[track_caller]
fn assert_clean(broker: &Endpoints) {
    assert_eq!([declared(broker, "queues"), declared(broker, "exchanges")].concat(), [] as [Value; 0]);
}

#[track_caller]
fn assert_has(report: &Value, expected: Value) {
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(report.get(key), Some(value), "{key} in {report}");
    }
}

fn report(bench: &Running) -> Value {
    serde_json::from_slice(&bench.stdout()).unwrap()
}

#[track_caller]
fn failed_report(broker: &Endpoints, flags: &str, saying: &[&str]) -> Value {
    let mut bench = cli(broker, &format!("bench --json {flags}")).start();
    bench.fails(saying);
    report(&bench)
}

/// A way to `broker` on which `change` gets each whole delivery or confirm, with its number on that
/// connection and a place to keep bytes, and returns those to send in its place. A body must fit one frame.
fn tampered(broker: &Endpoints, change: fn(usize, Vec<u8>, &mut Vec<u8>) -> Vec<u8>) -> Endpoints {
    let (listener, target) = (TcpListener::bind("127.0.0.1:0").unwrap(), broker.amqp);
    let amqp = listener.local_addr().unwrap();
    let relay = move |mut from: TcpStream, mut to: TcpStream| -> io::Result<()> {
        let (mut unit, mut kept, mut number) = (Vec::new(), Vec::new(), 0);
        loop {
            let mut frame = vec![0; 7];
            from.read_exact(&mut frame)?;
            frame.resize(8 + u32::from_be_bytes(frame[3..].try_into().unwrap()) as usize, 0);
            from.read_exact(&mut frame[7..])?;
            let is = |method: [u8; 4]| frame[0] == METHOD && frame[7..11] == method;
            if unit.is_empty() && !is(DELIVER) && !is(ACK) {
                to.write_all(&frame)?;
                continue;
            }
            unit.extend(&frame);
            if frame[0] == BODY || is(ACK) {
                to.write_all(&change(number, std::mem::take(&mut unit), &mut kept))?;
                number += 1;
            }
        }
    };
    thread::spawn(move || {
        for client in listener.incoming() {
            let (mut client, mut server) = (client.unwrap(), TcpStream::connect(target).unwrap());
            let (from, to) = (server.try_clone().unwrap(), client.try_clone().unwrap());
            thread::spawn(move || relay(from, to));
            thread::spawn(move || (io::copy(&mut client, &mut server), server.shutdown(Shutdown::Both)));
        }
    });
    Endpoints { amqp, ..*broker }
}

fn repeat_one(number: usize, delivery: Vec<u8>, _: &mut Vec<u8>) -> Vec<u8> {
    delivery.repeat(1 + usize::from(number == 3))
}

fn swap_two(number: usize, mut delivery: Vec<u8>, kept: &mut Vec<u8>) -> Vec<u8> {
    if number == 3 {
        kept.append(&mut delivery)
    } else {
        delivery.append(kept)
    }
    delivery
}

#[test]
fn every_shape_of_load_arrives_and_leaves_only_what_was_there() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("bench");
    client.send("bench", ["mine"]);
    for (flags, published, confirmed, received) in [
        ("", 100_000, 0, 100_000),
        ("--size 1KiB --persistent --confirm 200 --prefetch 200 --arg x-queue-type=quorum", 1000, 1000, 1000),
        ("--size 300KB --confirm 1", 10, 10, 10),
        ("--size 20MiB --publishers 4", 4, 0, 4),
        ("--queues 7 --consumers 3 --publishers 5 --header region=eu", 1003, 0, 1003),
        ("--exchange-type fanout --queues 10 --max-priority 2 --confirm 50", 500, 500, 5000),
        ("--exchange-type topic --queues 10 --bindings 30", 1000, 0, 1000),
        ("--max-priority 9 --queues 2 --publishers 3 --prefetch 10 --bindings 3", 3000, 0, 3000),
        ("--publishers 100 --rate 1000 --confirm 1", 70, 70, 70),
    ] {
        let report = cli(&broker, &format!("bench --count {published} {flags}")).json();
        assert_has(&report, json!({ "published": published, "confirmed": confirmed, "received": received }));
        assert_has(&report, json!({ "missing": 0, "out_of_order": 0, "error": null }));
        let latency =
            ["p50", "p90", "p99", "p999", "max"].map(|name| report["latency_us"][name].as_u64().unwrap());
        assert!(latency.is_sorted() && latency[0] > 0, "{report}");
        assert_clean(&broker);
    }
    assert_eq!(client.drain("bench"), ["mine"]);
}

#[test]
fn streams_are_read_as_they_grow_by_one_consumer_or_a_group() {
    let broker = Broker::start();
    for flags in [
        "--size 256 --confirm 100",
        "--partitions 3 --publishers 2",
        "--partitions 3 --consumers 4 --prefetch 7",
    ] {
        let report = cli(&broker, &format!("bench --stream --count 2000 {flags}")).json();
        assert_has(&report, json!({ "received": 2000, "out_of_order": 0, "replay": null }));
        assert_clean(&broker);
    }
}

/// Returns the flags that replay it.
fn fill(broker: &Endpoints, flags: &str) -> String {
    let report = cli(broker, &format!("bench --fill --confirm 100 {flags}")).json();
    assert_has(&report, json!({ "confirmed": report["published"], "received": 0, "missing": 0 }));
    report["replay"].as_str().unwrap().to_owned()
}

#[test]
fn a_fill_is_replayed_by_later_runs_until_one_deletes_it() {
    let broker = Broker::start();
    for (flags, received) in [
        ("--size 256", 1001),
        ("--publishers 3 --queues 2 --partitions 4 --ids", 1001),
        ("--exchange-type fanout --queues 3 --message-keys 5", 3003),
    ] {
        let replay = fill(&broker, &format!("--count 1001 {flags}"));
        for more in ["--keep --consumers 5", "--keep --consumers 5 --prefetch 9", ""] {
            let report = cli(&broker, &format!("bench {replay} {more}")).json();
            assert_has(
                &report,
                json!({ "published": 0, "received": received, "out_of_order": 0, "latency_us": null }),
            );
        }
        assert_clean(&broker);
    }
    let printed = cli(&broker, "bench --fill --count 10 --confirm 1").succeeds();
    let (_, command) = printed.trim().split_once("hutchmq ").unwrap();
    assert!(cli(&broker, command).succeeds().contains("every message arrived once, whole and in order"));
}

#[test]
fn a_replay_finds_losses_repeats_and_disorder_and_then_deletes_nothing() {
    let broker = Broker::start();
    let replay = fill(&broker, "--count 10 --size 100");
    let losing = tampered(&broker, |number, delivery, _| delivery.repeat(usize::from(number != 3)));
    failed_report(&losing, &format!("{replay} --timeout 1s"), &["1 missing", "nothing was deleted"]);
    failed_report(&tampered(&broker, repeat_one), &replay, &["1 repeated"]);
    failed_report(&tampered(&broker, swap_two), &replay, &["1 out of order"]);
    failed_report(
        &broker,
        &replay.replace("--size 100", ""),
        &["10 damaged", "the flags that --fill printed"],
    );
    cli(&broker, &format!("bench {replay}")).succeeds();
    failed_report(&broker, &replay, &["no queue"]);
}

#[test]
fn competing_consumers_are_checked_for_all_but_order() {
    let broker = Broker::start();
    let report = cli(&broker, "bench --count 2000 --queues 3 --consumers 100 --prefetch 1").json();
    assert_has(&report, json!({ "received": 2000, "repeated": 0, "out_of_order": null }));
}

#[test]
fn loads_that_change_the_order_are_checked_for_what_order_they_keep() {
    let broker = Broker::start();
    let ordered = "--message-keys 7 --arg x-ordered-by-key=true --prefetch 10";
    for (flags, requeued, out_of_order) in [
        ("--header x-deliver-after=20ms --backlog 500", 0..=0, None),
        ("--nack 100 --prefetch 50", 2000..=2000, None),
        ("--nack 10 --prefetch 50 --queues 10 --arg x-delayed-retry-min=5ms", 195..=205, None),
        ("--message-keys 5 --queues 3 --max-priority 1 --publishers 2", 0..=0, Some(0)),
        ("--message-keys 5 --consumers 3 --prefetch 10", 0..=0, None),
        (&format!("{ordered} --consumers 3 --nack 10 --arg x-delayed-retry-min=1ms"), 195..=205, Some(0)),
        ("--ids --publishers 3 --confirm 100 --arg x-deduplication-window=1h", 0..=0, Some(0)),
    ] {
        let report = cli(&broker, &format!("bench --count 2000 {flags}")).json();
        assert_has(&report, json!({ "received": 2000, "repeated": 0, "out_of_order": out_of_order }));
        assert!(requeued.contains(&report["requeued"].as_u64().unwrap()), "{flags}: {report}");
    }
}

#[test]
fn a_nacked_message_that_does_not_come_again_is_missing() {
    let broker = Broker::start();
    let flags = "--count 10 --prefetch 10 --nack 100 --arg x-delivery-limit=0 --timeout 1s";
    assert_has(&failed_report(&broker, flags, &["10 missing"]), json!({ "received": 0 }));
}

#[test]
fn a_rate_is_never_exceeded_and_a_duration_ends_the_run() {
    let broker = Broker::start();
    let report = cli(&broker, "bench --rate 100 --publishers 3 --duration 300ms").json();
    assert!(
        report["published"].as_u64() <= Some(30) && report["publish_rate"].as_u64() <= Some(100),
        "{report}"
    );
    assert_eq!(report["received"], report["published"]);
}

#[test]
fn messages_carry_the_properties_that_were_asked_for() {
    let broker = Broker::start();
    let flags = "--rate 100 --duration 1h --size 100 --persistent --max-priority 3 --header region=eu --message-keys 2 --ids";
    let _bench = cli(&broker, &format!("bench --exchange-type fanout {flags}")).start();
    wait_until("the exchange is there", || !declared(&broker, "exchanges").is_empty());
    cli(&broker, "queue declare copy").succeeds();
    cli(&broker, "bind")
        .arg(declared(&broker, "exchanges")[0]["name"].as_str().unwrap())
        .arg("copy")
        .succeeds();
    let copies = cli(&broker, "consume copy --count 8 --json").succeeds();
    let properties = copies.lines().map(|line| line.parse::<Value>().unwrap()["properties"].take());
    let (mut lanes, mut ids) = (Vec::new(), HashSet::new());
    for properties in properties {
        assert_eq!(properties["delivery_mode"], 2);
        assert_eq!(properties["headers"]["region"], "eu");
        lanes.push(format!(
            "{} {}",
            properties["headers"]["x-message-key"].as_str().unwrap(),
            properties["priority"]
        ));
        assert!(ids.insert(properties["message_id"].as_str().unwrap().to_owned()));
    }
    lanes.sort();
    assert_eq!(lanes, (0..8).map(|lane| format!("00000{} {}", lane / 4, lane % 4)).collect::<Vec<_>>());
    assert_eq!(declared(&broker, "queues")[0]["arguments"]["x-max-priority"], 3);
}

#[test]
fn messages_that_a_queue_drops_are_missing() {
    let broker = Broker::start();
    let flags = "--count 5000 --prefetch 1 --arg x-max-length=1 --timeout 1s";
    let report = failed_report(&broker, flags, &["nothing has come for 1s", "missing"]);
    let [received, missing] = ["received", "missing"].map(|name| report[name].as_u64().unwrap());
    assert!(missing > 0 && received + missing == report["published"], "{report}");
    assert_clean(&broker);
}

#[test]
fn publishers_stay_a_bounded_way_ahead_of_the_consumers() {
    let broker = Broker::start();
    let lossy = tampered(&broker, |_, _, _| Vec::new());
    let report = failed_report(&lossy, "--count 1000 --size 100KB --timeout 1s", &["missing"]);
    assert!(report["published"].as_u64() <= Some(336), "{report}");
    assert_has(&report, json!({ "received": 0, "missing": report["published"], "latency_us": null }));
}

#[test]
fn nacked_messages_are_counted_and_not_waited_for() {
    let broker = Broker::start();
    let flags =
        "--confirm 1000 --prefetch 1 --arg x-max-length=1 --arg x-overflow=reject-publish --duration 1h";
    let report = failed_report(&broker, flags, &["nacked"]);
    assert_has(&report, json!({ "missing": 0, "unconfirmed": 0, "received": report["confirmed"] }));
    assert_clean(&broker);
}

#[test]
fn damage_repeats_and_disorder_are_each_found() {
    let broker = Broker::start();
    let damaging = tampered(&broker, |number, mut delivery, _| {
        *delivery.iter_mut().nth_back(1).unwrap() ^= u8::from(number == 3);
        delivery
    });
    let report = failed_report(&damaging, "--count 10 --size 100", &["1 damaged"]);
    assert_has(&report, json!({ "received": 9, "damaged": 1, "missing": 0 }));

    let repeating = tampered(&broker, repeat_one);
    let report = failed_report(&repeating, "--count 10", &["1 repeated"]);
    assert_has(&report, json!({ "received": 10, "repeated": 1, "out_of_order": 0 }));

    let swapping = tampered(&broker, swap_two);
    let report = failed_report(&swapping, "--count 10", &["1 out of order"]);
    assert_has(&report, json!({ "received": 10, "repeated": 0, "out_of_order": 1 }));
    failed_report(&swapping, "--count 10 --message-keys 1", &["1 out of order"]);
    assert_has(&cli(&swapping, "bench --count 10 --message-keys 2").json(), json!({ "out_of_order": 0 }));
    assert_clean(&broker);
}

#[test]
fn a_pause_is_told_once_and_a_second_interrupt_still_cleans_up() {
    let broker = Broker::start();
    let pausing = tampered(&broker, |_, unit, _| {
        if unit[7..11] == ACK { frame(METHOD, 0, b"\0\x0a\0\x3c\x04\x1b[2J") } else { unit }
    });
    let mut bench = cli(&pausing, "bench --publishers 5 --confirm 1 --duration 1h --timeout 1h").start();
    bench.wait_for_stderr(r"paused publishers (\u{1b}[2J)");
    bench.signal(Signal::INT);
    bench.wait_for_stderr("finishing");
    bench.signal(Signal::INT);
    assert_eq!(bench.fails(&["interrupted", "unconfirmed"]).matches("paused").count(), 1);
    assert_clean(&broker);
}

#[test]
fn a_terminal_gets_progress_and_an_interrupt_gets_a_report() {
    let broker = Broker::start();
    let (screen, terminal) = terminal();
    let mut bench = cli(&broker, "bench --rate 100 --duration 1m");
    bench.command.stderr(terminal);
    let mut bench = bench.start();
    let mut lines = BufReader::new(screen).lines();
    assert!(lines.next().unwrap().unwrap().contains("received"));
    bench.signal(Signal::INT);
    assert!(bench.succeeds().contains("every message arrived once, whole and in order"));
    assert_clean(&broker);
    assert_eq!(cli(&broker, "bench --rate 10 --count 12").notes(&[]), "");
}

#[test]
fn idle_connections_keep_up_their_heartbeats() {
    let broker = Broker::start();
    let bench = cli(&broker, "bench --rate 1 --publishers 10 --count 1000 --json");
    let mut bench = bench.with_short_heartbeat(&broker).start();
    wait_until("the queue is there", || !declared(&broker, "queues").is_empty());
    outlast_heartbeats(&broker);
    bench.signal(Signal::TERM);
    bench.fails(&["stopped after", "of 1000 messages"]);
    assert_eq!(report(&bench)["missing"], 0);
}

#[test]
fn a_refusal_is_explained_and_cleaned_up_after() {
    let broker = Broker::with_limits(&[("max_queues", "3")]);
    assert_has(&failed_report(&broker, "--queues 5", &["queues"]), json!({ "published": 0 }));
    assert_clean(&broker);
    cli(&broker, "bench --arg x-overflow=spill").fails(&["x-overflow"]);
    assert_clean(&broker);
}

#[test]
fn a_lost_broker_ends_the_run_and_what_is_left_is_named() {
    let broker = Process::start();
    let mut bench = cli(&broker, "bench --rate 100 --duration 1h").start();
    wait_until("the queue is there", || !declared(&broker, "queues").is_empty());
    let name = declared(&broker, "exchanges")[0]["name"].take();
    broker.signal(Signal::KILL);
    bench.fails(&["cannot delete", name.as_str().unwrap()]);
}

#[test]
fn a_load_past_a_limit_is_refused() {
    let broker = Broker::start();
    for (flags, rule) in [
        ("--size 15", "from 16 bytes"),
        ("--size 129MiB", "128MiB"),
        ("--publishers 0", "1..=10000"),
        ("--prefetch 65536", "65535"),
        ("--nack 10", "--prefetch"),
        ("--nack 101 --prefetch 1", "1..=100"),
        ("--duration 8d", "7d"),
        ("--duration 1s --count 1", "cannot be used with"),
        ("--fill --count 1", "--confirm"),
        ("--fill --confirm 1", "--count"),
        ("--partitions 2", "--stream"),
        ("--stream --nack 1 --prefetch 1", "cannot be used with"),
        ("--stream --keep", "cannot be used with"),
        ("--replay orders --count 1", "the name that --fill printed"),
        ("--replay bench-0123456789abcdef --count 1 --confirm 1", "cannot be used with"),
        ("--url x", "use --amqp-url"),
    ] {
        cli(&broker, &format!("bench {flags}")).rejects_usage(&[rule]);
    }
    cli(&broker, "bench --exchange-type fanout --bindings 1").fails(&["every binding"]);
    cli(&broker, "bench --publishers 10000 --queues 10000").fails(&["the limit is 10000000"]);
    cli(&broker, "bench --queues 2 --message-keys 10000000").fails(&["the limit is 10000000"]);
    cli(&broker, "bench --message-keys 2 --header x-message-key=a").fails(&["--message-keys sets"]);
    cli(&broker, "bench --arg x-queue-type=stream").fails(&["use --stream"]);
    cli(&broker, "bench --fill --count 1 --confirm 1 --header x-deliver-after=1s").fails(&["keep none"]);
    cli(&broker, "bench --max-priority 1 --arg x-max-priority=2").fails(&["set twice"]);
    assert_clean(&broker);
}
