//! Consumer groups.

use serde_json::json;

use super::{join, position, reader, send_to, set_up, with_header};
use crate::support::methods::*;
use crate::support::{Broker, Client, PERSISTENT_ONLY, Process, Raw, assert_fields, table};

#[test]
fn group_goes_on_where_it_stopped_and_others_are_independent() {
    let broker = Broker::start();
    let client = set_up(&broker, table! {});
    client.send("log", 0..4);
    let mut consumer = join(&client, "billing");
    let [first, _, third, fourth] = [(); 4].map(|()| consumer.receive());
    client.ack(&first);
    client.ack(&third);
    client.reject(&fourth);
    client.disconnect();

    let client = reader(&broker);
    client.send("log", [4]);
    assert_eq!(join(&client, "billing").take(2), ["1 again", "4"]);
    assert_eq!(join(&client, "audit").take(2), ["0", "1"]);
}

#[test]
fn requeued_message_comes_again_before_new_ones() {
    let broker = Broker::start();
    let client = set_up(&broker, table! {});
    client.send("log", 0..2);
    client.prefetch(1);
    let mut consumer = join(&client, "billing");
    client.requeue(&consumer.receive());
    assert_eq!(consumer.take(1), ["0 again"]);
}

#[test]
fn partition_moves_once_its_deliveries_are_settled_and_the_rest_never_pause() {
    let broker = Broker::start();
    let one = set_up(&broker, table! { "x-partitions": 2 });
    let mut first = join(&one, "billing");
    send_to(&one, 0, "a0");
    send_to(&one, 1, "b0");
    let (_a0, b0) = (first.receive(), first.receive());

    let two = reader(&broker);
    let mut second = join(&two, "billing");
    send_to(&one, 1, "b1");
    send_to(&one, 0, "a1");
    assert_eq!(first.take(1), ["a1"]);
    let group = broker.api().get("groups/%2F/log/billing").json;
    let [old, new] = [0, 1].map(|member| &group["members"][member]["consumer_tag"]);
    assert_fields(
        &group["partitions"][1],
        json!({ "unacked": 1, "lag": 2, "consumer_tag": old, "moving_to": new }),
    );
    one.ack(&b0);
    assert_eq!(second.take(1), ["b1"]);
}

#[test]
fn spare_member_takes_over_from_one_that_is_gone() {
    let broker = Broker::start();
    let (one, two) = (set_up(&broker, table! {}), reader(&broker));
    let (mut first, mut spare) = (join(&one, "billing"), join(&two, "billing"));
    two.send("log", 0..2);
    one.ack(&first.receive());
    assert_eq!(first.take(1), ["1"]);
    one.disconnect();
    assert_eq!(spare.take(1), ["1 again"]);
}

#[test]
fn member_that_asks_for_a_partition_gets_it() {
    let broker = Broker::start();
    let client = set_up(&broker, table! { "x-partitions": 3 });
    let mut any = join(&client, "billing");
    let mut pinned =
        client.consume_with("log", table! { "x-consumer-group": "billing", "x-stream-partition": 0 });
    (0..3).for_each(|partition| send_to(&client, partition, "m"));
    assert_eq!(
        [pinned.receive(), any.receive(), any.receive()].map(|delivery| position(&delivery).0),
        [0, 1, 2]
    );
}

#[test]
fn new_group_does_not_start_beyond_the_end() {
    let broker = Broker::start();
    let client = set_up(&broker, table! {});
    let mut consumer =
        client.consume_with("log", table! { "x-consumer-group": "billing", "x-stream-offset": i64::MAX });
    client.send("log", ["a"]);
    assert_eq!(consumer.take(1), ["a"]);
}

#[test]
fn new_filter_does_not_pass_over_what_was_unacked() {
    let broker = Broker::start();
    let client = set_up(&broker, table! {});
    client.send_with("log", "eu", with_header("x-stream-filter-value", "eu"));
    assert_eq!(join(&client, "billing").take(1), ["eu"]);
    client.disconnect();
    let arguments = table! { "x-consumer-group": "billing", "x-stream-filter": "us" };
    assert_eq!(reader(&broker).consume_with("log", arguments).take(1), ["eu again"]);
}

#[test]
fn start_of_a_new_group_survives_a_crash() {
    let mut broker = Process::start();
    let client = set_up(&broker, table! {});
    client.send("log", ["old"]);
    let subscribe = |client: &Client| client.consume_with("log", table! { "x-consumer-group": "billing" });
    drop(subscribe(&client));
    broker.crash_and_restart();
    let client = reader(&broker);
    client.send("log", ["new"]);
    assert_eq!(subscribe(&client).take(1), ["new"]);
}

#[test]
fn ack_and_publish_in_a_transaction_commit_together() {
    let mut broker = Process::start();
    let client = set_up(&broker, table! {});
    client.declare("out");
    client.send("log", 0..3);
    let mut raw = broker.raw();
    raw.call::<tx::SelectOk>(tx::Select {});
    raw.call::<basic::QosOk>(basic::Qos { prefetch_count: 3, global: false });
    let arguments = table! { "x-consumer-group": "billing", "x-stream-offset": "first" };
    raw.call::<basic::ConsumeOk>(basic::Consume { arguments, ..consume("log", "c") });
    let [_, second, third] = [(); 3].map(|()| raw.delivery());
    let process = |raw: &mut Raw, (delivery, body): (basic::Deliver, String)| {
        raw.send(ack(delivery.delivery_tag));
        raw.publish(publish("", "out"), PERSISTENT_ONLY, body.as_bytes());
    };
    process(&mut raw, second);
    raw.call::<tx::CommitOk>(tx::Commit {});
    process(&mut raw, third);
    raw.call::<queue::DeclareOk>(look_up("out"));
    broker.crash_and_restart();

    let client = reader(&broker);
    assert_eq!(client.drain("out"), ["1 again"]);
    assert_eq!(join(&client, "billing").take(2), ["0 again", "2 again"]);
}
