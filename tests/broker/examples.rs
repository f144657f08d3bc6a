//! Each program in `examples/` runs to its end and prints what it should.

use std::sync::Once;

use tokio::process::Command;

use crate::support::{Broker, block_on};

#[track_caller]
fn run(example: &str, arguments: &[&str]) -> Vec<String> {
    // `cargo test` builds the examples only when it is given no filter. A build has no time limit.
    static BUILD: Once = Once::new();
    BUILD.call_once(|| assert!(cargo("build").arg("--examples").as_std_mut().status().unwrap().success()));

    let output =
        block_on(async { cargo("run").args(["--example", example, "--"]).args(arguments).output().await });
    let output = output.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().lines().map(str::to_owned).collect()
}

fn cargo(subcommand: &str) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([subcommand, "--quiet"]).current_dir(env!("CARGO_MANIFEST_DIR")).kill_on_drop(true);
    cargo
}

#[test]
fn producer() {
    let expected = [
        "order 1 is on disk",
        "order 2 is on disk",
        "order 3 is on disk",
        "a stray order came back: NO_ROUTE",
    ];
    assert_eq!(run("producer", &[]), expected);
}

#[test]
fn producer_uses_the_broker_at_a_url() {
    let broker = Broker::start();
    run("producer", &[&broker.amqp_url()]);
    assert_eq!(broker.connect().drain("example.orders"), ["order 1", "order 2", "order 3"]);
}

#[test]
fn work_queue() {
    let expected = [
        "the first worker takes job 1 and quits without an ack",
        "the second worker does job 1 (redelivered)",
        "the second worker does job 2",
        "the second worker does job 3",
    ];
    assert_eq!(run("work_queue", &[]), expected);
}

#[test]
fn publish_subscribe() {
    let expected = [
        "audit hears: deploy started",
        "audit hears: deploy finished",
        "chat hears: deploy started",
        "chat hears: deploy finished",
    ];
    assert_eq!(run("publish_subscribe", &[]), expected);
}

#[test]
fn topic_routing() {
    let expected = [
        "order.*.paid gets order.eu.paid",
        "order.*.paid gets order.us.paid",
        "*.eu.# gets order.eu.paid",
        "*.eu.# gets refund.eu.card.issued",
    ];
    assert_eq!(run("topic_routing", &[]), expected);
}

#[test]
fn job_pipeline() {
    let expected = [
        "invoice 1, attempt 1: the mail server is busy",
        "invoice 2, attempt 1: the template is missing",
        "invoice 3, attempt 1: sent",
        "invoice 1, attempt 2: sent",
        "invoice 2, attempt 2: the template is missing",
        "invoice 2, attempt 3: the template is missing",
        "invoice 2 is a dead letter: delivery_limit",
        "the template is back, and 1 dead letter is redriven",
        "invoice 2, attempt 1: sent",
    ];
    assert_eq!(run("job_pipeline", &[]), expected);
}

#[test]
fn stream_ordering() {
    let expected = [
        "one partition: one total order",
        "  arrived:     a1 b1 a2 b2 a3 b3 a4 b4 a5 b5 a6 b6",
        "  partition 0: a1 b1 a2 b2 a3 b3 a4 b4 a5 b5 a6 b6",
        "three partitions: order only within each",
        "  arrived:     a1 b2 a4 b5 b1 a3 b4 a6 a2 b3 a5 b6",
        "  partition 0: a1 b2 a4 b5",
        "  partition 1: b1 a3 b4 a6",
        "  partition 2: a2 b3 a5 b6",
        "three partitions, with the producer as the key: each key keeps its order",
        "  arrived:     a1 a2 a3 a4 a5 a6 b1 b2 b3 b4 b5 b6",
        "  partition 1: a1 a2 a3 a4 a5 a6",
        "  partition 2: b1 b2 b3 b4 b5 b6",
    ];
    assert_eq!(run("stream_ordering", &[]), expected);
}

#[test]
fn priority_ttl() {
    let expected = [
        "expired: one-time code",
        "delivered: password reset",
        "delivered: receipt",
        "delivered: newsletter",
    ];
    assert_eq!(run("priority_ttl", &[]), expected);
}
