//! Format 1. Each folder in `v1.tar.gz` holds the same, in another way.

use std::fs;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use flate2::read::GzDecoder;
use serde_json::{Value, json};

use crate::support::mqtt::{Mqtt, PUBREL, Publish, clean, lasting, message, options, summary};
use crate::support::{
    Client, Cluster, Process, assert_fields, headers, hutchmq, label, persistent, table, wait_for,
};

/// The folders were written in the day after this.
const WRITTEN: Duration = Duration::from_secs(1_798_675_200);

pub const FAR_OFF: u64 = 200_000_000_000_000;

pub fn large() -> String {
    String::from_iter((0..3000).map(|number| format!("{number},")))
}

/// Every password is `pässword`.
pub fn definitions() -> Value {
    let user = |name: &str, hash| {
        json!({"name": name, "password_hash": hash, "hashing_algorithm": format!("rabbit_password_hashing_{name}"),
            "tags": ["management"], "limits": {"max-channels": 20, "max-connections": 10}})
    };
    let exchange = |(name, kind, arguments)| {
        json!({"vhost": "shop/é", "name": name, "type": kind, "durable": true, "auto_delete": name == "fanout",
            "internal": name == "direct", "arguments": arguments})
    };
    let binding = |(source, kind, destination, key, arguments)| {
        json!({"vhost": "shop/é", "source": source, "destination_type": kind, "destination": destination,
            "routing_key": key, "arguments": arguments})
    };
    let policy = |kind| {
        json!({"vhost": "shop/é", "name": kind, "pattern": "^none", "apply-to": kind, "priority": -3,
            "definition": if kind == "exchanges" { json!({"alternate-exchange": "x"}) } else { json!({"max-length-bytes": 9}) }})
    };
    let exchanges = [
        ("direct", "direct", json!({"alternate-exchange": "fanout"})),
        ("fanout", "fanout", json!({})),
        ("topic", "topic", json!({})),
        ("headers", "headers", json!({})),
        ("hash", "x-consistent-hash", json!({"hash-header": "h"})),
        ("later", "x-delayed-message", json!({"x-delayed-type": "topic"})),
    ];
    let bindings = [
        ("topic", "exchange", "direct", "new.#", json!({})),
        ("headers", "queue", "jobs-123", "", json!({"x-match": "any", "size": 7})),
        ("hash", "queue", "jobs-123", "10", json!({})),
    ];
    let policies = ["all", "exchanges", "queues", "classic_queues", "quorum_queues", "streams"];
    json!({
        "vhosts": [{"name": "shop/é", "description": "Orders", "tags": ["eu"],
            "metadata": {"description": "Orders", "tags": ["eu"], "default_queue_type": "quorum"}}],
        "users": [
            user("sha256", "8bRRUmDgEpm2h00bxRS+78vkaFMsAoQq8dwybSzVQzbLxYgP"),
            user("sha512", "x7dZeZUebrypxn3kidOoFajrXxVIyyXuWVCAn3BhyV62+63MVyx6qjpEycUqFa8S+atBG0XKp9sK8juMSmhr9FDGiCM="),
            user("md5", "Q1AUe8rX6b9TPEhMMbeTL5G9IUc="),
        ],
        "permissions": [{"user": "md5", "vhost": "shop/é", "configure": "^c", "write": "^w", "read": "^r"}],
        "topic_permissions": [{"user": "md5", "vhost": "shop/é", "exchange": "topic", "write": "^new", "read": ""}],
        "global_parameters": [{"name": "owner", "value": {"team": "billing"}}],
        "parameters": [
            {"vhost": "shop/é", "component": "vhost-limits", "name": "limits", "value": {"max-connections": 5, "max-queues": 6}},
            {"vhost": "shop/é", "component": "operator_policy", "name": "cap",
                "value": {"pattern": "", "apply-to": "queues", "priority": 0, "definition": {"max-length": 9}}},
        ],
        "policies": policies.map(policy),
        "exchanges": exchanges.map(exchange),
        "queues": [{"vhost": "shop/é", "name": "jobs-123", "durable": true, "auto_delete": true,
            "arguments": {"x-queue-type": "classic", "x-max-priority": 3, "ours": [1.5, {"a": true}]}}],
        "bindings": bindings.map(binding),
    })
}

#[test]
fn folder_of_a_clean_stop() {
    let broker = open("stopped", &[]);
    assert_eq!(broker.connect().consume("keyed").take(2), ["ann-1 again", "bob again"]);
    assert_whole(broker);
}

#[test]
fn folder_of_a_crash() {
    assert_whole(open("crashed", &[]));
}

#[test]
fn folder_of_a_cluster_of_one() {
    let cluster = Cluster::plan();
    let broker = open("leader", &cluster.flags(1, &[1]).each_ref().map(String::as_str));
    wait_for(Some(200), || broker.api().try_get("cluster").map(|reply| reply.status));
    assert_whole(broker);
}

#[test]
fn folder_of_a_follower() {
    let mut broker = unpack("follower");
    run(&broker, &["cluster", "detach", "--yes"]);
    broker.start_again();
    assert_whole(broker);
}

fn unpack(name: &str) -> Process {
    let (mut broker, all) = (Process::start_with(Process::ALL_PROTOCOLS), tempfile::tempdir().unwrap());
    broker.kill();
    tar::Archive::new(GzDecoder::new(&include_bytes!("v1.tar.gz")[..])).unpack(&all).unwrap();
    fs::remove_dir_all(broker.data_dir())
        .and_then(|()| fs::rename(all.path().join(name), broker.data_dir()))
        .unwrap();
    broker
}

fn open(name: &str, flags: &[&str]) -> Process {
    let mut broker = unpack(name);
    run(&broker, &["check"]);
    broker.start_again_with(&[Process::ALL_PROTOCOLS, flags].concat());
    broker
}

fn run(broker: &Process, command: &[&str]) {
    let output = hutchmq().args(command).arg("--data-dir").arg(broker.data_dir()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

fn assert_whole(mut broker: Process) {
    assert_definitions(&broker);
    assert_queues(&broker);
    assert_jobs(&broker);
    assert_streams(&broker);
    assert_mqtt(&broker);

    // A deletion must find what an earlier release has stored.
    let api = broker.api();
    for path in
        ["vhosts/shop%2F%C3%A9/deletion/protection", "vhosts/shop%2F%C3%A9", "vhosts/%2F", "users/md5"]
    {
        assert_eq!(api.delete(path).status, 204, "{path}");
    }
    broker.restart();
    wait_for(Some(200), || broker.api().try_get("users/guest").map(|reply| reply.status));
    for path in ["vhosts", "queues", "exchanges", "bindings", "policies", "permissions"] {
        assert_eq!(broker.api().get(path).json, json!([]), "{path}");
    }
    broker.stop();
    run(&broker, &["check"]);
}

/// A later release may show more fields.
fn includes(found: &Value, wanted: &Value) -> bool {
    let fields = wanted.as_object();
    fields.map_or(found == wanted, |fields| fields.iter().all(|(key, value)| includes(&found[key], value)))
}

fn assert_definitions(broker: &Process) {
    let mut api = broker.api();
    let export = api.get("definitions").json;
    for (section, entries) in definitions().as_object().unwrap() {
        for entry in entries.as_array().unwrap() {
            let is_it = |found| includes(found, entry);
            assert!(export[section].as_array().unwrap().iter().any(is_it), "{entry} in {}", export[section]);
        }
    }
    assert_eq!(api.delete("vhosts/shop%2F%C3%A9").status, 412);
    for path in ["queues/%2F/deleted", "vhosts/gone", "global-parameters/gone"] {
        assert_eq!(api.get(path).status, 404, "{path}");
    }
    for login in ["sha256:pässword", "sha512:pässword", "md5:pässword", "argon2:pässword"] {
        api.login = Some(login);
        assert_eq!(api.get("whoami").status, 200, "{login}");
    }
}

/// All messages of `queues/%2F/NAME`, or of `exchanges/%2F/NAME`.
fn peek_at(broker: &Process, path: &str) -> Vec<Value> {
    let (mut messages, mut body) = (Vec::new(), json!({"count": 1000}));
    loop {
        let page = broker.api().post(&format!("{path}/messages/peek"), body.clone()).json;
        messages.extend(page["messages"].as_array().unwrap().iter().cloned());
        if page["cursor"].is_null() {
            return messages;
        }
        body["cursor"] = page["cursor"].clone();
    }
}

fn peek(broker: &Process, queue: &str, field: &str) -> Value {
    peek_at(broker, &format!("queues/%2F/{queue}")).iter().map(|message| message[field].clone()).collect()
}

/// Whether a wait that began as the folders were written may be over.
fn may_have_passed(days: u64) -> bool {
    SystemTime::now() > UNIX_EPOCH + WRITTEN + Duration::from_hours(24 * days)
}

fn assert_queues(broker: &Process) {
    let plain = (0..300).filter(|number| ![0, 1, 3].contains(number)).map(|number| format!("{number:500}"));
    assert_eq!(peek(broker, "plain", "payload"), Value::from_iter(plain.chain([large()])));
    assert_eq!(peek(broker, "ranked", "payload"), json!(["high", large(), "low"]));
    assert_eq!(peek(broker, "thinned", "payload"), json!(["lasting"]));
    assert_eq!(peek(broker, "purged", "payload"), json!(["after"]));
    assert_eq!(peek(broker, "quorum", "attempts"), json!([2, 0]));

    let [full] = &peek_at(broker, "queues/%2F/copied")[..] else { panic!("not one message") };
    assert_fields(
        full,
        json!({"exchange": "amq.direct", "routing_key": "nowhere", "payload": "é", "persistent": true}),
    );
    let properties = json!({"content_type": "text/plain", "correlation_id": "c", "message_id": "m", "timestamp": 1234,
        "headers": {"CC": ["copied"], "nested": {"list": [1, "two", true]}}});
    assert_fields(&full["properties"], properties);

    let dead = peek_at(broker, "queues/%2F/dead");
    let reason =
        |letter: &Value| json!([letter["payload"], letter["properties"]["headers"]["x-death"][0]["reason"]]);
    assert_eq!(
        Value::from_iter(dead[..2].iter().map(reason)),
        json!([["rejected", "rejected"], ["brief", "expired"]])
    );
    assert!(dead.iter().all(|letter| letter["dead_letter"] == true));
    assert!(may_have_passed(3650) || peek(broker, "dying", "payload") == json!(["lasting"]));

    let client = broker.connect();
    client.declare_exchange("missing", "fanout");
    client.declare("released");
    client.bind("missing", "released", "");
    let mut released = client.consume("released");
    let reasons = [(); 2].map(|()| headers(&released.receive())["x-first-death-reason"].clone());
    assert_eq!(reasons, ["rejected", "delivery_limit"]);
}

fn assert_jobs(broker: &Process) {
    assert_eq!(peek(broker, "scheduled", "payload"), json!(["due", "far off"]));
    assert_eq!(peek(broker, "scheduled", "due"), json!([null, FAR_OFF]));
    assert_eq!(peek(broker, "keyed", "payload"), json!(["ann-1", "ann-2", "bob"]));
    assert_eq!(peek(broker, "moved", "payload"), json!(["moved"]));
    assert_eq!(peek(broker, "retried", "attempts"), json!([1]));
    assert!(may_have_passed(3650) || peek(broker, "retried", "state") == json!(["retrying"]));
    assert!(may_have_passed(3650) || peek(broker, "waiting", "state") == json!(["scheduled"]));
    let (held, routed) =
        (|| peek_at(broker, "exchanges/%2F/later").len(), || broker.connect().ready("delayed"));
    wait_for(true, || held() == 1 || may_have_passed(49) && routed() == 1);

    let changed = broker.api().get("queues/%2F/changed").json;
    assert_eq!([&changed["paused"], &changed["arguments"]["x-max-length"]], [&json!(true), &json!(7)]);
    let client = broker.connect();
    client.declare_with("changed", table! { "x-max-length": 1 });
    ["seen", "new"]
        .into_iter()
        .for_each(|id| client.send_with("unique", id, persistent().with_message_id(id.into())));
    assert!(may_have_passed(3650) || client.drain("unique") == ["new"]);
    assert!(!client.offer_with(
        "once",
        "",
        persistent().with_headers(table! { "x-deduplication-header": "job" })
    ));
}

/// The next so many messages, each as its partition, its offset and its body.
fn read(client: &Client, stream: &str, arguments: Value, count: usize) -> Vec<String> {
    let mut consumer = client.consume_with(stream, crate::support::from_json(&arguments));
    let mut next = || {
        let delivery = consumer.receive();
        let (headers, body) = (headers(&delivery), label(&delivery).replace(" again", ""));
        format!("{} {} {}", headers["x-stream-partition"], headers["x-stream-offset"], body.trim())
    };
    (0..count).map(|_| next()).collect()
}

fn assert_streams(broker: &Process) {
    let (client, first) = (broker.connect(), || json!({"x-stream-offset": "first"}));
    client.prefetch(100);
    let second = json!({"x-stream-offset": "first", "x-stream-partition": 1});
    assert_eq!(read(&client, "log", second, 2), ["1 0 e", "1 1 f"]);
    let group = |name| json!({"x-consumer-group": name, "x-stream-partition": 0});
    assert_eq!(read(&client, "log", group("reading"), 2), ["0 1 b", "0 3 d"]);
    assert_eq!(read(&client, "log", group("reset"), 1), ["0 2 c"]);
    assert_eq!(broker.api().get("groups/%2F/log/deleted").status, 404);
    assert_eq!(
        read(&client, "trimmed", first(), 8),
        Vec::from_iter((32..40).map(|at| format!("0 {at} {at}")))
    );
    assert_eq!(read(&client, "migrated", first(), 1), ["0 700 copy"]);
    assert_eq!(broker.api().get("streams/%2F/migrated").json["partitions"][0]["copied_offset"], 701);
    assert!(may_have_passed(3650) || read(&client, "buried", json!({"x-stream-offset": 1}), 1) == ["0 1 "]);
    wait_for(2, || client.ready("compacted"));
    assert_eq!(read(&client, "compacted", first(), 2), ["0 2 a2", "0 4 c"]);
}

fn assert_mqtt(broker: &Process) {
    let mut reader = Mqtt::open(broker.mqtt(), clean("reader"));
    reader.ask_for(&["kept/#"], options(0), 0);
    assert_eq!(reader.take(2), ["kept/a.b 1 q0 retained", "kept/c 2 q0 retained"]);
    broker.connect().wait_for_ready("wills", 1);
    assert_eq!(peek(broker, "wills", "payload"), json!(["last words"]));

    let mut device = Mqtt::open(broker.mqtt(), lasting("device"));
    assert!(device.connack.session_present);
    assert_eq!(device.answer(), "PUBREL #1");
    let mut unfinished = [(); 2].map(|()| device.receive()).map(|(publish, id)| (id, summary(&publish)));
    unfinished.sort();
    assert_eq!(unfinished, [(2, "to/device own q2 dup".into()), (3, "work shared q2 dup".into())]);
    assert_eq!(device.offer(Publish { dup: true, ..message("up", 2, "once") }), "PUBREC 0");
    device.step(PUBREL, 1);
    assert_eq!(device.answer(), "PUBCOMP #1 0");
    assert_eq!(peek(broker, "uplink", "payload"), json!(["once"]));
    reader.publish("to/device", 1, "new");
    assert_eq!(device.accept().properties.unwrap().subscription_ids, [7.try_into().unwrap()]);
    assert_eq!(device.unsubscribe("$share/crew/work"), "UNSUBACK 0");
}
