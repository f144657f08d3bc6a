//! A running broker's part in a backup: a checkpoint for the occasion, whose runs stay until they are sent.

use std::collections::BTreeSet;
use std::mem;

use tokio::sync::{OwnedMutexGuard, oneshot};

use super::{Broker, Input, StoreError, blocking};
use crate::cluster::Exported;
use crate::model::{Index, RunId};
use crate::store::Export;

#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error("another backup is under way, or a snapshot for a node")]
    Busy,
    #[error("the broker is stopping")]
    Stopped,
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub type Answer = oneshot::Sender<Result<Export, StoreError>>;

/// All that was confirmed before it was asked for. Dropping it lets the runs go.
pub struct Backup {
    export: Export,
    _turn: Turn,
}

/// There is one backup at a time, which bounds the memory and the disk that they hold.
struct Turn {
    broker: Broker,
    _guard: OwnedMutexGuard<()>,
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.broker.send(Input::BackupEnded);
    }
}

impl Broker {
    pub async fn backup(&self) -> Result<Backup, BackupError> {
        self.export(Input::Backup).await
    }

    async fn export(&self, ask: fn(Answer) -> Input) -> Result<Backup, BackupError> {
        let guard = self.0.backing_up.clone().try_lock_owned().map_err(|_| BackupError::Busy)?;
        let turn = Turn { broker: self.clone(), _guard: guard };
        // If this is cancelled, the receiver goes before the turn, so no late answer passes for the next one's.
        let (answer, answered) = oneshot::channel();
        self.send(ask(answer));
        Ok(Backup { export: answered.await.map_err(|_| BackupError::Stopped)??, _turn: turn })
    }

    /// A snapshot for another node takes its turn as a backup does. It is the last checkpoint, since a new one would wait
    /// for a commit, and that may need the very node that waits for the snapshot.
    pub(super) fn export_for(&self, answer: oneshot::Sender<Result<Exported, String>>) {
        let broker = self.clone();
        tokio::spawn(async move {
            let exported = broker
                .export(Input::Snapshot)
                .await
                .map(|Backup { export, _turn }| (export, Box::new(_turn) as _));
            let _ = answer.send(exported.map_err(|error| error.to_string()));
        });
    }
}

impl Backup {
    pub fn size(&self) -> u64 {
        self.export.size()
    }

    /// The next bytes, and the rest if there is any.
    pub async fn next(mut self) -> Result<(Vec<u8>, Option<Self>), StoreError> {
        blocking(move || Ok((self.export.next_chunk()?, (!self.export.is_finished()).then_some(self)))).await
    }
}

/// The driver's side.
#[derive(Default)]
pub struct Backups {
    /// It waits for a checkpoint that includes this entry.
    waiting: Option<(Index, Answer)>,
    held: Held,
    /// The dead runs that are held, and those that may be deleted now.
    kept: Vec<RunId>,
    free: Vec<RunId>,
}

#[derive(Default)]
enum Held {
    #[default]
    None,
    /// Until it is known which the checkpoint names.
    All,
    Only(BTreeSet<RunId>),
}

impl Backups {
    pub fn begin(&mut self, index: Index, answer: Answer) {
        self.waiting = Some((index, answer));
        self.hold_all();
    }

    /// Until [`exported`](Self::exported) tells which are needed.
    pub fn hold_all(&mut self) {
        self.hold(Held::All);
    }

    /// Who wants the checkpoint at `index`.
    pub fn waiting_for(&mut self, index: Index) -> Option<Answer> {
        self.waiting.take_if(|(wanted, _)| *wanted <= index).map(|(_, answer)| answer)
    }

    /// To wait for room would hold the very runs whose deletion makes it.
    pub fn give_up(&mut self, no_room: StoreError) {
        if let Some((_, answer)) = self.waiting.take() {
            let _ = answer.send(Err(no_room));
        }
    }

    pub fn exported(&mut self, export: Result<Export, StoreError>, answer: Answer) {
        let runs = export.iter().flat_map(Export::runs).collect();
        if answer.send(export).is_ok() {
            self.hold(Held::Only(runs));
        }
    }

    pub fn end(&mut self) {
        self.waiting = None;
        self.hold(Held::None);
    }

    fn hold(&mut self, held: Held) {
        self.held = held;
        mem::take(&mut self.kept).into_iter().for_each(|run| self.bury(run));
    }

    /// Takes a run that the engine needs no more.
    pub fn bury(&mut self, run: RunId) {
        match &self.held {
            Held::All => self.kept.push(run),
            Held::Only(runs) if runs.contains(&run) => self.kept.push(run),
            _ => self.free.push(run),
        }
    }

    /// The runs that nothing needs.
    pub fn free(&mut self) -> impl Iterator<Item = RunId> {
        self.free.drain(..)
    }
}
