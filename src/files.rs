//! Reading a file that a setting names.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// The limit holds for a pipe or a device too, whose size is not known beforehand.
pub fn read_up_to(path: &Path, mebibytes: u64) -> io::Result<Vec<u8>> {
    let (most, mut bytes) = (mebibytes << 20, Vec::new());
    if File::open(path)?.take(most + 1).read_to_end(&mut bytes)? as u64 > most {
        return Err(io::Error::other(format!("it is larger than the limit of {mebibytes} MiB")));
    }
    Ok(bytes)
}
