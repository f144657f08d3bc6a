//! Importing and exporting definitions.

use lapin::options::QueueDeclareOptions;
use serde_json::{Value, json};

use crate::support::{Api, Broker, Client, Definitions, Process, table};

/// RabbitMQ's hash of `secret`, with the salt 1, 2, 3, 4.
const SECRET: &str = "AQIDBDB9kM21iEUzN1lZ+6VReCsdNqS0sERdAQTcY6Xs3PMz";

/// One of everything, as an export has it.
fn shop() -> Value {
    let binding = |source, kind, destination, key| {
        json!({"vhost": "shop/é", "source": source, "destination_type": kind, "destination": destination,
            "routing_key": key, "arguments": {}})
    };
    json!({
        "vhosts": [{"name": "shop/é", "description": "Orders", "tags": ["eu"],
            "metadata": {"description": "Orders", "tags": ["eu"], "default_queue_type": "quorum"}}],
        "users": [{"name": "ann", "password_hash": SECRET, "hashing_algorithm": "rabbit_password_hashing_sha256",
            "tags": ["management"], "limits": {"max-channels": 20}}],
        "permissions": [{"user": "ann", "vhost": "shop/é", "configure": "^$", "write": ".*", "read": ".*"}],
        "topic_permissions": [{"user": "ann", "vhost": "shop/é", "exchange": "orders", "write": "^new", "read": ""}],
        "global_parameters": [{"name": "cluster_name", "value": "hutch"}],
        "parameters": [
            {"vhost": "shop/é", "component": "vhost-limits", "name": "limits", "value": {"max-queues": 0}},
            {"vhost": "shop/é", "component": "operator_policy", "name": "cap",
                "value": {"pattern": "", "apply-to": "queues", "priority": 0, "definition": {"max-length": 9}}},
        ],
        "policies": [{"vhost": "shop/é", "name": "ttl", "pattern": "^j", "apply-to": "all", "priority": 3,
            "definition": {"message-ttl": 600_000}}],
        "exchanges": [{"vhost": "shop/é", "name": "orders", "type": "topic", "durable": true,
            "auto_delete": false, "internal": false, "arguments": {}}],
        "queues": [{"vhost": "shop/é", "name": "jobs", "durable": true, "auto_delete": false,
            "arguments": {"x-queue-type": "quorum"}}],
        "bindings": [binding("amq.topic", "exchange", "orders", "#"), binding("orders", "queue", "jobs", "new.*")],
    })
}

fn export(api: &Api) -> Value {
    let reply = api.get("definitions");
    assert_eq!(reply.status, 200);
    reply.json
}

/// An export less what every new broker has.
fn own_part(mut file: Value) -> Value {
    let sections = file.as_object_mut().unwrap();
    sections.retain(|_, value| value.is_array());
    for entries in sections.values_mut().filter_map(Value::as_array_mut) {
        entries.retain(|entry| entry["name"] != "/" && entry["name"] != "guest" && entry["user"] != "guest");
    }
    file
}

#[test]
fn import_takes_effect_survives_a_crash_and_exports_as_it_came() {
    let mut broker = Process::start();
    assert_eq!(broker.api().post("definitions", shop()).status, 204);
    broker.crash_and_restart();

    assert_eq!(own_part(export(&broker.api())), shop());
    let ann = Client::connect(&format!("amqp://ann:secret@{}/shop%2f%C3%A9", broker.amqp));
    ann.publish("amq.topic", "new.1", "order");
    assert_eq!(ann.drain("jobs"), ["order"]);
    let queue = broker.api().get("queues/shop%2f%C3%A9/jobs").json;
    assert_eq!(queue["effective_policy_definition"], json!({"max-length": 9, "message-ttl": 600_000}));
}

#[test]
fn export_imports_again_and_into_another_broker() {
    let (first, second) = (Broker::start(), Broker::start());
    let mut file = shop();
    file["users"] = json!([{"name": "ann", "password": "in the clear", "tags": "management"}]);
    assert_eq!(first.api().post("definitions", file).status, 204);
    let exported = export(&first.api());
    assert_eq!(exported["users"][0]["hashing_algorithm"], "argon2id");

    let again = first.api().post("definitions?skip-unsupported=true", exported.clone());
    assert_eq!(again.json, json!({"created": 0, "skipped": [], "warnings": []}));
    assert_eq!(second.api().post("definitions", exported.clone()).status, 204);
    assert_eq!(export(&second.api()), exported);
    let mut ann = second.api();
    ann.login = Some("ann:in the clear");
    assert_eq!(ann.get("whoami").status, 200);
}

#[test]
fn streams_import_at_a_start_with_their_policies_and_export_as_they_came() {
    let stream = |name, arguments| json!({"vhost": "/", "name": name, "durable": true, "auto_delete": false, "arguments": arguments});
    let file = json!({
        "policies": [{"vhost": "/", "name": "month", "pattern": "", "apply-to": "streams", "priority": 1,
            "definition": {"max-age": "30D"}}],
        "queues": [
            stream("audit", json!({"x-queue-type": "stream", "x-max-age": "7D", "x-max-length-bytes": 5_000_000_000_u64,
                "x-stream-max-segment-size-bytes": 50_000_000})),
            stream("state", json!({"x-queue-type": "stream", "x-partitions": 3, "x-compact": true})),
        ],
        "bindings": [{"vhost": "/", "source": "amq.topic", "destination_type": "queue", "destination": "state",
            "routing_key": "#", "arguments": {}}],
    });
    let (definitions, mut broker) = (Definitions::new(file.clone()), Process::start());
    broker.restart_with(&["--definitions", definitions.path()]);
    broker.connect().publish("amq.topic", "a", "kept");
    broker.crash_and_restart();

    let (api, exported) = (broker.api(), export(&broker.api()));
    file.as_object().unwrap().iter().for_each(|(section, entries)| assert_eq!(&exported[section], entries));
    assert_eq!(api.get("queues/%2F/state").json["effective_policy_definition"], json!({"max-age": "30D"}));
    assert_eq!(api.get("streams/%2F/state").json["messages"], 1);

    // A client's redeclare adds partitions. The older file still imports, and the newer one has them.
    let grown = table! { "x-queue-type": "stream", "x-partitions": 5, "x-compact": true };
    broker.connect().declare_with("state", grown);
    broker.restart();
    let second = Broker::start();
    assert_eq!(second.api().post("definitions", export(&broker.api())).status, 204);
    assert_eq!(second.api().get("streams/%2F/state").json["partitions"].as_array().unwrap().len(), 5);
}

#[test]
fn what_cannot_be_honoured_is_all_named_and_refuses_the_import_unless_it_is_skipped() {
    let broker = Broker::start();
    let api = broker.api();
    broker.connect().declare("old");
    let before = export(&api);
    let mut file = shop();
    let mut add = |section: &str, entry| file[section].as_array_mut().unwrap().push(entry);
    add("parameters", json!({"vhost": "/", "component": "shovel", "name": "s", "value": {}}));
    add(
        "policies",
        json!({"vhost": "/", "name": "f", "pattern": "", "definition": {"federation-upstream": "u"}}),
    );
    add(
        "queues",
        json!({"vhost": "/", "name": "log", "arguments": {"x-queue-type": "rabbit_mqtt_qos0_queue"}}),
    );
    add("queues", json!({"vhost": "/", "name": "old", "auto_delete": true}));
    add(
        "bindings",
        json!({"vhost": "/", "source": "amq.topic", "destination": "log", "destination_type": "queue"}),
    );
    let problems = json!([
        "parameter 's' in vhost '/': the component 'shovel' is not supported",
        "invalid policy 'f' in vhost '/': 'federation-upstream' is not a recognised policy setting",
        "invalid arg 'x-queue-type' for queue 'log' in vhost '/': \"unsupported queue type 'rabbit_mqtt_qos0_queue'\"",
        "inequivalent arg 'auto_delete' for queue 'old' in vhost '/': received 'true' but current is 'false'",
        "binding from 'amq.topic' to 'log' with key '' in vhost '/': no queue 'log' in vhost '/'",
    ]);

    for path in ["definitions", "definitions?dry-run=true"] {
        let refused = api.post(path, file.clone());
        assert_eq!((refused.status, &refused.json["problems"]), (400, &problems));
    }
    let report = json!({"created": 13, "skipped": problems, "warnings": []});
    assert_eq!(api.post("definitions?dry-run=true&skip-unsupported=true", file.clone()).json, report);
    assert_eq!(export(&api), before);

    assert_eq!(api.post("definitions?skip-unsupported=true", file).json, report);
    assert_eq!(api.get("queues/shop%2f%C3%A9/jobs").status, 200);
}

#[test]
fn topic_permission_that_is_skipped_allows_nothing() {
    let broker = Broker::start();
    let entry = json!({"user": "guest", "vhost": "/", "exchange": "amq.topic", "write": "(", "read": ".*"});
    let report =
        broker.api().post("definitions?skip-unsupported=true", json!({"topic_permissions": [entry]}));
    assert_eq!(report.json["skipped"].as_array().unwrap().len(), 1);
    let stored = &broker.api().get("topic-permissions/%2F/guest").json[0];
    assert_eq!([&stored["write"], &stored["read"]], ["", ""]);
}

#[test]
fn vhost_keeps_what_a_file_does_not_mention() {
    let broker = Broker::start();
    let api = broker.api();
    let vhost = json!({"name": "v", "default_queue_type": "quorum", "protected_from_deletion": true});
    for entry in [vhost, json!({"name": "v", "tags": "eu"})] {
        assert_eq!(api.post("definitions", json!({"vhosts": [entry]})).status, 204);
    }
    let kept = json!({"description": "", "tags": ["eu"], "default_queue_type": "quorum",
        "protected_from_deletion": true});
    assert_eq!(api.get("definitions/v").json["metadata"], kept);
}

#[test]
fn mirroring_only_warns() {
    let broker = Broker::start();
    let policy =
        json!({"vhost": "/", "name": "p", "pattern": "", "definition": {"ha-mode": "all", "expires": 9}});
    let reply = broker.api().post("definitions", json!({"policies": [policy]}));
    assert_eq!(reply.status, 200);
    assert!(reply.json["warnings"][0].as_str().unwrap().contains("ha-mode"), "{reply:?}");
    assert_eq!(broker.api().get("policies/%2f/p").json["definition"], json!({"expires": 9}));
}

#[test]
fn one_vhost_is_copied_into_another() {
    let broker = Broker::start();
    let api = broker.api();
    assert_eq!(api.post("definitions", shop()).status, 204);
    let file = api.get("definitions/shop%2f%C3%A9").json;
    assert_eq!((file.get("users"), file["queues"][0].get("vhost")), (None, None));
    assert_eq!(api.post("definitions", file.clone()).status, 400);
    assert_eq!(api.post("definitions/copy", file.clone()).status, 404);
    assert_eq!(api.get("definitions/copy").json["reason"], "vhost_not_found");

    assert_eq!(api.put("vhosts/copy", json!({})).status, 201);
    assert_eq!(api.post("definitions/copy", file.clone()).status, 204);
    assert_eq!(own_part(api.get("definitions/copy").json), own_part(file));
}

#[test]
fn export_leaves_out_the_queues_that_go_with_their_clients() {
    let broker = Broker::start();
    let client = broker.connect();
    let exclusive = QueueDeclareOptions { exclusive: true, ..Default::default() };
    let temporary = QueueDeclareOptions { auto_delete: true, ..Default::default() };
    for (name, options) in [("mine", exclusive), ("", temporary), ("kept", temporary)] {
        client.bind("amq.fanout", &client.declare_as(name, options), "");
    }
    let file = export(&broker.api());
    let all = |section: &str, key: &str| -> Value {
        file[section].as_array().unwrap().iter().map(|entry| entry[key].clone()).collect()
    };
    assert_eq!([all("queues", "name"), all("bindings", "destination")], [json!(["kept"]), json!(["kept"])]);
    assert_eq!([&file["exchanges"], &file["global_parameters"]], [&json!([]); 2]);
}

#[test]
fn file_has_its_own_size_limit_and_may_span_many_pages() {
    let broker = Broker::with_limits(&[("max_http_body_size", "1KiB"), ("max_definitions_size", "128KiB")]);
    let queues = |count| -> Value {
        (0..count).map(|number| json!({"vhost": "/", "name": format!("q{number}")})).collect()
    };
    assert_eq!(broker.api().post("definitions", json!({"queues": queues(2500)})).status, 204);
    assert_eq!(export(&broker.api())["queues"].as_array().unwrap().len(), 2500);
    let padded = " ".repeat((128 << 10) - 1) + "{}";
    assert_eq!(broker.api().request("POST", "definitions", &padded).status, 413);
}

#[test]
fn unreadable_file_or_misspelt_flag_imports_nothing() {
    let broker = Broker::start();
    let api = broker.api();
    let cut_short = api.request("POST", "definitions", &shop().to_string()[..50]);
    assert_eq!(cut_short.status, 400);
    assert!(cut_short.json["reason"].as_str().unwrap().contains("line 1 column 50"), "{cut_short:?}");
    for flag in ["dry_run=true", "dry-run=1", "dry-run"] {
        assert_eq!(api.post(&format!("definitions?{flag}"), shop()).status, 400, "{flag}");
    }
    assert_eq!(api.get("users/ann").status, 404);
}
