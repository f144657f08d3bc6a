//! Which policy applies, and what holds of it, an operator's, and a queue's own arguments.

use serde_json::{Value, json};

use crate::support::{Broker, Endpoints, Process, deaths, table};

#[track_caller]
fn set(broker: &Endpoints, kind: &str, name: &str, policy: Value) {
    let reply = broker.api().put(&format!("{kind}/%2f/{name}"), policy);
    assert!([201, 204].contains(&reply.status), "{reply:?}");
}

fn for_all(definition: Value) -> Value {
    json!({"pattern": ".*", "definition": definition})
}

fn show(broker: &Endpoints, queue: &str, field: &str) -> Value {
    broker.api().get(&format!("queues/%2f/{queue}")).json[field].clone()
}

#[test]
fn policy_takes_effect_on_a_backlog_at_once_and_lasts_through_a_crash() {
    let mut broker = Process::start();
    let client = broker.connect();
    client.declare("jobs");
    client.declare("dead");
    client.send("jobs", 1..=3);
    let definition = json!({"max-length": 1, "dead-letter-exchange": "", "dead-letter-routing-key": "dead"});
    set(&broker, "policies", "short", json!({"pattern": "^jobs$", "definition": definition}));
    client.wait_for_ready("dead", 2);
    assert_eq!(deaths(&client.get("dead")), json!([["jobs", "maxlen", 1]]));

    broker.crash_and_restart();
    let client = broker.connect();
    client.send("jobs", [4]);
    client.wait_for_ready("dead", 3);
    assert_eq!(broker.api().delete("policies/%2f/short").status, 204);
    client.send("jobs", [5]);
    assert_eq!(client.drain("jobs"), ["4", "5"]);
}

#[test]
fn only_the_highest_policy_that_suits_the_queue_applies() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("classic");
    client.declare_with("quorum", table! { "x-queue-type": "quorum" });
    for (priority, (pattern, apply_to, definition, expected)) in [
        ("", "all", json!({"max-length": 9}), ["0", "0"]),
        ("^(?!quorum)", "queues", json!({"expires": 900_000}), ["1", "0"]),
        ("", "exchanges", json!({"max-length": 9}), ["1", "0"]),
        ("", "all", json!({"max-age": "1D"}), ["1", "0"]),
        ("", "queues", json!({"delivery-limit": 3}), ["1", "4"]),
        ("", "classic_queues", json!({"delivery-limit": 3}), ["5", "4"]),
        ("", "all", json!({"queue-mode": "lazy"}), ["6", "4"]),
        ("", "quorum_queues", json!({"max-length": 9}), ["6", "7"]),
    ]
    .into_iter()
    .enumerate()
    {
        let policy =
            json!({"pattern": pattern, "apply-to": apply_to, "priority": priority, "definition": definition});
        set(&broker, "policies", &priority.to_string(), policy);
        assert_eq!(["classic", "quorum"].map(|queue| show(&broker, queue, "policy")), expected);
    }
    assert_eq!(show(&broker, "quorum", "effective_policy_definition"), json!({"max-length": 9}));
}

#[test]
fn lowest_limit_holds_wherever_it_comes_from() {
    for [argument, user, operator] in [[1, 2, 3], [3, 1, 2], [2, 3, 1]] {
        let broker = Broker::start();
        let client = broker.connect();
        set(&broker, "policies", "p", for_all(json!({"max-length": user, "delivery-limit": -1})));
        client.declare_with("jobs", table! { "x-max-length": argument, "x-queue-type": "quorum" });
        set(
            &broker,
            "operator-policies",
            "o",
            for_all(json!({"max-length": operator, "delivery-limit": 50})),
        );
        client.send("jobs", 1..=4);
        assert_eq!(client.drain("jobs"), ["4"]);
        assert_eq!(show(&broker, "jobs", "delivery_limit"), 50);
    }
}

#[test]
fn argument_holds_over_a_policy_except_for_the_overflow_of_a_quorum_queue() {
    let broker = Broker::start();
    let client = broker.connect();
    set(&broker, "policies", "p", for_all(json!({"overflow": "reject-publish"})));
    for (kind, is_accepted) in [("classic", true), ("quorum", false)] {
        client.declare_with(
            kind,
            table! { "x-queue-type": kind, "x-max-length": 1, "x-overflow": "drop-head" },
        );
        client.send(kind, 1..=2);
        assert_eq!(client.offer(kind, "3"), is_accepted, "{kind}");
    }
}

#[test]
fn alternate_exchange_comes_and_goes_with_its_policy() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("strays");
    client.bind("amq.fanout", "strays", "");
    client.declare_exchange("old", "direct");
    client.declare_exchange_with("own", "direct", table! { "alternate-exchange": "amq.direct" });
    client.publish("old", "", "before");
    set(
        &broker,
        "policies",
        "p",
        json!({"pattern": "^(?!amq)", "definition": {"alternate-exchange": "amq.fanout"}}),
    );
    client.declare_exchange("new", "direct");
    ["old", "new", "own", ""].into_iter().for_each(|exchange| client.publish(exchange, "", exchange));
    broker.api().delete("policies/%2f/p");
    client.publish("new", "", "after");
    assert_eq!(client.drain("strays"), ["old", "new"]);
}

#[test]
fn policy_that_could_not_be_honoured_is_refused_with_its_cause() {
    let broker = Broker::start();
    for (kind, policy, cause) in [
        (
            "policies",
            for_all(json!({"max-priority": 3})),
            "'max-priority' is not a recognised policy setting",
        ),
        ("policies", for_all(json!({"message-ttl": "1"})), "'1' is not a valid value for 'message-ttl'"),
        ("policies", for_all(json!({"expires": 0})), "'0' is not a valid value for 'expires'"),
        (
            "operator-policies",
            for_all(json!({"dead-letter-exchange": "x"})),
            "cannot be set by an operator policy",
        ),
        (
            "policies",
            json!({"pattern": "(", "definition": {"max-length": 1}}),
            "'(' is not a regular expression",
        ),
    ] {
        let reply = broker.api().put(&format!("{kind}/%2f/p"), policy);
        assert!(reply.status == 400 && reply.json["reason"].as_str().unwrap().contains(cause), "{reply:?}");
    }
}
