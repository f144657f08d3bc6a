//! The file that `--config` names.

use std::fs;

use rustix::process::Signal;
use tempfile::TempDir;

use super::run::{Cli, offline};
use super::serve::endpoints;

const ADDRESSES: &str = "amqp = \"127.0.0.1:0\"\nhttp = 'localhost:0'\n";

/// `serve` in `folder`, with this in `etc/hutchmq.toml`.
fn serve(folder: &TempDir, file: impl AsRef<[u8]>, flags: &str) -> Cli {
    fs::create_dir_all(folder.path().join("etc")).unwrap();
    fs::write(folder.path().join("etc/hutchmq.toml"), file).unwrap();
    let mut serve = offline(&format!("serve {flags}"));
    serve.command.current_dir(folder);
    serve.env("HUTCHMQ_CONFIG", "etc/hutchmq.toml")
}

#[test]
fn a_flag_wins_over_a_variable_and_both_over_the_file() {
    let folder = TempDir::new().unwrap();
    let file =
        format!("{ADDRESSES}data_dir = 'a'\nmax_channels = 1_001\nmax_frame_size = '8KiB'\nheartbeat = '1s'");
    let server = serve(&folder, file, "--heartbeat 2m --data-dir b")
        .env("HUTCHMQ_HEARTBEAT", "3s")
        .env("HUTCHMQ_MAX_FRAME_SIZE", "16 KiB")
        .start();
    let offer = endpoints(&server).dial().log_in();
    assert_eq!((offer.channel_max, offer.frame_max, offer.heartbeat), (1001, 16_384, 120));
    assert!(folder.path().join("b/FORMAT").exists() && !folder.path().join("etc/a").exists());
}

#[test]
fn a_file_saved_on_windows_is_read_and_its_data_folder_lies_beside_it() {
    let folder = TempDir::new().unwrap();
    let file = format!("\u{FEFF}data_dir = \"données\" # here\n\n{ADDRESSES}\tmax_channels=7\n");
    let server = serve(&folder, file.replace('\n', "\r\n"), "").start();
    assert_eq!(endpoints(&server).dial().log_in().channel_max, 7);
    assert!(folder.path().join("etc/données/FORMAT").exists());
}

#[test]
fn a_mistake_is_refused_with_its_line_and_what_would_be_right() {
    let folder = TempDir::new().unwrap();
    for (line, advice) in [
        ("max_conections = 5", "unknown key \"max_conections\" (did you mean max_connections?"),
        ("log-level = 'warn'", "did you mean log_level?"),
        ("colour = 'red'", "unknown key \"colour\" (`hutchmq serve --help` lists"),
        ("min_free_disk = '50'", "min_free_disk cannot be \"50\": it takes a size with a unit"),
        ("max_memory = '1MiB'", "64MiB or more"),
        ("max_channels = 70000", "a whole number, 1 to 65535"),
        ("stall_timeout = '30'", "a duration with a unit"),
        ("max_memory = 2GiB", "in quotes"),
        ("colour = true", "unknown key \"colour\""),
        ("max_queues\u{a0}= 5", "cannot parse \"max_queues\\u{a0}= 5\""),
        ("[limits]", "the file has none"),
        ("amqp = '127.0.0.1:0'", "duplicate key"),
        ("log_level = 'loud'", "error, warn, info"),
        ("consumer_timeout = '0s'", "write never"),
        ("data_dir = ''", "the path of a folder"),
        ("\"\\u001b[2J\" = 1", "\\u{1b}[2J"),
    ] {
        let file = format!("{ADDRESSES}{line}\nzzz = 1\n").replace('\n', "\r\n");
        serve(&folder, file, "").fails(&["etc/hutchmq.toml, line 3: ", advice]);
    }
    serve(&folder, b"\xFF\xFEa\0", "").fails(&["save it as UTF-8"]);
    serve(&folder, ADDRESSES, "--config missing.toml").fails(&["missing.toml"]);
    serve(&folder, ADDRESSES, "--max-memory 512").rejects_usage(&["--max-memory", "a size with a unit"]);
    assert!(!folder.path().join("hutchmq-data").exists());
}

#[test]
fn a_value_of_the_wrong_type_is_refused_with_its_line_and_what_would_be_right() {
    let folder = TempDir::new().unwrap();
    for (key, value, kind, takes, how) in [
        ("data_dir", "5", "integer", "the path of a folder", "in"),
        ("data_dir", "0", "integer", "the path of a folder", "in"),
        ("data_dir", "1.5", "float", "the path of a folder", "in"),
        ("data_dir", "2026-01-31", "datetime", "the path of a folder", "in"),
        ("data_dir", "['a']", "array", "the path of a folder", "in"),
        ("amqp", "5672", "integer", "HOST:PORT", "in"),
        ("http", "false", "boolean", "HOST:PORT", "in"),
        ("consumer_timeout", "30", "integer", "a duration with a unit", "in"),
        ("log_level", "1", "integer", "one of error, warn", "in"),
        ("min_free_disk", "50", "integer", "a size with a unit", "in"),
        ("max_memory", "true", "boolean", "a size with a unit", "in"),
        ("stall_timeout", "30", "integer", "a duration with a unit", "in"),
        ("max_channels", "1.5", "float", "a whole number, 1 to 65535", "without"),
        ("max_channels", "'7'", "string", "a whole number, 1 to 65535", "without"),
    ] {
        let refusal = format!("etc/hutchmq.toml, line 2: {key} cannot be a TOML {kind}: it takes {takes}");
        serve(&folder, format!("\n{key} = {value}\nzzz = 1"), "")
            .fails(&[&refusal, &format!(", {how} quotes")]);
    }
}

#[test]
fn zero_needs_no_unit_and_no_quotes() {
    let folder = TempDir::new().unwrap();
    let server = serve(&folder, format!("{ADDRESSES}min_free_disk = 0\nheartbeat = 0"), "").start();
    assert_eq!(endpoints(&server).dial().log_in().heartbeat, 0);
}

#[test]
fn a_file_is_read_up_to_its_limit_and_no_further() {
    let folder = TempDir::new().unwrap();
    let of_size = |size: usize| "#".repeat(size - 8) + "\nzzz = 1";
    serve(&folder, of_size(1 << 20), "").fails(&["line 2: unknown key"]);
    serve(&folder, of_size((1 << 20) + 1), "").fails(&["etc/hutchmq.toml", "the limit of 1 MiB"]);
    serve(&folder, "", "--config /dev/zero").fails(&["/dev/zero", "the limit of 1 MiB"]);
}

#[test]
fn check_and_repair_find_the_folder_as_serve_does() {
    let folder = TempDir::new().unwrap();
    let mut server = serve(&folder, format!("{ADDRESSES}data_dir = 'a'"), "").start();
    endpoints(&server).dial().log_in();
    server.signal(Signal::TERM);
    server.succeeds();
    fs::write(folder.path().join("bad.toml"), "data_dir = 5").unwrap();

    for command in ["check", "repair"] {
        let run = |flags: &str| {
            let mut run = offline(&format!("{command} {flags}"));
            run.command.current_dir(&folder);
            run
        };
        let with_file = |flags| run(flags).env("HUTCHMQ_CONFIG", "etc/hutchmq.toml");
        assert!(run("--config etc/hutchmq.toml").succeeds().starts_with("etc/a is sound"));
        assert!(with_file("").succeeds().starts_with("etc/a is sound"));
        with_file("").env("HUTCHMQ_DATA_DIR", "b").fails(&["/b is not a data folder"]);
        with_file("--data-dir c").env("HUTCHMQ_DATA_DIR", "b").fails(&["/c is not a data folder"]);
        with_file("--config bad.toml").fails(&["bad.toml, line 1: "]);
        run("").fails(&["hutchmq-data is not a data folder"]);
    }
}
