//! Openraft's own suite for storage, on a real disk with a real engine. `broker/tests/simulator` has whole clusters.

use std::io;
use std::sync::LazyLock;

use futures_util::Stream;
use openraft::storage::{EntryResponder, RaftStateMachine, Snapshot};
use openraft::testing::log::{StoreBuilder, Suite};
use openraft::type_config::alias::{SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use openraft::{RaftSnapshotBuilder, StorageError};
use tempfile::TempDir;
use tokio::io::duplex;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Machine;
use super::network::{receive_snapshot, send_snapshot};
use super::storage::Journal;
use super::types::{Reached, Types};
use crate::broker::{Engines, Limits, Options};
use crate::transport::NodeTls;

/// The suite hands a snapshot from one machine straight to another, so this puts the transfer of its files in between.
#[derive(Clone)]
struct Linked(Machine);

impl RaftSnapshotBuilder<Types> for Linked {
    type SnapshotData = Machine;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, Machine>> {
        Ok(Snapshot { meta: self.0.build_snapshot().await?.meta, snapshot: self.0.clone() })
    }
}

impl RaftStateMachine<Types> for Linked {
    type SnapshotData = Machine;
    type SnapshotBuilder = Self;

    async fn applied_state(&mut self) -> io::Result<(Reached, StoredMembershipOf<Types>)> {
        self.0.applied_state().await
    }

    async fn apply<S>(&mut self, entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        self.0.apply(entries).await
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        Self(self.0.get_snapshot_builder().await)
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMetaOf<Types>, source: Machine) -> io::Result<()> {
        let (mut near, mut far) = duplex(1024);
        let ((), (_, inbox)) =
            tokio::try_join!(send_snapshot(&source, &mut far), receive_snapshot(&self.0, &mut near))?;
        self.0.install_snapshot(meta, Some(inbox)).await
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, Machine>>> {
        let named = self.0.get_current_snapshot().await?;
        Ok(named.map(|Snapshot { meta, .. }| Snapshot { meta, snapshot: self.0.clone() }))
    }
}

struct Nodes(TempDir);

impl StoreBuilder<Types, Journal, Linked, DropGuard> for Nodes {
    async fn build(&self) -> Result<(DropGuard, Journal, Linked), StorageError<Types>> {
        static TLS: LazyLock<NodeTls> = LazyLock::new(|| NodeTls::new("no node is called").unwrap());
        let options = Options {
            data_dir: tempfile::tempdir_in(&self.0).unwrap().keep(),
            consumer_timeout: None,
            limits: Limits::within(1 << 30),
            allows_remote_guest: false,
        };
        let (engines, checkpointer) = Engines::open(options, 0, TLS.clone()).await.unwrap();
        let (machine, over) = (engines.machine.clone(), CancellationToken::new());
        let guard = over.clone().drop_guard();
        tokio::spawn(async move {
            let _ = engines.run(checkpointer, over.cancelled()).await;
            engines.machine.close().await;
        });
        Ok((guard, machine.journal().clone(), Linked(machine)))
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn storage_passes_openrafts_suite() {
    Suite::test_all(Nodes(TempDir::new().unwrap())).await.unwrap();
}
