//! Permissions, topic permissions and limits, on new connections and on open ones.

use serde_json::{Value, json};

use crate::support::methods::*;
use crate::support::{Broker, Endpoints, NO_PROPERTIES, Raw, table, wait_for};

const PUBLISH: (u16, u16) = (60, 40);

#[track_caller]
fn put(broker: &Endpoints, path: &str, body: Value) {
    let reply = broker.api().put(path, body);
    assert!([201, 204].contains(&reply.status), "{reply:?}");
}

fn permit(broker: &Endpoints, configure: &str, write: &str, read: &str) {
    put(broker, "permissions/v/ann", json!({"configure": configure, "write": write, "read": read}));
}

/// Has the vhost `v`, in which the user `ann` may do anything.
fn start() -> Broker {
    let broker = Broker::start();
    put(&broker, "vhosts/v", json!({}));
    put(&broker, "users/ann", json!({"password": "secret", "tags": ""}));
    permit(&broker, ".*", ".*", ".*");
    broker
}

fn log_in(broker: &Endpoints) -> Raw {
    let mut raw = broker.dial();
    raw.greet();
    let offer: connection::Tune = raw.call(start_ok("PLAIN", b"\0ann\0secret"));
    raw.send(connection::TuneOk { channel_max: offer.channel_max, frame_max: offer.frame_max, heartbeat: 0 });
    raw
}

fn enter(broker: &Endpoints) -> Raw {
    let mut raw = log_in(broker);
    raw.call::<connection::OpenOk>(open("v"));
    raw.open_channel(1);
    raw
}

fn refused(right: &str, what: &str) -> String {
    format!("ACCESS_REFUSED - {right} access to {what} in vhost 'v' refused for user 'ann'")
}

#[test]
fn each_method_needs_its_own_rights_whether_or_not_its_object_exists() {
    let broker = start();
    permit(&broker, "c", "w", "r");
    let mut raw = enter(&broker);
    let dead_lettering = |queue, to| declare_with(queue, table! { "x-dead-letter-exchange": to });
    let alternating = |name, to| exchange::Declare {
        arguments: table! { "alternate-exchange": to },
        ..declare_exchange(name, "direct")
    };

    raw.assert_closes_channel(declare("wr"), 403, &refused("configure", "queue 'wr'"));
    raw.assert_closes_channel(delete("wr"), 403, &refused("configure", "queue 'wr'"));
    raw.assert_closes_channel(declare_exchange("wr", "direct"), 403, &refused("configure", "exchange 'wr'"));
    raw.assert_closes_channel(delete_exchange("wr"), 403, &refused("configure", "exchange 'wr'"));
    raw.assert_closes_channel(bind("r", "cr", ""), 403, &refused("write", "queue 'cr'"));
    raw.assert_closes_channel(unbind("cw", "w", ""), 403, &refused("read", "exchange 'cw'"));
    raw.assert_closes_channel(consume("cw", "tag"), 403, &refused("read", "queue 'cw'"));
    raw.assert_closes_channel(get("cw"), 403, &refused("read", "queue 'cw'"));
    raw.assert_closes_channel(purge("cw"), 403, &refused("read", "queue 'cw'"));
    raw.assert_closes_channel(dead_lettering("cw", "w"), 403, &refused("read", "queue 'cw'"));
    raw.assert_closes_channel(dead_lettering("cr", ""), 403, &refused("write", "exchange 'amq.default'"));
    raw.assert_closes_channel(alternating("cr", "r"), 403, &refused("write", "exchange 'r'"));
    raw.publish(publish("cr", ""), NO_PROPERTIES, b"");
    raw.expect_channel_error(403, &refused("write", "exchange 'cr'"), PUBLISH);

    raw.call::<exchange::DeclareOk>(alternating("cwr", "w"));
    raw.call::<queue::DeclareOk>(dead_lettering("cwr", "w"));
    raw.call::<queue::BindOk>(bind("cwr", "cwr", ""));
    raw.publish(publish("cwr", ""), NO_PROPERTIES, b"");
    raw.hold("cwr");

    permit(&broker, "", "", "");
    raw.call::<queue::DeclareOk>(look_up("cwr"));
    raw.call::<basic::ConsumeOk>(basic::Consume {
        no_ack: true,
        ..consume("amq.rabbitmq.reply-to", "replies")
    });
    raw.publish(publish("cwr", ""), NO_PROPERTIES, b"");
    raw.expect_channel_error(403, &refused("write", "exchange 'cwr'"), PUBLISH);
}

#[test]
fn topic_permission_covers_routing_keys_copies_and_bindings_of_topic_exchanges_only() {
    let broker = start();
    for exchange in ["amq.topic", "amq.direct"] {
        let patterns = json!({"exchange": exchange, "write": "^{username}\\.", "read": "^{vhost}\\."});
        put(&broker, "topic-permissions/v/ann", patterns);
    }
    let mut raw = enter(&broker);
    raw.call::<queue::DeclareOk>(declare("q"));
    let topic = |key| format!("topic '{key}' in exchange 'amq.topic'");

    raw.assert_closes_channel(bind("amq.topic", "q", "#"), 403, &refused("read", &topic("#")));
    raw.call::<queue::BindOk>(bind("amq.topic", "q", "v.#"));
    raw.call::<queue::BindOk>(bind("amq.direct", "q", "bob.1"));
    raw.publish(publish("amq.direct", "bob.1"), NO_PROPERTIES, b"");
    raw.publish(publish("amq.topic", "ann.1"), NO_PROPERTIES, b"");
    raw.publish(publish("amq.topic", "bob.1"), NO_PROPERTIES, b"");
    raw.expect_channel_error(403, &refused("write", &topic("bob.1")), PUBLISH);

    let copied = lapin::BasicProperties::default().with_headers(table! { "BCC": ["v.1"] });
    raw.publish(publish("amq.topic", "ann.1"), &crate::support::encoded(&copied), b"");
    raw.expect_channel_error(403, &refused("write", &topic("v.1")), PUBLISH);
    assert_eq!(raw.call::<queue::DeclareOk>(look_up("q")).message_count, 1);
}

#[test]
fn consumer_that_may_no_longer_read_loses_its_channel_and_its_messages_are_requeued() {
    let broker = start();
    let mut raw = enter(&broker);
    raw.call::<queue::DeclareOk>(declare("q"));
    raw.call::<basic::ConsumeOk>(consume("q", "tag"));
    raw.publish(publish("", "q"), NO_PROPERTIES, b"kept");
    raw.delivery();

    permit(&broker, ".*", ".*", "^other");
    raw.expect_channel_error(403, &refused("read", "queue 'q'"), (0, 0));
    assert_eq!(raw.call::<queue::DeclareOk>(look_up("q")).message_count, 1);
}

#[test]
fn transaction_with_a_publish_that_is_no_longer_allowed_loses_its_channel() {
    let broker = start();
    let mut raw = enter(&broker);
    raw.call::<queue::DeclareOk>(declare("q"));
    raw.call::<tx::SelectOk>(tx::Select {});
    raw.publish(publish("", "q"), NO_PROPERTIES, b"");
    raw.call::<queue::DeclareOk>(look_up("q"));

    permit(&broker, ".*", "^other", ".*");
    raw.expect_channel_error(403, &refused("write", "exchange 'amq.default'"), (0, 0));
    assert_eq!(raw.call::<queue::DeclareOk>(look_up("q")).message_count, 0);
}

#[test]
fn empty_topic_pattern_allows_not_even_the_empty_key() {
    let broker = start();
    put(&broker, "topic-permissions/v/ann", json!({"exchange": "amq.topic", "write": "", "read": ".*"}));
    let mut raw = enter(&broker);
    raw.publish(publish("amq.topic", ""), NO_PROPERTIES, b"");
    raw.expect_channel_error(403, &refused("write", "topic '' in exchange 'amq.topic'"), PUBLISH);
}

#[test]
fn connection_goes_with_its_user_its_permission_or_its_vhost() {
    for (path, reason) in [
        ("users/ann", "user 'ann' is deleted"),
        ("permissions/v/ann", "access to vhost 'v' refused for user 'ann'"),
        ("vhosts/v", "vhost 'v' is deleted"),
    ] {
        let broker = start();
        let (mut raw, bystander) = (enter(&broker), broker.connect());
        raw.call::<queue::DeclareOk>(queue::Declare { exclusive: true, ..declare("own") });
        raw.call::<basic::ConsumeOk>(consume("own", "tag"));

        assert_eq!(broker.api().delete(path).status, 204);
        raw.expect_connection_error(320, &format!("CONNECTION_FORCED - {reason}"), (0, 0));
        bystander.declare("still-served");
        wait_for(1, || broker.api().get("queues").json.as_array().unwrap().len());
    }
}

#[test]
fn user_that_is_made_again_has_none_of_its_old_permissions() {
    let broker = start();
    broker.api().delete("users/ann");
    put(&broker, "users/ann", json!({"password": "secret", "tags": ""}));
    log_in(&broker).assert_closes_connection(
        open("v"),
        530,
        "NOT_ALLOWED - access to vhost 'v' refused for user 'ann'",
    );
}

#[test]
fn connection_limits_count_what_is_open() {
    for (path, reason) in [
        (
            "vhost-limits/v/max-connections",
            "access to vhost 'v' refused for user 'ann': connection limit (1) is reached",
        ),
        (
            "user-limits/ann/max-connections",
            "connection refused for user 'ann': user connection limit (1) is reached",
        ),
    ] {
        let broker = start();
        put(&broker, path, json!({"value": 1}));
        let mut first = enter(&broker);
        log_in(&broker).assert_closes_connection(open("v"), 530, &format!("NOT_ALLOWED - {reason}"));
        first.call::<connection::CloseOk>(connection::Close::default());
        let _second = enter(&broker);
        put(&broker, path, json!({"value": -1}));
        enter(&broker);
    }
}

#[test]
fn channel_limit_is_for_all_of_a_users_connections() {
    let broker = start();
    put(&broker, "user-limits/ann/max-channels", json!({"value": 2}));
    let (mut first, mut second) = (enter(&broker), enter(&broker));
    first.call::<channel::CloseOk>(channel::Close::default());
    second.open_channel(2);
    let reason = "NOT_ALLOWED - number of channels opened for user 'ann' has reached the maximum allowed user limit of (2)";
    first.send(channel::Open {});
    first.expect_connection_error(530, reason, (0, 0));
}

#[test]
fn queue_limit_refuses_only_new_queues() {
    let broker = start();
    put(&broker, "vhost-limits/v/max-queues", json!({"value": 1}));
    let mut raw = enter(&broker);
    raw.call::<queue::DeclareOk>(declare("a"));
    let reason = "PRECONDITION_FAILED - cannot declare queue 'b': queue limit in vhost 'v' (1) is reached";
    raw.assert_closes_channel(declare("b"), 406, reason);
    raw.call::<queue::DeclareOk>(declare("a"));
    raw.call::<basic::ConsumeOk>(basic::Consume {
        no_ack: true,
        ..consume("amq.rabbitmq.reply-to", "replies")
    });
    raw.call::<queue::DeleteOk>(delete("a"));
    raw.call::<queue::DeclareOk>(declare("b"));
}
