//! A run, read by an engine whose catalog says what should be in it.
//!
//! The input's first byte picks the catalog, and the rest is the file, whose blocks get their checksums.

use std::sync::LazyLock;

use super::stock::{Stock, with_a_run};
use crate::model::{Cursor, SHARED_FROM};
use crate::store::StoreError;

const PREAMBLE: usize = 12;

/// Most mutations of a run with a shared message would only change its body, so there is also one without.
static STOCKS: LazyLock<[Stock; 2]> =
    LazyLock::new(|| [0, SHARED_FROM].map(|padding| Stock::of(with_a_run(padding))));

/// The runs as the broker wrote them.
pub fn samples() -> Vec<Vec<u8>> {
    (0..).zip(&*STOCKS).map(|(choice, stock)| [vec![choice], stock.read("run")].concat()).collect()
}

/// Returns how many messages were delivered.
pub fn run(input: &[u8]) -> Result<usize, StoreError> {
    let (choice, file) = input.split_first().unwrap_or((&0, &[]));
    let mut file = file.to_vec();
    let mut rest = file.get_mut(PREAMBLE..).unwrap_or_default();
    // A block is its checksum, then what that covers: a size, a kind and the contents.
    while let Some(checksum) = rest.split_off_mut(..4)
        && let Ok(size) = Cursor(rest).u32()
        && let Some(checked) = rest.split_off_mut(..5 + size as usize)
    {
        checksum.copy_from_slice(&crc32fast::hash(checked).to_be_bytes());
    }
    STOCKS[usize::from(*choice) % STOCKS.len()].serve_with("run", &file)
}
