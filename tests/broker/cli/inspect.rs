//! Status, top, routes, connections, channels and consumers.

use std::io::pipe;

use serde_json::{Value, json};

use super::run::{cli, rows};
use crate::support::{Broker, wait_for};

#[test]
fn status_counts_the_broker_or_one_vhost() {
    let broker = Broker::start();
    let run = |line| cli(&broker, line);
    for line in ["vhost add shop", "queue declare a", "queue declare b --vhost shop", "publish --key a x"] {
        run(line).succeeds();
    }
    let listening = format!("amqp {}", broker.amqp);
    for (line, expected) in
        [("status", ["Queues 2", "Ready 1"]), ("status --vhost shop", ["Queues 1", "Ready 0"])]
    {
        let shown = rows(&run(line).succeeds()).join("\n");
        for row in ["Broker HutchMQ", "Alarms none", "Free disk", &listening].into_iter().chain(expected) {
            assert!(shown.contains(row), "{row} is not in {shown}");
        }
    }
}

#[test]
fn status_fails_during_an_alarm() {
    let broker = Broker::with_limits(&[("min_free_disk", "1000TiB")]);
    let _held = cli(&broker, "publish --key q x").start();
    wait_for(json!(["disk"]), || broker.api().get("overview").json["alarms"].take());
    cli(&broker, "status").fails(&["publishers wait for disk"]);
}

#[test]
fn top_puts_the_longest_queues_first() {
    let broker = Broker::start();
    let client = broker.connect();
    for (queue, count) in [("a", 1), ("b\u{1b}[2J", 3), ("c", 2)] {
        client.declare(queue);
        client.send(queue, 0..count);
    }
    let shown = rows(&cli(&broker, "top --count 1 --rows 2").succeeds());
    assert!(shown[0].ends_with("3 queues") && shown.len() == 6, "{shown:?}");
    assert!(
        shown[3].starts_with("3 0 0") && shown[3].ends_with(r"/ b\u{1b}[2J") && shown[4].ends_with("/ c"),
        "{shown:?}"
    );

    let _held = client.get("a");
    let lines = cli(&broker, "top --count 2 --interval 100ms --sort unacked --json").succeeds();
    let first = |line: &str| line.parse::<Value>().unwrap()[0]["name"].take();
    assert_eq!(lines.lines().map(first).collect::<Vec<_>>(), ["a", "a"]);

    let (reader, writer) = pipe().unwrap();
    drop(reader);
    cli(&broker, "top").stdout(writer).succeeds();
}

#[test]
fn route_tells_each_step_and_publishes_nothing() {
    let broker = Broker::start();
    let run = |line| cli(&broker, line);
    for line in [
        "exchange declare orders --type topic --arg alternate-exchange=amq.fanout",
        "queue declare billing",
        "bind orders amq.headers --to-exchange --key order.#",
        "bind amq.headers billing --arg paid=true",
    ] {
        run(line).succeeds();
    }
    assert_eq!(
        run("route --exchange orders --key order.eu --header paid=true").succeeds(),
        "exchange 'orders' (topic)\n  -> exchange 'amq.headers', bound with key 'order.#'\n\
         exchange 'amq.headers' (headers)\n  -> queue 'billing', bound with key '' and paid=true\n\
         reaches 1 queue: billing\n"
    );
    let mut lost = run("route --exchange orders --key other").start();
    lost.fails(&["would reach no queue"]);
    assert_eq!(
        String::from_utf8(lost.stdout()).unwrap(),
        "exchange 'orders' (topic)\n  -> exchange 'amq.fanout', its alternate, as no binding matches\n\
         exchange 'amq.fanout' (fanout)\n  no binding matches\n"
    );
    assert_eq!(run("route --key billing").json()["queues"], json!(["billing"]));
    run("route --exchange nothing").fails(&["no exchange 'nothing'"]);
    assert_eq!(broker.connect().ready("billing"), 0);
}

#[test]
fn a_client_is_listed_and_closed() {
    let broker = Broker::start();
    let run = |line: &str| cli(&broker, line);
    for line in ["vhost add shop", "queue declare q", "queue declare q --vhost shop"] {
        run(line).succeeds();
    }
    let (mut here, mut there) = (run("consume q").start(), run("consume q --vhost shop").start());
    wait_for(2, || run("consumer list").json().as_array().unwrap().len());
    assert_eq!(run("consumer list --queue other").succeeds(), "no consumers\n");
    let name = run("connection list --vhost shop").json()[0]["name"].as_str().unwrap().to_owned();
    for (line, row) in [
        ("connection list", format!("{name} shop guest running 1 AMQP 0-9-1 no hutchmq consume")),
        ("channel list", format!("{name} (1) shop guest 1 1000 0 0 0")),
        ("consumer list", format!("shop q hutchmq-consume {name} (1) 1000 yes yes")),
    ] {
        assert_eq!(rows(&run(line).arg("--vhost=shop").succeeds())[1..], [row]);
    }

    run("connection close").fails(&["no connection is named"]);
    run("connection close 127.0.0.1:1").fails(&["no connection '127.0.0.1:1'"]);
    assert_eq!(run("connection close --user bob").succeeds(), "0 connections closed\n");
    let address = name.split(' ').next().unwrap();
    assert_eq!(run("connection close --reason déjà").arg(address).json()["connections"], json!([name]));
    there.fails(&["déjà"]);
    assert_eq!(run("connection close --all --vhost /").succeeds(), "1 connection closed\n");
    here.fails(&["closed by an operator"]);
}
