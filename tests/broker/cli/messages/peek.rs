//! `queue peek`, and the filters that it shares with the other commands.

use serde_json::json;

use super::{fill, peek, prepare};
use crate::cli::run::{cli, rows};
use crate::support::Broker;

#[test]
fn each_filter_chooses_and_nothing_is_touched() {
    let broker = Broker::start();
    prepare(
        &broker,
        &[
            "queue declare q",
            "bind amq.fanout q",
            "publish --key q --id 1 --header n=7 --header who=ann apple",
            "publish --exchange amq.fanout --key other --id 2 --header n=7 banana",
            "publish --key q --id 3 --header x-deliver-after=1h cherry",
        ],
    );
    let position = cli(&broker, "queue peek q").json()[1]["position"].take();
    for (filter, expected) in [
        ("", &["apple", "banana", "cherry"][..]),
        ("--count 2", &["apple", "banana"]),
        ("--state scheduled,unacked", &["cherry"]),
        ("--id 2", &["banana"]),
        ("--key q", &["apple", "cherry"]),
        ("--header n=7", &["apple", "banana"]),
        (r#"--header n="7" --header who=ann"#, &["apple"]),
        ("--contains nan", &["banana"]),
        (&format!("--position {}", position.as_str().unwrap()), &["banana"]),
        ("--id 1 --key other", &[]),
    ] {
        assert_eq!(peek(&broker, &format!("q {filter}")), expected, "{filter}");
    }
    assert_eq!(cli(&broker, "queue peek q --id 9").succeeds(), "no messages\n");
    assert_eq!(broker.connect().drain("q"), ["apple", "banana"]);
}

#[test]
fn a_table_says_who_has_a_message_and_when_one_is_due() {
    let broker = Broker::start();
    prepare(&broker, &["queue declare q", "publish --key q held"]);
    let headings = || rows(&cli(&broker, "queue peek q").succeeds()).remove(0);
    assert_eq!(headings(), "POSITION STATE ARRIVED KEY BODY");

    let client = broker.connect();
    let mut consumer = client.consume("q");
    consumer.receive();
    prepare(&broker, &["publish --key q --id 7 --header x-deliver-at=2031-05-17T09:30:00Z later"]);
    assert_eq!(headings(), "POSITION STATE ARRIVED DUE CONSUMER SINCE ID KEY BODY");
    let shown = rows(&cli(&broker, "queue peek q").succeeds());
    assert!(shown[1].contains(" unacked ") && shown[1].contains(" of guest on 127.0.0.1:"), "{shown:?}");
    assert!(shown[2].ends_with(" 2031-05-17T09:30:00Z 7 q later"), "{shown:?}");
}

#[test]
fn a_body_is_cut_short_unless_asked_for_and_stays_text() {
    let broker = Broker::start();
    let body = format!("\u{1b}[2J\n{}", "é".repeat(100));
    prepare(&broker, &["queue declare q"]);
    cli(&broker, "publish --key q --id \u{9b}1 --header who=\u{1b}ann").arg(&body).succeeds();

    let [table, full, json] =
        ["", "--full", "--json"].map(|flag| cli(&broker, &format!("queue peek q {flag}")).succeeds());
    assert!(table.ends_with(&format!("\\u{{1b}}[2J\\n{}…\n", "é".repeat(21))), "{table}");
    assert!(full.contains("ann") && full.ends_with(&format!("[2J\n{}\n", "é".repeat(100))), "{full}");
    assert!(![table, full, json].concat().contains(['\u{1b}', '\u{9b}']));
    assert_eq!(peek(&broker, "q"), [body]);
}

#[test]
fn a_cursor_goes_on_where_a_peek_stopped() {
    let broker = Broker::start();
    let bodies = fill(&broker, "q", 30);
    assert_eq!(peek(&broker, "q"), bodies[..20]);
    let note = cli(&broker, "queue peek q").notes(&["there may be more"]);
    let flag = note.split_once("go on with ").unwrap().1.trim_end_matches([')', '\n']);
    assert_eq!(peek(&broker, &format!("q {flag}")), bodies[20..]);
    assert_eq!(cli(&broker, &format!("queue peek q {flag}")).notes(&[]), "");
}

#[test]
fn a_delayed_exchange_is_counted_looked_into_and_cancelled_from() {
    let broker = Broker::start();
    let run = |line| cli(&broker, line);
    run("exchange declare later --type x-delayed-message").fails(&["x-delayed-type"]);
    prepare(
        &broker,
        &[
            "exchange declare later --type x-delayed-message --arg x-delayed-type=topic",
            "publish --exchange later --id 1 --header x-delay=1h a",
            "publish --exchange later --id 2 --header x-delay=1h b",
        ],
    );
    let listed = rows(&run("exchange list").succeeds());
    assert!(
        listed.contains(&"later x-delayed-message 2 durable x-delayed-type=topic".to_owned()),
        "{listed:?}"
    );
    assert_eq!(
        run("message delete --exchange later --id 1").json(),
        json!({ "exchange": "later", "result": "deleted", "count": 1, "skipped": 0 })
    );
    assert_eq!(peek(&broker, "--exchange later"), ["b"]);
    assert!(rows(&run("exchange show later").succeeds()).contains(&"Delayed 1".to_owned()));
}

#[test]
fn a_wrong_peek_is_explained() {
    let broker = Broker::start();
    let run = |line| cli(&broker, line);
    prepare(&broker, &["queue declare q"]);
    run("queue peek").rejects_usage(&["--exchange"]);
    run("queue peek q --exchange x").rejects_usage(&["cannot be used with"]);
    run("queue peek q --state dead").rejects_usage(&["scheduled"]);
    run("queue peek q --count 10001").fails(&["at most 10000", "queue export"]);
    run("queue peek q --header a=1 --header a=2").fails(&["twice"]);
    run("queue peek q --position nonsense").fails(&["position"]);
    run("queue peek q --cursor nonsense").fails(&["cursor"]);
    run("queue peek r").fails(&["no queue 'r'"]);
    run("queue peek --exchange x").fails(&["no exchange 'x'"]);
    run("queue peek --exchange amq.topic").fails(&["delay"]);
}
