//! The cases, and the steps that they share.

mod awkward;
mod backlog;
mod expiry;
mod flow;
mod idle;
mod jobs;
mod mass;
mod queues;
mod ranked;
mod schedule;
mod streams;

use std::time::Duration;

use crate::Bench;
use crate::broker::Broker;
use crate::case::{Case, case};
use crate::client::{Argument, Consumer, PERSISTENT, PREFETCH, Properties, Publisher};
use crate::measure::time;
use crate::report::{Bytes, MiB, Percent, Speed};

const MILLION: u64 = 1_000_000;

#[rustfmt::skip]
pub const CASES: &[Case<crate::Bench>] = &[
    case("idle", "an empty broker", idle::empty),
    case("small", "100 million messages of 16 B", |bench| backlog::persistent(bench, 100 * MILLION, 16)),
    case("large", "10 million messages of 1 KiB", |bench| backlog::persistent(bench, 10 * MILLION, 1024)),
    case("small-ttl", "100 million of 16 B, with priorities and TTLs", |bench| ranked::run(bench, 100 * MILLION, 16)),
    case("large-ttl", "10 million of 1 KiB, with priorities and TTLs", |bench| ranked::run(bench, 10 * MILLION, 1024)),
    case("transient", "20 million transient messages of 64 B", |bench| backlog::transient(bench, 20 * MILLION, 64)),
    case("queues", "100,000 queues with a binding and a message each", |bench| queues::run(bench, 1)),
    case("trickle", "100,000 queues that get 36 messages each, in turns", |bench| queues::run(bench, 36)),
    case("connections", "10,000 idle connections with a consumer each", idle::connections),
    case("stuck", "one message unacked while 20 GiB flow past", |bench| flow::run(bench, u64::MAX)),
    case("stuck-many", "one message in 10,000 unacked while 20 GiB flow past", |bench| flow::run(bench, 10_000)),
    case("purge", "a purge of 10 million messages", mass::purge),
    case("delete", "a queue of 10 million messages of 1 KiB is deleted", mass::delete),
    case("own-ttl", "10 million messages expire at once by their own TTL", mass::own_ttl),
    case("queue-ttl", "10 million messages expire at once by their queue's TTL", mass::queue_ttl),
    case("alternate", "a consumer acks every second of 2 million messages", awkward::alternate),
    case("requeue", "a consumer requeues all of a million messages", awkward::requeue),
    case("unacked", "a million unacked messages of 1 KiB", awkward::unacked),
    case("fanout", "20,000 messages to 1,000 queues, of which one is stalled", awkward::fanout),
    case("scheduled", "10 million messages of 64 B, due at random times", |bench| jobs::scheduled(bench, 64)),
    case("scheduled-large", "the same of 1 KiB", |bench| jobs::scheduled(bench, 1024)),
    case("retrying", "a million messages wait to be retried", jobs::retrying),
    case("retried", "half a million of 1 KiB come back after waits with jitter", jobs::retried),
    case("stuck-key", "a million messages of 1 KiB wait behind one key", jobs::stuck_key),
    case("many-keys", "a million keys are busy at once, each with a message behind it", jobs::many_keys),
    case("ids", "10 million ids are in their window", jobs::ids),
    case("stream", "a stream of 100 million messages of 256 B", |bench| streams::long(bench, 100 * MILLION, 1)),
    case("stream-wide", "20 million in 1,024 partitions", |bench| streams::long(bench, 20 * MILLION, 1024)),
    case("stream-behind", "a publisher and a reader at the tail, beside one far behind", streams::behind),
    case("stream-compact", "20 million updates of 2 million keys", streams::compacted),
];

const QUEUE: &str = "backlog";
const PEAK: MiB = MiB(96.0);
const RESTART: Duration = Duration::from_secs(1);

/// A new broker with [`QUEUE`] declared, and a publisher.
fn start(bench: &Bench, arguments: &[Argument], body_size: usize) -> (Broker, Publisher) {
    let broker = Broker::start(&bench.binary);
    let mut client = broker.connect();
    client.declare(QUEUE, arguments);
    (broker, Publisher::new(client, body_size))
}

fn fill(publisher: &mut Publisher, count: u64, properties: impl Fn(u64) -> Properties) {
    (0..count).for_each(|number| publisher.publish("", QUEUE, properties(number), number));
    publisher.wait_for_confirms();
}

/// A new broker with persistent messages in [`QUEUE`].
fn filled(bench: &Bench, count: u64, body_size: usize) -> Broker {
    let (broker, mut publisher) = start(bench, &[], body_size);
    fill(&mut publisher, count, |_| PERSISTENT);
    broker
}

/// Foretells how long a fill takes from a short one, for deadlines that are to come after it.
fn time_to_fill(bench: &Bench, count: u64, body_size: usize) -> Duration {
    const SHARE: u32 = 30;
    let (_broker, mut publisher) = start(bench, &[Argument::MaxPriority(9)], body_size);
    SHARE * time(|| fill(&mut publisher, count / u64::from(SHARE), schedule::lasting))
}

/// Fills a tenth at a time, and compares the last with the first.
fn timed_fill(
    bench: &Bench,
    publisher: &mut Publisher,
    count: u64,
    mut publish: impl FnMut(&mut Publisher, u64),
) {
    let tenths = Vec::from_iter((0..10).map(|tenth| {
        time(|| {
            (count * tenth / 10..count * (tenth + 1) / 10).for_each(|number| publish(publisher, number));
            publisher.wait_for_confirms();
        })
    }));
    let (first, last) = (Speed::of(count / 10, tenths[0]), Speed::of(count / 10, tenths[9]));
    bench.report.note("fill", Speed::of(count, tenths.iter().sum()));
    bench.report.note("fill, first tenth", first);
    bench.report.note("fill, last tenth", last);
    bench.report.note("fill, slowest tenth", Speed::of(count / 10, *tenths.iter().max().unwrap()));
    bench.report.note("fill, fastest tenth", Speed::of(count / 10, *tenths.iter().min().unwrap()));
    bench.report.at_least("last tenth against first", Percent(100.0 * last.0 / first.0), Percent(80.0));
}

/// Kills the broker and starts it again. The first delivery goes back to its queue.
fn crash(bench: &Bench, broker: &mut Broker, queue: &str, within: Duration, peak: MiB) {
    broker.kill();
    broker.start_again();
    let mut consumer = Consumer::of(broker.connect(), queue, 1);
    bench.report.at_most("first delivery after kill -9", consumer.hold().at - broker.started, within);
    consumer.close();
    bench.report.at_most("peak memory, restarting", broker.peak(), peak);
}

/// Stops the broker for it, which leaves no message in the journal alone, and starts it with a cold cache.
fn weigh(bench: &Bench, broker: &mut Broker, count: u64, payload_bytes: u64, bound: Bytes) {
    broker.stop();
    let disk = broker.disk_beside_journal();
    bench.report.note("disk beside the journal", MiB::of(disk));
    let overhead = Bytes((disk as f64 - payload_bytes as f64) / count as f64);
    bench.report.at_most("disk for a message beyond its own bytes", overhead, bound);
    broker.chill();
    broker.start_again();
}

/// [`QUEUE`] must hold exactly these messages, in this order.
fn drain(bench: &Bench, broker: &Broker, numbers: impl Iterator<Item = u64>) {
    let (mut consumer, mut count) = (Consumer::of(broker.connect(), QUEUE, PREFETCH), 0);
    let took = time(|| consumer.take_exactly(QUEUE, numbers.inspect(|_| count += 1)));
    consumer.close();
    bench.report.note("drain", Speed::of(count, took));
}
