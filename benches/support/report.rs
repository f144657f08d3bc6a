//! Prints each figure beside its bound, and remembers the misses.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::time::{Duration, Instant};

pub trait Figure: PartialOrd {
    fn show(&self) -> String;
}

impl Figure for Duration {
    fn show(&self) -> String {
        match self.as_secs_f64() {
            seconds @ ..1.0 => format!("{:.1} ms", seconds * 1000.0),
            seconds => format!("{seconds:.2} s"),
        }
    }
}

macro_rules! figures {
    ($($name:ident $format:literal,)*) => {$(
        #[derive(Clone, Copy, PartialEq, PartialOrd)]
        pub struct $name(pub f64);

        impl Figure for $name {
            fn show(&self) -> String {
                format!($format, self.0)
            }
        }
    )*};
}

figures! {
    Bytes "{:.1} B",
    Count "{:.0}",
    Hertz "{:.1} /s",
    Micros "{:.2} µs",
    MiB "{:.1} MiB",
    Percent "{:.0} %",
    Speed "{:.0} msg/s",
    Times "{:.2} times",
}

impl MiB {
    pub fn of(bytes: u64) -> Self {
        Self(bytes as f64 / f64::from(1 << 20))
    }
}

impl Speed {
    pub fn of(messages: u64, time: Duration) -> Self {
        Self(messages as f64 / time.as_secs_f64())
    }
}

#[derive(Default)]
pub struct Report {
    case: Cell<&'static str>,
    misses: RefCell<Vec<String>>,
}

impl Report {
    /// A panic is a miss, and leaves the other cases to run.
    pub fn run(&self, case: &'static str, work: impl FnOnce()) {
        self.case.set(case);
        let start = Instant::now();
        if catch_unwind(AssertUnwindSafe(work)).is_err() {
            self.miss("the case did not finish");
        }
        self.note("the case took", start.elapsed());
    }

    pub fn note(&self, what: &str, figure: impl Figure) {
        println!("  {what:<56}{:>16}", figure.show());
    }

    pub fn at_most<F: Figure>(&self, what: &str, figure: F, bound: F) {
        self.judge(what, &figure.show(), &format!("at most {}", bound.show()), figure <= bound);
    }

    pub fn at_least<F: Figure>(&self, what: &str, figure: F, bound: F) {
        self.judge(what, &figure.show(), &format!("at least {}", bound.show()), figure >= bound);
    }

    fn judge(&self, what: &str, figure: &str, bound: &str, holds: bool) {
        println!("  {what:<56}{figure:>16}   {bound:<20}{}", if holds { "ok" } else { "MISSED" });
        if !holds {
            self.miss(&format!("{what}: {figure}, but must be {bound}"));
        }
    }

    fn miss(&self, what: &str) {
        self.misses.borrow_mut().push(format!("{}: {what}", self.case.get()));
    }

    pub fn end(self) -> ExitCode {
        let misses = self.misses.into_inner();
        if misses.is_empty() {
            println!("\nEvery bound holds.");
            return ExitCode::SUCCESS;
        }
        println!("\nMissed:\n  {}", misses.join("\n  "));
        ExitCode::FAILURE
    }
}
