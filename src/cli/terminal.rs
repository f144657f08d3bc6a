//! Text for a terminal. Names and bodies come from anyone who can reach the broker, so nothing in them
//! may act as an escape sequence.

use std::fmt::{Display, Write as _};
use std::io::{self, ErrorKind, Write as _};

use indicatif::ProgressStyle;

use super::error::{Context, Result, error};
use super::password::can_ask;

/// Control characters, and those that reorder the text around them.
fn is_active(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

/// Spells out active characters other than `allowed`, and bytes that are not UTF-8.
fn escape(bytes: &[u8], allowed: &[char]) -> String {
    let mut out = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            if is_active(character) && !allowed.contains(&character) {
                out.extend(character.escape_default());
            } else {
                out.push(character);
            }
        }
        out.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    out
}

/// `text` on one line.
pub fn printable(text: &str) -> String {
    printable_bytes(text.as_bytes())
}

pub fn printable_bytes(bytes: &[u8]) -> String {
    escape(bytes, &[])
}

/// A body with its lines and tabs.
pub fn printable_body(body: &[u8]) -> String {
    escape(body, &['\n', '\t'])
}

/// The same JSON, with the active characters that JSON lets a string hold written as escapes.
pub fn printable_json(json: &str) -> String {
    let mut out = String::with_capacity(json.len());
    for character in json.chars() {
        if is_active(character) && character != '\n' {
            let _ = write!(out, "\\u{:04x}", u32::from(character));
        } else {
            out.push(character);
        }
    }
    out
}

/// `1 message`, `2 messages`.
pub fn messages(count: u64) -> String {
    counted(count, "message")
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Writes a command's result, already printable, to stdout. A reader such as `head` may leave early.
pub fn print(text: &str) -> Result<()> {
    print_while_read(text).map(drop)
}

/// The same, and says whether the reader is still there.
pub fn print_while_read(text: &str) -> Result<bool> {
    match writeln!(io::stdout(), "{text}") {
        Err(cause) if cause.kind() == ErrorKind::BrokenPipe => Ok(false),
        outcome => outcome.map(|()| true).context("cannot write to stdout"),
    }
}

/// Writes a line to stderr. If that fails there is nowhere left to say so.
pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&text.to_string()));
}

/// Fails unless a person answers yes. The command must have the flag `--yes`.
pub fn confirm(question: &str) -> Result<()> {
    if !can_ask() {
        return Err(error!(
            "this cannot be undone, and there is no terminal to ask at (confirm it with --yes)"
        ));
    }
    let mut answer = String::new();
    let asked = write!(io::stderr(), "{} [y/N] ", printable(question));
    asked.and_then(|()| io::stdin().read_line(&mut answer)).context("cannot read the answer")?;
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(error!("nothing was changed")),
    }
}

pub fn progress_style(template: &'static str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the templates are well formed")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_terminal_would_act_on_is_spelled_out() {
        assert_eq!(printable("é\u{1b}[2J\n\u{9b}\u{202e}"), r"é\u{1b}[2J\n\u{9b}\u{202e}");
        assert_eq!(printable_body(b"a\tb\n\r\x9b\"c\""), "a\tb\n\\r\\x9b\"c\"");
    }

    #[test]
    fn printable_json_means_the_same() {
        let value = serde_json::json!({ "name": "é\n\u{1b}\u{7f}\u{9b}\u{202e}" });
        let text = printable_json(&format!("{value:#}"));
        assert!(!text.contains(|character| is_active(character) && character != '\n'));
        assert_eq!(text.parse::<serde_json::Value>().unwrap(), value);
    }
}
