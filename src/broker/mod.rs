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
pub mod offline;
mod pages;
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
use tokio::sync::{mpsc, watch};
use tokio::task::{self, JoinHandle};
pub use vitals::{Vitals, node_name, open_files};

use crate::engine::Engine;
use crate::model::{Alarm, ConnectionId};
use crate::store::DataFolder;
pub use crate::store::StoreError;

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
}

impl Broker {
    /// Recovers from `data_dir` and starts. The task ends once the broker has stopped and closed its files.
    pub async fn start(
        data_dir: PathBuf,
        consumer_timeout: Option<Duration>,
        limits: Limits,
        allows_remote_guest: bool,
    ) -> Result<(Self, JoinHandle<Result<(), StoreError>>), StoreError> {
        let (engine, folder, store, monitor) = blocking(move || {
            let mut engine = Engine::new(limits.buffers);
            (engine.consumer_timeout, engine.quotas) = (consumer_timeout, limits.quotas);
            let (folder, store) = DataFolder::open(&data_dir, &mut engine)?;
            Monitor::open(&data_dir).map(|monitor| (engine, folder, store, monitor))
        })
        .await?;

        let (inputs, receiver) = mpsc::unbounded_channel();
        let workers = workers::Workers::start(folder, store, &inputs);
        let (raise, alarm) = watch::channel(None);
        let vitals = Arc::new(Vitals::new());
        let task = task::spawn(Driver::new(engine, workers, monitor, raise, vitals.clone()).run(receiver));
        let intake = Arc::new(Intake::new(limits.intake));
        let (backing_up, connections_made) = Default::default();
        let logins = Logins::new(allows_remote_guest, limits.quotas.memory);
        let shared = Shared { inputs, limits, intake, alarm, vitals, backing_up, connections_made, logins };
        Ok((Self(Arc::new(shared)), task))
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

    /// A broker that has stopped ignores its input. Front ends learn of that as their links end.
    fn send(&self, input: Input) {
        let _ = self.0.inputs.send(input);
    }
}

/// Runs `work` where it may block. A panic in it goes on in the caller.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    task::spawn_blocking(work).await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
