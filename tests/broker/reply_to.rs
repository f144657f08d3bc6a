//! Direct reply-to: requests that are answered without a declared queue.

use lapin::BasicProperties;
use lapin::options::BasicConsumeOptions;

use crate::support::methods::*;
use crate::support::{Broker, Client, NO_PROPERTIES, encoded, transient, wait_until};

const REPLY_TO: &str = "amq.rabbitmq.reply-to";

fn request() -> BasicProperties {
    transient().with_reply_to(REPLY_TO.into())
}

fn listen(tag: &str) -> basic::Consume {
    basic::Consume { no_ack: true, ..consume(REPLY_TO, tag) }
}

/// Takes the next request, and returns where its answer should go.
fn next_address(server: &Client) -> String {
    server.get("requests").properties.reply_to().as_ref().unwrap().to_string()
}

#[test]
fn each_channel_gets_its_own_replies() {
    let broker = Broker::start();
    let (server, first) = (broker.connect(), broker.connect());
    let second = first.new_channel();
    server.declare("requests");
    let mut replies = [&first, &second].map(|client| {
        let replies = client.consume_as(REPLY_TO, BasicConsumeOptions { no_ack: true, ..Default::default() });
        client.send_with("requests", "", request());
        replies
    });

    let addresses = [next_address(&server), next_address(&server)];
    assert!(addresses[0].starts_with("amq.rabbitmq.reply-to."), "{addresses:?}");
    server.send(&addresses[1], ["two"]);
    server.send(&addresses[0], ["one", "more"]);
    assert_eq!(replies[0].take(2), ["one", "more"]);
    assert_eq!(replies[1].take(1), ["two"]);
}

#[test]
fn address_can_be_asked_after_but_not_read_and_goes_with_its_requester() {
    let broker = Broker::start();
    let (server, mut requester) = (broker.connect(), broker.raw());
    server.declare("requests");
    requester.call::<basic::ConsumeOk>(listen("replies"));
    requester.publish(publish("", "requests"), &encoded(&request()), b"");
    server.wait_for_ready("requests", 1);
    let address = next_address(&server);

    assert_eq!(server.consumers(&address), 1);
    let text = format!("NOT_FOUND - no queue '{address}' in vhost '/'");
    broker.raw().assert_closes_channel(get(&address), 404, &text);
    broker.raw().assert_closes_channel(consume(&address, ""), 404, &text);

    drop(requester);
    wait_until("the address goes", || !server.has_queue(&address));
    let mut responder = broker.raw();
    responder.call::<confirm::SelectOk>(confirm::Select::default());
    responder.publish(mandatory("", &address), NO_PROPERTIES, b"too late, but not returned");
    responder.expect::<basic::Ack>();
}

#[test]
fn requester_needs_exactly_one_no_ack_consumer() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    raw.assert_closes_channel(
        consume(REPLY_TO, ""),
        406,
        "PRECONDITION_FAILED - reply consumer cannot acknowledge",
    );

    raw.call::<basic::ConsumeOk>(listen("first"));
    raw.assert_closes_channel(listen("second"), 406, "PRECONDITION_FAILED - reply consumer already set");

    raw.call::<basic::ConsumeOk>(listen("first"));
    raw.call::<basic::CancelOk>(basic::Cancel { consumer_tag: "first".into(), nowait: false });
    raw.publish(publish("", "requests"), &encoded(&request()), b"");
    raw.expect_channel_error(406, "PRECONDITION_FAILED - fast reply consumer does not exist", (60, 40));
}

#[test]
fn frameworks_may_declare_the_name() {
    let broker = Broker::start();
    let declared: queue::DeclareOk = broker.raw().call(declare(REPLY_TO));
    assert_eq!((declared.queue.as_str(), declared.message_count, declared.consumer_count), (REPLY_TO, 0, 1));
}
