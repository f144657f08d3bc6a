//! Messages arrive whole, once and in order.

use lapin::options::QueueDeclareOptions;
use rustix::process::Signal;
use serde_json::json;

use super::Pair;
use crate::cli::run::cli;
use crate::support::{Client, deaths, headers, numbered, persistent, table, wait_until};

#[test]
fn a_backlog_of_several_rounds_moves_in_order() {
    let pair = Pair::start(&["queue declare classic", "queue declare quorum --arg x-queue-type=quorum"]);
    let old = pair.old.connect();
    old.declare_as("auto", QueueDeclareOptions { auto_delete: true, ..Default::default() });
    let lines = numbered(0..4500).join("\n") + "\n";
    for queue in ["auto", "classic", "quorum"] {
        cli(&pair.old, "publish --key").arg(queue).input(&lines).succeeds();
    }
    assert!(pair.migrate("--messages").succeeds().ends_with("13500 messages moved from 3 queues\n"));
    for queue in ["auto", "classic", "quorum"] {
        assert_eq!(pair.old.api().get(&format!("queues/%2F/{queue}")).json["messages"], 0, "{queue}");
        assert!(cli(&pair.new, "consume --count 4500").arg(queue).succeeds() == lines, "{queue}");
    }
    assert_eq!(pair.migrate("--messages").json()["messages"], 0);
}

#[test]
fn a_message_keeps_its_address_and_properties_and_is_not_routed_again() {
    let pair = Pair::start(&[
        "user add ann --password x --vhost /",
        "queue declare delay --arg x-queue-type=quorum --dead-letter-exchange amq.direct",
        "queue declare copy",
        "queue declare work",
        "bind amq.topic delay --key job",
        "bind amq.topic copy --key cc",
        "bind amq.direct work --key job",
    ]);
    let old = Client::connect(&format!("amqp://ann:x@{}/%2f", pair.old.amqp));
    let properties =
        persistent().with_user_id("ann".into()).with_priority(3).with_expiration("3600000".into());
    let properties = properties.with_headers(table! { "CC": ["cc"], "n": 7 });
    old.publish_with("amq.topic", "job", "body", properties.clone());
    old.requeue(&old.get("delay"));
    old.purge("copy");

    pair.migrate("--messages").succeeds();
    let new = pair.new.connect();
    let moved = new.get("delay");
    assert_eq!((moved.exchange.as_str(), moved.routing_key.as_str()), ("amq.topic", "job"));
    assert_eq!(moved.properties, properties, "{}", headers(&moved));
    assert_eq!(new.ready("copy"), 0);
    new.reject(&moved);
    new.wait_for_ready("work", 1);
    assert_eq!(deaths(&new.get("work")), json!([["delay", "rejected", 1]]));
}

#[test]
fn following_moves_what_comes_to_the_chosen_queues_until_it_is_stopped() {
    let pair = Pair::start(&["queue declare billing.in", "queue declare other"]);
    let (old, new) = (pair.old.connect(), pair.new.connect());
    old.send("other", ["stays"]);
    let mut following = pair.migrate("--follow --queues ^billing").start();
    following.wait_for_stderr("following");
    for count in 1..=3 {
        old.send("billing.in", [count]);
        new.wait_for_ready("billing.in", count);
    }
    following.signal(Signal::INT);
    assert!(following.succeeds().ends_with("3 messages moved from 1 queue\n"));
    assert_eq!(new.drain("billing.in"), ["1", "2", "3"]);
    assert_eq!((old.ready("billing.in"), old.ready("other")), (0, 1));
    pair.migrate("--follow").rejects_usage(&["--queues"]);
}

#[test]
fn a_stopped_run_goes_on_without_repeating_a_message() {
    // With no requeue allowed, a message that the stop gave back would be lost.
    let pair = Pair::start(&["queue declare q --arg x-queue-type=quorum --arg x-delivery-limit=0"]);
    let lines = numbered(0..30_000).join("\n") + "\n";
    cli(&pair.old, "publish --key q").input(&lines).succeeds();
    pair.migrate("").succeeds();
    let (new, mut first) = (pair.new.connect(), pair.migrate("--follow --queues q").start());
    wait_until("some have moved", || new.ready("q") > 0);
    first.signal(Signal::TERM);
    first.succeeds();
    pair.migrate("--messages").succeeds();
    assert_eq!(new.ready("q"), 30_000);
    assert!(cli(&pair.new, "consume q --count 30000").succeeds() == lines);
}
