#![no_main]

use hutchmq::fuzz::{segments, sow};

libfuzzer_sys::fuzz_target!(
    init: sow(concat!(env!("CARGO_MANIFEST_DIR"), "/corpus/segments"), segments::samples()),
    |input: &[u8]| { let _ = segments::run(input); }
);
