//! A stream's segment, read, searched and compacted by an engine whose catalog says what should be in it.
//!
//! The input is the file, whose blocks get their checksums.

use std::sync::LazyLock;

use super::stock::{Stock, with_a_segment};
use crate::model::Cursor;
use crate::store::StoreError;

const FIRST_BLOCK: usize = 24;
const SALT: usize = 8;
/// What a block's checksum covers beside its messages: their size, and the first one's lane, offset and arrival.
const FIELDS: usize = 28;

static STOCK: LazyLock<Stock> = LazyLock::new(|| Stock::of(with_a_segment()));

/// The segment as the broker wrote it.
pub fn samples() -> Vec<Vec<u8>> {
    vec![STOCK.read("segment")]
}

/// Returns how many messages were delivered.
pub fn run(input: &[u8]) -> Result<usize, StoreError> {
    let mut file = input.to_vec();
    let mut rest = file.get_mut(FIRST_BLOCK..).unwrap_or_default();
    while let Some(start) = rest.split_off_mut(..SALT + 4)
        && let Ok(size) = Cursor(rest).u32()
        && let Some(checked) = rest.split_off_mut(..FIELDS + size as usize)
    {
        start[SALT..].copy_from_slice(&crc32fast::hash(checked).to_be_bytes());
    }
    STOCK.serve_with("segment", &file)
}
