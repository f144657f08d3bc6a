//! How long a delivery may stay unsettled: `x-consumer-timeout` and `serve --consumer-timeout`.

use lapin::types::FieldTable;

use crate::support::methods::*;
use crate::support::{Broker, Endpoints, Process, Raw, table};

const HOUR: u32 = 3_600_000;

fn with_one_job(broker: &Endpoints, arguments: FieldTable) -> Raw {
    let client = broker.connect();
    client.declare_with("jobs", arguments);
    client.send("jobs", ["slow"]);
    broker.raw()
}

fn receive(raw: &mut Raw, arguments: FieldTable) {
    raw.call::<basic::ConsumeOk>(basic::Consume { arguments, ..consume("jobs", "worker") });
    raw.delivery();
}

/// The channel closes, the connection stays, and the message is back.
#[track_caller]
fn assert_times_out(broker: &Endpoints, raw: &mut Raw, milliseconds: u32) {
    let text = format!(
        "PRECONDITION_FAILED - delivery acknowledgement on channel 1 timed out. Timeout value used: \
         {milliseconds} ms. This timeout value can be configured, see consumers doc guide to learn more"
    );
    raw.expect_channel_error(406, &text, (0, 0));
    assert_eq!(broker.connect().drain("jobs"), ["slow again"]);
}

#[test]
fn consumers_timeout_comes_before_the_queues_and_that_before_the_brokers() {
    let timeout = |milliseconds: u32| table! { "x-consumer-timeout": milliseconds };
    let broker = Process::start_with(&["--consumer-timeout", "50ms"]);
    for (of_queue, of_consumer, expected) in [
        (table! {}, table! {}, 50),
        (timeout(60), table! {}, 60),
        (timeout(60), timeout(70), 70),
        (timeout(HOUR), timeout(40), 40),
    ] {
        let mut raw = with_one_job(&broker, of_queue);
        receive(&mut raw, of_consumer);
        assert_times_out(&broker, &mut raw, expected);
        broker.connect().delete("jobs");
    }
}

#[test]
fn get_has_the_queues_timeout_or_else_the_brokers() {
    let broker = Process::start_with(&["--consumer-timeout", "50ms"]);
    for (arguments, expected) in [(table! {}, 50), (table! { "x-consumer-timeout": 60 }, 60)] {
        let mut raw = with_one_job(&broker, arguments);
        raw.hold("jobs");
        assert_times_out(&broker, &mut raw, expected);
        broker.connect().delete("jobs");
    }
}

#[test]
fn cancel_does_not_stop_the_clock() {
    let broker = Broker::start();
    let mut raw = with_one_job(&broker, table! { "x-consumer-timeout": 200 });
    receive(&mut raw, table! {});

    raw.send(basic::Cancel { consumer_tag: "worker".into(), nowait: true });
    assert_times_out(&broker, &mut raw, 200);
}
