//! Reads the tables and the byte examples out of `proto-spec/`.

use std::path::{Path, PathBuf};
use std::{fs, iter};

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("proto-spec")
}

/// The rows of every table on `page` whose first column is headed `heading`, without their backticks.
pub fn rows(page: &str, heading: &str) -> Vec<Vec<String>> {
    let text = fs::read_to_string(folder().join(page)).unwrap().replace('`', "");
    let lines: Vec<Vec<String>> = text
        .lines()
        .map(|line| line.strip_prefix('|').unwrap_or_default())
        .map(|row| row.split_terminator('|').map(|cell| cell.trim().to_owned()).collect())
        .collect();
    let rows: Vec<_> = lines
        .split(Vec::is_empty)
        .filter(|table| table.first().is_some_and(|head| head[0] == heading))
        .flat_map(|table| table[2..].to_vec())
        .collect();
    assert!(!rows.is_empty(), "{page} has no table that starts with the column {heading:?}");
    rows
}

pub struct Example {
    pub page: PathBuf,
    pub title: String,
    pub bytes: Vec<u8>,
}

/// Every example on every page. In a `wire` block, a line at the margin is a title and the indented
/// lines under it are its bytes.
pub fn examples() -> Vec<Example> {
    let mut pages: Vec<_> = fs::read_dir(folder()).unwrap().map(|entry| entry.unwrap().path()).collect();
    pages.retain(|path| path.extension().is_some_and(|extension| extension == "md"));
    pages.sort();

    let mut examples: Vec<Example> = Vec::new();
    for page in pages {
        for block in fs::read_to_string(&page).unwrap().split("```").skip(1).step_by(2) {
            let mut lines = block.lines();
            match lines.next() {
                Some("wire") => {}
                Some("text") => continue,
                _ => panic!("{}: mark each block `wire` if it shows bytes, or else `text`", page.display()),
            }
            for line in lines.filter(|line| !line.is_empty()) {
                if line.starts_with(' ') {
                    examples.last_mut().expect("bytes follow a title").bytes.extend(bytes(line));
                } else {
                    examples.push(Example { page: page.clone(), title: line.to_owned(), bytes: Vec::new() });
                }
            }
        }
    }
    examples
}

/// Reads `01 ff 61*300 # a note`.
fn bytes(line: &str) -> impl Iterator<Item = u8> {
    line.split_whitespace().take_while(|word| *word != "#").flat_map(move |word| {
        let (byte, times) = word.split_once('*').unwrap_or((word, "1"));
        match (u8::from_str_radix(byte, 16), times.parse()) {
            (Ok(byte), Ok(times)) => iter::repeat_n(byte, times),
            _ => panic!("{word:?} is not a byte, in {line:?}"),
        }
    })
}
