//! Changed queues and delayed exchanges in exported definitions.

use serde_json::json;

use super::{HOUR, change, declare_later, describe, steer, wait_for_counts, with_header};
use crate::support::{Broker, assert_fields, table};

#[test]
fn changed_queue_is_exported_as_it_is_now_and_still_takes_its_old_declare() {
    let (first, second) = (Broker::start(), Broker::start());
    let old = table! { "x-max-length": 1 };
    first.connect().declare_with("jobs", old.clone());
    change(
        &first,
        "jobs",
        json!({ "x-max-length": 2, "x-delayed-retry-multiplier": 1.5, "x-delayed-retry-min": HOUR }),
    );
    steer(&first, "jobs", "pause");
    let exported = first.api().get("definitions").json;
    for broker in [&first, &second] {
        assert_eq!(broker.api().post("definitions", exported.clone()).status, 204);
        assert_eq!(broker.api().get("definitions").json["queues"], exported["queues"]);
    }

    let client = second.connect();
    client.declare_with("jobs", old);
    client.send("jobs", 1..=3);
    assert_fields(&describe(&second, "jobs"), json!({ "paused": true, "messages": 2 }));
    steer(&second, "jobs", "resume");
    client.requeue(&client.get("jobs"));
    wait_for_counts(&second, "jobs", [1, 0, 1, 0]);
}

#[test]
fn definitions_from_before_a_change_still_import_and_do_not_undo_it() {
    let broker = Broker::start();
    broker.connect().declare_with("jobs", table! { "x-max-length": 1 });
    let exported = broker.api().get("definitions").json;
    change(&broker, "jobs", json!({ "x-max-length": 2 }));
    assert_eq!(broker.api().post("definitions", exported).status, 204);
    assert_eq!(describe(&broker, "jobs")["arguments"]["x-max-length"], 2);
}

#[test]
fn delayed_exchange_is_exported_as_the_plugins_was_and_works_after_an_import() {
    let (first, second) = (Broker::start(), Broker::start());
    let client = first.connect();
    client.declare("jobs");
    declare_later(&client);
    client.publish_with("later", "k", "stays behind", with_header("x-delay", HOUR));
    let exported = first.api().get("definitions").json;
    let expected = json!([{
        "vhost": "/", "name": "later", "type": "x-delayed-message", "durable": true, "auto_delete": false,
        "internal": false, "arguments": { "x-delayed-type": "direct" },
    }]);
    assert_eq!((&exported["exchanges"], exported["queues"].as_array().unwrap().len()), (&expected, 1));

    assert_eq!(second.api().post("definitions", exported).status, 204);
    let client = second.connect();
    client.publish_with("later", "k", "much later", with_header("x-delay", HOUR));
    client.publish_with("later", "k", "soon", with_header("x-delay", 1));
    assert_eq!(client.consume("jobs").take(1), ["soon"]);
}
