#![no_main]

use hutchmq::fuzz::{runs, sow};

libfuzzer_sys::fuzz_target!(
    init: sow(concat!(env!("CARGO_MANIFEST_DIR"), "/corpus/runs"), runs::samples()),
    |input: &[u8]| { let _ = runs::run(input); }
);
