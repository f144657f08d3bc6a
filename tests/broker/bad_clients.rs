//! Clients that stall, never read or ask for too much. Each costs only itself, and where memory is at stake
//! the broker runs under a cap that it would pass many times over if it took what it is offered.

use std::thread;

use lapin::types::{AMQPValue, FieldTable};

use crate::support::methods::*;
use crate::support::{
    BODY, Broker, Endpoints, HEARTBEAT, NO_PROPERTIES, Process, Raw, frame, header_frame, method_frame,
    wait_until,
};

const MIB: usize = 1 << 20;
const PART: usize = 64 << 10;

/// The cap counts address space, of which the allocator takes far more than it uses.
fn capped() -> Process {
    Process::start_capped(400, &["--max-memory", "128MiB", "--stall-timeout", "1h"])
}

#[track_caller]
fn assert_serves_others(broker: &Endpoints) {
    let client = broker.connect();
    client.declare("others");
    client.send("others", ["small"]);
    assert_eq!(client.drain("others"), ["small"]);
}

/// The frames of a publish to `jobs`, up to `sent` bytes of its body.
fn start_of_message(channel: u16, size: usize, sent: usize) -> Vec<u8> {
    let start = [method_frame(channel, publish("", "jobs")), header_frame(channel, size, NO_PROPERTIES)];
    [start.concat(), frame(BODY, channel, &[0; PART]).repeat(sent / PART)].concat()
}

#[test]
fn stalling_in_the_handshake_or_in_closing_ends_the_connection() {
    let broker = Broker::with_limits(&[("handshake_timeout", "2s")]);
    let stalled = [&b""[..], b"AMQ", b"AMQP\0\0\x09\x01", b"AMQP\0\0\x09\x01\x01\0\0\0\0\x01"].map(|sent| {
        let mut raw = broker.dial();
        raw.write(sent);
        (raw, sent)
    });
    for (mut raw, sent) in stalled {
        assert_eq!(raw.read_to_end().is_empty(), sent.len() < 8);
    }

    let broker = Broker::with_limits(&[("close_timeout", "100ms")]);
    let mut raw = broker.raw();
    assert_eq!(raw.call::<connection::Close>(channel::Open {}).reply_code, 504);
    assert_eq!(raw.read_to_end(), [0; 0]);
}

#[test]
fn stalling_in_a_frame_or_a_message_ends_the_connection_with_heartbeats_off_and_idling_does_not() {
    let broker = Broker::with_limits(&[("stall_timeout", "1s")]);
    let (mut idle, client) = (broker.raw(), broker.connect());
    client.declare("jobs");
    idle.publish(publish("", "nowhere"), NO_PROPERTIES, b"whole");
    let no_header = method_frame(1, publish("", "jobs"));
    let then_another_channel =
        [no_header.clone(), method_frame(2, publish("", "nowhere")), header_frame(2, 0, NO_PROPERTIES)];
    for half in [
        method_frame(1, declare("jobs"))[..9].to_vec(),
        no_header,
        then_another_channel.concat(),
        start_of_message(1, MIB, PART),
    ] {
        client.send("jobs", ["held"]);
        let mut raw = broker.raw();
        raw.open_channel(2);
        raw.hold("jobs");
        raw.write(&half);
        assert_eq!(raw.read_to_end(), [0; 0]);
        client.wait_for_ready("jobs", 1);
        assert_eq!(client.drain("jobs"), ["held again"]);
    }
    idle.call::<queue::DeclareOk>(look_up("jobs"));
}

#[test]
fn heartbeats_do_not_excuse_a_body_that_never_comes() {
    let broker = Broker::with_limits(&[("stall_timeout", "500ms")]);
    let mut raw = broker.dial().tuned(131_072, 600);
    raw.write(&start_of_message(1, MIB, 0));
    wait_until("the broker hangs up", || !raw.try_write(&frame(HEARTBEAT, 0, &[])));
}

#[test]
fn stalling_or_idling_over_http_ends_the_connection() {
    let broker = Broker::with_limits(&[("http_timeout", "2s")]);
    let put = "PUT /api/queues/%2F/jobs HTTP/1.1\r\nauthorization: Basic Z3Vlc3Q6Z3Vlc3Q=\r\ncontent-length: 2\r\n\r\n";
    let cases = [
        ("", ""),
        (&put[..30], ""),
        (&format!("{put}{{"), "HTTP/1.1 408"),
        (&format!("{put}{{}}"), "HTTP/1.1 201"),
        (&put.replace("authorization", "other"), "HTTP/1.1 401"),
    ];
    let stalled = cases.map(|(sent, answer)| {
        let mut raw = Raw::dial(broker.http);
        raw.write(sent.as_bytes());
        (raw, answer)
    });
    for (mut raw, answer) in stalled {
        let heard = String::from_utf8(raw.read_to_end()).unwrap();
        assert_eq!(&heard[..heard.len().min(12)], answer);
    }
}

#[test]
fn an_http_connection_outlives_a_body_that_no_route_reads() {
    let (broker, login) = (Broker::start(), "authorization: Basic Z3Vlc3Q6Z3Vlc3Q=\r\n");
    let body = " ".repeat(8 * MIB);
    let cases = [
        ("PUT /api/queues/%2F/jobs", "", "401"),
        ("PUT /api/queues/%2F/jobs", login, "413"),
        ("PUT /api/nothing", login, "404"),
        ("GET /api/queues", login, "200"),
    ];
    let mut raw = Raw::dial(broker.http);
    for (request, login, _) in cases {
        raw.write(
            format!("{request} HTTP/1.1\r\n{login}content-length: {}\r\n\r\n{body}", body.len()).as_bytes(),
        );
    }
    raw.write(b"GET /api/queues HTTP/1.1\r\nconnection: close\r\n\r\n");
    let heard = String::from_utf8(raw.read_to_end()).unwrap();
    let statuses = Vec::from_iter(heard.split("HTTP/1.1 ").skip(1).map(|answer| &answer[..3]));
    assert_eq!(statuses, [&cases.map(|(.., status)| status)[..], &["401"]].concat());
}

#[test]
fn announcing_bodies_reserves_nothing() {
    let mut broker = capped();
    let mut raw = broker.raw();
    raw.write(&start_of_message(1, usize::MAX, 0));
    assert_eq!(raw.expect::<channel::Close>().reply_code, 406);

    let announce = |_| {
        let mut raw = broker.raw();
        raw.open_channel(2);
        raw.write(&start_of_message(2, 8 * MIB, 0));
        raw.call::<queue::DeclareOk>(declare("jobs"));
        raw
    };
    let silent: Vec<_> = (0..200).map(announce).collect();
    broker.connect().send("jobs", ["x".repeat(8 * MIB)]);
    drop(silent);
    broker.stop();
}

#[test]
fn many_large_bodies_at_once_all_arrive() {
    const CLIENTS: usize = 64;
    let mut broker = capped();
    broker.connect().declare("jobs");
    let (message, endpoints) = (&start_of_message(1, 8 * MIB, 8 * MIB), *broker);
    let clients: Vec<_> = (0..CLIENTS).map(|_| broker.raw()).collect();
    thread::scope(|scope| {
        for mut raw in clients {
            scope.spawn(move || {
                raw.write(message);
                raw.send(look_up("jobs"));
                // The broker may be short of memory for a moment, and say so.
                while queue::DeclareOk::from_class(&raw.read_method().1).is_none() {}
            });
        }
        assert_serves_others(&endpoints);
    });
    assert_eq!(broker.connect().ready("jobs"), CLIENTS as u32);
    broker.stop();
}

#[test]
fn bodies_that_are_never_finished_make_way_for_others() {
    let mut broker = Process::start_capped(400, &["--max-memory", "128MiB", "--stall-timeout", "2s"]);
    broker.connect().declare("jobs");
    let (most, endpoints) = (&start_of_message(1, 8 * MIB, 8 * MIB - PART), *broker);
    let clients: Vec<_> = (0..64).map(|_| broker.raw()).collect();
    thread::scope(|scope| {
        for mut raw in clients {
            scope.spawn(move || raw.try_write(most).then(|| raw.read_to_end()));
        }
        assert_serves_others(&endpoints);
    });
    let client = broker.connect();
    client.send("jobs", ["x".repeat(4 * MIB)]);
    assert_eq!(client.ready("jobs"), 1);
    broker.stop();
}

#[test]
fn client_that_never_reads_leaves_messages_to_others_and_is_not_read_itself() {
    let mut broker = capped();
    let client = broker.connect();
    client.declare("jobs");
    let mut consumer = broker.raw();
    consumer.call::<basic::ConsumeOk>(basic::Consume { no_ack: true, ..consume("jobs", "deaf") });
    (0..100).for_each(|_| client.send("jobs", ["x".repeat(MIB)]));
    // The system's buffers take some.
    assert!(client.ready("jobs") >= 50);

    let mut asker = broker.raw();
    let returned = [method_frame(1, mandatory("", "nowhere")), header_frame(1, PART, NO_PROPERTIES)];
    asker.flood(&[returned.concat(), frame(BODY, 1, &[0; PART])].concat());
    assert_serves_others(&broker);
    broker.stop();
}

#[test]
fn client_that_never_reads_cannot_keep_the_room_for_input() {
    let limits =
        [("input_buffer_size", "1MiB"), ("max_unread_reply_size", "256KiB"), ("stall_timeout", "30s")];
    let broker = Broker::with_limits(&limits);
    let mut asker = broker.raw();
    let start = [method_frame(1, mandatory("", "nowhere")), header_frame(1, 2 * MIB, NO_PROPERTIES)];
    let returned = [start.concat(), frame(BODY, 1, &[0; PART]).repeat(2 * MIB / PART)].concat();
    assert!(!(0..200).all(|_| asker.try_write(&returned)));

    let client = broker.connect();
    client.declare("jobs");
    client.send("jobs", ["x".repeat(4 * MIB)]);
}

#[test]
fn open_transactions_together_are_limited_and_a_small_one_still_commits() {
    let mut broker = capped();
    broker.connect().declare("jobs");
    let begin = |size| {
        let mut raw = broker.raw();
        raw.call::<tx::SelectOk>(tx::Select {});
        raw.write(&start_of_message(1, size, size));
        raw.send(look_up("jobs"));
        (channel::Close::from_class(&raw.read_method().1).map(|close| close.reply_text.to_string()), raw)
    };
    let open: Vec<_> = (0..4).map(|_| begin(6 * MIB)).collect();
    let text =
        "PRECONDITION_FAILED - the open transactions of all connections are larger than 16777216 bytes";
    let refusals: Vec<_> = open.iter().map(|(refusal, _)| refusal.as_deref()).collect();
    assert_eq!(refusals, [&[None; 2][..], &[Some(text); 2]].concat());
    begin(PART).1.call::<tx::CommitOk>(tx::Commit {});
    drop(open);
    broker.stop();
}

#[test]
fn deep_tables_and_endless_channels_are_refused() {
    let mut broker = capped();
    let nest = |inner, _| {
        FieldTable::from(std::collections::BTreeMap::from([("".into(), AMQPValue::FieldTable(inner))]))
    };
    let mut raw = broker.raw();
    raw.call::<queue::DeclareOk>(declare_with("shallow", (0..20).fold(FieldTable::default(), nest)));

    // As deep as a frame allows: each level is an empty key, a type and a size.
    let levels = (0..20_000_u32).rev().map(|below| [&[0, b'F'][..], &(6 * below).to_be_bytes()].concat());
    let headers =
        [&[0x20, 0][..], &120_000_u32.to_be_bytes(), &levels.flatten().collect::<Vec<_>>()].concat();
    raw.publish(publish("", "shallow"), &headers, b"");
    let close: connection::Close = raw.expect();
    assert!(close.reply_code == 501 && close.reply_text.as_str().contains("100"), "{close:?}");
    assert_eq!(broker.api().request("PUT", "queues/%2F/deep", &"[".repeat(100_000)).status, 400);

    let mut raw = broker.raw();
    raw.try_write(
        &(2..=u16::MAX).flat_map(|number| method_frame(number, channel::Open {})).collect::<Vec<_>>(),
    );
    let close = std::iter::repeat_with(|| raw.read_method().1)
        .find_map(|method| connection::Close::from_class(&method));
    assert_eq!(close.unwrap().reply_code, 530);
    assert_serves_others(&broker);
    drop(raw);
    broker.stop();
}
