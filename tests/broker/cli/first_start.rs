//! The users and definitions that `serve` starts with, and how it keeps secrets.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::run::{Cli, Running, offline};
use super::serve::{endpoints, serve};
use crate::support::{Client, Definitions, Endpoints, Process};

fn start(serve: Cli) -> (Running, Endpoints) {
    let server = serve.start();
    let broker = endpoints(&server);
    (server, broker)
}

fn stop(mut server: Running) -> String {
    server.signal(Signal::TERM);
    server.succeeds();
    server.stderr()
}

fn names(broker: &Endpoints, login: &'static str, path: &str) -> Vec<Value> {
    let mut api = broker.api();
    api.login = Some(login);
    api.get(path).json.as_array().unwrap().iter().map(|one| one["name"].clone()).collect()
}

#[test]
fn first_administrator_comes_from_the_environment_once_and_in_place_of_guest() {
    let folder = TempDir::new().unwrap();
    let first = serve(&folder, "--log-level trace")
        .env("HUTCHMQ_DEFAULT_USER", "ann")
        .env("RABBITMQ_DEFAULT_USER", "bob")
        .env("RABBITMQ_DEFAULT_PASS", "hunter2")
        .env("RABBITMQ_DEFAULT_VHOST", "shop");
    let (server, broker) = start(first);
    Client::connect(&format!("amqp://ann:hunter2@{}/shop", broker.amqp)).declare("q");
    assert_eq!(names(&broker, "ann:hunter2", "vhosts"), ["shop"]);
    assert!(!stop(server).contains("hunter2"));

    let (server, broker) = start(serve(&folder, "--default-user bob --default-pass -other"));
    assert_eq!(names(&broker, "ann:hunter2", "users"), ["ann"]);
    server.wait_for_stderr("there is no user \"bob\": default_user counts only at");
}

#[test]
fn deleted_guest_stays_deleted_even_without_the_mark_of_the_first_start() {
    let mut broker = Process::start();
    let mut api = broker.api();
    let hash = api.get("users/guest").json["password_hash"].clone();
    api.put("users/ann", json!({"password_hash": hash, "tags": "administrator"}));
    api.login = Some("ann:guest");
    api.delete("global-parameters/internal_cluster_id");
    api.delete("users/guest");
    broker.restart();
    assert_eq!(names(&broker, "ann:guest", "users"), ["ann"]);
}

#[test]
fn definitions_are_imported_at_each_start_whole_or_not_at_all() {
    let folder = TempDir::new().unwrap();
    let file = Definitions::new(json!({
        "users": [{"name": "ann", "password_hash": "8bRRUmDgEpm2h00bxRS+78vkaFMsAoQq8dwybSzVQzbLxYgP", "tags": "administrator"}],
        "permissions": [{"user": "ann", "vhost": "/", "configure": ".*", "write": ".*", "read": ".*"}],
        "queues": [{"vhost": "/", "name": "q"}],
        "exchanges": [{"vhost": "/", "name": "x", "type": "x-unheard-of"}],
    }));
    let with_file = |flags| serve(&folder, flags).env("HUTCHMQ_DEFINITIONS", file.path());
    with_file("").fails(&[file.path(), "x-unheard-of", "--definitions-skip-unsupported"]);

    for _ in 0..2 {
        let (server, broker) = start(with_file("--definitions-skip-unsupported"));
        assert_eq!(names(&broker, "ann:pässword", "users"), ["ann"]);
        let mut api = broker.api();
        api.login = Some("ann:pässword");
        assert_eq!(api.delete("queues/%2F/q").status, 204);
        assert!(stop(server).contains("skipped in the definitions: exchange 'x'"));
    }
}

#[test]
fn start_that_its_definitions_stopped_was_not_the_first() {
    let folder = TempDir::new().unwrap();
    serve(&folder, "--definitions missing.json").fails(&["missing.json", "No such file"]);
    assert!(!folder.path().join("hutchmq-data").exists());
    fs::write(folder.path().join("bad.json"), "{\"users\": [").unwrap();
    serve(&folder, "--definitions bad.json").fails(&["bad.json", "not valid JSON"]);
    let (_server, broker) = start(serve(&folder, ""));
    broker.raw();
}

#[test]
fn setting_that_could_do_nothing_is_refused() {
    let folder = TempDir::new().unwrap();
    for (flags, cause) in [
        ("--default-user ann", "default_user needs default_pass"),
        ("--definitions-skip-unsupported", "needs definitions"),
        ("--amqps 127.0.0.1:0", "amqps needs tls_cert"),
        ("--https 127.0.0.1:0 --tls-cert c", "tls_cert needs tls_key"),
        ("--tls-cert c --tls-key k", "tls_cert needs amqps, mqtts, stomps or https"),
        ("--https 127.0.0.1:0 --tls-cert c --tls-key k --tls-client-ca a", "tls_client_ca needs amqps"),
        ("--tls-require-client-cert", "needs tls_client_ca"),
    ] {
        serve(&folder, flags).fails(&[cause]);
    }
    serve(&folder, "").env("RABBITMQ_DEFAULT_PASS", "").fails(&["RABBITMQ_DEFAULT_PASS", "not empty"]);
}

#[test]
fn password_is_in_no_help_and_no_error() {
    let folder = TempDir::new().unwrap();
    let help = offline("serve --help").env("HUTCHMQ_DEFAULT_PASS", "hunter2").succeeds();
    assert!(help.contains("HUTCHMQ_DEFAULT_PASS") && !help.contains("hunter2"), "{help}");
    for line in [
        "default_pass = hunter2",
        "default_pass = \"hunter2",
        "default_pass = ['hunter2']",
        "pass = 'hunter2'",
    ] {
        fs::write(folder.path().join("a.toml"), line).unwrap();
        let message = serve(&folder, "--config a.toml").fails(&["a.toml, line 1"]);
        assert!(!message.contains("hunter2"), "{message}");
    }
}

#[test]
fn log_can_be_an_object_of_json_a_line() {
    let folder = TempDir::new().unwrap();
    let server = serve(&folder, "--log-format json").start();
    server.wait_for_stderr("listening for HTTP");
    let lines: Vec<Value> = stop(server).lines().map(|line| line.parse().unwrap()).collect();
    let last = lines.last().unwrap();
    assert_eq!([&last["level"], &last["message"]], ["INFO", "stopped cleanly"]);
    assert!(last["timestamp"].is_string());
}

#[test]
fn data_folder_is_made_private_but_a_folder_with_other_things_is_left_alone() {
    let folder = TempDir::new().unwrap();
    let path = |name| folder.path().join(name);
    let open_up = |name| fs::set_permissions(path(name), PermissionsExt::from_mode(0o755)).unwrap();
    let mode = |name| fs::metadata(path(name)).unwrap().permissions().mode() & 0o777;
    let run = |name| stop(start(serve(&folder, &format!("--data-dir {name}"))).0);

    fs::create_dir(path("empty")).unwrap();
    ["empty", "."].into_iter().for_each(open_up);
    for name in ["new", "empty", "."] {
        run(name);
    }
    assert_eq!(["new", "empty", ".", "shard-0"].map(mode), [0o700, 0o700, 0o755, 0o700]);
    open_up("shard-0");
    run(".");
    assert_eq!(mode("shard-0"), 0o700);
}
