//! Virtual hosts, users, permissions, policies and limits.

use std::io::{Read, Write};
use std::process::Command;

use serde_json::json;

use super::run::{as_user, cli, rows, terminal};
use crate::support::{Broker, wait_until};

#[test]
fn a_vhost_is_added_changed_and_deleted() {
    let broker = Broker::start();
    let run = |line| cli(&broker, line);
    assert_eq!(run("vhost add a/b --tag eu,test --description shop").succeeds(), "vhost 'a/b' created\n");
    run("vhost add a/b").fails(&["exists", "hutchmq vhost set"]);
    run("vhost set --vhost a/b --default-queue-type quorum").succeeds();
    assert_eq!(rows(&run("vhost list --vhost a/b").succeeds())[1..], ["a/b 0 0 quorum eu,test shop"]);
    run("vhost delete a/b --vhost /").fails(&["both"]);
    run("vhost delete").fails(&["no vhost is named"]);
    run("vhost delete a/b").succeeds();
    for line in
        ["vhost set a/b", "queue list --vhost a/b", "queue show q --vhost a/b", "policy list --vhost a/b"]
    {
        run(line).fails(&["no vhost 'a/b'", "hutchmq vhost list"]);
    }
}

#[test]
fn commands_stay_in_the_vhost_that_they_are_given() {
    let broker = Broker::start();
    cli(&broker, "vhost add shop").succeeds();
    let run = |line| cli(&broker, line).arg("--vhost=shop").succeeds();
    for line in
        ["exchange declare x", "queue declare q", "bind x q --key k", "publish --exchange x --key k hi"]
    {
        run(line);
    }
    assert_eq!(rows(&run("binding list"))[1..], ["x q queue k"]);
    assert_eq!(cli(&broker, "queue list").json(), json!([]));
    assert_eq!(run("consume q --count 1"), "hi\n");
    run("bench --count 10");
    assert!(broker.api().get("vhosts/%2F").json["message_stats"]["publish"].as_u64().unwrap_or(0) == 0);
    for line in ["backup nowhere", "user delete guest", "user tags guest --none", "limit list --user guest"] {
        cli(&broker, line).arg("--vhost=shop").fails(&["whole broker", "leave out --vhost"]);
    }
}

#[test]
fn a_user_keeps_the_password_when_the_tags_change_and_the_other_way_round() {
    let broker = Broker::start();
    let run = |line| cli(&broker, line);
    run("user add ann --tag management --vhost /").input("\u{feff}first\r\n").succeeds();
    run("user add ann --password x").fails(&["exists"]);
    as_user(&broker, "ann:first", "queue declare q").succeeds();
    as_user(&broker, "ann:first", "user list").fails(&["lacks the tag"]);

    run("user tags ann administrator admin").notes(&["the tag 'admin' allows nothing"]);
    as_user(&broker, "ann:first", "user password ann").input("second").succeeds();
    as_user(&broker, "ann:first", "user list").fails(&["check the user and password"]);
    let shown = rows(&as_user(&broker, "ann:second", "user show ann").succeeds());
    assert_eq!(shown[..3], ["Name ann", "Tags administrator,admin", "Password argon2id"]);
    assert_eq!(shown.last().unwrap(), "/ ann .* .* .*");

    run("user add device --no-password").notes(&["hutchmq permission set"]);
    assert_eq!(run("user show ann").json()["password_hash"], "(hidden)");
    assert!(rows(&run("user list").succeeds()).contains(&"device none".to_owned()));
    assert!(!run("user list --vhost /").succeeds().contains("device"));
    run("user delete ann").succeeds();
    run("user password ann").fails(&["no user 'ann'"]);
}

#[test]
fn a_password_on_stdin_is_one_line_of_text() {
    let broker = Broker::start();
    let long = [b'x'; 5000];
    for (input, fault) in
        [(&b"\n"[..], "empty"), (b"a\nb\n", "one line"), (b"\xff\xfea\0", "UTF-16"), (&long, "4096")]
    {
        cli(&broker, "user add ann").input(input).fails(&[fault]);
    }
    cli(&broker, "user show ann").fails(&["no user"]);
    as_user(&broker, "guest", "status").fails(&["no password", "no terminal"]);
}

#[test]
fn a_terminal_is_asked_for_passwords_and_does_not_show_them() {
    let broker = Broker::start();
    let (mut screen, terminal) = terminal();
    let mut add = as_user(&broker, "guest", "user add ann --vhost /").stdin(terminal.try_clone().unwrap());
    add.command.stderr(terminal.try_clone().unwrap());
    let (mut add, mut shown) = (add.start(), Vec::new());
    for (prompt, answer) in
        [("Password of 'guest'", "guest"), ("New password", "secret"), ("Once more", "secret")]
    {
        while !String::from_utf8_lossy(&shown).contains(prompt) {
            let mut byte = [0];
            screen.read_exact(&mut byte).unwrap();
            shown.extend(byte);
        }
        wait_until("echo is off", || {
            let modes = Command::new("stty").arg("-a").stdin(terminal.try_clone().unwrap()).output().unwrap();
            String::from_utf8_lossy(&modes.stdout).split_whitespace().any(|mode| mode == "-echo")
        });
        writeln!(screen, "{answer}").unwrap();
    }
    add.succeeds();
    assert!(!String::from_utf8_lossy(&shown).contains("secret"));
    as_user(&broker, "ann:secret", "bench --count 1").succeeds();
}

#[test]
fn permissions_allow_what_they_name_and_no_more() {
    let broker = Broker::start();
    let (run, ann) = (|line| cli(&broker, line), |line| as_user(&broker, "ann:x", line));
    for line in ["user add ann --password x", "queue declare q", "bind amq.topic q --key #"] {
        run(line).succeeds();
    }
    run("permission set bob --all").fails(&["no user 'bob'"]);
    run("permission set ann --all --vhost shop").fails(&["no vhost 'shop'"]);
    run("permission set ann --read (").fails(&["refused"]);
    run("permission set ann").rejects_usage(&["--all"]);

    run("permission set ann --write ^amq.topic$").succeeds();
    run("permission set ann --topic-exchange amq.topic --all --write ^eu").succeeds();
    assert_eq!(
        rows(&run("permission list --user ann").succeeds())[1..],
        ["/ ann ^amq.topic$", "/ ann amq.topic ^eu .*"]
    );
    ann("publish --exchange amq.topic --key eu.1 a").succeeds();
    ann("publish --exchange amq.topic --key us.1 b").fails(&["refused"]);
    ann("consume q").fails(&["refused"]);

    run("permission delete ann --topic-exchange amq.topic").succeeds();
    run("permission delete ann --topic-exchange amq.topic")
        .fails(&["no permission of user 'ann' for topic exchange"]);
    ann("publish --exchange amq.topic --key us.1 c").succeeds();
    run("permission delete ann").succeeds();
    ann("publish --exchange amq.topic d").fails(&["vhost"]);
    assert_eq!(broker.connect().drain("q"), ["a", "c"]);
}

#[test]
fn policies_reach_their_queues() {
    let broker = Broker::start();
    let run = |line| cli(&broker, line);
    run("queue declare jobs").succeeds();
    let set = "policy set p ^jobs max-length=9 message-ttl=1m dead-letter-routing-key=7 --priority -1";
    assert_eq!([run(set).json()["result"].take(), run(set).json()["result"].take()], ["created", "updated"]);
    run("policy set p . max-length=5 --operator").succeeds();
    run("policy set typo . max-lenth=5").fails(&["max-lenth"]);
    assert_eq!(
        rows(&run("policy list").succeeds())[1..],
        [
            r#"/ p no ^jobs all -1 dead-letter-routing-key="7" max-length=9 message-ttl=60000"#,
            "/ p yes . queues 0 max-length=5"
        ]
    );
    assert!(run("queue show jobs").succeeds().contains("max-length=5"));
    run("policy delete p --operator").succeeds();
    run("policy delete p --operator").fails(&["no policy 'p'"]);
    assert!(run("queue show jobs").succeeds().contains("max-length=9"));
}

#[test]
fn limits_are_set_listed_and_lifted() {
    let broker = Broker::start();
    let run = |line| cli(&broker, line);
    run("limit set max-queues 0").succeeds();
    run("limit set max-channels 5 --user guest").succeeds();
    run("limit set max-channels 5").fails(&["a vhost has no max-channels"]);
    run("limit set max-channels 5 --user bob").fails(&["no user 'bob'"]);
    assert_eq!(rows(&run("limit list").succeeds())[1..], ["/ max-queues 0", "guest max-channels 5"]);
    assert_eq!(
        run("limit list --user guest").json(),
        json!([{ "user": "guest", "name": "max-channels", "value": 5 }])
    );
    run("queue declare q").fails(&["limit"]);
    run("limit delete max-queues").succeeds();
    run("limit delete max-queues").fails(&["no limit max-queues of vhost '/'"]);
    run("queue declare q").succeeds();
}
