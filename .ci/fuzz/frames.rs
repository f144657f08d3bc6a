#![no_main]

use hutchmq::fuzz::{frames, sow};

libfuzzer_sys::fuzz_target!(
    init: sow(concat!(env!("CARGO_MANIFEST_DIR"), "/corpus/frames"), frames::samples()),
    |input: &[u8]| { let _ = frames::run(input); }
);
