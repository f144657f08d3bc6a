//! A broker with nothing to do.

use std::thread::sleep;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::{QUEUE, fill, start};
use crate::Bench;
use crate::broker::Broker;
use crate::client::{Client, Consumer, PERSISTENT};
use crate::report::{Hertz, MiB};

const SETTLING: Duration = Duration::from_secs(2);

pub fn empty(bench: &Bench) {
    let mut starts = [(); 5].map(|()| {
        let broker = Broker::start(&bench.binary);
        broker.connect();
        broker.started.elapsed()
    });
    starts.sort();
    bench.report.at_most("from start to an open channel, median of 5", starts[2], Duration::from_millis(50));

    let broker = Broker::start(&bench.binary);
    sleep(SETTLING);
    let (before, watch) = (broker.context_switches(), Duration::from_secs(10));
    sleep(watch);
    let after = broker.context_switches();
    let rate = |prefix: &str| {
        let threads = after.iter().filter(|((_, name), _)| name.starts_with(prefix));
        let switches: u64 = threads.map(|(thread, count)| count - before.get(thread).unwrap_or(&0)).sum();
        Hertz(switches as f64 / watch.as_secs_f64())
    };
    bench.report.at_most("wake-ups", rate(""), Hertz(1.0));
    bench.report.note("of those, in sled's threads", rate("sled-io"));
    bench.report.at_most("peak memory", broker.peak(), MiB(15.0));
}

pub fn connections(bench: &Bench) {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();

    let count = bench.scaled(10_000);
    let (broker, mut publisher) = start(bench, &[], 16);
    let connect = |_| Consumer::of(Client::connect(broker.address, 60), QUEUE, 1);
    let mut consumers = Vec::from_iter((0..count).map(connect));
    sleep(SETTLING);
    bench.report.at_most("peak memory", broker.peak(), MiB(128.0));

    fill(&mut publisher, count, |_| PERSISTENT);
    let mut numbers = Vec::from_iter(consumers.iter_mut().map(|consumer| consumer.hold().number));
    numbers.sort_unstable();
    assert!(numbers.into_iter().eq(0..count), "the consumers did not get a message each");
    bench.report.at_most("peak memory, after a delivery to each", broker.peak(), MiB(128.0));
}
