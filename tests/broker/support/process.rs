//! A broker as a process of its own, which a test can signal and start again.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::thread;

use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, prlimit};
use tempfile::{NamedTempFile, TempDir};

use super::binary::capped;
use super::{Endpoints, hutchmq, wait_until};

/// `hutchmq serve` on free ports, with a data folder that outlives each run.
pub struct Process {
    run: Run,
    endpoints: Endpoints,
    folder: TempDir,
    flags: Vec<String>,
}

impl Process {
    pub const ALL_PROTOCOLS: &[&str] = &["--mqtt", "127.0.0.1:0", "--stomp", "127.0.0.1:0"];

    #[track_caller]
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    #[track_caller]
    pub fn start_with(flags: &[&str]) -> Self {
        let (folder, flags) = (TempDir::new().unwrap(), owned(flags));
        let mut run = Run::spawn(folder.path(), &flags);
        Self { endpoints: run.endpoints(), run, folder, flags }
    }

    /// Starts under a cap on its memory that the system enforces.
    #[track_caller]
    pub fn start_capped(mebibytes: usize, flags: &[&str]) -> Self {
        let (folder, flags) = (TempDir::new().unwrap(), owned(flags));
        let mut run = Run::spawn_as(capped(mebibytes), folder.path(), &flags);
        Self { endpoints: run.endpoints(), run, folder, flags }
    }

    /// Stops, and starts on the same folder with other flags.
    #[track_caller]
    pub fn restart_with(&mut self, flags: &[&str]) {
        self.flags = owned(flags);
        self.restart();
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_until(text, || self.log().contains(text));
    }

    /// Where the log says that it listens for this.
    #[track_caller]
    pub fn address(&self, service: &str) -> SocketAddr {
        wait_until(service, || self.run.address(service).is_some());
        self.run.address(service).unwrap()
    }

    pub fn mqtt(&self) -> SocketAddr {
        self.address("MQTT")
    }

    pub fn stomp(&self) -> SocketAddr {
        self.address("STOMP")
    }

    /// The path of a file or folder in the data folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn data_dir(&self) -> &Path {
        self.folder.path()
    }

    pub fn limit_open_files(&self, limit: u64) {
        let limit = Rlimit { current: Some(limit), maximum: Some(limit) };
        prlimit(Some(Pid::from_child(&self.run.child)), Resource::Nofile, limit).unwrap();
    }

    /// What the latest run has written to stderr.
    pub fn log(&self) -> String {
        self.run.log()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.run.child), signal).unwrap();
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        self.run.wait()
    }

    #[track_caller]
    pub fn stop(&mut self) {
        self.signal(Signal::TERM);
        assert_eq!(self.wait().code(), Some(0));
    }

    #[track_caller]
    pub fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.wait();
    }

    /// Starts on the same folder, and on new ports, once the last run has ended.
    #[track_caller]
    pub fn start_again(&mut self) {
        self.run = Run::spawn(self.folder.path(), &self.flags);
        self.endpoints = self.run.endpoints();
    }

    #[track_caller]
    pub fn start_again_with(&mut self, flags: &[&str]) {
        self.flags = owned(flags);
        self.start_again();
    }

    /// As [`Self::start_again`], but returns whether it came to listen.
    #[track_caller]
    pub fn try_start_again(&mut self) -> bool {
        self.run = Run::spawn(self.folder.path(), &self.flags);
        let run = &mut self.run;
        wait_until("the broker listens or exits", || {
            run.child.try_wait().unwrap().is_some() || run.address("HTTP").is_some()
        });
        let addresses = run.address("AMQP").zip(run.address("HTTP"));
        addresses.map(|(amqp, http)| self.endpoints = Endpoints { amqp, http }).is_some()
    }

    #[track_caller]
    pub fn restart(&mut self) {
        self.stop();
        self.start_again();
    }

    #[track_caller]
    pub fn crash_and_restart(&mut self) {
        self.kill();
        self.start_again();
    }

    /// What another broker on the same folder says as it fails to start.
    #[track_caller]
    pub fn failed_start(&self) -> String {
        let mut run = Run::spawn(self.folder.path(), &self.flags);
        assert_eq!(run.wait().code(), Some(1));
        run.log()
    }
}

impl Deref for Process {
    type Target = Endpoints;

    fn deref(&self) -> &Endpoints {
        &self.endpoints
    }
}

fn owned(flags: &[&str]) -> Vec<String> {
    flags.iter().map(ToString::to_string).collect()
}

struct Run {
    child: Child,
    log: NamedTempFile,
}

impl Run {
    fn spawn(data_dir: &Path, flags: &[String]) -> Self {
        Self::spawn_as(hutchmq(), data_dir, flags)
    }

    fn spawn_as(mut program: Command, data_dir: &Path, flags: &[String]) -> Self {
        let log = NamedTempFile::new().unwrap();
        let child = program
            .args(["serve", "--amqp", "127.0.0.1:0", "--http", "127.0.0.1:0", "--data-dir"])
            .arg(data_dir)
            .args(flags)
            .stderr(File::create(&log).unwrap())
            .spawn()
            .unwrap();
        Self { child, log }
    }

    fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap()).into_owned()
    }

    #[track_caller]
    fn endpoints(&mut self) -> Endpoints {
        wait_until("the broker listens", || {
            assert_eq!(self.child.try_wait().unwrap(), None, "the broker exited instead of starting");
            self.address("AMQP").and(self.address("HTTP")).is_some()
        });
        Endpoints { amqp: self.address("AMQP").unwrap(), http: self.address("HTTP").unwrap() }
    }

    fn address(&self, protocol: &str) -> Option<SocketAddr> {
        let log = self.log();
        let (_, rest) = log.split_once(&format!("listening for {protocol} on "))?;
        Some(rest.split_once('\n')?.0.parse().unwrap())
    }

    #[track_caller]
    fn wait(&mut self) -> ExitStatus {
        wait_until("the broker exits", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap()
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            eprintln!("The broker's log:\n{}", self.log());
        }
    }
}
