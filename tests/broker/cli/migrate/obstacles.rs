//! What cannot be moved is named, and is not lost.

use lapin::options::{BasicConsumeOptions, QueueDeclareOptions};
use serde_json::json;

use super::Pair;
use crate::cli::run::cli;
use crate::support::{Broker, numbered, table};

#[test]
fn a_full_queue_takes_what_fits_and_drops_nothing() {
    for limit in ["x-max-length=4", "x-max-length=4 --arg x-overflow=reject-publish", "x-max-length-bytes=4"]
    {
        let pair = Pair::start(&[&format!("queue declare q --arg {limit}")]);
        let (old, new) = (pair.old.connect(), pair.new.connect());
        old.send("q", 2..6);
        pair.migrate("").succeeds();
        new.send("q", 0..2);
        pair.migrate("--messages").fails(&["2 messages of queue 'q' in vhost '/': the queue is full here"]);
        assert_eq!(new.drain("q"), numbered(0..4), "{limit}");
        pair.migrate("--messages --no-definitions").succeeds();
        assert_eq!(new.drain("q"), numbered(4..6), "{limit}");
    }
}

#[test]
fn a_message_on_its_last_delivery_waits_for_room_and_does_not_go_back() {
    let pair = Pair::start(&["queue declare q --arg x-delivery-limit=1 --arg x-max-length-bytes=10"]);
    let (old, new) = (pair.old.connect(), pair.new.connect());
    old.send("q", ["too large", "."]);
    pair.migrate("").succeeds();
    new.send("q", ["in the way"]);
    pair.migrate("--messages").fails(&["full here"]);
    let mut waiting = pair.migrate("--messages").start();
    waiting.wait_for_stderr("would drop the message in hand");
    assert_eq!(new.get("q").data, b"in the way");
    waiting.succeeds();
    assert_eq!(new.drain("q"), ["too large", "."]);
}

#[test]
fn a_message_that_the_new_broker_refuses_stays_and_other_queues_move() {
    let pair = Pair { old: Broker::start(), new: Broker::with_limits(&[("max_message_size", "64KiB")]) };
    let (old, large) = (pair.old.connect(), "x".repeat(100_000));
    for (queue, body) in [("a", large.as_str()), ("b", "small")] {
        old.declare(queue);
        old.send(queue, [body]);
    }
    pair.migrate("--messages").fails(&["queue 'a' in vhost '/': the new broker: message size"]);
    assert!(old.get("a").data == large.as_bytes());
    assert_eq!(pair.new.connect().drain("b"), ["small"]);
}

#[test]
fn what_belongs_to_clients_of_the_old_broker_is_named() {
    let pair = Pair::start(&[
        "queue declare busy",
        "queue declare brief --arg x-expires=1h",
        "publish --key brief x",
    ]);
    let old = pair.old.connect();
    old.declare_as("mine", QueueDeclareOptions { exclusive: true, ..Default::default() });
    old.send("mine", ["a"]);
    old.send("busy", ["held", "ready"]);
    let _held = old.get("busy");
    pair.migrate("--messages").notes(&[
        "not moved: 1 message of queue 'mine' in vhost '/': it is exclusive",
        "not moved: 1 message of queue 'busy' in vhost '/': they are unacked",
        "queue 'brief' in vhost '/' expires",
    ]);
    assert_eq!(pair.new.connect().drain("busy"), ["ready"]);
    assert_eq!(old.ready("brief"), 0);
}

#[test]
fn queues_that_may_not_be_read_are_named_and_the_rest_moves() {
    let pair = Pair::start(&[
        "user add ops --password x --tag administrator",
        "permission set ops --all --read ^(?!secret)",
        "vhost add closed",
        "queue declare q --vhost closed",
    ]);
    let old = pair.old.connect();
    old.declare_with("single", table! { "x-single-active-consumer": true });
    ["taken", "secret", "zeta"].into_iter().for_each(|queue| old.declare(queue));
    old.prefetch(1);
    let exclusive = BasicConsumeOptions { exclusive: true, ..Default::default() };
    let _consumers = (old.consume("single"), old.consume_as("taken", exclusive));
    ["single", "taken", "secret", "zeta"].into_iter().for_each(|queue| old.send(queue, 0..2));

    let rehearsal = format!("--messages --dry-run --from http://ops:x@{}", pair.old.http);
    pair.migrate(&rehearsal).fails(&["not moved: vhost 'closed'", "not all would be moved"]);
    let mut run = pair.migrate(&format!("--messages --json --from http://ops:x@{}", pair.old.http)).start();
    run.fails(&[
        "queue 'secret' in vhost '/': the old broker: read access to queue 'secret'",
        "queue 'single' in vhost '/': the old broker keeps them for another consumer",
        "in exclusive use",
        "not moved: vhost 'closed': the old broker: access to vhost",
    ]);
    let report: serde_json::Value = serde_json::from_slice(&run.stdout()).unwrap();
    assert_eq!(report["moved"], json!([{ "vhost": "/", "queue": "zeta", "messages": 2 }]));
    assert_eq!(cli(&pair.old, "queue show secret").json()["messages_ready"], 2);
}

#[test]
fn what_comes_to_a_queue_that_has_had_its_turn_moves_too() {
    let pair = Pair::start(&[
        "queue declare a",
        "queue declare q --arg x-delivery-limit=0 --arg x-max-length-bytes=10",
    ]);
    let (old, new) = (pair.old.connect(), pair.new.connect());
    old.send("q", ["too large"]);
    pair.migrate("").succeeds();
    new.send("q", ["in way"]);
    let mut waiting = pair.migrate("--messages").start();
    waiting.wait_for_stderr("would drop the message in hand");
    old.send("a", ["late"]);
    new.get("q");
    waiting.succeeds();
    assert_eq!(new.drain("a"), ["late"]);
}

#[test]
fn messages_do_not_move_to_a_queue_that_would_keep_them_less_well() {
    let pair =
        Pair::start(&["queue declare durable", "queue declare lapsing --arg x-dead-letter-exchange=dead"]);
    let (old, new) = (pair.old.connect(), pair.new.connect());
    new.declare_as("durable", QueueDeclareOptions::default());
    new.declare("lapsing");
    ["durable", "lapsing"].into_iter().for_each(|queue| old.send(queue, ["stays"]));
    pair.migrate("--messages").fails(&["durable there and not here", "exchange there and none here"]);
    assert_eq!((old.ready("durable"), old.ready("lapsing")), (1, 1));
}

#[test]
fn amqp_url_has_the_login_of_the_api_and_does_not_choose_the_vhost() {
    let pair = Pair::start(&[
        "queue declare q",
        "publish --key q x",
        "user add ops --password x --tag administrator",
        "permission set ops --all",
        "permission delete guest",
    ]);
    let flags =
        format!("--messages --from http://ops:x@{} --from-amqp-url amqp://{}", pair.old.http, pair.old.amqp);
    pair.migrate(&format!("{flags}/%2f")).fails(&["names the vhost '/'"]);
    assert!(pair.migrate(&flags).succeeds().ends_with("1 message moved from 1 queue\n"));
}

#[test]
fn scheduled_messages_and_paused_queues_are_named() {
    let pair = Pair::start(&[
        "queue declare later",
        "publish --key later --header x-deliver-after=1h a",
        "queue declare paused --arg x-paused=true",
        "publish --key paused a",
    ]);
    pair.migrate("--messages").notes(&[
        "queue 'later' in vhost '/': they are scheduled or retrying",
        "queue 'paused' in vhost '/': it is paused",
    ]);
}
