//! Measures MQTT, alone or in turns with another broker. `docs/performance.md` gives the method. A lost, repeated or
//! misplaced message is a panic, which fails its case.

#[path = "../patterns/rounds.rs"]
#[expect(dead_code, reason = "this uses a part")]
mod rounds;
#[path = "../support/mod.rs"]
mod support;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{self, ExitCode};
use std::time::Instant;

use clap::Parser;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use broker::Broker;
use case::{Case, case};
use mqtt::Client;
use report::{MiB, Report, Speed, Times};
use rounds::{ROUND, in_turns, rate};
use support::{body, broker, case, client, mqtt, report};

const CASES: &[Case<crate::Bench>] = &[
    case("qos0", "QoS 0 to one subscriber", |bench| bench.flow(0, 1)),
    case("qos0-fanout", "QoS 0 to 20 subscribers, in deliveries", |bench| bench.flow(0, 20)),
    case("qos1", "QoS 1 to a persistent subscriber", |bench| bench.flow(1, 1)),
    case("qos2", "QoS 2 to a persistent subscriber", |bench| bench.flow(2, 1)),
    case("idle", "10,000 subscribed clients, without the peer", |bench| bench.idle(false)),
    case("idle-persistent", "the same with persistent sessions", |bench| bench.idle(true)),
    case("retained", "a million retained messages of 64 B, without the peer", Bench::retained),
];

/// The publisher writes so many at a time, and stays at most `AHEAD` ahead of its acks and its subscribers.
const BATCH: u64 = 250;
const AHEAD: u64 = 2000;
const BUFFER: usize = 64 << 10;

/// Measures MQTT 3.1.1. The data goes to $TMPDIR.
#[derive(Parser)]
#[command(bin_name = "cargo bench --bench mqtt --")]
struct Options {
    /// The broker to measure
    #[arg(long, value_name = "PATH", default_value = env!("CARGO_BIN_EXE_hutchmq"))]
    binary: PathBuf,
    /// A running broker that must not be faster, as IP:PORT. It has to let guest log in, and to drop nothing
    #[arg(long, value_name = "ADDRESS")]
    peer: Option<SocketAddr>,
    /// What to run [default: all]
    #[arg(value_name = "CASE", value_parser = case::names(CASES))]
    cases: Vec<String>,
    #[arg(long, hide = true)]
    bench: bool,
}

/// What a case is given.
pub struct Bench {
    options: Options,
    report: Report,
}

impl Bench {
    fn start(&self) -> Broker {
        Broker::start_with(&self.options.binary, &["MQTT"])
    }

    fn flow(&self, qos: u8, subscribers: usize) {
        let broker = self.start();
        let mut sides = Vec::from_iter([broker.address_of("MQTT")].into_iter().chain(self.options.peer));
        for size in [16, 1024] {
            let [rates] = in_turns(&mut sides, |address| [round(*address, qos, subscribers, size)]);
            self.report.note(&format!("{size} B"), Speed(rates[0]));
            if let [ours, theirs] = *rates {
                self.report.note("  the peer", Speed(theirs));
                self.report.at_least(
                    &format!("  {size} B, against the peer"),
                    Times(ours / theirs),
                    Times(1.0),
                );
            }
        }
    }

    fn idle(&self, is_persistent: bool) {
        let (broker, topic) = (self.start(), |number| format!("commands/device-{number}/set"));
        let mut clients = Vec::from_iter((0..10_000).map(|number| {
            let mut client =
                Client::connect(broker.address_of("MQTT"), &format!("device-{number}"), is_persistent, 64);
            client.subscribe(&topic(number), 1);
            client
        }));
        self.report.at_most("peak memory", broker.peak(), MiB(128.0));

        let mut publisher = Client::connect(broker.address_of("MQTT"), "publisher", false, BUFFER);
        (0..clients.len() as u64).for_each(|number| publisher.publish(&topic(number), 1, false, number, &[]));
        publisher.flush();
        assert!(
            clients.iter_mut().map(Client::receive).eq(0..10_000),
            "the clients did not get a message each"
        );
        self.report.at_most("peak memory, after a delivery to each", broker.peak(), MiB(128.0));
    }

    fn retained(&self) {
        const COUNT: u64 = 1_000_000;
        let mut broker = self.start();
        let mut publisher = Client::connect(broker.address_of("MQTT"), "publisher", false, BUFFER);
        let storing = rate(|| {
            for number in 0..COUNT {
                publisher.publish(&format!("sensors/{number:07}/state"), 1, true, number, &[0; 56]);
                while publisher.finished + if number + 1 == COUNT { 0 } else { AHEAD } <= number {
                    publisher.step();
                }
            }
            COUNT
        });
        self.report.note("storing", Speed(storing));
        self.report.note("peak memory", broker.peak());
        broker.kill();
        broker.start_again();
        let mut subscriber = Client::connect(broker.address_of("MQTT"), "subscriber", false, BUFFER);
        self.report.note("first connection after kill -9", broker.started.elapsed());
        subscriber.subscribe("sensors/+/state", 0);
        let reading =
            rate(|| (0..COUNT).inspect(|number| assert_eq!(subscriber.receive(), *number)).count() as u64);
        self.report.note("reading", Speed(reading));
        self.report.note("disk beside the journal", MiB::of(broker.disk_beside_journal()));
    }
}

/// Returns the deliveries a second.
fn round(address: SocketAddr, qos: u8, subscribers: usize, size: usize) -> f64 {
    let (name, padding) = (|number| format!("bench-{}-{number}", process::id()), vec![0; size - 8]);
    let topics = Vec::from_iter((0..100).map(|number| format!("bench/{}/{number}/value", process::id())));
    let mut publisher = Client::connect(address, &name(0), qos > 0, BUFFER);
    let mut readers = Vec::from_iter(
        (1..=subscribers).map(|number| Client::connect(address, &name(number), qos > 0, BUFFER)),
    );
    readers.iter_mut().for_each(|reader| reader.subscribe(&format!("bench/{}/+/value", process::id()), qos));
    let (start, mut sent, mut received) = (Instant::now(), 0, 0);
    while start.elapsed() < ROUND || received < sent {
        let is_over = start.elapsed() >= ROUND;
        for number in (sent..sent + BATCH).filter(|_| !is_over) {
            publisher.publish(&topics[number as usize % topics.len()], qos, false, number, &padding);
            sent += 1;
        }
        publisher.flush();
        let due = if is_over { sent } else { sent.saturating_sub(AHEAD) };
        while publisher.finished < due {
            publisher.step();
        }
        for reader in &mut readers {
            (received..due).for_each(|number| assert_eq!(reader.receive(), number));
        }
        received = due;
    }
    let rate = (received * subscribers as u64) as f64 / start.elapsed().as_secs_f64();
    // A clean start ends the session.
    (0..=subscribers).for_each(|number| drop(Client::connect(address, &name(number), false, 64)));
    rate
}

fn main() -> ExitCode {
    // `cargo test --all-targets` starts benchmarks too, but without this flag.
    if !std::env::args_os().any(|argument| argument == "--bench") {
        return ExitCode::SUCCESS;
    }
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();

    let bench = Bench { options: Options::parse(), report: Report::default() };
    case::run(&bench, &bench.report, CASES, &bench.options.cases, "");
    bench.report.end()
}
