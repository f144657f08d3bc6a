//! Transactions, and the order of receipts.

use super::*;
use crate::support::{Process, wait_for};

#[test]
fn interleaved_transactions_take_effect_at_their_commits_and_receipts_come_in_order() {
    let (broker, mut client) = start();
    client.send(&[
        "BEGIN transaction:a",
        "BEGIN transaction:b receipt:1",
        "SEND destination:q transaction:a |a1",
        "SEND destination:q transaction:b receipt:2 |b1",
        "BEGIN transaction:c",
        "SEND destination:q transaction:c |aborted",
        "SEND destination:q persistent:true receipt:3 |plain",
        "ABORT transaction:c receipt:4",
        "BEGIN transaction:c",
        "SEND destination:q transaction:a |a2",
        "COMMIT transaction:b",
        "COMMIT transaction:c",
        "COMMIT transaction:a receipt:5",
        "BEGIN transaction:a",
        "SEND destination:q transaction:a |left open",
        "DISCONNECT receipt:6",
    ]);
    (1..=6).for_each(|number| client.answer().assert_has(&format!("receipt-id:{number}")));
    assert_eq!(broker.connect().drain("q"), ["plain", "b1", "a1", "a2"]);
}

#[test]
fn commit_makes_one_step_of_acks_and_sends_across_a_crash() {
    let mut broker = Process::start_with(Process::ALL_PROTOCOLS);
    let mut client = Stomp::open(broker.stomp());
    client.fill("in", "aborted committed open");
    client.call("SUBSCRIBE id:s destination:in ack:client-individual");
    for message in client.expect(["aborted", "committed", "open"]) {
        let name = message.label();
        client.call(&format!("BEGIN transaction:{name}"));
        client.settle(&format!("ACK transaction:{name}"), &message);
        client.fill(&format!("out transaction:{name}"), &name);
    }
    client.call("ABORT transaction:aborted");
    client.call("COMMIT transaction:committed");
    broker.crash_and_restart();
    let amqp = broker.connect();
    assert_eq!(
        [amqp.drain("in"), amqp.drain("out")].concat(),
        ["aborted again", "open again", "committed again"]
    );
}

#[test]
fn transaction_with_a_refused_frame_does_nothing() {
    let (broker, mut sender) = start();
    let amqp = broker.connect();
    sender.fill("in", "x");
    sender.call("SEND destination:full x-max-length:1 x-overflow:reject-publish");
    for (bad, error) in [
        ("/exchange/missing", "not_found"),
        ("in x-max-length:1", "precondition_failed"),
        ("/amq/queue/full", "precondition_failed"),
    ] {
        let mut client = Stomp::open(broker.stomp());
        client.call("SUBSCRIBE id:s destination:/amq/queue/in ack:client");
        let [message] = client.receive();
        let (ack, bad) = (
            format!("ACK transaction:t id:{}", message.get("ack")),
            format!("SEND transaction:t destination:{bad}"),
        );
        client.send(&[
            "BEGIN transaction:t",
            &ack,
            "SEND transaction:t destination:out",
            &bad,
            "COMMIT transaction:t receipt:r",
        ]);
        assert_eq!(client.answer().get("message"), error, "{bad}");
        wait_for(0, || amqp.consumers("in"));
        assert_eq!([amqp.ready("in"), amqp.ready("out")], [1, 0], "{bad}");
    }
}
