//! Virtual hosts keep their names, routes and messages apart.

use lapin::options::QueueDeclareOptions;
use serde_json::{Value, json};

use crate::support::{Broker, Client, Endpoints, Process, table};

fn create(broker: &Endpoints, settings: Value) {
    assert_eq!(broker.api().put("vhosts/v", settings).status, 201);
    broker.api().put("permissions/v/guest", json!({"configure": ".*", "write": ".*", "read": ".*"}));
}

fn enter(broker: &Endpoints) -> Client {
    Client::connect(&format!("amqp://guest:guest@{}/v", broker.amqp))
}

#[test]
fn namesakes_in_two_vhosts_share_nothing_through_a_crash_and_a_deletion() {
    let mut broker = Process::start();
    create(&broker, json!({}));
    for (client, body) in [(broker.connect(), "here"), (enter(&broker), "there")] {
        client.declare_with_dead_letters("jobs", table! {});
        client.send("jobs", ["dies", body]);
        client.reject(&client.get("jobs"));
        client.wait_for_ready("dead", 1);
        client.disconnect();
    }

    broker.crash_and_restart();
    assert_eq!(enter(&broker).drain("jobs"), ["there again"]);
    assert_eq!(broker.api().delete("vhosts/v").status, 204);
    broker.crash_and_restart();
    create(&broker, json!({}));
    assert!(!enter(&broker).has_queue("dead"));
    assert_eq!(
        [broker.connect().drain("jobs"), broker.connect().drain("dead")],
        [["here again"], ["dies again"]]
    );
}

#[test]
fn default_queue_type_fills_in_before_a_redeclare_is_compared() {
    let broker = Broker::start();
    create(&broker, json!({"default_queue_type": "quorum"}));
    let client = enter(&broker);
    client.declare("plain");
    client.declare_with("plain", table! { "x-queue-type": "quorum" });
    client.declare("plain");
    client.declare_with("chosen", table! { "x-queue-type": "classic" });
    client.declare_as("own", QueueDeclareOptions { exclusive: true, durable: true, ..Default::default() });
    client.declare_as("transient", QueueDeclareOptions::default());

    let queues = broker.api().get("queues/v").json;
    let types: Vec<_> =
        queues.as_array().unwrap().iter().map(|queue| json!([queue["name"], queue["type"]])).collect();
    assert_eq!(
        json!(types),
        json!([["chosen", "classic"], ["own", "classic"], ["plain", "quorum"], ["transient", "classic"]])
    );
    assert_eq!(broker.api().put("queues/v/chosen", json!({"durable": true})).status, 400);
}

#[test]
fn entities_have_a_limit_that_spares_those_that_are_there() {
    let broker = Broker::with_limits(&[("max_entities", "16")]);
    let put = |name| broker.api().put(&format!("vhosts/{name}"), json!({"description": "new"}));
    let refused = (0..16).map(put).find(|reply| reply.status != 201).unwrap();
    assert_eq!(
        (refused.status, &refused.json["reason"]),
        (400, &json!("max_entities limit (16) is reached"))
    );
    assert_eq!(broker.api().put("vhosts/0", json!({"description": "changed"})).status, 204);
}
