//! A catalog that is damaged or gone costs no message.

use std::fs;

use tempfile::TempDir;

use super::damage::serve;
use super::files::{Harm, files, size_of_file};
use super::stock::{Contents, Stock, assert_says, check, labels, names, repair, run};
use crate::support::{Process, numbered, persistent, table, wait_until};

const CATALOG: &str = "shard-0/catalog";

#[track_caller]
fn assert_nothing_is_lost(stock: &Stock, mut contents: Contents) {
    contents.get_mut("plain").unwrap().retain(|body| !stock.acked.contains(body));
    assert_eq!(names(&contents), names(&stock.contents));
}

#[test]
fn a_deleted_catalog_costs_no_message() {
    for stop in [Process::stop, Process::kill] {
        let mut stock = Stock::new(stop);
        fs::remove_dir_all(stock.broker.path(CATALOG)).unwrap();
        assert_says(&check(stock.broker.data_dir(), 1), "catalog: it is not there");
        assert_says(&stock.broker.failed_start(), "hutchmq repair");
        let (report, contents) = stock.repair_and_drain();
        assert_says(&report, "acknowledged may be back");
        assert_nothing_is_lost(&stock, contents);

        stock.broker.start_again();
        let client = stock.broker.connect();
        client.publish("both", "", "routed");
        assert_eq!(labels(&client, "quorum").pop().unwrap(), "routed");
    }
}

#[test]
fn damage_to_sleds_files_is_reported_or_harmless() {
    for stop in [Process::stop, Process::kill] {
        let mut stock = Stock::new(stop);
        let (mut random, mut cases) = (fastrand::Rng::with_seed(1), Vec::new());
        for path in files(&stock.broker.path(CATALOG)) {
            let bytes = fs::read(&path).unwrap();
            // sled fills what it has not used with zeros.
            let used = bytes[..bytes.len().min(20_000)].iter().rposition(|byte| *byte != 0).unwrap() as u64;
            let flips = if path.ends_with("db") { 3 } else { 1 };
            let harms = (0..flips).map(Harm::Flip).chain([Harm::Truncate, Harm::Delete]);
            cases.extend(harms.map(|harm| (path.clone(), harm, random.u64(..used.min(size_of_file(&path))))));
        }
        for (path, harm, offset) in cases {
            stock.reset();
            harm.inflict(&path, offset);
            let (status, said) = run("check", stock.broker.data_dir());
            let (log, consumed) = serve(&mut stock);
            assert_eq!(status, Some(if consumed { 0 } else { 1 }), "{harm:?} {path:?} {offset}\n{said}{log}");
            if !consumed {
                assert_says(&log, "hutchmq repair");
                let (_, contents) = stock.repair_and_drain();
                assert_nothing_is_lost(&stock, contents);
            }
        }
    }
}

/// sled panics as it opens this one.
#[test]
fn a_large_catalog_that_is_cut_short_is_reported() {
    let mut broker = Process::start();
    let (client, padding) = (broker.connect(), "x".repeat(30_000));
    for queue in numbered(0..40) {
        client.declare_with(&queue, table! { "padding": padding });
    }
    client.send("39", ["kept"]);
    broker.restart();
    broker.stop();
    Harm::Truncate.inflict(&broker.path(CATALOG).join("db"), 1000);

    let log = broker.failed_start();
    assert!(log.contains("hutchmq repair") && !log.contains("panicked"), "{log}");
    assert_says(&check(broker.data_dir(), 1), "sled finds its files damaged");
    repair(broker.data_dir());
    broker.start_again();
    assert_eq!(broker.connect().drain("39"), ["kept again"]);
}

#[test]
fn the_two_copies_that_a_merge_leaves_come_back_as_one() {
    let (mut broker, kept) = (Process::start(), TempDir::new().unwrap());
    let runs = broker.path("shard-0/runs");
    let copy_runs = |from, to: &std::path::Path| {
        for run in files(from).into_iter().filter(|run| !to.join(run.file_name().unwrap()).exists()) {
            fs::copy(&run, to.join(run.file_name().unwrap())).unwrap();
        }
    };
    for round in 0..6 {
        let client = broker.connect();
        client.declare("jobs");
        client.send("jobs", numbered(10 * round..10 * round + 10));
        broker.stop();
        copy_runs(&runs, kept.path());
        broker.start_again();
    }
    // Only a checkpoint of a running broker looks for fragments.
    let backup = TempDir::new().unwrap();
    broker.connect().send("jobs", numbered(60..70));
    crate::cli::run::cli(&broker, "backup").arg(backup.path().to_str().unwrap()).succeeds();
    let first = runs.join(files(kept.path())[0].file_name().unwrap());
    wait_until("the first run is merged away", || !first.exists());
    broker.stop();
    copy_runs(kept.path(), &runs);
    fs::remove_dir_all(broker.path(CATALOG)).unwrap();

    repair(broker.data_dir());
    broker.start_again();
    let expected: Vec<_> = (0..70).map(|number| format!("{number} again")).collect();
    assert_eq!(labels(&broker.connect(), "jobs"), expected);
}

#[test]
fn messages_outlive_the_definition_of_their_queue() {
    let mut stock = Stock::new(Process::stop);
    fs::remove_dir_all(stock.broker.path(CATALOG)).unwrap();
    fs::remove_file(stock.broker.path("shard-0/definitions")).unwrap();
    let (report, contents) = stock.repair_and_drain();
    assert_says(&report, "its messages are now in 'recovered-1'");
    assert!(stock.contents["plain"].iter().all(|body| contents["recovered-1"].contains(body)));
    assert!(contents.values().any(|bodies| *bodies == stock.contents["quorum"]));
}

#[test]
fn scheduled_messages_are_kept_once_whether_or_not_they_have_fallen_due() {
    let mut broker = Process::start();
    let client = broker.connect();
    client.declare("q");
    for (body, wait) in [("later", 3_600_000), ("soon", 20)] {
        client.send_with("q", body, persistent().with_headers(table! { "x-deliver-after": wait }));
    }
    assert_eq!(client.consume("q").take(1), ["soon"]);
    broker.kill();
    assert_says(&check(broker.data_dir(), 0), "is sound: 2 messages in 1 queue");
    fs::remove_dir_all(broker.path(CATALOG)).unwrap();
    repair(broker.data_dir());
    broker.start_again();
    assert_eq!(broker.connect().drain("q"), ["soon again"]);
    assert_eq!(broker.connect().purge("q"), 1);
}
