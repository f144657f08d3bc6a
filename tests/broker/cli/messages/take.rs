//! `queue move`, `queue redrive` and `message delete`.

use serde_json::{Value, json};

use super::{fill, peek, prepare};
use crate::cli::run::{as_user, cli};
use crate::support::Broker;

#[test]
fn a_move_takes_the_chosen_messages_or_all_in_order() {
    let broker = Broker::start();
    let run = |line| cli(&broker, line);
    let bodies = fill(&broker, "a", 25_000);
    run("queue move a --to b").fails(&["no queue 'b'"]);
    prepare(&broker, &["queue declare b"]);
    run("queue move c --to b").fails(&["no queue 'c'"]);

    assert_eq!(run("queue move a --to b --count 12000").succeeds(), "12000 messages moved from queue 'a'\n");
    assert_eq!(
        run("queue move a --to b").json(),
        json!({ "queue": "a", "result": "moved", "count": 13_000, "skipped": 0 })
    );
    assert_eq!(run("queue show a").json()["messages"], 0);
    assert!(run("consume b --count 25000").succeeds().lines().eq(&bodies));
}

#[test]
fn skipped_messages_are_counted_and_fail_the_command() {
    let broker = Broker::start();
    let run = |line| cli(&broker, line);
    let bodies = fill(&broker, "a", 4);
    prepare(&broker, &["queue declare b --arg x-max-length=2 --arg x-overflow=reject-publish"]);
    let client = broker.connect();
    client.get("a");

    let mut moving = run("queue move a --to b --json").start();
    moving.fails(&["2 messages skipped", "unacked", "queue 'b' is full"]);
    let report: Value = serde_json::from_slice(&moving.stdout()).unwrap();
    assert_eq!([&report["count"], &report["skipped"]], [2, 2]);
    assert_eq!(peek(&broker, "b"), bodies[1..3]);

    run("message delete a --count 1").fails(&["1 message skipped: unacked"]);
    assert_eq!(peek(&broker, "a"), bodies[..1]);
}

#[test]
fn a_redrive_sends_each_dead_letter_home() {
    let broker = Broker::start();
    let (run, client) = (|line| cli(&broker, line), broker.connect());
    prepare(&broker, &["queue declare failed", "bind amq.fanout failed"]);
    for (queue, dead) in [("a", 1), ("b", 2)] {
        cli(&broker, "queue declare --dead-letter-exchange amq.fanout").arg(queue).succeeds();
        client.send(queue, [queue]);
        client.reject(&client.get(queue));
        client.wait_for_ready("failed", dead);
    }
    client.send("failed", ["stray"]);

    let chosen = run("queue redrive failed --header x-last-death-queue=b").succeeds();
    assert_eq!(chosen, "1 message redriven from queue 'failed'\n");
    run("queue redrive failed").fails(&["1 message skipped", "not a dead letter"]);
    assert_eq!(["a", "b", "failed"].map(|queue| peek(&broker, queue)), [["a"], ["b"], ["stray"]]);
}

#[test]
fn deleting_everything_takes_a_flag() {
    let broker = Broker::start();
    let run = |line| cli(&broker, line);
    let bodies = fill(&broker, "q", 3);
    prepare(&broker, &["publish --key q --id order-7 --header x-deliver-after=1h reminder"]);
    run("message delete q").fails(&["every message in queue 'q'", "--all"]);
    run("message delete q --all --id 1").rejects_usage(&["cannot be used with"]);
    for flag in ["--contains", "--position", "--state"] {
        run("message delete q").arg(flag).arg("").rejects_usage(&[flag]);
    }
    for flag in ["--id", "--key"] {
        assert_eq!(run("message delete q").arg(flag).arg("").json()["count"], 0);
    }

    assert_eq!(run("message delete q --id order-7").succeeds(), "1 message deleted from queue 'q'\n");
    assert_eq!(peek(&broker, "q"), bodies);
    assert_eq!(run("message delete q --all").json()["count"], 3);
    assert_eq!(run("queue show q").json()["messages"], 0);
}

#[test]
fn a_user_needs_the_queues_permissions_and_no_more() {
    let broker = Broker::start();
    let bodies = fill(&broker, "a", 1);
    prepare(
        &broker,
        &["queue declare b", "user add ann --tag management --password x", "permission set ann --read ^a$"],
    );
    let ann = |line| as_user(&broker, "ann:x", line);
    assert_eq!(ann("queue peek a").json()[0]["payload"], bodies[0]);
    for line in ["queue peek b", "message delete b --all", "queue pause a", "queue set a --message-ttl 1h"] {
        ann(line).fails(&["hutchmq permission list"]);
    }
    ann("queue import a")
        .input(r#"{"payload": "x"}"#)
        .fails(&["hutchmq permission list", "0 messages imported"]);
    ann("queue move a --to b").fails(&["queue 'b'"]);
    assert_eq!(peek(&broker, "a"), bodies);
}
