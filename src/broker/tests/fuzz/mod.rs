//! What the fuzzers in `tests/fuzz` call. Each target has `samples`, which are valid inputs, and `run`, which
//! takes any bytes at all and must not panic.
//!
//! A target works out sizes and checksums itself, so that a mutation reaches the decoders behind them.

pub mod frames;
pub mod journal;
#[cfg(test)]
mod properties;
pub mod runs;
pub mod segments;
mod stock;
pub mod stomp;

use memchr::memmem;

/// Divides an input into frames or entries, which can so grow and shrink without a size to keep right.
const SEPARATOR: &[u8] = b"\xF5<>\xF5";

fn pieces(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    let ends = memmem::find_iter(input, SEPARATOR).chain([input.len()]);
    ends.map(move |end| &input[std::mem::replace(&mut start, end + SEPARATOR.len())..end])
}

/// Writes samples into a fuzzer's corpus. They are made afresh so that they follow the formats.
#[cfg(fuzzing)]
pub fn sow(corpus: &str, samples: Vec<Vec<u8>>) {
    std::fs::create_dir_all(corpus).unwrap();
    for (number, sample) in samples.into_iter().enumerate() {
        std::fs::write(format!("{corpus}/sample-{number}"), sample).unwrap();
    }
}
