//! `hutchmq serve` as a process, and what the system says about it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use rustix::fs::{Advice, fadvise};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::client::Client;
use crate::report::{Count, MiB};

/// By protocol, as the log names them.
type Addresses = BTreeMap<String, SocketAddr>;

pub struct Broker {
    child: Child,
    binary: PathBuf,
    folder: TempDir,
    more: &'static [&'static str],
    addresses: Addresses,
    /// For AMQP.
    pub address: SocketAddr,
    /// Just before the latest process was started.
    pub started: Instant,
}

impl Broker {
    pub fn start(binary: &Path) -> Self {
        Self::start_with(binary, &[])
    }

    /// With `more` protocols than AMQP and HTTP.
    pub fn start_with(binary: &Path, more: &'static [&'static str]) -> Self {
        let (folder, started) = (TempDir::with_prefix("hutchmq-bench-").unwrap(), Instant::now());
        let (child, addresses) = spawn(binary, folder.path(), more);
        Self { child, binary: binary.into(), folder, more, address: addresses["AMQP"], addresses, started }
    }

    pub fn start_again(&mut self) {
        self.started = Instant::now();
        (self.child, self.addresses) = spawn(&self.binary, self.folder.path(), self.more);
        self.address = self.address_of("AMQP");
    }

    pub fn address_of(&self, protocol: &str) -> SocketAddr {
        self.addresses[protocol]
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn stop(&mut self) {
        self.signal(Signal::TERM);
        assert!(self.child.wait().unwrap().success(), "the broker did not stop cleanly");
    }

    pub fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.child.wait().unwrap();
    }

    pub fn connect(&self) -> Client {
        Client::connect(self.address, 0)
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    fn proc(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.pid()).into()
    }

    /// The most that the latest process has had resident.
    pub fn peak(&self) -> MiB {
        MiB::of(1024 * total(&fs::read_to_string(self.proc("status")).unwrap(), "VmHWM"))
    }

    pub fn resident(&self) -> u64 {
        1024 * total(&fs::read_to_string(self.proc("status")).unwrap(), "VmRSS")
    }

    pub fn descriptors(&self) -> u64 {
        fs::read_dir(self.proc("fd")).unwrap().count() as u64
    }

    /// Voluntary or not, by the id and the name of each thread.
    pub fn context_switches(&self) -> BTreeMap<(OsString, String), u64> {
        let threads = fs::read_dir(self.proc("task")).unwrap().flatten();
        let switches = threads.filter_map(|thread| {
            let [name, status] =
                ["comm", "status"].map(|file| fs::read_to_string(thread.path().join(file)).ok());
            Some(((thread.file_name(), name?), total(&status?, "ctxt_switches")))
        });
        switches.collect()
    }

    /// Without sockets, pipes and the like.
    pub fn open_files(&self) -> Count {
        let descriptors = fs::read_dir(self.proc("fd")).unwrap().flatten();
        let targets = descriptors.flat_map(|descriptor| fs::read_link(descriptor.path()));
        let folder = self.folder.path().canonicalize().unwrap();
        Count(targets.filter(|target| target.starts_with(&folder)).count() as f64)
    }

    /// Empties the system's cache of the runs, so that they are read from the disk.
    pub fn chill(&self) {
        for run in fs::read_dir(self.folder.path().join("shard-0/runs")).unwrap().flatten() {
            fs::File::open(run.path())
                .iter()
                .for_each(|run| fadvise(run, 0, None, Advice::DontNeed).unwrap());
        }
    }

    /// Waits until the runs of a backlog that has gone have gone too.
    pub fn wait_for_deletions(&self) {
        let began = Instant::now();
        while self.disk_beside_journal() > 32 << 20 {
            assert!(began.elapsed() < Duration::from_secs(300), "dead runs stay");
            thread::sleep(Duration::from_millis(500));
        }
    }

    pub fn disk(&self) -> u64 {
        allocated(self.folder.path())
    }

    pub fn disk_beside_journal(&self) -> u64 {
        self.disk() - allocated(&self.folder.path().join("shard-0/journal"))
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Returns once the broker listens. Its warnings and errors go to our stderr.
fn spawn(binary: &Path, folder: &Path, more: &[&str]) -> (Child, Addresses) {
    let mut command = Command::new(binary);
    command.args(["serve", "--amqp", "127.0.0.1:0", "--http", "127.0.0.1:0", "--data-dir"]).arg(folder);
    command.args(more.iter().map(|protocol| format!("--{}=127.0.0.1:0", protocol.to_lowercase())));
    // Whoever runs this may have set up a broker of their own.
    command
        .env_clear()
        .envs(env::vars_os().filter(|(name, _)| !name.as_encoded_bytes().starts_with(b"HUTCHMQ_")));
    let child = command.stderr(Stdio::piped()).spawn();
    let mut child = child.unwrap_or_else(|cause| panic!("cannot start {}: {cause}", binary.display()));

    let mut log =
        BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok).inspect(|line| {
            if !line.contains(" INFO ") {
                eprintln!("  broker: {line}");
            }
        });
    let listener = |line: String| {
        let (protocol, address) = line.split_once("listening for ")?.1.split_once(" on ")?;
        Some((protocol.to_owned(), address.parse().ok()?))
    };
    let addresses = Addresses::from_iter(log.by_ref().filter_map(listener).take(2 + more.len()));
    assert!(!addresses.is_empty(), "the broker exited instead of starting");
    thread::spawn(|| log.for_each(drop));
    (child, addresses)
}

/// The sum of the fields of a `status` file whose names end in `name`.
fn total(status: &str, name: &str) -> u64 {
    let fields =
        status.lines().filter_map(|line| line.split_once(':')).filter(|(key, _)| key.ends_with(name));
    fields.map(|(_, value)| value.trim_end_matches("kB").trim().parse::<u64>().unwrap()).sum()
}

/// As `du` counts. A file may be deleted while we look.
fn allocated(path: &Path) -> u64 {
    let inside: u64 =
        fs::read_dir(path).into_iter().flatten().flatten().map(|entry| allocated(&entry.path())).sum();
    inside + fs::metadata(path).map_or(0, |metadata| metadata.blocks() * 512)
}
