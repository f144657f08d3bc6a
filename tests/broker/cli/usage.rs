//! Help, completions, wrong flags and wrong URLs.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread;

use tokio::net::TcpSocket;

use super::run::{cli, offline};
use crate::support::Broker;

#[test]
fn help_names_the_variables_but_not_their_passwords() {
    for (line, variable) in [("queue list --help", "HUTCHMQ_URL"), ("publish --help", "HUTCHMQ_AMQP_URL")] {
        let help = offline(line).env(variable, "x://ann:secret@host").succeeds();
        assert!(help.contains(variable) && help.contains("Examples:") && !help.contains("secret"), "{help}");
    }
}

#[test]
fn completions_know_the_flags() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(offline("completions").arg(shell).succeeds().contains("dead-letter-exchange"));
    }
}

#[test]
fn bad_values_are_refused_with_the_rule_that_they_break() {
    let broker = Broker::start();
    let long = "x".repeat(256);
    for (line, rule) in [
        ("publish --key q --ttl 30 x", "a number and a unit"),
        ("publish --key q --ttl 10us x", "whole milliseconds"),
        ("queue declare q --message-ttl 11years", "3650 days"),
        ("publish --key q --priority 256 x", "255"),
        ("publish --key q --header colour x", "KEY=VALUE"),
        ("publish --key q --header x-deliver-after=soon x", "a number and a unit"),
        ("publish --key q --header x-deliver-at=2031-05-17 x", "2031-05-17T09:30:00Z"),
        ("publish --key q --header x-delay=50d x", "49 days"),
        ("publish x", "--key"),
        ("publish --key q --file f x", "cannot be used with"),
        ("consume q --count 0", "1 or more"),
        ("consume q ./handle.sh", "a handler goes after --"),
        ("consume q --url x", "use --amqp-url"),
        ("publish --key q --url=x", "use --amqp-url"),
        ("queue list --amqp-url x", "use --url"),
        ("consume q --no-requeue", "HANDLER"),
        ("consume q --requeue-after 1s", "HANDLER"),
        (&format!("publish --key {long} x"), "the limit is 255"),
        (&format!("publish --exchange {long} x"), "the limit is 255"),
        (&format!("publish --key q --header {long}=1 x"), "the limit is 255"),
        (&format!("publish --key q --content-type {long} x"), "the limit is 255"),
        (&format!("consume {long}"), "the limit is 255"),
    ] {
        cli(&broker, line).rejects_usage(&[rule]);
    }
    cli(&broker, "queue delete").arg("").rejects_usage(&["cannot be empty"]);
}

#[test]
fn a_name_cannot_hold_a_line_break() {
    let broker = Broker::start();
    for line in [
        "queue declare",
        "exchange declare",
        "queue declare q --dead-letter-exchange",
        "publish --exchange",
        "consume",
    ] {
        for name in ["a\nb", "ab\r"] {
            cli(&broker, line).arg(name).rejects_usage(&["line break"]);
        }
    }
    cli(&broker, "queue declare q --arg").arg("x-dead-letter-exchange=a\nb").rejects_usage(&["line break"]);
}

#[test]
fn a_flag_wins_over_its_variable_and_loopback_needs_no_proxy() {
    let broker = Broker::start();
    let (_reserved, nowhere) = closed_port();
    let declare = offline("queue declare q --url").arg(&broker.http_url()).env("HUTCHMQ_URL", "wrong");
    declare.env("ALL_PROXY", &format!("http://{nowhere}")).env("NO_PROXY", "other").succeeds();
    offline("publish --key q x --amqp-url")
        .arg(&broker.amqp_url())
        .env("HUTCHMQ_AMQP_URL", "wrong")
        .succeeds();
    assert_eq!(broker.connect().drain("q"), ["x"]);
}

#[test]
fn a_wrong_url_is_explained_without_its_password() {
    let broker = Broker::start();
    let (amqp, http, (_reserved, nowhere)) = (broker.amqp, broker.http, closed_port());
    for (line, advice) in [
        (format!("queue list --url http://ann:secret@{nowhere}"), "hutchmq serve"),
        (format!("queue list --url http://guest:secret@{http}"), "check the user and password"),
        (format!("queue list --url http://guest:secret@{amqp}"), "--url"),
        (format!("queue list --url amqp://guest:secret@{amqp}"), "must start with http://"),
        (format!("consume q --amqp-url amqp://ann:secret@{nowhere}"), "hutchmq serve"),
        (format!("consume q --amqp-url amqp://guest:secret@{amqp}"), "check the user and password"),
        (format!("consume q --amqp-url amqp://guest:secret@{http}"), "does not answer in AMQP"),
        (format!("consume q --amqp-url amqp://guest:secret@{amqp}?ttl=1"), "?heartbeat="),
        (format!("consume q --amqp-url amqp://{amqp}/other"), "vhost"),
    ] {
        assert!(!offline(&line).fails(&[advice]).contains("secret"), "{line}");
    }
    let misplaced = cli(&broker, &format!("queue list http://guest:secret@{http}"));
    assert!(!misplaced.rejects_usage(&["unexpected argument"]).contains("secret"));
}

#[test]
fn a_web_server_is_not_taken_for_a_broker() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let line = format!("queue list --url http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        let (mut socket, _) = listener.accept().unwrap();
        BufReader::new(&socket).lines().find(|line| line.as_ref().unwrap().is_empty());
        socket.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 6\r\n\r\n<html>").unwrap();
    });
    offline(&line).fails(&["is not a broker's HTTP API"]);
}

/// An address that refuses connections, and that no other test can take while the socket lives.
fn closed_port() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    (socket, address)
}
