//! The program under test.

use std::env;
use std::process::Command;

const PROGRAM: &str = env!("CARGO_BIN_EXE_hutchmq");

/// The `hutchmq` binary, out of reach of the variables of whoever runs the tests.
pub fn hutchmq() -> Command {
    without_settings(Command::new(PROGRAM))
}

/// The same, but it dies if it asks the system for more than this much memory, or of processor time.
pub fn capped(mebibytes: usize) -> Command {
    let mut shell = Command::new("sh");
    let script = format!("ulimit -d {} && ulimit -t 120 && exec \"$@\"", mebibytes << 10);
    // Each thread's stack counts.
    shell.args(["-c", &script, "sh", PROGRAM]).env("TOKIO_WORKER_THREADS", "2");
    without_settings(shell)
}

fn without_settings(mut command: Command) -> Command {
    let is_setting = |name: &[u8]| name.starts_with(b"HUTCHMQ_") || name.starts_with(b"RABBITMQ_DEFAULT_");
    for (name, _) in env::vars_os().filter(|(name, _)| is_setting(name.as_encoded_bytes())) {
        command.env_remove(name);
    }
    command
}
