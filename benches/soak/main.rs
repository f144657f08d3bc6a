//! A long, mixed load, after which the broker must need no more than it did early on.
//!
//! `docs/performance.md` gives the method. A lost, repeated or damaged message is a panic, which fails the run.

mod amqp;
mod api;
mod devices;
#[path = "../support/mod.rs"]
mod support;

use std::path::PathBuf;
use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use clap::Parser;

use api::Api;
use broker::Broker;
use client::{Consumer, PERSISTENT, Publisher};
use measure::{sleep_until, tail, time};
use report::{Count, MiB, Report, Times};
use support::{body, broker, client, measure, mqtt, report, requests};

/// A client comes, does some work, checks the outcome and goes. The number is that of the visit.
type Visit = fn(&Bench, u64);

/// Each with the milliseconds from one visit to the next.
const VISITS: &[(Visit, u64)] = &[
    (amqp::work_off, 100),
    (amqp::expire, 500),
    (amqp::pile_up, 20_000),
    (amqp::come_and_go, 50),
    (amqp::transact, 200),
    (amqp::call, 200),
    (amqp::read_streams, 200),
    (devices::mqtt, 100),
    (devices::stomp, 100),
    (api::administer, 1000),
];

/// A run has this many periods. The fifth to the seventh are compared with the last three.
const PERIODS: usize = 60;

/// Puts a broker under a mixed load, and looks for what grows. The data goes to $TMPDIR.
#[derive(Parser)]
#[command(bin_name = "cargo bench --bench soak --")]
struct Options {
    /// How long to run
    #[arg(long, default_value = "1h", value_parser = humantime::parse_duration)]
    duration: Duration,
    /// The broker to measure
    #[arg(long, value_name = "PATH", default_value = env!("CARGO_BIN_EXE_hutchmq"))]
    binary: PathBuf,
    #[arg(long, hide = true)]
    bench: bool,
}

/// What a visit is given.
pub struct Bench {
    broker: Broker,
    api: Api,
}

/// What has been seen in some periods.
#[derive(Default)]
struct Samples {
    memory: Vec<u64>,
    disk: Vec<u64>,
    descriptors: Vec<u64>,
    latency: Vec<Duration>,
}

fn median<T: Copy + Ord>(samples: &[T]) -> T {
    *samples.to_vec().select_nth_unstable(samples.len() / 2).1
}

impl Samples {
    fn of(periods: &[Self]) -> Self {
        let all = |of: fn(&Self) -> &Vec<u64>| periods.iter().flat_map(of).copied().collect();
        let latency = periods.iter().flat_map(|period| period.latency.clone()).collect();
        Self {
            memory: all(|of| &of.memory),
            disk: all(|of| &of.disk),
            descriptors: all(|of| &of.descriptors),
            latency,
        }
    }

    /// Memory and disk in MiB, descriptors, and the median and p99 of latency in milliseconds.
    fn figures(&self) -> [f64; 5] {
        let [memory, disk] = [&self.memory, &self.disk].map(|samples| MiB::of(median(samples)).0);
        let [usual, slow] =
            [median(&self.latency), tail(self.latency.clone()).0].map(|time| time.as_secs_f64() * 1e3);
        [memory, disk, median(&self.descriptors) as f64, usual, slow]
    }
}

/// One pair of clients stays throughout, and times ten messages from their publish to their confirm and delivery.
fn watch(Bench { broker, .. }: &Bench, began: Instant, duration: Duration) -> Vec<Samples> {
    let mut publisher = Publisher::new(broker.connect(), 256);
    let mut consumer = Consumer::of(broker.connect(), "steady", 100);
    let mut round = || {
        (0..10).for_each(|number| publisher.publish("", "steady", PERSISTENT, number));
        publisher.wait_for_confirms();
        (0..10).for_each(|number| assert_eq!(consumer.take().number, number));
    };
    println!("  period  memory, MiB  disk, MiB  descriptors  median, ms  p99, ms");
    let period = |number: usize| {
        let mut samples = Samples::default();
        while samples.latency.is_empty() || began.elapsed() < duration * number as u32 / PERIODS as u32 {
            for _ in 0..20 {
                thread::sleep(Duration::from_millis(10));
                samples.latency.push(time(&mut round));
            }
            samples.memory.push(broker.resident());
            samples.disk.push(broker.disk());
            samples.descriptors.push(broker.descriptors());
        }
        let [memory, disk, descriptors, usual, slow] = samples.figures();
        println!("{number:8}{memory:13.1}{disk:11.1}{descriptors:13}{usual:12.2}{slow:9.2}");
        samples
    };
    (1..=PERIODS).map(period).collect()
}

fn soak(bench: &Bench, report: &Report, duration: Duration) {
    amqp::declare(&bench.api);
    let began = Instant::now();
    let repeat = |visit: Visit, pause| {
        (0..).take_while(|_| began.elapsed() < duration).fold(0.0, |visits, number| {
            let next = Instant::now() + Duration::from_millis(pause);
            visit(bench, number);
            sleep_until(next);
            visits + 1.0
        })
    };
    let (periods, visits) = thread::scope(|scope| {
        let visitors =
            Vec::from_iter(VISITS.iter().map(|&(visit, pause)| scope.spawn(move || repeat(visit, pause))));
        (watch(bench, began, duration), visitors.into_iter().map(|visitor| visitor.join().unwrap()).sum())
    });
    report.note("visits", Count(visits));
    let totals = bench.api.call("GET", "overview", None);
    report.note("connections", Count(totals["churn_rates"]["connection_created"].as_f64().unwrap()));
    report.note("queues", Count(totals["churn_rates"]["queue_created"].as_f64().unwrap()));
    report.note("messages published in /", Count(totals["message_stats"]["publish"].as_f64().unwrap()));

    let [early, late] =
        [&periods[4..7], &periods[PERIODS - 3..]].map(|periods| Samples::of(periods).figures());
    let bounds = [
        ("memory", 1.15),
        ("disk", 1.15),
        ("descriptors", 1.15),
        ("median latency", 1.5),
        ("p99 latency", 2.0),
    ];
    for (at, (what, bound)) in bounds.into_iter().enumerate() {
        report.at_most(
            &format!("{what}, from {:.2} to {:.2}", early[at], late[at]),
            Times(late[at] / early[at]),
            Times(bound),
        );
    }
}

fn main() -> ExitCode {
    // `cargo test --all-targets` starts benchmarks too, but without this flag.
    if !std::env::args_os().any(|argument| argument == "--bench") {
        return ExitCode::SUCCESS;
    }
    let Options { duration, binary, .. } = Options::parse();
    let (broker, report) = (Broker::start_with(&binary, &["MQTT", "STOMP"]), Report::default());
    let bench = Bench { api: Api::new(broker.address_of("HTTP")), broker };
    report.run("soak", || soak(&bench, &report, duration));
    report.end()
}
