//! `hutchmq backup`.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

use tempfile::TempDir;

use super::files::{Harm, files, find, mirror};
use super::stock::{Stock, assert_says, body, check, drain_all, labels, names};
use crate::cli::run::{Cli, cli, offline};
use crate::support::{Process, block_on, persistent, table, wait_until};

pub fn backup(broker: &Process, folder: &Path) -> Cli {
    cli(broker, "backup").arg(folder.to_str().unwrap())
}

/// A broker on a copy of `folder`.
pub fn restore(folder: &Path) -> Process {
    let mut broker = Process::start();
    broker.kill();
    mirror(folder, broker.data_dir());
    broker.start_again();
    broker
}

/// Asks for a backup, and reads the status line.
fn ask(broker: &Process) -> TcpStream {
    let mut stream = TcpStream::connect(broker.http).unwrap();
    let login = "Authorization: Basic Z3Vlc3Q6Z3Vlc3Q=";
    write!(stream, "POST /api/backup HTTP/1.1\r\nHost: broker\r\n{login}\r\nConnection: close\r\n\r\n")
        .unwrap();
    let mut status = [0; 12];
    stream.read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 200");
    stream
}

/// A server that gives one request this answer. Returns its URL.
fn replay(answer: Vec<u8>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        let (mut request, mut byte) = (Vec::new(), [0]);
        while !request.ends_with(b"\r\n\r\n") && stream.read_exact(&mut byte).is_ok() {
            request.extend(byte);
        }
        let _ = stream.write_all(&[b"HTTP/1.1 200", &answer[..]].concat());
    });
    url
}

#[test]
fn a_backup_holds_everything_and_marks_it_redelivered() {
    let (mut stock, folder) = (Stock::new(Process::kill), TempDir::new().unwrap());
    stock.broker.start_again();
    stock.broker.connect().send("quorum", ["newest"]);
    stock.contents.get_mut("quorum").unwrap().push("newest".into());
    let copy = folder.path().join("new/copy");
    assert_says(&backup(&stock.broker, &copy).succeeds(), "is complete: 316 messages in 3 queues");
    backup(&stock.broker, &copy).fails(&["is not empty"]);
    check(&copy, 0);

    assert_eq!(names(&drain_all(&restore(&copy))), names(&stock.contents));
    assert_eq!(labels(&restore(&copy).connect(), "quorum").pop().unwrap(), "newest again");
}

#[test]
fn a_backup_under_load_has_what_was_confirmed_and_no_half_of_anything() {
    let broker = Process::start_with(&["--write-buffer-size", "128KiB"]);
    let client = broker.connect();
    client.declare("twin");
    client.declare_with_dead_letters("jobs", table! {});
    let (committed, is_done) = (AtomicUsize::new(0), AtomicBool::new(false));
    let copies = thread::scope(|scope| {
        scope.spawn(|| {
            let connection =
                block_on(lapin::Connection::connect(&broker.amqp_url(), Default::default())).unwrap();
            let channel = block_on(connection.create_channel()).unwrap();
            block_on(channel.tx_select()).unwrap();
            for number in (0..5000).take_while(|_| !is_done.load(Ordering::SeqCst)) {
                for queue in ["jobs", "twin"] {
                    let (body, options) = (body(number), Default::default());
                    block_on(channel.basic_publish(
                        "".into(),
                        queue.into(),
                        options,
                        body.as_bytes(),
                        persistent(),
                    ))
                    .unwrap();
                }
                block_on(channel.tx_commit()).unwrap();
                committed.store(number + 1, Ordering::SeqCst);
                if number % 3 > 0 {
                    client.reject(&client.get("jobs"));
                }
            }
        });
        let copies = [60, 120, 180].map(|least| {
            wait_until("more is committed", || committed.load(Ordering::SeqCst) >= least);
            let (before, copy) = (committed.load(Ordering::SeqCst), TempDir::new().unwrap());
            backup(&broker, copy.path()).succeeds();
            (before, copy)
        });
        is_done.store(true, Ordering::SeqCst);
        copies
    });

    for (before, copy) in copies {
        let restored = restore(copy.path());
        let client = restored.connect();
        wait_until("the dead letters have moved", || {
            client.ready("dead") + client.ready("jobs") == client.ready("twin")
        });
        let contents = drain_all(&restored);
        let sent: Vec<_> = (0..contents["twin"].len()).map(body).collect();
        assert!(sent.len() >= before && contents["twin"] == sent);
        assert!([&contents["dead"][..], &contents["jobs"]].concat() == sent, "{:?}", names(&contents));
    }
}

/// A broker with more in its runs than sockets buffer.
fn laden(flags: &'static [&'static str]) -> Process {
    let broker = Process::start_with(flags);
    let client = broker.connect();
    client.declare("jobs");
    client.send("jobs", (0..40).map(|number| body(number).repeat(1000)));
    broker
}

#[test]
fn runs_stay_until_a_backup_has_sent_them() {
    let (broker, folder) = (laden(&["--http-timeout", "1h"]), TempDir::new().unwrap());
    let mut stream = ask(&broker);
    backup(&broker, folder.path()).fails(&["another backup is under way"]);
    let client = broker.connect();
    client.purge("jobs");
    client.send("jobs", ["served meanwhile"]);

    let mut answer = Vec::new();
    stream.read_to_end(&mut answer).unwrap();
    let copy = offline("backup --url").arg(&replay(answer)).arg(folder.path().to_str().unwrap()).json();
    assert_eq!(copy["messages"], 40);
    wait_until("the runs are deleted", || files(&broker.path("shard-0/runs")).is_empty());
}

#[test]
fn a_client_that_stalls_or_vanishes_holds_no_runs() {
    for (flags, stalls) in [(&["--http-timeout", "2s"], true), (&["--http-timeout", "1h"], false)] {
        let (broker, folder) = (laden(flags), TempDir::new().unwrap());
        let stream = ask(&broker);
        broker.connect().purge("jobs");
        let _stream = stalls.then_some(stream);
        wait_until("the runs are deleted", || files(&broker.path("shard-0/runs")).is_empty());
        wait_until("another backup is taken", || backup(&broker, folder.path()).start().ends() == Some(0));
    }
}

#[test]
fn a_copy_that_is_cut_short_or_damaged_is_never_taken_for_complete() {
    let mut stock = Stock::new(Process::stop);
    stock.broker.start_again();
    let mut answer = Vec::new();
    ask(&stock.broker).read_to_end(&mut answer).unwrap();
    let (run, offset) = find(&stock.broker.path("shard-0/runs"), "<100>");
    Harm::Flip(0).inflict(&run, offset);
    let folder = TempDir::new().unwrap();
    backup(&stock.broker, folder.path()).fails(&["at offset", "is left unfinished"]);
    assert_says(&check(folder.path(), 1), "a backup that was not finished");
    stock.broker.kill();

    let start = memchr::memmem::find(&answer, b"HUTCHBAK").unwrap();
    let mut flipped = answer.clone();
    flipped[start + 30] ^= 1;
    for (answer, words) in
        [(answer[..answer.len() - 1].to_vec(), "broke off"), (flipped, "fails its checksum")]
    {
        let folder = stock.broker.data_dir();
        fs::remove_dir_all(folder).unwrap();
        offline("backup --url").arg(&replay(answer)).arg(folder.to_str().unwrap()).fails(&[words]);
        assert_says(&stock.broker.failed_start(), "a backup that was not finished");
    }
}
