//! Sending a snapshot's files: the sender names them, the receiver says what it has of them, and gets the rest a piece at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::time::Duration;

use bytes::Bytes;

use super::wire::{MAX_FRAME, receive, send, send_sized, within};
use crate::cluster::Wire;
use crate::cluster::storage::{HeldInbox, Machine};
use crate::cluster::surroundings::on_disk;
use crate::model::{RunId, Stamp};
use crate::store::{Inbox, Piece, StoreError};

/// A transfer ends after this long without progress.
pub const STALL: Duration = Duration::from_secs(10);

/// None ends them.
type Step = Option<(Piece, Bytes)>;

pub async fn send_snapshot(machine: &Machine, wire: &mut impl Wire) -> io::Result<()> {
    let (source, (mut export, _hold)) = (machine.source(), within(STALL, machine.export()).await?);
    within(STALL, send(wire, &(source, Vec::from_iter(export.runs())))).await?;
    let mut has: BTreeMap<RunId, u64> = within(STALL, receive(wire, MAX_FRAME)).await?;
    loop {
        let piece;
        (piece, export, has) =
            on_disk(machine.journal().world(), move || (export.next_piece(&has), export, has)).await;
        let step: Step = piece.map_err(io::Error::other)?.map(|(piece, bytes)| (piece, bytes.into()));
        within(STALL, send_sized(wire, &step, step.as_ref().map_or(0, |(_, bytes)| bytes.len()))).await?;
        if step.is_none() {
            return Ok(());
        }
    }
}

pub async fn receive_snapshot(machine: &Machine, wire: &mut impl Wire) -> io::Result<(Stamp, HeldInbox)> {
    let (source, runs): (u64, BTreeSet<RunId>) = within(STALL, receive(wire, MAX_FRAME)).await?;
    let inbox = within(STALL, async { Ok(machine.inbox().lock_owned().await) }).await?;
    let (has, mut inbox) = with(machine, inbox, move |inbox| inbox.begin(source, &runs)).await?;
    send(wire, &has).await?;
    if has.is_empty() {
        tracing::info!("receiving a snapshot from the leader");
    } else {
        tracing::info!("receiving a snapshot from the leader, of which {} files are here already", has.len());
    }
    while let Some((piece, bytes)) = within(STALL, receive::<Step>(wire, MAX_FRAME)).await? {
        ((), inbox) = with(machine, inbox, move |inbox| inbox.write(piece, &bytes)).await?;
    }
    let (stamp, inbox) = with(machine, inbox, Inbox::finish).await?;
    Ok((stamp.ok_or_else(|| io::Error::other("the snapshot is not whole"))?, inbox))
}

/// A disk that fails a snapshot stops the node, as it does for the journal.
pub(super) async fn with<T: Send + 'static>(
    machine: &Machine,
    mut inbox: HeldInbox,
    work: impl FnOnce(&mut Inbox) -> Result<T, StoreError> + Send + 'static,
) -> io::Result<(T, HeldInbox)> {
    let done = on_disk(machine.journal().world(), move || Ok((work(&mut inbox)?, inbox))).await;
    done.map_err(|error| machine.journal().fatal(error))
}
