//! A flipped bit, a truncation and a deletion in each kind of file, against `serve`, `check` and `repair`.

use std::path::{Path, PathBuf};

use super::files::{Harm, files, find, size_of_file};
use super::stock::{Contents, Stock, assert_says, body, check, names};
use crate::cli::run::cli;
use crate::support::Process;

const HARMS: [Harm; 3] = [Harm::Flip(3), Harm::Truncate, Harm::Delete];

/// Serves the folder until all is consumed or the broker gives up. Returns its log, and whether it got through.
pub fn serve(stock: &mut Stock) -> (String, bool) {
    let broker = &mut stock.broker;
    let consumed = broker.try_start_again()
        && stock.contents.iter().all(|(queue, bodies)| {
            let mut consumer = cli(broker, &format!("consume {queue} --count {}", bodies.len())).start();
            let status = consumer.ends();
            let delivered = String::from_utf8(consumer.stdout()).unwrap();
            assert!(
                delivered.lines().zip(bodies).all(|(line, body)| line == body),
                "{queue} is not as it was"
            );
            status == Some(0)
        });
    if consumed {
        broker.kill()
    } else {
        assert_eq!(broker.wait().code(), Some(1), "{}", broker.log())
    }
    assert!(!broker.log().contains("panicked"), "{}", broker.log());
    (broker.log(), consumed)
}

/// Harms a file in each way. `judge` gets whether `serve` got through, and the outcome of a repair.
fn try_each_harm(
    locate: fn(&Process) -> (PathBuf, u64),
    judge: impl Fn(Harm, &Stock, bool, &str, &Contents),
) {
    let mut stock = Stock::new(Process::kill);
    let (path, offset) = locate(&stock.broker);
    for harm in HARMS {
        let assert_named = |said: &str| {
            assert_says(said, path.file_name().unwrap().to_str().unwrap());
            assert_says(said, if harm == Harm::Delete { "is not there" } else { "at offset" });
        };
        stock.reset();
        harm.inflict(&path, offset);
        let (log, consumed) = serve(&mut stock);
        assert_named(&log);
        assert!(consumed || log.contains("hutchmq repair"), "{log}");

        stock.reset();
        harm.inflict(&path, offset);
        assert_named(&check(stock.broker.data_dir(), 1));
        let (report, contents) = stock.repair_and_drain();
        assert_named(&report);
        judge(harm, &stock, consumed, &report, &contents);
    }
}

/// The bodies of a queue that `contents` lacks. It has all the others in order, and no more.
#[track_caller]
pub fn lost(stock: &Stock, contents: &Contents, queue: &str) -> Vec<String> {
    let (kept, lost): (Vec<_>, _) =
        stock.contents[queue].iter().cloned().partition(|body| contents[queue].contains(body));
    assert!(kept == contents[queue], "{:?}", names(contents));
    lost
}

#[test]
fn a_damaged_run_costs_what_is_reported() {
    let locate = |broker: &Process| find(&broker.path("shard-0/runs"), "<100>");
    try_each_harm(locate, |harm, stock, consumed, report, contents| {
        assert!(!consumed);
        for queue in ["plain", "ranked", "quorum"] {
            let (saved, lost) = (contents[queue].len(), lost(stock, contents, queue).len());
            assert_says(report, &format!("queue '{queue}': {saved} saved, {lost} lost\n"));
        }
        // A block holds 64 of them, and the run 150, of which 3 are acked.
        let lost = lost(stock, contents, "plain");
        assert!(lost.contains(&body(100)));
        match harm {
            Harm::Flip(_) => {
                assert!((60..=66).contains(&lost.len()) && contents["quorum"].len() == 4, "{report}")
            }
            Harm::Truncate => assert!((84..=90).contains(&lost.len()), "{report}"),
            _ => assert_eq!(lost.len(), 147),
        }
    });
}

#[test]
fn a_damaged_journal_costs_only_the_batches_that_are_hit() {
    let locate = |broker: &Process| find(&broker.path("shard-0/journal"), "<late-2>");
    try_each_harm(locate, |harm, stock, consumed, report, contents| {
        assert!(!consumed);
        let late = |numbers: std::ops::Range<u8>| Vec::from_iter(numbers.map(|n| body(format!("late-{n}"))));
        match harm {
            Harm::Flip(_) => {
                assert!(lost(stock, contents, "plain") == late(2..3));
                assert_says(report, "0 lost from runs and up to 1 from the journal");
            }
            Harm::Truncate => assert!(lost(stock, contents, "plain") == late(2..6)),
            // The acks and the deletion were in it too.
            _ => assert_eq!((contents["plain"].len(), contents["deleted"].len()), (300, 2)),
        }
        assert_says(report, "What the lost journal entries did is undone");
    });
}

#[test]
fn a_damaged_copy_of_the_definitions_costs_nothing() {
    let locate = |broker: &Process| (broker.path("shard-0/definitions"), 30);
    try_each_harm(locate, |_, stock, consumed, _, contents| {
        assert!(consumed);
        assert_eq!(names(contents), names(&stock.contents));
    });
}

#[test]
fn a_damaged_format_file_costs_nothing() {
    try_each_harm(
        |broker| (broker.path("FORMAT"), 4),
        |harm, stock, consumed, _, contents| {
            assert_eq!(consumed, harm == Harm::Delete);
            assert_eq!(stock.broker.path("damaged-1/FORMAT").exists(), harm != Harm::Delete);
            assert_eq!(names(contents), names(&stock.contents));
        },
    );
}

#[test]
fn damage_beside_the_messages_costs_none_of_them() {
    let mut stock = Stock::new(Process::kill);
    let (run, _) = find(&stock.broker.path("shard-0/runs"), "<100>");
    let (segment, _) = find(&stock.broker.path("shard-0/journal"), "<late-2>");
    let end = size_of_file(&run);
    let cases: [(&Path, Harm, u64); 7] = [
        (&run, Harm::Flip(1), 11),
        (&run, Harm::Flip(0), end - 20),
        (&run, Harm::Truncate, end - 20),
        (&segment, Harm::Flip(0), 2),
        (&segment, Harm::Flip(0), 14),
        (&segment, Harm::Zero(40), 0),
        (&segment, Harm::Truncate, 1 << 20),
    ];
    for (path, harm, offset) in cases {
        stock.reset();
        harm.inflict(path, offset);
        let (report, contents) = stock.repair_and_drain();
        assert_says(&report, &format!("{} at offset", path.display()));
        assert_eq!(names(&contents), names(&stock.contents), "{report}");
    }
}

#[test]
fn a_bad_entry_takes_all_of_its_batch_and_no_more() {
    let mut broker = Process::start();
    let client = broker.connect();
    client.declare("jobs");
    for body in ["before".into(), body("huge").repeat(3000), "after".into(), "last".into()] {
        client.send("jobs", [body]);
    }
    broker.kill();
    let (segment, offset) = find(&broker.path("shard-0/journal"), "<huge>");
    Harm::Flip(0).inflict(&segment, offset);
    assert_eq!(super::stock::repair(broker.data_dir()).matches(" is damaged").count(), 1);
    broker.start_again();
    assert_eq!(broker.connect().drain("jobs"), ["before again", "after again", "last again"]);
}

#[test]
fn check_reports_every_fault() {
    let stock = Stock::new(Process::kill);
    let folder = stock.broker.data_dir();
    let places =
        ["<10>", "<100>", "<200>", "<large-1>", "<late-1>", "<late-3>"].map(|text| find(folder, text));
    places.iter().for_each(|(path, offset)| Harm::Flip(0).inflict(path, *offset));
    let said = check(folder, 1);
    for (path, offset) in places {
        let covers = |line: &str| {
            let (start, rest) =
                line.strip_prefix(&format!("{} at offset ", path.display()))?.split_once(", ")?;
            let (start, size): (u64, u64) = (start.parse().ok()?, rest.split(' ').next()?.parse().ok()?);
            Some((start..start + size).contains(&offset))
        };
        assert_eq!(said.lines().filter_map(covers).filter(|covers| *covers).count(), 1, "{offset}\n{said}");
    }
    assert_says(&said, "has 6 faults");
}

#[test]
fn any_damage_leaves_a_folder_that_can_be_repaired() {
    let mut stock = Stock::new(Process::kill);
    let mut paths = files(stock.broker.data_dir());
    // A flipped bit can turn `FORMAT` into that of a newer version, which is refused.
    paths.retain(|path| size_of_file(path) > 0 && !path.ends_with("FORMAT"));
    let seeds = std::env::var("PROPTEST_CASES").map_or(12, |cases| cases.parse().unwrap());
    for seed in 0..seeds {
        let mut random = fastrand::Rng::with_seed(seed);
        stock.reset();
        let count = random.usize(1..4);
        for path in random.choose_multiple(&paths, count) {
            let harms =
                [Harm::Flip(random.u8(..8)), Harm::Zero(random.usize(1..5000)), Harm::Truncate, Harm::Delete];
            // The rest of these two is unused.
            let is_sparse = path.ends_with("db") || path.extension().is_some_and(|kind| kind == "log");
            let offset = random.u64(..size_of_file(path).min(if is_sparse { 7000 } else { u64::MAX }));
            harms[random.usize(..4)].inflict(path, offset);
        }
        let (report, contents) = stock.repair_and_drain();

        let mut sent = stock.contents.clone();
        let plain = sent.get_mut("plain").unwrap();
        stock.acked.iter().zip([0, 2, 4]).for_each(|(body, at)| plain.insert(at, body.clone()));
        for (queue, bodies) in contents.iter().filter(|(queue, _)| sent.contains_key(*queue)) {
            let mut rest = sent[queue].iter();
            assert!(
                bodies.iter().all(|body| rest.any(|sent| sent == body)),
                "seed {seed}: {queue}\n{report}"
            );
            let lost = stock.contents[queue].iter().filter(|body| !bodies.contains(body)).count();
            let is_uncounted = ["lost uncounted", "lost journal entries", "a crash cut"]
                .iter()
                .any(|words| report.contains(words));
            // Damage to the last write before a crash is taken for a torn write.
            let is_torn = report.contains("is sound") && queue == "plain" && bodies.len() >= 297;
            let is_counted = report.contains(&format!("'{queue}': {} saved, {lost} lost\n", bodies.len()));
            assert!(lost == 0 || is_counted || is_uncounted || is_torn, "seed {seed}: {queue}\n{report}");
        }
    }
}

#[test]
fn a_loss_that_no_later_message_shows_is_still_put_down_to_its_queue() {
    let mut stock = Stock::new(Process::kill);
    stock.broker.start_again();
    let client = stock.broker.connect();
    client.publish("both", "", &body("last"));
    client.send("plain", ["later"]);
    stock.broker.kill();
    let (segment, offset) = find(&stock.broker.path("shard-0/journal"), "<last>");
    Harm::Flip(0).inflict(&segment, offset);

    let (report, contents) = stock.repair_and_drain();
    for queue in ["quorum", "ranked"] {
        assert_eq!(contents[queue], stock.contents[queue]);
        let saved = contents[queue].len();
        let losses = "0 lost from runs and about 1 from the journal";
        assert_says(&report, &format!("queue '{queue}': {saved} saved, {losses}"));
    }
}
