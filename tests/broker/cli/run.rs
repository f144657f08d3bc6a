//! Running the binary, and what it leaves behind.

use std::fs::{self, File};
use std::io::{Seek, Write};
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{self, OpenptFlags};
use serde_json::Value;
use tempfile::{NamedTempFile, tempfile};

use crate::support::{Endpoints, hutchmq, wait_until};

/// Seconds. [`outlast_heartbeats`] shows that a command which uses it keeps its connection alive.
const HEARTBEAT: u16 = 2;

/// One run of the binary, with no input, and with its output going to files.
pub struct Cli {
    pub command: Command,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

/// `hutchmq` with the words of `line`, which are split at spaces, pointed at `broker`.
pub fn cli(broker: &Endpoints, line: &str) -> Cli {
    offline(line).env("HUTCHMQ_URL", &broker.http_url()).env("HUTCHMQ_AMQP_URL", &broker.amqp_url())
}

/// As `login`, which is `user:password`.
pub fn as_user(broker: &Endpoints, login: &str, line: &str) -> Cli {
    let (http, amqp) = (format!("http://{login}@{}", broker.http), format!("amqp://{login}@{}", broker.amqp));
    cli(broker, line).env("HUTCHMQ_URL", &http).env("HUTCHMQ_AMQP_URL", &amqp)
}

/// For commands that need no broker, or are told where it is.
pub fn offline(line: &str) -> Cli {
    launch(hutchmq(), line)
}

/// `command` with the words of `line` added.
pub fn launch(mut command: Command, line: &str) -> Cli {
    let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
    command.args(line.split_whitespace()).stdin(Stdio::null());
    command.stdout(File::create(&stdout).unwrap()).stderr(File::create(&stderr).unwrap());
    Cli { command, stdout, stderr }
}

/// Each line with its runs of spaces cut to one.
pub fn rows(table: &str) -> Vec<String> {
    table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

/// The end of a new terminal that a person reads and types at, and the end for a command.
pub fn terminal() -> (File, File) {
    let screen = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    pty::grantpt(&screen).and_then(|()| pty::unlockpt(&screen)).unwrap();
    let name = pty::ptsname(&screen, Vec::new()).unwrap();
    (screen.into(), File::options().read(true).write(true).open(name.to_str().unwrap()).unwrap())
}

/// Returns once the broker has dropped a client that connects now and sends no heartbeats.
pub fn outlast_heartbeats(broker: &Endpoints) {
    broker.dial().tuned(131_072, HEARTBEAT).read_to_end();
}

impl Cli {
    pub fn arg(mut self, word: &str) -> Self {
        self.command.arg(word);
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn with_short_heartbeat(self, broker: &Endpoints) -> Self {
        self.env("HUTCHMQ_AMQP_URL", &format!("{}?heartbeat={HEARTBEAT}", broker.amqp_url()))
    }

    pub fn input(self, bytes: impl AsRef<[u8]>) -> Self {
        let mut file = tempfile().unwrap();
        file.write_all(bytes.as_ref()).and_then(|()| file.rewind()).unwrap();
        self.stdin(file)
    }

    pub fn stdin(mut self, source: impl Into<Stdio>) -> Self {
        self.command.stdin(source);
        self
    }

    pub fn stdout(mut self, sink: impl Into<Stdio>) -> Self {
        self.command.stdout(sink);
        self
    }

    pub fn start(mut self) -> Running {
        Running { child: self.command.spawn().unwrap(), stdout: self.stdout, stderr: self.stderr }
    }

    #[track_caller]
    pub fn succeeds(self) -> String {
        self.start().succeeds()
    }

    /// Succeeds, and returns stderr.
    #[track_caller]
    pub fn notes(self, saying: &[&str]) -> String {
        self.start().exits(0, saying)
    }

    #[track_caller]
    pub fn json(self) -> Value {
        self.arg("--json").succeeds().parse().unwrap()
    }

    #[track_caller]
    pub fn fails(self, saying: &[&str]) -> String {
        self.start().fails(saying)
    }

    #[track_caller]
    pub fn rejects_usage(self, saying: &[&str]) -> String {
        self.start().exits(2, saying)
    }
}

pub struct Running {
    pub child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    pub fn stdout(&self) -> Vec<u8> {
        fs::read(&self.stdout).unwrap()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into_owned()
    }

    #[track_caller]
    pub fn wait_for_stderr(&self, text: &str) {
        wait_until(text, || self.stderr().contains(text));
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Returns stdout.
    #[track_caller]
    pub fn succeeds(&mut self) -> String {
        self.exits(0, &[]);
        String::from_utf8_lossy(&self.stdout()).into_owned()
    }

    /// Returns stderr.
    #[track_caller]
    pub fn fails(&mut self, saying: &[&str]) -> String {
        self.exits(1, saying)
    }

    /// Returns the exit status.
    #[track_caller]
    pub fn ends(&mut self) -> Option<i32> {
        wait_until("the command exits", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().code()
    }

    #[track_caller]
    fn exits(&mut self, code: i32, saying: &[&str]) -> String {
        let (status, stderr) = (self.ends(), self.stderr());
        assert_eq!(status, Some(code), "{stderr}");
        for words in saying {
            assert!(stderr.contains(words), "{words:?} is not in {stderr:?}");
        }
        stderr
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
