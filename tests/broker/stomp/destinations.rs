//! Each kind of destination, and the queues behind them.

use serde_json::json;

use super::*;
use crate::support::{assert_fields, wait_for};

#[test]
fn each_destination_reaches_its_subscription_and_is_named_in_the_message() {
    let (broker, mut client) = start();
    broker.connect().declare("there");
    client.fill("/amq/queue/missing", "nowhere");
    for (subscribed, sent, named) in [
        ("/queue/a%2Fb", "a%2Fb", "/queue/a%2Fb"),
        ("/amq/queue/there", "/amq/queue/there", "/queue/there"),
        ("/topic/a.*", "/exchange/amq.topic/a.b", "/topic/a.b"),
        ("/exchange/amq.fanout", "/exchange/amq.fanout", "/exchange/amq.fanout"),
        ("/exchange/amq.direct/k%25", "/exchange/amq.direct/k%25", "/exchange/amq.direct/k%25"),
    ] {
        client.call(&format!("SUBSCRIBE id:s destination:{subscribed}"));
        client.fill(sent, "x");
        client.expect(["x"])[0].assert_has(&format!("subscription:s destination:{named} redelivered:false"));
        client.call("UNSUBSCRIBE id:s");
    }
    let queues = broker.api().get("queues").json;
    assert_eq!(
        Vec::from_iter(queues.as_array().unwrap().iter().map(|queue| &queue["name"])),
        ["a/b", "there"]
    );
}

#[test]
fn reply_comes_through_a_temporary_queue() {
    let (broker, mut server) = start();
    let mut client = Stomp::open(broker.stomp());
    server.call("SUBSCRIBE id:s destination:rpc");
    for _ in 0..2 {
        client.call("SEND destination:rpc reply-to:/temp-queue/mine |question");
        let [question] = server.expect(["question"]);
        assert!(question.get("reply-to").starts_with("/reply-queue/"));
        server.fill(question.get("reply-to"), "answer");
        client.expect(["answer"])[0].assert_has("subscription:/temp-queue/mine");
    }
    drop(client);
    wait_for(1, || broker.api().get("queues").json.as_array().unwrap().len());
}

#[test]
fn durable_subscription_collects_messages_until_it_is_deleted() {
    let (broker, mut sender) = start();
    let subscribe = || {
        let mut client = Stomp::open(broker.stomp());
        client.call("SUBSCRIBE destination:/topic/t id:s durable:true auto-delete:false ack:client");
        client
    };
    subscribe().call("UNSUBSCRIBE id:s");
    sender.fill("/topic/t", "away");
    let mut client = subscribe();
    client.expect(["away"]);
    client.call("UNSUBSCRIBE id:s durable:true");
    assert_eq!(broker.api().get("queues").json, json!([]));
}

#[test]
fn headers_declare_the_queue_with_typed_arguments() {
    let (broker, mut client) = start();
    client.call("SUBSCRIBE destination:/topic/t id:s x-queue-name:named exclusive:true x-max-length:5 x-overflow:drop-head x-single-active-consumer:true");
    let arguments = json!({"x-max-length": 5, "x-overflow": "drop-head", "x-single-active-consumer": true});
    let queue = broker.api().get("queues/%2F/named").json;
    assert_fields(&queue, json!({"durable": false, "auto_delete": true, "exclusive": true}));
    assert_fields(&queue["arguments"], arguments);
    client.call("SEND destination:q x-queue-type:quorum");
    assert_fields(&broker.api().get("queues/%2F/q").json, json!({"durable": true, "type": "quorum"}));
}
