//! The program under test.

use std::env;
use std::process::Command;

/// The `hutchmq` binary, out of reach of the `HUTCHMQ_*` variables of whoever runs the tests.
pub fn hutchmq() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hutchmq"));
    for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"HUTCHMQ_")) {
        command.env_remove(name);
    }
    command
}
