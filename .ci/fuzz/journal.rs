#![no_main]

use hutchmq::fuzz::{journal, sow};

libfuzzer_sys::fuzz_target!(
    init: sow(concat!(env!("CARGO_MANIFEST_DIR"), "/corpus/journal"), journal::samples()),
    |input: &[u8]| { let _ = journal::run(input); }
);
