//! Changing and pausing a queue, and the arguments and headers of jobs.

use serde_json::json;

use super::run::{cli, rows};
use crate::support::{Broker, wait_for};

#[test]
fn arguments_are_set_and_removed_with_the_messages_kept() {
    let broker = Broker::start();
    let run = |line| cli(&broker, line);
    let declare = "queue declare q --message-ttl 1h --arg x-max-length=5";
    run(declare).succeeds();
    run("publish --key q kept").succeeds();
    let set = "queue set q --message-ttl 2h --arg x-delayed-retry-min=1s --remove x-max-length";
    assert_eq!(run(set).json(), json!({ "queue": "q", "result": "updated" }));

    let arguments = run("queue show q").json()["arguments"].take();
    assert_eq!([&arguments["x-message-ttl"], &arguments["x-delayed-retry-min"]], [7_200_000, 1000]);
    assert_eq!(arguments.get("x-max-length"), None);
    assert_eq!(run(declare).json()["result"], "unchanged");
    run("queue set q --dead-letter-exchange dead").notes(&["warning: there is no exchange 'dead'"]);
    assert_eq!(broker.connect().drain("q"), ["kept"]);
}

#[test]
fn a_wrong_change_is_explained() {
    let broker = Broker::start();
    let run = |line| cli(&broker, line);
    run("queue declare q").succeeds();
    run("queue set q").fails(&["nothing to change"]);
    run("queue set q --message-ttl 1h --remove x-message-ttl").fails(&["'x-message-ttl' is set twice"]);
    run("queue set q --arg x-max-priority=3").fails(&["x-max-priority"]);
    run("queue set q --arg x-overflow=spill").fails(&["x-overflow"]);
    run("queue set q --arg x-max-delivery-rate=fast").rejects_usage(&["must be a number"]);
    for line in ["queue set r --message-ttl 1h", "queue pause r", "queue resume r"] {
        run(line).fails(&["no queue 'r'"]);
    }
}

#[test]
fn a_paused_queue_says_so_and_delivers_once_resumed() {
    let broker = Broker::start();
    let (run, client) = (|line| cli(&broker, line), broker.connect());
    client.declare("q");
    assert_eq!(run("queue pause q").succeeds(), "queue 'q' paused\n");
    client.send("q", ["a"]);
    assert!(client.drain("q").is_empty());
    assert_eq!(rows(&run("queue list").succeeds())[1], "q 1 0 0 0 0 paused classic durable");
    assert!(rows(&run("queue show q").succeeds()).contains(&"State paused".to_owned()));
    assert_eq!(run("queue resume q").json(), json!({ "queue": "q", "result": "resumed" }));
    assert_eq!(client.drain("q"), ["a"]);
}

#[test]
fn scheduled_retrying_and_deduplicated_messages_are_counted() {
    let broker = Broker::start();
    let (run, client) = (|line| cli(&broker, line), broker.connect());
    run("queue declare q --arg x-delayed-retry-min=1h --arg x-delayed-retry-max=1d --arg x-ordered-by-key=true \
         --arg x-delayed-retry-multiplier=1.50 --arg x-delayed-retry-jitter=10 --arg x-delayed-retry-type=all \
         --arg x-deduplication-window=1h --arg x-max-delivery-rate=1000")
    .succeeds();
    run("publish --key q --id 1 --header x-message-key=7").input("first\nduplicate").succeeds();
    run("publish --key q --header x-deliver-after=1h").input("a\nb").succeeds();
    client.requeue(&client.get("q"));

    wait_for("q 0 0 2 1 0 running classic durable".to_owned(), || {
        rows(&run("queue list").succeeds()).remove(1)
    });
    let shown = rows(&run("queue show q").succeeds());
    for line in ["Scheduled 2", "Retrying 1", "Deduplication ids 1"] {
        assert!(shown.contains(&line.to_owned()), "{shown:?}");
    }
}
