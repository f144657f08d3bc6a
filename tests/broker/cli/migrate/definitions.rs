//! What is copied, and which brokers are taken for the two sides.

use serde_json::json;

use super::Pair;
use crate::cli::run::cli;
use crate::support::Broker;

const SHOP: [&str; 7] = [
    "vhost add shop",
    "user add ann --password old --vhost shop",
    "user add bob --no-password --vhost /",
    "policy set p ^q max-length=5 --vhost shop",
    "queue declare q --vhost shop",
    "queue declare other",
    "publish --key q waiting --vhost shop",
];

#[test]
fn definitions_are_copied_and_users_keep_their_passwords() {
    let pair = Pair::start(&SHOP);
    pair.migrate("").notes(&["differs: the old broker's settings file is not copied"]);
    let export = |broker: &Broker| cli(broker, "definitions export").succeeds();
    assert_eq!(export(&pair.new), export(&pair.old));
    cli(&pair.new, &format!("publish --key q new --amqp-url amqp://ann:old@{}/shop", pair.new.amqp))
        .succeeds();
    assert_eq!(pair.old.api().get("queues/shop/q").json["messages"], 1);
    assert_eq!(pair.migrate("").succeeds(), "definitions copied: 0 new, 0 skipped\n");
}

#[test]
fn one_vhost_brings_only_its_own_users_and_messages() {
    let pair = Pair::start(&SHOP);
    cli(&pair.old, "publish --key other stays").succeeds();
    pair.migrate("--vhost none").fails(&["no vhost 'none'"]);
    let report = pair.migrate("--vhost shop --messages").json();
    assert_eq!(report["moved"], json!([{ "vhost": "shop", "queue": "q", "messages": 1 }]));
    assert_eq!(
        ["users/ann", "users/bob", "queues/%2F/other"].map(|path| pair.new.api().get(path).status),
        [200, 404, 404]
    );
}

#[test]
fn a_dry_run_changes_neither_broker() {
    let pair = Pair::start(&SHOP);
    let said = pair.migrate("--messages --dry-run").succeeds();
    assert!(
        said.starts_with("definitions would be copied")
            && said.ends_with("1 message would be moved from 1 queue\n"),
        "{said}"
    );
    assert_eq!(pair.new.api().get("vhosts/shop").status, 404);
    assert_eq!(pair.old.api().get("queues/shop/q").json["messages_ready"], 1);
}

#[test]
fn the_user_who_migrates_is_not_locked_out_and_gains_no_permission() {
    let pair = Pair::start(&SHOP);
    cli(&pair.new, "user add ann --password new --tag administrator").succeeds();
    cli(&pair.old, "permission delete ann --vhost shop").succeeds();
    let url = format!("http://ann:new@{}", pair.new.http);
    pair.migrate("--messages").env("HUTCHMQ_URL", &url).notes(&["user 'ann' keeps the password"]);
    assert_eq!(cli(&pair.new, "permission list --user ann").env("HUTCHMQ_URL", &url).json(), json!([]));
    assert_eq!(pair.new.api().get("queues/shop/q").json["messages"], 1);
}

#[test]
fn no_message_is_taken_from_or_given_to_the_wrong_broker() {
    let pair = Pair::start(&["queue declare q", "publish --key q x"]);
    let third = Broker::start();
    third.api().put("cluster-name", json!({ "name": "third" }));
    third.connect().declare("q");
    third.connect().send("q", ["y"]);
    pair.migrate("--from").arg(&pair.new.http_url()).fails(&["both brokers are at"]);
    pair.migrate("--messages --amqp-url").arg(&pair.old.amqp_url()).fails(&["both brokers are at"]);
    for flag in ["--amqp-url", "--from-amqp-url"] {
        pair.migrate("--messages")
            .arg(flag)
            .arg(&format!("amqp://{}", third.amqp))
            .fails(&["is another broker", flag]);
    }
    assert_eq!([pair.old.connect().drain("q"), third.connect().drain("q")], [["x"], ["y"]]);
    let wrong = format!("http://guest:secret@{}", pair.old.http);
    assert!(!pair.migrate("--from").arg(&wrong).fails(&["password in --from"]).contains("secret"));
}
