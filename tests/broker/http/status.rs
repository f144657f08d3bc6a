//! The overview, connections, channels, consumers and health checks.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{add_user, assert_fields};
use crate::support::methods::connection;
use crate::support::{Broker, Client, wait_for};

fn escaped(name: &Value) -> String {
    utf8_percent_encode(name.as_str().unwrap(), NON_ALPHANUMERIC).to_string()
}

#[test]
fn one_flow_is_counted_alike_everywhere() {
    let broker = Broker::start();
    let (api, client) = (broker.api(), broker.connect());
    client.declare("jobs");
    client.send("jobs", 0..5);
    client.prefetch(2);
    let _consumer = client.consume("jobs");
    wait_for(json!(2), || api.get("queues/%2F/jobs").json["messages_unacknowledged"].take());

    let overview = api.get("overview").json;
    let channel = api.get(&format!("channels/{}", escaped(&api.get("channels").json[0]["name"]))).json;
    let (vhost, queue) = (api.get("vhosts").json[0].take(), api.get("queues/%2F/jobs").json);
    for counted in [&overview, &vhost, &queue, &channel] {
        assert_fields(&counted["message_stats"], json!({ "publish": 5, "deliver_get": 2, "ack": 0 }));
    }
    for counted in [&overview["queue_totals"], &vhost, &queue] {
        assert_fields(counted, json!({ "messages": 5, "messages_ready": 3, "messages_unacknowledged": 2 }));
    }
    assert_fields(
        &overview["object_totals"],
        json!({ "connections": 1, "channels": 1, "consumers": 1, "queues": 1 }),
    );
    assert_eq!(api.get("exchanges/%2F/amq.default").json["message_stats"]["publish_in"], 5);
    assert!(queue["oldest_message_age_seconds"].is_number());

    assert_fields(&channel, json!({ "prefetch_count": 2, "consumer_count": 1, "confirm": true }));
    let consumers = api.get("consumers/%2F").json;
    assert_eq!([&queue["consumer_details"], &channel["consumer_details"]], [&consumers; 2]);
    assert_eq!(consumers[0]["channel_details"]["name"], channel["name"]);
}

#[test]
fn connection_is_closed_by_name_with_a_reason() {
    let broker = Broker::start();
    let (mut api, mut client, _bystander) = (broker.api(), broker.raw(), broker.raw());
    let path =
        format!("connections/{}", escaped(&format!("{} -> {}", client.local_address(), broker.amqp).into()));
    assert_fields(
        &api.get(&path).json,
        json!({ "user": "guest", "vhost": "/", "state": "running", "channels": 1, "port": broker.amqp.port() }),
    );
    api.headers.push(("x-reason", "maintenance".into()));
    assert_eq!(api.delete(&path).status, 204);

    let close: connection::Close = client.expect();
    assert_eq!((close.reply_code, close.reply_text.as_str()), (320, "CONNECTION_FORCED - maintenance"));
    assert_eq!(api.get(&path).status, 404);
    assert_eq!(api.get("connections").json.as_array().unwrap().len(), 1);
}

#[test]
fn user_sees_and_closes_their_own_connections() {
    let broker = Broker::start();
    let (api, mut ada, _guest) = (broker.api(), broker.api(), broker.raw());
    add_user(&api, "ada", "management");
    ada.login = Some("ada:secret");
    let _clients = [(); 2].map(|()| Client::connect(&format!("amqp://ada:secret@{}/%2f", broker.amqp)));
    assert_eq!(ada.get("connections?columns=user").json, json!([{ "user": "ada" }, { "user": "ada" }]));
    assert_eq!(ada.delete("connections/username/ada").status, 204);
    assert_eq!(api.get("connections?columns=user").json, json!([{ "user": "guest" }]));
}

#[test]
fn health_checks_fail_with_503_for_what_is_missing_or_full() {
    let broker = Broker::with_limits(&[("max_connections", "1")]);
    let api = broker.api();
    let check = |name: &str| api.get(&format!("health/checks/{name}"));
    assert_eq!(check("ready-to-serve-clients").json, json!({ "status": "ok" }));
    let _client = broker.raw();
    assert_eq!([check("ready-to-serve-clients").status, check("is-in-service").status], [503, 200]);

    assert_eq!([check("port-listener/1").status, check("port-listener/x").status], [503, 400]);
    assert_fields(
        &check("protocol-listener/AMQP091,mqtt").json,
        json!({ "status": "failed", "missing": ["mqtt"] }),
    );
    assert_eq!(api.get("aliveness-test/elsewhere").status, 404);
}

#[test]
fn alarm_shows_in_the_overview_and_the_checks_and_refuses_a_publish() {
    let broker = Broker::with_limits(&[("min_free_disk", "1000 TiB")]);
    let api = broker.api();
    wait_for(json!(["disk"]), || api.get("overview").json["alarms"].take());
    assert_eq!(api.get("nodes").json[0]["disk_free_alarm"], true);
    let check = api.get("health/checks/alarms");
    assert_eq!((check.status, &check.json["alarms"][0]["resource"]), (503, &json!("disk")));
    let message = json!({ "routing_key": "", "payload": "", "payload_encoding": "string" });
    assert_eq!(api.post("exchanges/%2F/amq.fanout/publish", message).status, 503);
}
