//! Passwords from a prompt or from stdin, where other users of the machine cannot see them.

use std::io::{self, IsTerminal, Read};

use console::Term;

use super::error::{Context, Result, error};
use super::terminal::printable;

const MAX_BYTES: usize = 4096;

pub fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Reads a line from the terminal without showing it.
pub fn ask(prompt: &str) -> Result<String> {
    let terminal = Term::stderr();
    let asked = terminal.write_str(&format!("{}: ", printable(prompt)));
    asked.and_then(|()| terminal.read_secure_line()).context("cannot read the password")
}

/// A password to give to `user`: typed twice at a terminal, or else the one line of stdin.
pub fn choose(user: &str) -> Result<String> {
    if !can_ask() {
        let mut bytes = Vec::new();
        io::stdin().take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).context("cannot read stdin")?;
        return only_line(&bytes).map(str::to_owned);
    }
    let password = ask(&format!("New password for '{user}'"))?;
    if password != ask("Once more")? {
        return Err(error!("the two passwords differ"));
    }
    Ok(password)
}

fn only_line(bytes: &[u8]) -> Result<&str> {
    if bytes.len() > MAX_BYTES {
        return Err(error!("the password on stdin has more than {MAX_BYTES} bytes"));
    }
    let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| error!("the password on stdin is not UTF-8 text (is the file UTF-16?)"))?;
    let line = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
    if line.contains(['\r', '\n']) {
        return Err(error!("stdin has more than one line (it must hold only the password)"));
    }
    Ok(line)
}
