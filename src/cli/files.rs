//! The files that commands read and write.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// What is wrong with a line that has a zero byte.
pub const NOT_UTF_8: &str = "has a zero byte, so it is UTF-16 or not text";

const READ_BYTES: usize = 64 << 10;
const BYTE_ORDER_MARK: &[u8] = "\u{FEFF}".as_bytes();

/// A file, or stdin for `-`.
pub fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    Ok(if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) })
}

/// A new file is for its owner alone, because exports hold password hashes and messages.
pub fn create_private(path: &Path) -> io::Result<File> {
    File::options().write(true).create(true).truncate(true).mode(0o600).open(path)
}

/// Lines, without what editors put around them.
pub struct Lines<R> {
    source: BufReader<R>,
    max_bytes: usize,
    line: Vec<u8>,
    number: u64,
    pub bytes_read: u64,
}

impl<R: Read> Lines<R> {
    /// A line over `max_bytes` is cut off a little past them, for the caller to refuse.
    pub fn new(source: R, max_bytes: usize) -> Self {
        let source = BufReader::with_capacity(READ_BYTES, source);
        Self { source, max_bytes, line: Vec::new(), number: 0, bytes_read: 0 }
    }

    /// Whether the next line can be had without waiting.
    pub fn is_ready(&self) -> bool {
        self.source.buffer().contains(&b'\n')
    }

    /// The next line and its number, from 1.
    pub fn read(&mut self) -> io::Result<Option<(u64, &[u8])>> {
        self.line.clear();
        let limit = BYTE_ORDER_MARK.len() + self.max_bytes + "\r\n".len();
        if self.source.by_ref().take(limit as u64).read_until(b'\n', &mut self.line)? == 0 {
            return Ok(None);
        }
        self.number += 1;
        self.bytes_read += self.line.len() as u64;
        let mut line = self.line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&self.line);
        while let [rest @ .., b'\r' | b'\n'] = line {
            line = rest;
        }
        Ok(Some((self.number, line)))
    }
}
