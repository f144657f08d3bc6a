//! Exchanges, queues and bindings.

use serde_json::json;

use super::run::{cli, rows};
use crate::support::{Broker, wait_until};

#[test]
fn the_manuals_first_example_works() {
    let broker = Broker::start();
    let run = |line| cli(&broker, line);
    assert_eq!(run("exchange declare orders --type topic").succeeds(), "exchange 'orders' created\n");
    for line in ["exchange declare dead --type fanout", "queue declare failed", "bind dead failed"] {
        run(line).succeeds();
    }
    run("queue declare billing --max-priority 9 --message-ttl 1h --dead-letter-exchange dead").succeeds();
    run("bind orders billing --key order.*.paid").succeeds();
    run("publish --exchange orders --key order.us.paid later").succeeds();
    run("publish --exchange orders --key order.eu.paid --priority 5 --ttl 30m")
        .arg(r#"{"id": 7}"#)
        .succeeds();
    assert_eq!(
        run("queue list").succeeds(),
        "NAME     READY  UNACKED  SCHEDULED  RETRYING  CONSUMERS  STATE    TYPE     FEATURES  POLICY\n\
         billing      2        0          0         0          0  running  classic  durable\n\
         failed       0        0          0         0          0  running  classic  durable\n"
    );
    assert_eq!(run("consume billing --count 1").succeeds(), "{\"id\": 7}\n");
    assert_eq!(run("consume billing --count 1 -- cat").succeeds(), "later");
    assert_eq!(run("queue show billing").json()["messages"], 0);
}

#[test]
fn an_exchange_is_declared_listed_shown_and_deleted() {
    let broker = Broker::start();
    let run = |line| cli(&broker, line);
    let declare = "exchange declare x --type fanout --transient --auto-delete --internal --arg note=7";
    assert_eq!(run(declare).json(), json!({ "exchange": "x", "result": "created" }));
    assert_eq!(run(declare).json()["result"], "unchanged");
    run("exchange declare x").fails(&["inequivalent arg", "delete it first"]);
    run("exchange declare y --type topical").fails(&["unknown exchange type 'topical'"]);

    let listed = rows(&run("exchange list").succeeds());
    assert!(listed.contains(&"x fanout transient,auto-delete,internal note=7".to_owned()), "{listed:?}");
    assert!(listed.contains(&"amq.default direct durable".to_owned()), "{listed:?}");
    assert_eq!(rows(&run("exchange show amq.default").succeeds())[0], "Name amq.default");

    run("queue declare q").succeeds();
    run("bind x q").succeeds();
    assert!(rows(&run("exchange show x").succeeds()).contains(&"x q queue".to_owned()));
    run("exchange delete x --if-unused").fails(&["in use", "--if-unused"]);
    run("exchange delete x").succeeds();
    run("exchange show x").fails(&["no exchange 'x'", "hutchmq exchange list"]);
    assert!(!run("exchange delete amq.topic").fails(&["system exchange"]).contains("permission"));
}

#[test]
fn a_queues_flags_become_its_arguments() {
    let broker = Broker::start();
    let run = |line| cli(&broker, line);
    run("queue declare a --max-priority 9 --message-ttl 1h --dead-letter-exchange dead --dead-letter-routing-key 5")
        .succeeds();
    run("queue declare b --transient --auto-delete --arg x-message-ttl=2s --arg x-dead-letter-exchange= \
         --arg x-dead-letter-routing-key=123")
    .succeeds();

    let (a, b) = (run("queue show a").json(), run("queue show b").json());
    assert_eq!(
        [&a["durable"], &a["auto_delete"], &b["durable"], &b["auto_delete"]],
        [true, false, false, true]
    );
    assert_eq!(a["arguments"]["x-max-priority"], 9);
    assert_eq!(a["arguments"]["x-message-ttl"], 3_600_000);
    assert_eq!(a["arguments"]["x-dead-letter-exchange"], "dead");
    assert_eq!(a["arguments"]["x-dead-letter-routing-key"], "5");
    assert_eq!(b["arguments"]["x-message-ttl"], 2000);
    assert_eq!(b["arguments"]["x-dead-letter-routing-key"], "123");

    run("queue declare a").fails(&["inequivalent arg"]);
    run("queue declare c --max-priority 1 --arg x-max-priority=2").fails(&["'x-max-priority' is set twice"]);
    run("queue declare c --arg x-max-priority=high").fails(&["x-max-priority"]);
}

#[test]
fn a_queue_is_counted_purged_and_deleted() {
    let broker = Broker::start();
    let (run, client) = (|line| cli(&broker, line), broker.connect());
    assert!(run("queue list").succeeds().starts_with("no queues"));
    assert_eq!(run("queue list").json(), json!([]));
    client.declare("q");
    client.send("q", ["a", "b", "c"]);
    client.prefetch(1);
    let mut consumer = client.consume("q");
    let held = consumer.receive();

    assert_eq!(rows(&run("queue list").succeeds())[1], "q 2 1 0 0 1 running classic durable");
    let shown = rows(&run("queue show q").succeeds());
    for line in ["Ready 2", "Unacked 1", "Size 3 B", "Consumers:"] {
        assert!(shown.contains(&line.to_owned()), "{shown:?}");
    }
    assert!(shown.last().unwrap().ends_with(" 1 yes no yes"), "{shown:?}");
    assert!(!shown.concat().contains("Dead letters"), "{shown:?}");

    run("queue delete q --if-empty").fails(&["not empty", "--if-empty"]);
    assert_eq!(run("queue purge q").succeeds(), "queue 'q' purged\n");
    assert_eq!(rows(&run("queue list").succeeds())[1], "q 0 1 0 0 1 running classic durable");
    client.ack(&held);
    run("queue delete q --if-empty --if-unused").fails(&["in use"]);
    run("queue delete q").succeeds();
    for line in ["queue show q", "queue purge q", "queue delete q"] {
        run(line).fails(&["no queue 'q'", "hutchmq queue list"]);
    }
}

#[test]
fn unbind_removes_only_the_binding_that_it_names() {
    let broker = Broker::start();
    let run = |line| cli(&broker, line);
    run("bind amq.topic q").fails(&["no queue 'q'", "hutchmq queue declare"]);
    run("queue declare q").succeeds();
    run("bind nowhere q").fails(&["no exchange 'nowhere'", "hutchmq exchange declare"]);
    assert_eq!(run("binding list").json(), json!([]));

    for line in
        ["bind amq.topic q", "bind amq.topic q --key a/%~é.#", "bind amq.topic q --key a/%~é.# --arg n=1"]
    {
        run(line).succeeds();
    }
    run("unbind amq.topic q --key other").fails(&["is not bound", "hutchmq binding list"]);
    run("unbind amq.topic q --key a/%~é.#").succeeds();
    run("unbind amq.topic q").succeeds();
    assert_eq!(rows(&run("binding list").succeeds())[1..], ["amq.topic q queue a/%~é.# n=1"]);
    assert_eq!(run("unbind amq.topic q --key a/%~é.# --arg n=1").json()["result"], "unbound");
    assert!(run("binding list").succeeds().starts_with("no bindings"));
}

#[test]
fn messages_follow_bindings_by_header_and_between_exchanges() {
    let broker = Broker::start();
    let run = |line| cli(&broker, line);
    run("queue declare q").succeeds();
    run("bind amq.fanout amq.headers --to-exchange").succeeds();
    run("bind amq.headers q --arg x-match=all --arg pages=3").succeeds();
    assert!(run("exchange show amq.headers").succeeds().contains("Receives from:"));

    run("publish --exchange amq.fanout --header pages=3 number").succeeds();
    run(r#"publish --exchange amq.fanout --header pages="3" text"#).fails(&["no route"]);
    run("unbind amq.fanout amq.headers --to-exchange").succeeds();
    run("publish --exchange amq.fanout --header pages=3 unbound").fails(&["no route"]);
    assert_eq!(broker.connect().drain("q"), ["number"]);
}

#[test]
fn names_stay_text_in_urls_and_on_the_terminal() {
    let broker = Broker::start();
    for name in ["a/b?c=d#e %2F+é", "..", "\u{1b}[2J\u{9b}"] {
        let mut output = cli(&broker, "queue declare").arg(name).succeeds();
        assert!(broker.connect().has_queue(name));
        assert_eq!(cli(&broker, "queue show").arg(name).json()["name"], name);
        output += &cli(&broker, "bind amq.direct").arg(name).succeeds();
        for line in ["queue list", "queue list --json", "binding list"] {
            output += &cli(&broker, line).succeeds();
        }
        output += &cli(&broker, "queue delete").arg(name).succeeds();
        output += &cli(&broker, "consume").arg(name).fails(&["no queue"]);
        assert!(!output.contains(['\u{1b}', '\u{9b}']), "{output:?}");
    }
}

#[test]
fn a_declare_warns_until_dead_letters_have_a_route() {
    let broker = Broker::start();
    let run = |line| cli(&broker, line);
    let declare = "queue declare q --dead-letter-exchange dead";
    run(declare).notes(&["warning: there is no exchange 'dead'", "hutchmq exchange declare"]);
    assert_eq!(run(declare).json()["result"], "unchanged");
    run("exchange declare dead --type fanout").succeeds();
    run(declare).notes(&["warning: nothing is bound to exchange 'dead'", "hutchmq bind"]);

    let direct = "queue declare r --arg x-dead-letter-exchange= --dead-letter-routing-key failed";
    run(direct).notes(&["warning: there is no queue 'failed'"]);
    for line in [
        "queue declare failed",
        "bind dead failed",
        declare,
        direct,
        "exchange declare detour --arg alternate-exchange=dead",
        "queue declare s --dead-letter-exchange detour",
    ] {
        assert_eq!(run(line).notes(&[]), "", "{line}");
    }
}

#[test]
fn dead_letters_that_wait_are_shown() {
    let broker = Broker::start();
    let run = |line| cli(&broker, line);
    run("queue declare q --dead-letter-exchange dead --arg x-queue-type=quorum \
         --arg x-dead-letter-strategy=at-least-once --arg x-overflow=reject-publish")
    .succeeds();
    run("publish --key q a").succeeds();
    run("consume q --count 1 --no-requeue -- false").fails(&["rejecting"]);
    wait_until("the dead letter shows", || {
        rows(&run("queue show q").succeeds()).contains(&"Dead letters waiting 1".to_owned())
    });
}

#[test]
fn a_consistent_hash_exchange_takes_any_header_name() {
    let broker = Broker::start();
    let run = |line| cli(&broker, line);
    run("exchange declare shards --type x-consistent-hash --arg hash-header=7").succeeds();
    run("queue declare q").succeeds();
    run("bind shards q --key 1").succeeds();
    run("publish --exchange shards --header 7=ann a").succeeds();
    assert_eq!(broker.connect().drain("q"), ["a"]);
}
