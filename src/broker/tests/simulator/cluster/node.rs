//! One process of a node: the real cluster among tasks of its own, and one engine after another.

use std::io;
use std::mem;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::oneshot;

use super::super::mix::limits;
use super::super::report::{Duty, Place};
use super::super::time::Time;
use super::disk::Disk;
use super::driver::{Driver, Pace};
use super::network::{Network, lock};
use super::scene::Scene;
use crate::broker::replica::Turn;
use crate::broker::tests::jobs::Jobs;
use crate::cluster::seeded::Tasks;
use crate::cluster::{Cluster, Machine, Role, Settings, Status, Surroundings, Wire};
use crate::engine::{Buffers, Engine};
use crate::model::{NodeId, NodeNumber};
use crate::store::memory::Fault;
use crate::store::{Checkpointer, StoreError};

const STARTING: [Place; 2] = [Place::Recovery, Place::Duty(Duty::Install)];

struct System {
    number: NodeNumber,
    network: Network,
    work: Mutex<Vec<Box<dyn FnOnce() + Send>>>,
    random: Mutex<Rng>,
}

impl Surroundings for System {
    fn connect<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<Box<dyn Wire>>> {
        Box::pin(async move { Ok(Box::new(self.network.connect(self.number, address)?) as Box<dyn Wire>) })
    }

    fn unblock(&self, work: Box<dyn FnOnce() + Send>) {
        lock(&self.work).push(work);
    }

    fn random(&self) -> u64 {
        lock(&self.random).u64(..)
    }

    fn synced(&self, _: Duration) {}
}

pub enum State {
    Restoring(Checkpointer),
    /// It follows, or has been elected too late to get any clients.
    Alone(Box<(Driver, Engine, Jobs)>),
    /// Its engine and its jobs are with the clients.
    Serving(Box<Driver>),
    Ended,
    Stopping(oneshot::Receiver<Result<(), StoreError>>),
}

pub struct Node {
    pub id: NodeId,
    pub cluster: Cluster,
    pub tasks: Tasks,
    pub state: State,
    system: Arc<System>,
    limits: Buffers,
}

impl Node {
    /// Returns none if a fault strikes.
    pub fn start(number: NodeNumber, settings: Settings, disk: &mut Disk, scene: &mut Scene) -> Option<Self> {
        let memory = disk.memory.clone();
        let store = disk.attempt(&STARTING, scene, || memory.open_node(number))?;
        let (network, random) = (scene.network.clone(), Mutex::new(scene.random.fork()));
        network.listen(number);
        let system = Arc::new(System { number, network, work: Mutex::default(), random });
        let (id, limits) = (store.pledge.pledge.node, limits(&mut scene.random));
        let mut tasks = Tasks::new(scene.random.fork());
        let (cluster, checkpointer) = tasks.enter(|| {
            let (machine, checkpointer) = Machine::start(store, 2 * limits.uncommitted, system.clone());
            (Cluster::start(machine, settings), checkpointer)
        });
        Some(Self { id, cluster, tasks, state: State::Restoring(checkpointer), system, limits })
    }

    pub fn status(&mut self) -> Status {
        self.tasks.enter(|| self.cluster.status())
    }

    pub fn driver(&self) -> Option<&Driver> {
        match &self.state {
            State::Alone(parts) => Some(&parts.0),
            State::Serving(driver) => Some(driver),
            _ => None,
        }
    }

    /// Gives the cluster its time, and does some of what it wants of the disk, in any order.
    pub fn run_for(&mut self, tick: Duration, pace: f64, disk: &mut Disk, scene: &mut Scene) {
        for mut socket in scene.network.accept(self.id.number()) {
            let cluster = self.cluster.clone();
            self.tasks.spawn(async move { _ = cluster.answer(&mut socket).await });
        }
        self.tasks.run_for(tick);
        let mut all = mem::take(&mut *lock(&self.system.work));
        scene.random.shuffle(&mut all);
        for work in all {
            if disk.doom != Some(0) && scene.chance(pace) {
                self.tasks.enter(|| disk.serve(scene, work));
            } else {
                self.system.unblock(work);
            }
        }
    }

    /// Whether it has left or failed, so that no engine goes on.
    pub fn is_over(&self) -> bool {
        self.cluster.has_left().now_or_never().or(self.cluster.failed().now_or_never()).is_some()
    }

    /// A turn of an engine that has no clients. Returns whether it has just been promoted.
    pub fn follow(&mut self, pace: Pace, time: &mut Time, disk: &mut Disk, scene: &mut Scene) -> bool {
        let is_over = self.is_over();
        match mem::replace(&mut self.state, State::Ended) {
            State::Alone(mut parts) => {
                let (driver, engine, jobs) = &mut *parts;
                engine.handle_time(time.now());
                let turn = driver.take_in((engine, jobs), pace, disk, scene);
                time.reach(engine.now());
                if is_over || turn == Some(Turn::End) || engine.is_stopped() {
                    self.end_engine(parts.0, parts.2, disk, scene);
                    return false;
                } else if turn == Some(Turn::Retire) {
                    engine.handle_stop();
                } else if turn.is_none() {
                    driver.is_busy |= engine.work();
                    driver.hand_on(engine, jobs);
                }
                self.state = State::Alone(parts);
                return turn == Some(Turn::Lead);
            }
            State::Restoring(_) | State::Ended if is_over => {
                let ((stopped, outcome), cluster) = (oneshot::channel(), self.cluster.clone());
                self.tasks.spawn(async move { _ = stopped.send(cluster.stop().await) });
                self.state = State::Stopping(outcome);
            }
            State::Restoring(checkpointer) if scene.chance(pace.duties) => {
                self.restore(checkpointer, time, disk, scene)
            }
            state => self.state = state,
        }
        false
    }

    fn restore(&mut self, checkpointer: Checkpointer, time: &mut Time, disk: &mut Disk, scene: &mut Scene) {
        let (number, mut engine) = (self.id.number(), Engine::new(self.limits));
        let has_snapshot = disk.memory.has("snapshot");
        let Some((archive, stamp)) = disk.attempt(&STARTING, scene, || checkpointer.restore(&mut engine))
        else {
            return;
        };
        if has_snapshot {
            scene.note(number, "snapshots installed");
        }
        scene.say(format_args!("node {number}: an engine starts after {:?}", stamp.position));
        time.start(engine.now());
        let driver = Driver::new(number, self.cluster.machine(), &mut engine, stamp, &mut self.tasks);
        self.state = State::Alone(Box::new((driver, engine, Jobs::of_node(archive))));
    }

    pub fn end_engine(&mut self, driver: Driver, jobs: Jobs, disk: &mut Disk, scene: &mut Scene) {
        let checkpointer = driver.close(jobs, disk, scene).filter(|_| !self.cluster.is_leaving());
        self.state = checkpointer.map_or(State::Ended, State::Restoring);
    }

    /// Follows a promotion. If the node leads in a term that is not before `least`, this returns that term, and gives
    /// up the engine. All of the journal is on the disk then.
    pub fn serve(&mut self, least: u64, disk: &Disk) -> Option<(u64, Engine, Jobs)> {
        disk.memory.make_room();
        loop {
            self.tasks.run_for(Duration::ZERO);
            let Some(work) = lock(&self.system.work).pop() else { break };
            self.tasks.enter(work);
        }
        let Status { role, term, .. } = self.status();
        if role != Role::Leader || self.driver()?.term != Some(term) || term < least {
            return None;
        }
        let State::Alone(parts) = mem::replace(&mut self.state, State::Ended) else { unreachable!() };
        let (driver, engine, jobs) = *parts;
        self.state = State::Serving(Box::new(driver));
        Some((term, engine, jobs))
    }

    pub fn has_stopped(&mut self, disk: &Disk) -> bool {
        let State::Stopping(outcome) = &mut self.state else { return false };
        match outcome.try_recv() {
            Ok(Err(error)) if disk.doom.is_none() => {
                panic!("node {} fails on a sound disk: {error}", self.id)
            }
            outcome => outcome.is_ok(),
        }
    }

    /// Nothing is flushed on the way out.
    pub fn end(self, disk: &Disk, scene: &mut Scene) {
        scene.elected.take_if(|elected| *elected == self.id.number());
        scene.network.stop_listening(self.id.number());
        let work = mem::take(&mut *lock(&self.system.work));
        disk.memory.suffer(Some((Fault::Crash, 0)), || drop((work, self)));
    }
}
