//! The command that `consume` runs for each message.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{ExitStatus, Stdio};

use rustix::fs::{Access, access};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::family::Family;
use crate::cli::error::{Context, Result, error};

pub struct Handler<'a> {
    program: &'a Path,
    arguments: &'a [OsString],
}

impl<'a> Handler<'a> {
    /// Looks for the program at once, so that a typing error shows before any message is taken.
    pub fn find(program: &'a OsString, arguments: &'a [OsString]) -> Result<Self> {
        let is_path = program.as_bytes().contains(&b'/');
        let program = Path::new(program);
        let runs = |path: &Path| path.is_file() && access(path, Access::EXEC_OK).is_ok();
        let on_path = || {
            env::var_os("PATH").is_none_or(|path| env::split_paths(&path).any(|dir| runs(&dir.join(program))))
        };
        let fault = match (is_path, program.is_file()) {
            (true, _) if runs(program) => return Ok(Self { program, arguments }),
            (false, _) if on_path() => return Ok(Self { program, arguments }),
            (true, true) => "it is not executable (use chmod +x)",
            (true, false) => "there is no such file (check the path)",
            (false, true) => "it is not on the PATH (put ./ before a file in this folder)",
            (false, false) => "it is not on the PATH (for a line of shell, use -- sh -c '...')",
        };
        Err(error!("cannot run '{}': {fault}", program.display()))
    }

    /// Runs the command to its end with `input` on its stdin. Dropping the future kills its [`Family`].
    pub async fn run(&self, input: Vec<u8>) -> Result<ExitStatus> {
        let mut command = Command::new(self.program);
        let child = command.args(self.arguments).stdin(Stdio::piped()).spawn();
        let mut family = child.map(Family).map_err(|cause| {
            error!("cannot run '{}': {cause} (if it is a script, check its #! line)", self.program.display())
        })?;
        let mut stdin = family.0.stdin.take().expect("stdin is piped");
        // A handler need not read its input: its exit status alone decides.
        let feeder = tokio::spawn(async move { stdin.write_all(&input).await });
        let status = family.0.wait().await;
        feeder.abort();
        status.context("cannot wait for the handler")
    }
}
