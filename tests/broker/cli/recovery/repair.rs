//! What `check` and `repair` leave alone, and a repair that is interrupted.

use std::time::Duration;
use std::{fs, thread};

use tempfile::TempDir;

use super::files::{Harm, find, fingerprint, mirror, size_of_file};
use super::stock::{Contents, Stock, assert_says, body, check, labels, names, repair, run};
use crate::support::{Client, Process, block_on, headers, persistent, table, transient};

#[test]
fn a_sound_folder_is_left_as_it_is() {
    for stop in [Process::stop, Process::kill] {
        let stock = Stock::new(stop);
        let (folder, before) = (stock.broker.data_dir(), fingerprint(stock.broker.data_dir()));
        assert_says(&check(folder, 0), "is sound: 315 messages in 3 queues");
        assert_says(&repair(folder), "nothing was changed");
        assert_eq!(fingerprint(folder), before);
    }
}

#[test]
fn a_folder_that_is_in_use_or_is_none_is_refused() {
    let (broker, other) = (Process::start(), TempDir::new().unwrap());
    let absent = other.path().join("absent");
    for command in ["check", "repair"] {
        for (folder, words) in [
            (broker.data_dir(), "is in use by a broker"),
            (other.path(), "is not a data folder"),
            (&absent, "is not a data folder"),
        ] {
            let (status, said) = run(command, folder);
            assert_eq!(status, Some(1));
            assert_says(&said, words);
        }
    }
    assert_eq!(fs::read_dir(&other).unwrap().count(), 0);
}

#[test]
fn a_repair_deletes_nothing_and_is_finished_by_the_next() {
    let (stock, repaired) = (Stock::new(Process::kill), TempDir::new().unwrap());
    let (folder, path) = (stock.broker.data_dir(), |name| stock.broker.path(name));
    let harm = || {
        stock.reset();
        let (run, offset) = find(folder, "<100>");
        Harm::Flip(0).inflict(&run, offset);
    };
    harm();
    let old = fingerprint(&path("shard-0"));
    let report = repair(folder);
    assert_eq!(fingerprint(&path("damaged-1")), old);
    mirror(&path("shard-0"), repaired.path());

    for steps_done in 0..3 {
        harm();
        if steps_done == 0 {
            mirror(repaired.path(), &path("shard-0.draft"));
            fs::remove_file(path("shard-0.draft/definitions")).unwrap();
        } else {
            mirror(repaired.path(), &path("shard-0.repaired"));
            if steps_done == 2 {
                fs::rename(path("shard-0"), path("damaged-1")).unwrap();
            }
            assert_says(&stock.broker.failed_start(), "run `hutchmq repair` again");
            assert_says(&check(folder, 1), "run `hutchmq repair` again");
        }
        assert_eq!(repair(folder), report);
        assert_eq!(fingerprint(&path("damaged-1")), old);
        assert_eq!(fs::read_dir(folder).unwrap().count(), 3);
    }
}

#[test]
fn a_repair_keeps_marks_counts_waiting_dead_letters_and_shared_bodies() {
    let mut broker = Process::start();
    let client = broker.connect();
    let queues = ["a", "b", "c", "d", "e"];
    for queue in queues {
        client.declare_with(queue, table! { "x-queue-type": "quorum", "x-dead-letter-exchange": "later", "x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish" });
        client.bind("amq.fanout", queue, "");
    }
    client.send("a", ["rejected", "requeued", "fresh"]);
    client.publish("amq.fanout", "", &body("shared").repeat(100));
    client.reject(&client.get("a"));
    client.requeue(&client.get("a"));
    client.close_channel();
    broker.stop();
    fs::remove_file(broker.path("shard-0/definitions")).unwrap();

    repair(broker.data_dir());
    assert!(size_of_file(&find(&broker.path("shard-0/runs"), "<shared>").0) < 110_000);
    broker.start_again();
    let client = broker.connect();
    let requeued = client.get("a");
    assert_eq!((&requeued.data[..], requeued.redelivered), (&b"requeued"[..], true));
    assert_eq!(headers(&requeued)["x-delivery-count"], 1);
    assert_eq!(labels(&client, "a")[0], "fresh");
    assert_eq!(crate::cli::run::cli(&broker, "queue show a").json()["messages_dlx"], 1);
}

/// `check` and `repair` work out what is alive by themselves, and must agree with a broker's own recovery.
#[test]
fn a_folder_is_sound_after_any_work_and_a_repair_changes_no_queue() {
    let queues = ["plain", "dying", "quorum"];
    let mut broker = Process::start_with(&["--write-buffer-size", "64KiB"]);
    let (mut random, copy) = (fastrand::Rng::with_seed(1), TempDir::new().unwrap());
    for round in 0..4 {
        let client = broker.connect();
        client.declare_with("plain", table! { "x-max-priority": 2 });
        client.declare_with_dead_letters("dying", table! {});
        client.declare_with("quorum", table! { "x-queue-type": "quorum" });
        queues.into_iter().for_each(|queue| client.bind("amq.direct", queue, "all"));
        let mut taken = Vec::new();
        for step in 0..400 {
            let queue = queues[random.usize(..3)];
            match random.u8(..100) {
                0 => _ = client.purge(queue),
                1..55 => {
                    let mut properties = if random.u8(..4) == 0 { transient() } else { persistent() };
                    if random.u8(..3) == 0 {
                        properties = properties.with_expiration(random.u8(..100).to_string().into());
                    }
                    let body = body(format!("{round}-{step}")).repeat([1, 1, 1, 9][random.usize(..4)]);
                    client.publish_with("amq.direct", "all", &body, properties.with_priority(random.u8(..3)));
                }
                55..80 => {
                    let got = block_on(client.channel.basic_get(queue.into(), Default::default())).unwrap();
                    taken.extend(got.map(|message| message.delivery));
                }
                _ if taken.is_empty() => {}
                how => {
                    let delivery = taken.swap_remove(random.usize(..taken.len()));
                    [Client::ack, Client::reject, Client::requeue][usize::from(how % 3)](&client, &delivery);
                }
            }
        }
        broker.kill();
        check(broker.data_dir(), 0);
        mirror(broker.data_dir(), copy.path());
        // By then every time to live has ended.
        thread::sleep(Duration::from_millis(200));

        let [served, repaired] = [false, true].map(|is_repaired| {
            mirror(copy.path(), broker.data_dir());
            if is_repaired {
                fs::remove_file(broker.path("shard-0/definitions")).unwrap();
                repair(broker.data_dir());
            }
            broker.start_again();
            let client = broker.connect();
            let contents = queues.map(|queue| (queue.to_owned(), client.drain(queue)));
            broker.kill();
            Contents::from(contents)
        });
        assert_eq!(names(&served), names(&repaired));
        mirror(copy.path(), broker.data_dir());
        broker.start_again();
    }
}
