//! Many connections with little to say, each with a queue of its own.

use std::time::{Duration, Instant};

use crate::Bench;
use crate::client::{Consumer, Delivery};
use crate::cpu::Meter;
use crate::crowd::Crowd;
use crate::measure::tail;
use crate::requests::BARE;
use crate::rounds::in_turns;
use crate::side::Side;
use crate::stream::Tally;

const CONNECTIONS: usize = 1000;
/// Between two messages, whatever has arrived. The connections take turns.
const GAP: Duration = Duration::from_millis(1);
const MESSAGES: u32 = 2000;

pub fn run(bench: &Bench) {
    let sides = bench.sides();
    let mut loads = Vec::from_iter(sides.iter().map(Load::new));
    let [latencies, mut costs] = in_turns(&mut loads, Load::round);
    bench.compare_times("latency, p99", &latencies);
    costs.retain(|cost| !cost.is_nan());
    bench.compare_times("processor time for a message", &costs);
    if costs.len() < sides.len() {
        println!("    the peer's is not known without --peer-pid");
    }
    loads.into_iter().flat_map(|load| load.crowd.members).for_each(|member| member.client.close());
}

struct Load {
    pid: Option<u32>,
    crowd: Crowd,
    queues: Vec<String>,
}

impl Load {
    fn new(side: &Side) -> Self {
        let join = |_| {
            let mut consumer = Consumer::new(side.connect(), 10);
            let queue = consumer.client.declare_exclusive();
            consumer.client.consume(&queue, false);
            (consumer, queue)
        };
        let (members, queues) = (0..CONNECTIONS).map(join).unzip();
        Self { pid: side.pid, crowd: Crowd::new(members), queues }
    }

    /// In microseconds. The processor time is not a number if the process is not known.
    fn round(&mut self) -> [f64; 2] {
        let meter = self.pid.map(Meter::start);
        let latencies = self.exchange();
        let cost = meter.map_or(f64::NAN, |meter| meter.micros_for_each(MESSAGES.into()));
        [tail(latencies).0.as_secs_f64() * 1e6, cost]
    }

    /// The time from each publish to its delivery.
    fn exchange(&mut self) -> Vec<Duration> {
        let (start, mut tally) = (Instant::now(), Tally::default());
        let (mut sent_at, mut arrivals) = (Vec::new(), Vec::new());
        let mut arrive = |tally: &mut Tally, member, delivery: Delivery| {
            assert_eq!(member, receiver(delivery.number), "a message went astray");
            tally.mark(delivery.number);
            arrivals.push(delivery);
        };
        for due in (0..MESSAGES).map(|turn| start + turn * GAP) {
            while let Some(wait) = due.checked_duration_since(Instant::now()) {
                self.crowd.serve_within(wait, |member, delivery| arrive(&mut tally, member, delivery));
            }
            let number = tally.issue();
            let sender = &mut self.crowd.members[number as usize % CONNECTIONS].client;
            sender.publish("", &self.queues[receiver(number)], BARE, number);
            sent_at.push(Instant::now());
            sender.wire.flush();
        }
        while tally.under_way() > 0 {
            self.crowd.serve(|member, delivery| arrive(&mut tally, member, delivery));
        }
        arrivals.iter().map(|delivery| delivery.at - sent_at[delivery.number as usize]).collect()
    }
}

/// The connection opposite the sender, which has been idle for half a second.
fn receiver(number: u64) -> usize {
    (number as usize + CONNECTIONS / 2) % CONNECTIONS
}
