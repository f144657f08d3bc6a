//! Where the bodies to publish come from: an argument, a file or the lines of stdin.

use std::io::{self, IsTerminal, Read};
use std::path::Path;
use std::{mem, thread};

use bytes::Bytes;
use tokio::sync::mpsc;

use crate::cli::error::{Context, Result, error};
use crate::cli::files::{self, Lines, NOT_UTF_8};
use crate::cli::terminal;
use crate::model::MAX_BODY;

/// Bodies in batches. An error is the last thing to come.
pub type Input = mpsc::Receiver<Result<Vec<Bytes>>>;

pub fn single(body: Vec<u8>) -> Input {
    let (batches, input) = mpsc::channel(1);
    batches.try_send(Ok(vec![body.into()])).expect("a new channel has room");
    input
}

/// All of a file, or of stdin for `-`, byte for byte.
pub fn file(path: &Path) -> Result<Input> {
    let unreadable = format!("cannot read {}", path.display());
    let source = files::open(path).context(&unreadable)?;
    let limit = MAX_BODY as u64 + 1;
    let mut body = Vec::with_capacity(path.metadata().map_or(0, |file| file.len().min(limit)) as usize);
    source.take(limit).read_to_end(&mut body).context(&unreadable)?;
    if body.len() > MAX_BODY {
        return Err(error!(
            "{} is over a message's limit of {} MiB (split it)",
            path.display(),
            MAX_BODY >> 20
        ));
    }
    Ok(single(body))
}

/// The lines of stdin, read by a thread that stays one batch ahead.
pub fn stdin_lines() -> Input {
    if io::stdin().is_terminal() {
        terminal::note("Type a message per line. Ctrl-D ends.");
    }
    let (batches, input) = mpsc::channel(1);
    thread::spawn(move || {
        let outcome = read_lines(io::stdin(), |batch| batches.blocking_send(Ok(batch)).is_ok());
        outcome.or_else(|error| batches.blocking_send(Err(error))).ok();
    });
    input
}

/// Hands batches to `emit` for as long as it wants more. Lines before a bad one are handed over first.
fn read_lines(source: impl Read, mut emit: impl FnMut(Vec<Bytes>) -> bool) -> Result<()> {
    let (mut lines, mut batch) = (Lines::new(source, MAX_BODY), Vec::new());
    loop {
        // The next line may be long in coming, so what has come goes out now.
        if !lines.is_ready() && !batch.is_empty() && !emit(mem::take(&mut batch)) {
            break;
        }
        let Some((number, line)) = lines.read().context("cannot read stdin")? else { break };
        match body(line) {
            Ok(body) if body.trim_ascii().is_empty() => {}
            Ok(body) => batch.push(Bytes::copy_from_slice(body)),
            Err(fault) => {
                emit(batch);
                return Err(error!("line {number} of stdin {fault}"));
            }
        }
    }
    Ok(())
}

fn body(body: &[u8]) -> Result<&[u8]> {
    let fault = if body.len() > MAX_BODY {
        return Err(error!("is over a message's limit of {} MiB (split it)", MAX_BODY >> 20));
    } else if body.contains(&0) {
        &format!("{NOT_UTF_8} (save it as UTF-8")
    } else if body.contains(&b'\r') {
        "has a carriage return inside it (end lines with LF or CRLF"
    } else {
        return Ok(body);
    };
    Err(error!("{fault}, or send all of stdin as one message with --file -)"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(source: impl Read) -> (Vec<Bytes>, Result<()>) {
        let mut bodies = Vec::new();
        let outcome = read_lines(source, |batch| {
            bodies.extend(batch);
            true
        });
        (bodies, outcome)
    }

    #[test]
    fn line_endings_blank_lines_and_byte_order_marks_make_no_difference() {
        for text in
            ["a\n b \n", "a\n b ", "a\r\n b \r\n", "\n\na\n \t\n b \n\n", "\u{FEFF}a\r\n\u{FEFF} b \r"]
        {
            let (bodies, outcome) = read(text.as_bytes());
            assert_eq!(bodies, ["a", " b "], "{text:?}");
            outcome.unwrap();
        }
    }

    #[test]
    fn a_bad_line_is_named_after_those_before_it_have_gone() {
        for (text, fault) in [("a\n\nb\0\nc\n", "UTF-16"), ("a\n\nb\rc\n", "carriage return")] {
            let (bodies, outcome) = read(text.as_bytes());
            let error = outcome.unwrap_err().0;
            assert_eq!(bodies, ["a"]);
            assert!(error.starts_with("line 3 ") && error.contains(fault), "{error}");
        }
    }

    #[test]
    fn an_endless_line_is_cut_off() {
        assert!(read(io::repeat(b'a')).1.unwrap_err().0.contains("128 MiB"));
    }
}
