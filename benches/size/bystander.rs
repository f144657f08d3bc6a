//! Clients that go about their own small business, and note how long they are kept waiting.

use std::thread;
use std::time::Duration;

use crate::broker::Broker;
use crate::client::{Client, PERSISTENT, Publisher};
use crate::measure::{highest_during, time};
use crate::report::Report;

const QUEUE: &str = "bystander";
const LONGEST_WAIT: Duration = Duration::from_millis(20);
/// The baseline lasts this long, and so does the watch after an event, when its files are deleted.
const CALM: Duration = Duration::from_secs(2);

pub struct Bystander {
    asker: Client,
    publisher: Publisher,
}

impl Bystander {
    /// Notes the waits while nothing else goes on, which the machine and its disk account for.
    pub fn with_baseline(broker: &Broker, report: &Report) -> Self {
        // A virtual machine that hands freed pages back to its host stops its disk meanwhile, whoever frees them.
        broker.chill();
        thread::sleep(3 * CALM);
        let mut asker = broker.connect();
        asker.declare(QUEUE, &[]);
        asker.sync();
        let mut bystander = Self { asker, publisher: Publisher::new(broker.connect(), 16) };
        let (reply, confirm) = bystander.longest_waits(|| ());
        report.note("baseline: longest wait for a reply", reply);
        report.note("baseline: longest wait for a confirm", confirm);
        bystander
    }

    pub fn watch(&mut self, report: &Report, what: &str, event: impl FnOnce()) {
        let (reply, confirm) = self.longest_waits(|| report.note(&format!("{what} took"), time(event)));
        report.at_most(&format!("{what}: longest wait for a reply"), reply, LONGEST_WAIT);
        report.at_most(&format!("{what}: longest wait for a confirm"), confirm, LONGEST_WAIT);
    }

    fn longest_waits(&mut self, event: impl FnOnce()) -> (Duration, Duration) {
        let Self { asker, publisher } = self;
        let replies = || _ = asker.count(QUEUE);
        let confirms = || {
            publisher.publish("", QUEUE, PERSISTENT, 0);
            publisher.wait_for_confirms();
        };
        let pause = Duration::from_millis(1);
        let mut confirm = Duration::ZERO;
        let reply = highest_during(pause, timed(replies), || {
            confirm = highest_during(pause, timed(confirms), || {
                event();
                thread::sleep(CALM);
            });
        });
        (reply, confirm)
    }
}

fn timed(mut work: impl FnMut()) -> impl FnMut() -> Duration {
    move || time(&mut work)
}
