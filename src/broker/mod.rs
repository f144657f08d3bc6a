//! Drives the engine against the store and the clock, and gives front ends their way in.

mod backup;
mod clock;
mod driver;
mod entities;
mod intake;
mod latency;
mod limits;
mod link;
mod login;
mod monitor;
mod node;
pub mod offline;
mod pages;
mod replica;
#[cfg(test)]
mod tests;
mod vitals;
mod workers;

/// The part of the tests that the fuzzers need.
#[cfg(fuzzing)]
#[allow(unused)]
pub mod tests {
    pub mod fuzz;
    mod jobs;
    mod rig;
}

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

pub use backup::{Backup, BackupError};
use driver::{Driver, Input};
use intake::Intake;
pub use intake::Share;
pub use latency::Histogram;
pub use limits::Limits;
pub use link::{CallError, Link};
use login::Logins;
use monitor::Monitor;
pub use monitor::available_memory;
#[cfg(test)]
pub(crate) use node::Engines;
pub use node::Node;
use tokio::sync::{mpsc, watch};
use tokio::task::{self, JoinHandle};
pub use vitals::{Vitals, member_name, node_name, open_files};
use workers::Workers;

use crate::cluster::Cluster;
use crate::engine::Engine;
use crate::model::{Alarm, ConnectionId};
pub use crate::store::StoreError;
use crate::store::{DataFolder, Store};

/// The handle that front ends hold.
#[derive(Clone)]
pub struct Broker(Arc<Shared>);

struct Shared {
    /// Unbounded, because each sender bounds what it has on the way.
    inputs: mpsc::UnboundedSender<Input>,
    limits: Limits,
    intake: Arc<Intake>,
    alarm: watch::Receiver<Option<Alarm>>,
    vitals: Arc<Vitals>,
    backing_up: Arc<tokio::sync::Mutex<()>>,
    connections_made: AtomicU64,
    logins: Logins,
    cluster: Option<Cluster>,
}

/// What a broker is started with.
#[derive(Clone)]
pub struct Options {
    pub data_dir: PathBuf,
    pub consumer_timeout: Option<Duration>,
    pub limits: Limits,
    pub allows_remote_guest: bool,
}

impl Options {
    fn engine(&self) -> Engine {
        let mut engine = Engine::new(self.limits.buffers);
        (engine.consumer_timeout, engine.quotas) = (self.consumer_timeout, self.limits.quotas);
        engine
    }
}

impl Broker {
    /// Recovers a single broker, and starts it. The task ends once it has stopped and closed its files.
    pub async fn start(options: Options) -> Result<(Self, JoinHandle<Result<(), StoreError>>), StoreError> {
        let (mut engine, path) = (options.engine(), options.data_dir.clone());
        let open = move || {
            Ok::<_, StoreError>((DataFolder::open(&path, &mut engine)?, Monitor::open(&path)?, engine))
        };
        let ((folder, Store { journal, archive }), monitor, engine) = blocking(open).await?;
        let (inputs, receiver) = mpsc::unbounded_channel();
        let workers = Workers::start(Arc::new(folder), Some(journal), archive, &inputs);
        let driver = Driver::new(engine, workers, monitor, None, Arc::new(Vitals::new()));
        let broker = Self::new(inputs, &driver, &options, None);
        Ok((broker, task::spawn(async { driver.run(receiver).await.map(drop) })))
    }

    fn new(
        inputs: mpsc::UnboundedSender<Input>,
        driver: &Driver,
        options: &Options,
        cluster: Option<Cluster>,
    ) -> Self {
        let (limits, alarm, vitals) = (options.limits, driver.alarm.subscribe(), driver.vitals.clone());
        let intake = Arc::new(Intake::new(limits.intake));
        let (backing_up, connections_made) = Default::default();
        let logins = Logins::new(options.allows_remote_guest, limits.quotas.memory);
        Self(Arc::new(Shared {
            inputs,
            limits,
            intake,
            alarm,
            vitals,
            backing_up,
            connections_made,
            logins,
            cluster,
        }))
    }

    pub fn cluster(&self) -> Option<&Cluster> {
        self.0.cluster.as_ref()
    }

    pub fn limits(&self) -> &Limits {
        &self.0.limits
    }

    /// The alarm that holds every publisher just now, if any.
    pub fn alarm(&self) -> Option<Alarm> {
        *self.0.alarm.borrow()
    }

    pub fn vitals(&self) -> &Vitals {
        &self.0.vitals
    }

    /// A new connection's part of the budget for input.
    pub fn share(&self) -> Share {
        Share::new(self.0.intake.clone())
    }

    pub fn connect(&self) -> Link {
        Link::new(self.clone(), ConnectionId(self.0.connections_made.fetch_add(1, Ordering::Relaxed)))
    }

    /// Serves no more requests, confirms what it has taken, ends every link and seals the store.
    pub fn stop(&self) {
        self.send(Input::Stop);
    }

    /// Resolves once the broker has stopped, for whatever reason.
    pub async fn stopped(&self) {
        self.0.inputs.closed().await;
    }

    pub fn has_stopped(&self) -> bool {
        self.0.inputs.is_closed()
    }

    /// A broker that has stopped ignores its input. Front ends learn of that as their links end.
    fn send(&self, input: Input) {
        let _ = self.0.inputs.send(input);
    }
}

/// Runs `work` where it may block. A panic in it goes on in the caller.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    joined(task::spawn_blocking(work)).await
}

async fn joined<T>(task: JoinHandle<T>) -> T {
    task.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
