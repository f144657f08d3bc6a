//! What a story and the world in which it is told need of each other.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;

use super::history::Step;
use super::process::{INSPECTOR, Process, Script};
use super::report::Report;
use super::time::LATER;
use crate::engine::Buffers;
use crate::store::memory::{Memory, Site};

/// What the clients of a seed do, and the model that judges what comes of it.
pub trait Story: Sized {
    type Script: Script;
    type Clients;
    /// So many turns pass between two inspections, on average.
    const INSPECTS_EVERY: u32;

    fn limits(&self) -> Buffers;
    fn script(&self) -> Self::Script;
    /// Judges what a start finds, by a `copy` of its disk.
    fn restart(&mut self, copy: Memory);
    fn connect(&self, random: Rng, process: &mut Process<Self::Script>) -> Self::Clients;
    fn listen(clients: &mut Self::Clients, process: &mut Process<Self::Script>);
    fn act(clients: &mut Self::Clients, process: &mut Process<Self::Script>);
    /// Time that passes in a turn, beyond the usual few milliseconds.
    fn lull(_: &mut Rng) -> Duration {
        Duration::ZERO
    }
    fn before_inspection(&self, _: &mut Process<Self::Script>) {}
    /// Ends the last life. Returns whether no message is left.
    fn drain<T: Stage<Self>>(
        stage: &mut T,
        process: &mut Process<Self::Script>,
        clients: &mut Self::Clients,
    ) -> bool;
    /// A life has ended. Each of its steps is judged next.
    fn look_back(&mut self, clients: Self::Clients, history: &[Step<<Self::Script as Script>::Act>]);
    fn judge(&mut self, step: &Step<<Self::Script as Script>::Act>);
    /// A clean stop has written its last checkpoint, or a leader has retired.
    fn all_is_safe(&mut self);
    fn crash(&mut self);
    /// How often each kind of thing has been judged.
    fn seen(self) -> BTreeMap<&'static str, u64>;

    fn judge_life(
        &mut self,
        clients: Self::Clients,
        history: &[Step<<Self::Script as Script>::Act>],
        aloud: bool,
    ) {
        self.look_back(clients, history);
        for (number, step) in history.iter().enumerate() {
            if aloud && (step.request.is_some() || !step.events.is_empty()) {
                println!("{number:>5} {step}");
            }
            self.judge(step);
        }
    }
}

/// A single broker, or a cluster.
pub trait Setting {
    /// No consumer gets a durable message that a crash can still undo.
    const DELIVERS_ONLY_WHAT_IS_SAFE: bool;

    /// Panics if a promise is broken. The syncs at the `skipped` site do nothing.
    fn simulate(story: impl Story, random: Rng, skipped: Option<Site>, aloud: bool) -> Report;
}

/// The world around the engine that serves the clients.
pub trait Stage<S: Story> {
    /// Longer than that engine puts off deleting a file.
    const FREES_WITHIN: Duration;

    fn story(&self) -> &S;
    fn random(&mut self) -> &mut Rng;
    fn disk(&self) -> &Memory;
    fn pass(&mut self, duration: Duration);
    /// Runs until neither engine nor disk has anything to do. Returns false if a fault prevents that.
    fn rest(&mut self, process: &mut Process<S::Script>) -> bool;
    /// Whether the disk has been full since this was last asked.
    fn take_was_full(&mut self) -> bool;

    fn inspect(&mut self, process: &mut Process<S::Script>) {
        // What has found the disk full is tried again only after a pause.
        while self.rest(process) {
            if !self.take_was_full() {
                assert_eq!(process.backlog(), 0, "a request waits for nothing");
                process.send(INSPECTOR, S::Script::INSPECT);
                process.turn();
                return;
            }
            self.pass(LATER);
        }
    }
}

pub fn until_timer(process: &Process<impl Script>) -> Option<Duration> {
    process.engine.poll_timeout().map(|time| time.since(process.engine.now()))
}
