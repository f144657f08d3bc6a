//! Bodies that carry their number, and show by themselves whether they are whole.

use std::sync::LazyLock;

const HEAD: usize = 16;
const OFFSETS: u64 = 1 << 16;

static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| (0..2 * OFFSETS).map(|at| random(at) as u8).collect());

/// SplitMix64: the same on every run, and unrelated for neighbouring seeds.
pub fn random(seed: u64) -> u64 {
    let mixed = seed.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let mixed = (mixed ^ (mixed >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    mixed ^ (mixed >> 31)
}

/// What follows the number: a check of it and of the size, then noise.
fn rest(number: u64, size: usize) -> ([u8; 8], &'static [u8]) {
    let check = random(number ^ ((size as u64) << 40));
    (check.to_be_bytes(), &NOISE[(check % OFFSETS) as usize..][..size - HEAD])
}

pub fn write(out: &mut Vec<u8>, number: u64, size: usize) {
    let (check, noise) = rest(number, size);
    out.extend_from_slice(&number.to_be_bytes());
    out.extend_from_slice(&check);
    out.extend_from_slice(noise);
}

pub fn number(body: &[u8]) -> u64 {
    let number = u64::from_be_bytes(body[..8].try_into().unwrap());
    let (check, noise) = rest(number, body.len());
    assert!(body[8..HEAD] == check && body[HEAD..] == *noise, "message {number} is damaged");
    number
}
