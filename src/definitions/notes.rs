//! What an import has to say about a file.

use std::fmt::Display;

/// Past this many, notes are only counted.
const MAX_NOTES: usize = 10_000;

/// Each is one line that is safe to log or print, whatever the names in it.
#[derive(Debug, Default)]
pub struct Notes {
    lines: Vec<String>,
    more: usize,
}

impl Notes {
    pub fn add(&mut self, note: impl Display) {
        if self.lines.len() == MAX_NOTES {
            self.more += 1;
            return;
        }
        let mut line = String::new();
        for letter in note.to_string().chars() {
            if letter.is_control() { line.extend(letter.escape_default()) } else { line.push(letter) }
        }
        self.lines.push(line);
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    pub fn into_lines(mut self) -> Vec<String> {
        self.lines.extend((self.more > 0).then(|| format!("and {} more", self.more)));
        self.lines
    }
}
