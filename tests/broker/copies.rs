//! The `CC` and `BCC` headers, which name further routing keys.

use lapin::BasicProperties;
use serde_json::json;

use crate::support::methods::*;
use crate::support::{Broker, Client, Process, encoded, headers, persistent, table};

const QUEUES: [&str; 4] = ["to", "cc", "bcc", "other"];

fn with_copies() -> BasicProperties {
    persistent().with_headers(table! { "CC": ["cc", "to", "missing"], "BCC": ["bcc"] })
}

fn declare_queues(client: &Client) {
    for queue in QUEUES {
        client.declare(queue);
        client.bind("amq.direct", queue, queue);
        client.bind("amq.topic", queue, queue);
    }
}

#[test]
fn each_key_gets_one_copy_and_nobody_sees_bcc() {
    let broker = Broker::start();
    let client = broker.connect();
    declare_queues(&client);

    for exchange in ["", "amq.direct", "amq.topic"] {
        client.publish_with(exchange, "to", "a", with_copies());
        assert_eq!(QUEUES.map(|queue| client.ready(queue)), [1, 1, 1, 0], "{exchange:?}");
        for queue in ["to", "cc", "bcc"] {
            let delivery = client.get(queue);
            assert_eq!(delivery.routing_key.as_str(), "to");
            assert_eq!(headers(&delivery), json!({ "CC": ["cc", "to", "missing"] }));
        }
    }
}

#[test]
fn dead_letter_is_routed_by_all_its_keys_even_after_a_kill() {
    let mut broker = Process::start();
    let client = broker.connect();
    declare_queues(&client);
    client.declare_with("jobs", table! { "x-dead-letter-exchange": "amq.direct" });
    client.bind("amq.fanout", "jobs", "");
    client.publish_with("amq.fanout", "to", "a", with_copies());

    broker.crash_and_restart();
    let client = broker.connect();
    client.reject(&client.get("jobs"));

    for queue in ["to", "cc", "bcc"] {
        let headers = headers(&client.consume(queue).receive());
        assert_eq!(headers["x-death"][0]["routing-keys"], json!(["to", "cc", "to", "missing"]));
        assert_eq!(headers.get("BCC"), None);
    }
    assert_eq!(client.ready("other"), 0);
}

#[test]
fn dead_letter_key_replaces_all_keys() {
    let broker = Broker::start();
    let client = broker.connect();
    declare_queues(&client);
    client
        .declare_with("jobs", table! { "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "other" });
    client.bind("amq.fanout", "jobs", "");
    client.publish_with("amq.fanout", "to", "a", with_copies());

    client.reject(&client.get("jobs"));
    client.wait_for_ready("other", 1);
    assert_eq!(QUEUES.map(|queue| client.ready(queue)), [0, 0, 0, 1]);
}

#[test]
fn keys_must_come_as_an_array() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    for header in ["CC", "BCC"] {
        raw.publish(publish("", "to"), &encoded(&persistent().with_headers(table! { header: "cc" })), b"a");
        let text = format!(
            "PRECONDITION_FAILED - invalid message: {{unacceptable_type_in_header,\"{header}\",longstr}}"
        );
        raw.expect_channel_error(406, &text, (60, 40));
    }
}
