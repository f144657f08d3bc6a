//! Prints each figure beside its bound, and remembers the misses.

use std::cell::{Cell, RefCell};
use std::process::ExitCode;
use std::time::Duration;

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
    MiB "{:.1} MiB",
    Percent "{:.0} %",
    Speed "{:.0} msg/s",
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
    pub fn begin(&self, case: &'static str, about: &str, scale: f64) {
        self.case.set(case);
        println!("\n{case}, at scale {scale}: {about}");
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

    pub fn miss(&self, what: &str) {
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
