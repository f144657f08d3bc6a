//! From the protocol header to `connection.open-ok`.

use crate::support::methods::*;
use crate::support::{Broker, Raw, to_json};

const LOGIN_REFUSED: &str = "ACCESS_REFUSED - Login was refused using authentication mechanism PLAIN. \
                             For details see the broker logfile.";

fn tune_ok(channel_max: u16, frame_max: u32) -> connection::TuneOk {
    connection::TuneOk { channel_max, frame_max, heartbeat: 0 }
}

fn logged_in(broker: &Broker) -> Raw {
    let mut raw = broker.dial();
    raw.log_in();
    raw
}

#[test]
fn greeting_offers_both_mechanisms_and_the_extensions() {
    let broker = Broker::start();
    let start = broker.dial().greet();

    assert_eq!((start.version_major, start.version_minor), (0, 9));
    assert_eq!(start.locales.to_string(), "en_US");
    for mechanism in ["PLAIN", "AMQPLAIN"] {
        assert!(start.mechanisms.to_string().split(' ').any(|offered| offered == mechanism), "{mechanism}");
    }
    let capabilities = &to_json(&start.server_properties)["capabilities"];
    for name in [
        "publisher_confirms",
        "basic.nack",
        "consumer_cancel_notify",
        "authentication_failure_close",
        "per_consumer_qos",
        "consumer_priorities",
        "direct_reply_to",
        "exchange_exchange_bindings",
    ] {
        assert_eq!(capabilities[name], true, "{name}");
    }
}

#[test]
fn greeting_names_hutchmq_and_the_rabbitmq_release_that_it_follows() {
    let broker = Broker::start();
    let properties = to_json(&broker.dial().greet().server_properties);

    for (name, value) in [
        ("product", "HutchMQ"),
        ("version", "4.2.0"),
        ("hutchmq_version", env!("CARGO_PKG_VERSION")),
        ("platform", "Rust"),
        ("cluster_name", &format!("hutchmq@{}", rustix::system::uname().nodename().to_string_lossy())),
    ] {
        assert_eq!(properties[name], value, "{name}");
    }
}

#[test]
fn other_protocols_are_told_ours_and_dropped() {
    let broker = Broker::start();
    for header in [&b"AMQP\0\0\x09\x02"[..], b"GET / HT"] {
        let mut raw = broker.dial();
        raw.write(header);
        assert_eq!(raw.read_to_end(), b"AMQP\0\0\x09\x01");
    }
}

#[test]
fn plain_login_is_offered_the_limits() {
    let broker = Broker::start();
    let offer = broker.dial().log_in();
    assert_eq!(offer, connection::Tune { channel_max: 2047, frame_max: 131_072, heartbeat: 60 });
}

#[test]
fn amqplain_checks_the_password() {
    let broker = Broker::start();
    let (mut right, mut wrong) = (broker.dial(), broker.dial());

    right.greet();
    right.call::<connection::Tune>(start_ok(
        "AMQPLAIN",
        b"\x05LOGINS\0\0\0\x05guest\x08PASSWORDS\0\0\0\x05guest",
    ));
    right.send(tune_ok(2047, 131_072));
    right.call::<connection::OpenOk>(open("/"));

    wrong.greet();
    wrong.send(start_ok("AMQPLAIN", b"\x05LOGINS\0\0\0\x05guest\x08PASSWORDS\0\0\0\x05wrong"));
    wrong.expect_connection_error(403, &LOGIN_REFUSED.replace("PLAIN", "AMQPLAIN"), (0, 0));
}

#[test]
fn wrong_password_and_unknown_user_get_the_same_refusal() {
    let broker = Broker::start();
    for response in ["\0guest\0wrong", "\0guest\0", "\0nobody\0guest"] {
        let mut raw = broker.dial();
        raw.greet();
        raw.send(start_ok("PLAIN", response.as_bytes()));
        raw.expect_connection_error(403, LOGIN_REFUSED, (0, 0));
    }
}

#[test]
fn unknown_vhost_is_refused() {
    let broker = Broker::start();
    let mut raw = logged_in(&broker);
    raw.send(tune_ok(2047, 131_072));
    raw.assert_closes_connection(open("elsewhere"), 530, "NOT_ALLOWED - vhost elsewhere not found");
}

#[test]
fn tuning_outside_the_offer_is_refused_with_the_limit() {
    let broker = Broker::start();
    for (tuning, limit) in
        [(tune_ok(2047, 4095), "4096"), (tune_ok(2047, 131_073), "131072"), (tune_ok(2048, 131_072), "2047")]
    {
        let close: connection::Close = logged_in(&broker).call(tuning);
        assert!(close.reply_code == 530 && close.reply_text.as_str().contains(limit), "{close:?}");
    }
}

#[test]
fn negotiated_channel_max_is_enforced() {
    let broker = Broker::start();
    let mut raw = logged_in(&broker);
    raw.send(tune_ok(2, 131_072));
    raw.call::<connection::OpenOk>(open("/"));
    raw.open_channel(1);
    raw.open_channel(2);

    raw.send_on(3, channel::Open {});
    let text = "NOT_ALLOWED - number of channels opened (2) has reached the negotiated channel_max (2)";
    raw.expect_connection_error(530, text, (0, 0));
}

#[test]
fn login_cannot_be_skipped() {
    let broker = Broker::start();
    let mut raw = broker.dial();
    raw.greet();
    raw.send(open("/"));

    let open_ok = [0, 10, 0, 41];
    assert!(!raw.read_to_end().windows(4).any(|bytes| bytes == open_ok));
}
