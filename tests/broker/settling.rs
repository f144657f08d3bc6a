//! Acks, nacks and the ways in which a message goes back to its queue.

use lapin::options::BasicNackOptions;

use crate::support::methods::*;
use crate::support::{Broker, Client, Raw};

/// A client of a broker whose queue `jobs` holds `a` to `d`.
fn with_four_jobs(broker: &Broker) -> Client {
    let client = broker.connect();
    client.declare("jobs");
    client.send("jobs", ["a", "b", "c", "d"]);
    client
}

/// A connection that holds the first jobs unacked, under the tags from 1.
fn holding(broker: &Broker, count: usize) -> Raw {
    let mut raw = broker.raw();
    for _ in 0..count {
        raw.call::<basic::GetOk>(get("jobs"));
        raw.content();
    }
    raw
}

#[test]
fn requeued_messages_keep_their_places() {
    let broker = Broker::start();
    let client = with_four_jobs(&broker);
    let [a, b, c] = [(); 3].map(|()| client.get("jobs"));

    [b, c, a].iter().for_each(|delivery| client.requeue(delivery));
    assert_eq!(client.drain("jobs"), ["a again", "b again", "c again", "d"]);
}

#[test]
fn reject_requeues_or_drops() {
    let broker = Broker::start();
    let client = with_four_jobs(&broker);
    let mut raw = holding(&broker, 2);

    raw.send(basic::Reject { delivery_tag: 1, requeue: false });
    raw.send(basic::Reject { delivery_tag: 2, requeue: true });
    client.wait_for_ready("jobs", 3);
    raw.call::<channel::CloseOk>(channel::Close::default());
    assert_eq!(client.drain("jobs"), ["b again", "c", "d"]);
}

#[test]
fn multiple_nack_covers_what_is_unsettled_up_to_its_tag() {
    let broker = Broker::start();
    let client = with_four_jobs(&broker);
    let [_a, b, c, _d] = [(); 4].map(|()| client.get("jobs"));

    client.ack(&b);
    client.nack(&c, BasicNackOptions { multiple: true, requeue: true });
    assert_eq!(client.drain("jobs"), ["a again", "c again"]);
}

#[test]
fn closed_channel_returns_what_a_multiple_ack_left() {
    let broker = Broker::start();
    let client = with_four_jobs(&broker);
    let channel = client.new_channel();
    let [_a, b, _c] = [(); 3].map(|()| channel.get("jobs"));

    channel.ack_up_to(&b);
    channel.close_channel();
    client.wait_for_ready("jobs", 2);
    assert_eq!(client.drain("jobs"), ["c again", "d"]);
}

#[test]
fn multiple_with_tag_zero_covers_everything() {
    let broker = Broker::start();
    let client = with_four_jobs(&broker);
    let mut raw = holding(&broker, 3);

    raw.send(basic::Ack { delivery_tag: 0, multiple: true });
    raw.call::<channel::CloseOk>(channel::Close::default());
    assert_eq!(client.drain("jobs"), ["d"]);
}

#[test]
fn lost_connection_returns_its_messages() {
    let broker = Broker::start();
    let client = with_four_jobs(&broker);

    drop(holding(&broker, 2));
    client.wait_for_ready("jobs", 4);
    assert_eq!(client.drain("jobs"), ["a again", "b again", "c", "d"]);
}

#[test]
fn waiting_consumer_takes_over_from_one_that_disconnects() {
    let broker = Broker::start();
    let (first, second) = (with_four_jobs(&broker), broker.connect());
    let mut leaving = first.consume("jobs");
    leaving.take(4);
    let mut staying = second.consume("jobs");

    first.disconnect();
    assert_eq!(staying.take(4), ["a again", "b again", "c again", "d again"]);
}

#[test]
fn recover_requeues_all_that_is_unacked() {
    let broker = Broker::start();
    let client = with_four_jobs(&broker);

    let mut raw = holding(&broker, 1);
    raw.call::<basic::RecoverOk>(basic::Recover { requeue: true });
    client.wait_for_ready("jobs", 4);

    let mut raw = holding(&broker, 2);
    raw.send(basic::RecoverAsync { requeue: true });
    client.wait_for_ready("jobs", 4);
    assert_eq!(client.drain("jobs"), ["a again", "b again", "c", "d"]);

    raw.assert_closes_connection(basic::Recover { requeue: false }, 540, "NOT_IMPLEMENTED - requeue=false");
}

#[test]
fn unknown_tag_closes_the_channel() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    let text = "PRECONDITION_FAILED - unknown delivery tag 7";
    raw.assert_closes_channel(ack(7), 406, text);
    raw.assert_closes_channel(basic::Ack { multiple: true, ..ack(7) }, 406, text);
    raw.assert_closes_channel(basic::Reject { delivery_tag: 7, requeue: true }, 406, text);
    raw.assert_closes_channel(basic::Nack { delivery_tag: 7, ..Default::default() }, 406, text);
}

#[test]
fn second_ack_closes_the_channel_and_returns_its_other_messages() {
    let broker = Broker::start();
    let client = with_four_jobs(&broker);
    let mut raw = holding(&broker, 2);

    raw.send(ack(1));
    raw.assert_closes_channel(ack(1), 406, "PRECONDITION_FAILED - unknown delivery tag 1");
    client.wait_for_ready("jobs", 3);
    assert_eq!(client.drain("jobs"), ["b again", "c", "d"]);
}
