//! What becomes of the messages that fall due, and how late.

use std::collections::HashMap;
use std::ops::Range;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::schedule::{BURST, LETTERS, Schedule, is_lettered};
use crate::client::{Client, Consumer, Delivery};
use crate::measure::{sleep_until, tail};
use crate::report::{Count, Report};

const ON_TIME: Duration = Duration::from_millis(100);
/// How far the broker's clock may be from ours: it follows the wall clock.
pub const CLOCK_ERROR: Duration = Duration::from_millis(2);

/// A TTL starts when the broker takes the message, which a client knows only to lie between two moments.
#[derive(Clone, Copy)]
pub struct Deadline {
    pub planned: Instant,
    pub earliest: Instant,
    pub latest: Instant,
}

/// The messages with a near deadline that have not been seen yet, by number.
pub type Pending = HashMap<u64, Deadline>;

pub fn report_lateness(report: &Report, what: &str, lateness: Vec<Duration>) {
    report.note(&format!("{what}: messages timed"), Count(lateness.len() as f64));
    let (p99, max) = tail(lateness);
    report.note(&format!("{what}: lateness, p99"), p99);
    report.at_most(&format!("{what}: lateness, max"), max, ON_TIME);
}

/// The deadlines in the queue that drops, in order of time.
pub struct Drops {
    earliest: Vec<Instant>,
    latest: Vec<Instant>,
}

impl Drops {
    pub fn new(pending: &Pending) -> Self {
        let dropped = pending.iter().filter(|(number, _)| !is_lettered(**number));
        let (mut earliest, mut latest): (Vec<_>, Vec<_>) =
            dropped.map(|(_, due)| (due.earliest, due.latest)).unzip();
        earliest.sort_unstable();
        latest.sort_unstable();
        Self { earliest, latest }
    }

    /// Watches the count of a queue that was given `count` messages: its nth drop answers the nth deadline.
    pub fn time(&self, report: &Report, mut client: Client, queue: &str, count: u64, span: Range<Instant>) {
        let [first, end] = [span.start, span.end].map(|edge| self.latest.partition_point(|&at| at < edge));
        let mut lateness = Vec::new();
        sleep_until(span.start);
        while first + lateness.len() < end {
            let gone = (count - client.count(queue)) as usize;
            let now = Instant::now();
            assert!(
                gone <= self.earliest.partition_point(|&at| at <= now + CLOCK_ERROR),
                "a message expired early"
            );
            assert!(now < span.end + Duration::from_secs(120), "the messages do not expire");
            let newly_gone = self.latest.get(first + lateness.len()..gone.min(end)).unwrap_or_default();
            lateness.extend(newly_gone.iter().map(|&at| now.saturating_duration_since(at)));
            sleep(Duration::from_millis(2));
        }
        report_lateness(report, "dropping 20,000 a second", lateness);
    }
}

/// Crosses a dead letter off.
pub fn receive_letter(pending: &mut Pending, letter: Delivery) -> Deadline {
    let deadline = pending.remove(&letter.number).expect("a dead letter came twice, or was not due at all");
    assert!(letter.at + CLOCK_ERROR >= deadline.earliest, "message {} expired early", letter.number);
    deadline
}

/// Takes dead letters until all those of the round have come.
pub fn take_letters(
    consumer: &mut Consumer,
    pending: &Pending,
    schedule: &Schedule,
    round: u32,
) -> Vec<Delivery> {
    let end = schedule.span(round, BURST).end;
    let is_awaited =
        |number: &u64| is_lettered(*number) && pending.get(number).is_some_and(|due| due.planned <= end);
    let mut awaited = pending.keys().filter(|number| is_awaited(number)).count();
    let mut letters = Vec::new();
    while awaited > 0 {
        let letter = consumer.take();
        awaited -= usize::from(is_awaited(&letter.number));
        letters.push(letter);
    }
    letters
}

pub fn judge_letters(
    report: &Report,
    letters: Vec<Delivery>,
    pending: &mut Pending,
    schedule: &Schedule,
    round: u32,
) {
    let (steady, burst) = (schedule.span(round, LETTERS), schedule.span(round, BURST));
    let (mut steady_lateness, mut burst_lateness) = (Vec::new(), Vec::new());
    let (mut passed, mut overtaken) = (steady.start, 0);
    for letter in letters {
        let deadline = receive_letter(pending, letter);
        let lateness = letter.at.saturating_duration_since(deadline.latest);
        match deadline.planned {
            planned if steady.contains(&planned) => steady_lateness.push(lateness),
            planned if burst.contains(&planned) => burst_lateness.push(lateness),
            _ => continue,
        }
        overtaken += u32::from(deadline.latest + CLOCK_ERROR < passed);
        passed = passed.max(deadline.earliest);
    }
    report_lateness(report, "dead-lettering 2,000 a second", steady_lateness);
    report.note("dead-lettering 50,000 a second: lateness, max", tail(burst_lateness).1);
    report.at_most("dead letters out of deadline order", Count(overtaken.into()), Count(0.0));
}
