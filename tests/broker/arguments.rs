//! Which queue arguments are accepted, and in what forms.

use lapin::types::AMQPValue;
use serde_json::json;

use crate::support::methods::*;
use crate::support::{Broker, table};

#[test]
fn tuning_arguments_are_accepted() {
    let broker = Broker::start();
    let client = broker.connect();
    for (kind, name, value) in [
        ("classic", "x-queue-mode", json!("lazy")),
        ("classic", "x-queue-version", json!(2)),
        ("classic", "x-queue-master-locator", json!("min-masters")),
        ("quorum", "x-queue-leader-locator", json!("balanced")),
        ("quorum", "x-quorum-initial-group-size", json!(3)),
        ("quorum", "x-max-in-memory-length", json!(0)),
    ] {
        client.declare_with(name, table! { "x-queue-type": kind, name: value });
        client.send(name, ["a", "b"]);
        assert_eq!(client.drain(name), ["a", "b"], "{name}");
    }
}

#[test]
fn number_may_be_of_any_integer_type() {
    use AMQPValue::*;
    let broker = Broker::start();
    let client = broker.connect();
    for two in [
        ShortShortInt(2),
        ShortShortUInt(2),
        ShortInt(2),
        ShortUInt(2),
        LongInt(2),
        LongUInt(2),
        LongLongInt(2),
    ] {
        let (queue, mut arguments) = (format!("{two:?}"), table! {});
        arguments.insert("x-max-length".into(), two);
        client.declare_with(&queue, arguments);
        client.declare_with(&queue, table! { "x-max-length": 2 });

        client.send(&queue, ["a", "b", "c"]);
        assert_eq!(client.drain(&queue), ["b", "c"], "{queue}");
    }
}

#[test]
fn value_that_makes_no_sense_is_refused() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    for (kind, name, value, reason) in [
        ("classic", "x-expires", json!(0), "{value_zero,0}"),
        ("classic", "x-max-length", json!(-1), "{value_negative,-1}"),
        ("classic", "x-max-length-bytes", json!("1k"), "\"expected integer, got longstr\""),
        ("classic", "x-overflow", json!("drop-tail"), "invalid_overflow"),
        ("classic", "x-single-active-consumer", json!(1), "{unacceptable_type,long}"),
        ("classic", "x-queue-mode", json!("eager"), "\"unsupported queue mode 'eager'\""),
        ("classic", "x-queue-leader-locator", json!("nearest"), "invalid_queue_locator_arg"),
        ("quorum", "x-quorum-initial-group-size", json!(0), "{value_zero,0}"),
        ("quorum", "x-dead-letter-strategy", json!("twice"), "invalid_dlx_strategy"),
        // RabbitMQ accepts this one.
        ("classic", "x-consumer-timeout", json!(0), "{value_zero,0}"),
    ] {
        let text =
            format!("PRECONDITION_FAILED - invalid arg '{name}' for queue 'jobs' in vhost '/': {reason}");
        raw.assert_closes_channel(
            declare_with("jobs", table! { "x-queue-type": kind, name: value }),
            406,
            &text,
        );
    }
}

#[test]
fn argument_of_another_queue_type_is_refused() {
    let broker = Broker::start();
    let mut raw = broker.raw();
    for (kind, name, value) in [
        ("quorum", "x-max-priority", json!(9)),
        ("quorum", "x-queue-mode", json!("lazy")),
        ("classic", "x-quorum-initial-group-size", json!(3)),
        ("classic", "x-dead-letter-strategy", json!("at-least-once")),
        ("classic", "x-max-age", json!("1D")),
    ] {
        let text = format!(
            "PRECONDITION_FAILED - invalid arg '{name}' for queue 'jobs' in vhost '/' of queue type rabbit_{kind}_queue"
        );
        raw.assert_closes_channel(
            declare_with("jobs", table! { "x-queue-type": kind, name: value }),
            406,
            &text,
        );
    }
}
