#![no_main]

use hutchmq::fuzz::{sow, stomp};

libfuzzer_sys::fuzz_target!(
    init: sow(concat!(env!("CARGO_MANIFEST_DIR"), "/corpus/stomp"), stomp::samples()),
    |input: &[u8]| { let _ = stomp::run(input); }
);
