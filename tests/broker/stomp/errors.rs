//! Each ERROR, and the limits.

use super::*;
use crate::support::Process;

#[test]
fn error_names_its_cause_and_the_frame_at_fault() {
    let broker = Broker::with_all_protocols(&[("max_channels", "3"), ("max_transaction_size", "1KiB")]);
    let large = format!("SEND destination:q transaction:t |{}", "x".repeat(2000));
    for (frames, error) in [
        (&["CONNECT "][..], "Illegal command"),
        (&["SEND "], "Missing header"),
        (&["SUBSCRIBE destination:/topic/t durable:true"], "Missing header"),
        (&["SEND destination:q priority:high"], "Invalid header"),
        (&["SEND destination:q message-id:m"], "Invalid header"),
        (&["SUBSCRIBE id:s destination:q ack:never"], "Invalid header"),
        (&["SUBSCRIBE id:s destination:q x-stream-offset:offset=x"], "Invalid header"),
        (&["ACK id:unknown"], "Invalid header"),
        (&["BEGIN transaction:t", "ACK transaction:t id:unknown"], "Invalid header"),
        (&["SEND destination:/other/q"], "Unknown destination"),
        (&["SEND destination:/queue/a/b"], "Invalid destination"),
        (&["SUBSCRIBE id:s destination:/temp-queue/t"], "Invalid destination"),
        (&["SUBSCRIBE id:s destination:q"; 2], "Duplicated subscription identifier"),
        (&["UNSUBSCRIBE id:s"], "No subscription found"),
        (&["COMMIT transaction:t"], "Bad transaction"),
        (&["SEND destination:q transaction:t"], "Bad transaction"),
        (&["BEGIN transaction:t"; 2], "Bad transaction"),
        (&["BEGIN transaction:a", "BEGIN transaction:b", "BEGIN transaction:c"], "Bad transaction"),
        (&["BEGIN transaction:t", &large], "precondition_failed"),
        (&["SUBSCRIBE id:s destination:/amq/queue/missing"], "not_found"),
        (&["SUBSCRIBE id:s destination:/exchange/missing"], "not_found"),
        (&["SEND destination:/exchange/missing"], "not_found"),
        (&["SEND destination:q user-id:other"], "precondition_failed"),
        (&["SEND destination:q expiration:soon"], "precondition_failed"),
        (&["SEND destination:full x-max-length:1 x-overflow:reject-publish"; 2], "Message refused"),
    ] {
        let (mut client, (last, before)) = (Stomp::open(broker.stomp()), frames.split_last().unwrap());
        client.send(before);
        assert_eq!(client.ask(last), error, "{frames:?}");
    }
}

#[test]
fn bad_frame_is_answered_after_the_receipts_before_it_and_nothing_after_it_counts() {
    let broker = Broker::with_all_protocols(&[("max_message_size", "1KiB"), ("max_frame_size", "8KiB")]);
    let long = format!("SEND destination:q k:{}", "x".repeat(8192));
    let cases = [
        ("SEND colonless", "Malformed frame"),
        (r"SEND destination:q k:\t", "Malformed frame"),
        ("SEND destination:q content-length:1 |xy", "Malformed frame"),
        ("SEND destination:q content-length:1025", "Frame too large"),
        (&long, "Frame too large"),
    ];
    for (bad, error) in cases {
        let mut client = Stomp::open(broker.stomp());
        client.send(&[
            "SEND destination:q persistent:true receipt:r |before",
            bad,
            "SEND destination:q receipt:s |after",
        ]);
        client.answer().assert_has("receipt-id:r");
        assert_eq!(client.answer().get("message"), error);
        assert_eq!(broker.connect().drain("q"), ["before"]);
    }
    let mut client = Stomp::open(broker.stomp());
    client.send(&["SEND destination:/exchange/missing", "SEND destination:q receipt:s |after"]);
    assert_eq!((client.answer().get("message"), broker.connect().ready("q")), ("not_found", 0));
}

#[test]
fn first_frame_is_refused_if_it_is_no_connect_or_too_large_or_one_too_many() {
    let broker = Broker::with_all_protocols(&[("max_connections", "1")]);
    let _first = Stomp::open(broker.stomp());
    let large = format!("CONNECT k:{}", "x".repeat(16 << 10));
    for (frame, error) in [
        ("SEND", "Illegal command"),
        (&large, "Frame too large"),
        ("CONNECT heart-beat:1", "Invalid header"),
        ("STOMP", "Bad CONNECT"),
    ] {
        let mut wire = Wire::from(broker.stomp());
        wire.write(encode(frame).as_bytes());
        wire.expect(format!("ERROR\nmessage:{error}\n").as_bytes());
    }
}

#[test]
fn no_receipt_vouches_for_a_queue_that_has_gone() {
    let (broker, mut client) = start();
    client.call("SEND destination:q");
    broker.api().delete("queues/%2F/q");
    client.send(&["SEND destination:q receipt:r"]);
    assert_eq!(client.answer().get("message"), "not_found");
}

#[test]
fn client_is_told_of_a_deleted_queue_an_operator_and_a_stop() {
    let mut broker = Process::start_with(Process::ALL_PROTOCOLS);
    let mut client = Stomp::open(broker.stomp());
    client.call("SUBSCRIBE id:s destination:q");
    broker.api().delete("queues/%2F/q");
    assert_eq!(client.answer().get("message"), "Server cancelled subscription");
    let mut client = Stomp::open(broker.stomp());
    broker.api().delete("connections/username/guest");
    assert_eq!(client.answer().get("message"), "connection_forced");
    let mut client = Stomp::open(broker.stomp());
    broker.signal(rustix::process::Signal::TERM);
    assert_eq!(client.answer().get("message"), "connection_forced");
    drop(client);
    assert!(broker.wait().success());
}
