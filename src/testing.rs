//! What the unit tests share.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

/// Property tests try the same cases on every run. `PROPTEST_RNG_SEED` and `PROPTEST_CASES` try others.
pub fn seeded(cases: u32) -> Config {
    let default = Config { failure_persistence: None, ..Config::default() };
    let cases = if std::env::var_os("PROPTEST_CASES").is_some() { default.cases } else { cases };
    let rng_seed = if default.rng_seed == RngSeed::Random { RngSeed::Fixed(1) } else { default.rng_seed };
    Config { cases, rng_seed, ..default }
}

/// Noise, or one of `valid` with a few bytes replaced, inserted or removed, which gets further into a parser.
pub fn damaged(valid: impl Strategy<Value = Vec<u8>>) -> impl Strategy<Value = Vec<u8>> {
    let byte = prop_oneof![any::<u8>(), select(b"\0\x01\xCE\xFFAFSV".as_slice())];
    let edits = vec((any::<Index>(), 0..=1_usize, proptest::option::weighted(0.9, byte)), 1..4);
    let edited = (valid, edits).prop_map(|(mut bytes, edits)| {
        for (place, removed, inserted) in edits {
            let start = place.index(bytes.len() + 1);
            bytes.splice(start..bytes.len().min(start + removed), inserted);
        }
        bytes
    });
    prop_oneof![1 => vec(any::<u8>(), 0..64), 4 => edited]
}
