//! Logging in over AMQP, and what the user may then do that others may not.

use std::thread;

use lapin::BasicProperties;
use serde_json::json;

use crate::support::methods::*;
use crate::support::{Definitions, NO_PROPERTIES, Process, Raw, encoded, method_frame, table, to_json};

const PASSWORD: &str = "pässword";

/// Of that password, as RabbitMQ 4.2.5 made them.
const HASHES: [(&str, &str); 3] = [
    ("sha256", "8bRRUmDgEpm2h00bxRS+78vkaFMsAoQq8dwybSzVQzbLxYgP"),
    (
        "sha512",
        "x7dZeZUebrypxn3kidOoFajrXxVIyyXuWVCAn3BhyV62+63MVyx6qjpEycUqFa8S+atBG0XKp9sK8juMSmhr9FDGiCM=",
    ),
    ("md5", "Q1AUe8rX6b9TPEhMMbeTL5G9IUc="),
];

/// Each user has [`PASSWORD`], and the tag of its name.
fn with_users(names: &[&str]) -> Definitions {
    let user = |name| json!({"name": name, "password_hash": HASHES[0].1, "tags": [name]});
    Definitions::of_users(names.iter().map(user))
}

fn as_user(broker: &Process, name: &str) -> Raw {
    let mut raw = broker.dial();
    let offer = raw.try_log_in(name, PASSWORD).unwrap();
    raw.accept(offer, 131_072, 0)
}

#[test]
fn rabbitmqs_hashes_work_and_a_refusal_is_logged_without_its_password() {
    let file = Definitions::of_users(HASHES.map(|(name, hash)| {
        json!({"name": name, "password_hash": hash, "hashing_algorithm": format!("rabbit_password_hashing_{name}")})
    }));
    let broker = Process::start_with(&["--definitions", file.path(), "--log-level", "trace"]);
    for (name, _) in HASHES {
        as_user(&broker, name);
    }
    assert_eq!(broker.dial().try_log_in("md5", "hunter2"), None);
    assert_eq!(broker.dial().try_log_in("no\nbody", PASSWORD), None);

    let log = broker.log();
    assert!(log.contains("refused a login from 127.0.0.1 as \"md5\": wrong password"), "{log}");
    assert!(log.contains(r#"as "no\nbody": there is no such user"#), "{log}");
    assert!(["hunter2", PASSWORD, HASHES[0].1].iter().all(|secret| !log.contains(secret)), "{log}");
}

#[test]
fn new_password_gets_a_slow_hash_that_lets_a_storm_in_until_it_is_changed() {
    let broker = Process::start();
    let set = |password| broker.api().put("users/ann", json!({"password": password, "tags": "management"}));
    set("first");
    assert_eq!(broker.api().get("users/ann").json["hashing_algorithm"], "argon2id");
    thread::scope(|scope| {
        for _ in 0..100 {
            scope.spawn(|| broker.dial().try_log_in("ann", "first").unwrap());
        }
    });

    set("second");
    assert_eq!(broker.dial().try_log_in("ann", "first"), None);
    assert!(broker.dial().try_log_in("ann", "second").is_some());
}

#[test]
fn guessing_locks_out_that_user_from_that_address_and_nobody_else() {
    let file = with_users(&["management", "monitoring"]);
    let broker = Process::start_with(&["--definitions", file.path()]);
    let from = |address: &str| Raw::dial_from(address.parse().unwrap(), broker.amqp);
    // They count as they come, so nothing need wait for their answers.
    let _guessers = Vec::from_iter((0..15).map(|guess| {
        let mut raw = from("127.0.0.2");
        raw.greet();
        raw.send(start_ok("PLAIN", format!("\0management\0{guess}").as_bytes()));
        raw
    }));
    broker.wait_for_log("from 127.0.0.2 as \"management\": too many logins from there have failed");

    assert!(from("127.0.0.2").try_log_in("monitoring", PASSWORD).is_some());
    assert!(from("127.0.0.3").try_log_in("management", PASSWORD).is_some());
    assert!(broker.log().matches("wrong password").count() < 15);
}

#[test]
fn client_that_waits_for_nothing_is_served_only_if_it_may_enter() {
    let broker = Process::start();
    let hurry = |password: &str, vhost, queue| {
        let mut raw = broker.dial();
        let frames = [
            b"AMQP\0\0\x09\x01".to_vec(),
            method_frame(0, start_ok("PLAIN", format!("\0guest\0{password}").as_bytes())),
            method_frame(0, connection::TuneOk { channel_max: 1, frame_max: 4096, heartbeat: 0 }),
            method_frame(0, open(vhost)),
            method_frame(1, channel::Open {}),
            method_frame(1, declare(queue)),
        ];
        raw.write(&frames.concat());
        raw.expect::<connection::Start>();
        raw
    };
    assert_eq!(hurry("wrong", "/", "a").expect::<connection::Close>().reply_code, 403);

    let mut lost = hurry("guest", "elsewhere", "b");
    lost.expect::<connection::Tune>();
    lost.expect_connection_error(530, "NOT_ALLOWED - vhost elsewhere not found", (10, 40));

    let mut right = hurry("guest", "/", "c");
    right.expect::<connection::Tune>();
    right.expect::<connection::OpenOk>();
    right.expect::<channel::OpenOk>();
    right.expect::<queue::DeclareOk>();
    assert_eq!(["a", "b", "c"].map(|queue| broker.connect().has_queue(queue)), [false, false, true]);
}

#[test]
fn refusals_to_enter_and_limits_have_rabbitmqs_codes_and_texts() {
    let broker = Process::start();
    let api = broker.api();
    let refuses = |vhost, text: &str| {
        let mut raw = broker.dial();
        raw.log_in();
        raw.send(connection::TuneOk { channel_max: 1, frame_max: 4096, heartbeat: 0 });
        raw.assert_closes_connection(open(vhost), 530, &format!("NOT_ALLOWED - {text}"));
    };
    api.put("vhosts/v", json!({}));
    api.delete("permissions/v/guest");
    refuses("v", "access to vhost 'v' refused for user 'guest'");

    api.put("user-limits/guest/max-channels", json!({"value": 1}));
    let mut raw = broker.raw();
    raw.send_on(2, channel::Open {});
    let text = "NOT_ALLOWED - number of channels opened for user 'guest' has reached the maximum allowed user \
                limit of (1)";
    raw.expect_connection_error(530, text, (0, 0));

    api.put("user-limits/guest/max-connections", json!({"value": 0}));
    refuses("/", "connection refused for user 'guest': user connection limit (0) is reached");
    api.put("vhost-limits/%2F/max-connections", json!({"value": 0}));
    refuses("/", "access to vhost '/' refused for user 'guest': connection limit (0) is reached");
}

#[test]
fn connection_is_listed_with_its_bytes_and_closed_when_its_user_goes() {
    let file = with_users(&["administrator", "ann"]);
    let broker = Process::start_with(&["--definitions", file.path()]);
    let mut api = broker.api();
    api.login = Some("administrator:pässword");
    let mut raw = as_user(&broker, "ann");
    raw.publish(publish("", "nowhere"), NO_PROPERTIES, &[0; 5000]);
    raw.call::<queue::DeclareOk>(declare("q"));

    let listed = &api.get("connections").json[0];
    assert_eq!(listed["name"], format!("{} -> {}", raw.local_address(), broker.amqp));
    assert_eq!([&listed["user"], &listed["auth_mechanism"]], ["ann", "PLAIN"]);
    assert_eq!(listed["client_properties"]["capabilities"]["connection.blocked"], true);
    assert!((5100..6000).contains(&listed["recv_oct"].as_u64().unwrap()), "{listed}");
    assert!((400..1000).contains(&listed["send_oct"].as_u64().unwrap()), "{listed}");

    api.delete("users/ann");
    raw.expect_connection_error(320, "CONNECTION_FORCED - user 'ann' is deleted", (0, 0));
}

#[test]
fn only_an_impersonator_or_a_diverted_channel_may_name_another_user() {
    let file = with_users(&["administrator", "impersonator"]);
    let broker = Process::start_with(&["--definitions", file.path()]);
    let (mut administrator, mut impersonator) =
        (as_user(&broker, "administrator"), as_user(&broker, "impersonator"));
    let from_ann = encoded(&BasicProperties::default().with_user_id("ann".into()));
    let divert = || queue::Declare { arguments: table! { "x-hutchmq-divert": true }, ..look_up("q") };
    let wrong_user = |administrator: &mut Raw| {
        administrator.publish(publish("", "q"), &from_ann, b"refused");
        let text =
            "PRECONDITION_FAILED - user_id property set to 'ann' but authenticated user was 'administrator'";
        administrator.expect_channel_error(406, text, (60, 40));
    };
    administrator.call::<queue::DeclareOk>(declare("q"));
    wrong_user(&mut administrator);

    administrator.call::<queue::DeclareOk>(divert());
    administrator.publish(publish("gone", "old.key"), &from_ann, b"moved");
    let got: basic::GetOk = administrator.call(basic::Get { no_ack: true, ..get("q") });
    assert_eq!((got.exchange.as_str(), got.routing_key.as_str()), ("gone", "old.key"));
    assert_eq!(administrator.content().properties, from_ann);
    administrator.call::<channel::CloseOk>(channel::Close::default());
    administrator.open_channel(1);
    wrong_user(&mut administrator);

    impersonator.publish(publish("", "q"), &from_ann, b"passed on");
    assert_eq!(impersonator.call::<queue::DeclareOk>(look_up("q")).message_count, 1);
    assert_eq!(impersonator.call::<channel::Close>(divert()).reply_code, 403);
}

#[test]
fn greeting_gives_the_cluster_name() {
    let file = Definitions::new(json!({"global_parameters": [{"name": "cluster_name", "value": "north"}]}));
    let broker = Process::start_with(&["--definitions", file.path()]);
    assert_eq!(to_json(&broker.dial().greet().server_properties)["cluster_name"], "north");
}
