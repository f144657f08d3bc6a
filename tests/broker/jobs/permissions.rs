//! Which permission each way of looking into or steering a queue takes. Roles are in `access`.

use lapin::options::QueueDeclareOptions;
use serde_json::json;

use super::{assert_refused, bodies, declare_later, try_change, walk};
use crate::support::{Api, Broker, Endpoints, password_hash, table};

/// Logs in as a user with these patterns for configure, write and read.
fn permitted(broker: &Endpoints, [configure, write, read]: [&str; 3]) -> Api {
    let mut api = broker.api();
    api.put("users/ann", json!({ "password_hash": password_hash("secret"), "tags": "management" }));
    api.put("permissions/%2F/ann", json!({ "configure": configure, "write": write, "read": read }));
    api.login = Some("ann:secret");
    api
}

#[test]
fn each_action_needs_its_own_permissions_and_no_others() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("jobs");
    client.declare("other");
    declare_later(&client);
    let dead_lettering = json!({ "arguments": { "x-dead-letter-exchange": "later" } });
    for (method, path, body, needs) in [
        ("POST", "queues/%2F/jobs/messages/peek", json!({}), ["", "", "jobs"]),
        ("POST", "queues/%2F/jobs/messages/delete", json!({ "all": true }), ["", "", "jobs"]),
        ("POST", "queues/%2F/jobs/messages/move", json!({ "to": "other" }), ["", "other", "jobs"]),
        ("POST", "queues/%2F/jobs/messages/redrive", json!({}), ["", "", "jobs"]),
        (
            "POST",
            "queues/%2F/jobs/messages/import",
            json!({ "messages": [{ "payload": "a" }] }),
            ["", "jobs", ""],
        ),
        ("POST", "exchanges/%2F/later/messages/peek", json!({}), ["later", "", "later"]),
        ("POST", "exchanges/%2F/later/messages/delete", json!({ "all": true }), ["later", "", "later"]),
        ("POST", "queues/%2F/jobs/pause", json!({}), ["jobs", "", ""]),
        ("POST", "queues/%2F/jobs/resume", json!({}), ["jobs", "", ""]),
        ("PATCH", "queues/%2F/jobs", json!({ "arguments": { "x-max-length": 9 } }), ["jobs", "", ""]),
        ("PATCH", "queues/%2F/jobs", dead_lettering, ["jobs", "later", "jobs"]),
        (
            "PATCH",
            "queues/%2F/jobs",
            json!({ "arguments": { "x-dead-letter-routing-key": "k" } }),
            ["jobs", "later", "jobs"],
        ),
    ] {
        let attempt = |patterns| permitted(&broker, patterns).request(method, path, &body.to_string());
        for (index, right) in ["configure", "write", "read"].into_iter().enumerate() {
            if !needs[index].is_empty() {
                let (mut patterns, all_but) = ([".*"; 3], format!("^(?!{}$)", needs[index]));
                patterns[index] = all_but.leak();
                assert_refused(attempt(patterns), 401, &format!("{right} access"));
            }
        }
        let reply = attempt(needs);
        assert!(reply.status < 300, "{method} {path}: {reply:?}");
    }
}

#[test]
fn redrive_skips_letters_for_queues_that_the_user_may_not_write_to() {
    let broker = Broker::start();
    let client = broker.connect();
    for queue in ["mine", "theirs"] {
        client.declare_with_dead_letters(queue, table! {});
        client.send(queue, [queue]);
        client.reject(&client.get(queue));
    }
    client.wait_for_ready("dead", 2);
    let redriven =
        walk(&permitted(&broker, ["", "mine", "dead"]), "queues/%2F/dead/messages/redrive", json!({}));
    assert_eq!([redriven.count, redriven.skipped], [1, 1]);
    assert_eq!(bodies(&broker, "dead", json!({})), json!(["theirs"]));
}

#[test]
fn import_does_not_let_a_user_speak_for_another() {
    let broker = Broker::start();
    broker.connect().declare("jobs");
    let api = permitted(&broker, [".*"; 3]);
    let import = |user: &str| {
        let message = json!({ "payload": "a", "properties": { "user_id": user } });
        api.post("queues/%2F/jobs/messages/import", json!({ "messages": [message] }))
    };
    assert_refused(import("guest"), 400, "user_id");
    assert_eq!(import("ann").status, 200);
}

#[test]
fn exclusive_queue_stays_its_connections_own() {
    let broker = Broker::start();
    let client = broker.connect();
    client.declare("jobs");
    client.declare_as("private", QueueDeclareOptions::exclusive());
    client.send("private", ["a"]);
    for (action, body) in [("delete", json!({ "all": true })), ("move", json!({ "to": "jobs" }))] {
        assert_refused(
            broker.api().post(&format!("queues/%2F/private/messages/{action}"), body),
            400,
            "exclusive",
        );
    }
    assert_refused(try_change(&broker, "private", json!({ "x-max-length": 0 })), 400, "exclusive");
    assert_eq!(client.drain("private"), ["a"]);
}
