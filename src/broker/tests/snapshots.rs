//! A snapshot's files on their way into a node, cut short at chosen moments. The simulator tries random ones.

use std::collections::BTreeMap;

use super::rig::*;
use crate::engine::{Buffers, Engine};
use crate::model::{RunId, Timestamp};
use crate::store::memory::Memory;
use crate::store::{Export, Inbox};

const SOURCE: u64 = 7;

/// A checkpoint with three runs, of a message each.
fn export() -> Export {
    let mut rig = Rig::new(Buffers::default());
    rig.declare("q", []);
    for number in 0..3 {
        rig.publish("q", Spec { padding: 300 << 10, ..persistent(number) });
        rig.finish();
        rig = rig.restart(0);
    }
    rig.disk.copy().open(&mut Engine::new(Buffers::default())).unwrap().archive.checkpointer.export().unwrap()
}

/// Sends so many pieces, and returns what the node had before.
fn transfer(inbox: &mut Inbox, source: u64, pieces: usize) -> BTreeMap<RunId, u64> {
    let mut export = export();
    let had = inbox.begin(source, &export.runs().collect()).unwrap();
    for (piece, bytes) in std::iter::from_fn(|| export.next_piece(&had).unwrap()).take(pieces) {
        inbox.write(piece, &bytes).unwrap();
    }
    had
}

/// What the node's next start finds.
fn messages(disk: Memory) -> Vec<u32> {
    drop(disk.open_node(1).unwrap());
    Rig::open(disk, Timestamp::default(), Buffers::default()).unwrap().drain("q")
}

#[test]
fn transfer_goes_on_with_the_files_that_are_missing_if_its_source_is_the_same() {
    for (source, kept) in [(SOURCE, 1), (SOURCE + 1, 0)] {
        let disk = Memory::default();
        // A run has two pieces.
        transfer(&mut disk.open_node(1).unwrap().inbox, SOURCE, 3);
        disk.kill(|| false);

        let mut inbox = disk.open_node(1).unwrap().inbox;
        assert_eq!(transfer(&mut inbox, source, usize::MAX).len(), kept);
        assert!(inbox.finish().unwrap().is_some());
        inbox.commit().unwrap();
        disk.cut_power(|| false);
        assert_eq!(messages(disk), [0, 1, 2]);
    }
}

#[test]
fn snapshot_that_is_not_whole_is_refused() {
    let mut inbox = Memory::default().open_node(1).unwrap().inbox;
    transfer(&mut inbox, SOURCE, 7);
    assert_eq!(inbox.finish().unwrap(), None);
}

#[test]
fn committed_snapshot_keeps_its_files_until_it_is_installed() {
    let disk = Memory::default();
    let mut inbox = disk.open_node(1).unwrap().inbox;
    transfer(&mut inbox, SOURCE, usize::MAX);
    inbox.finish().and_then(|_| inbox.commit()).unwrap();

    inbox.discard().unwrap();
    assert!(inbox.begin(SOURCE + 1, &[].into()).is_err());
    assert_eq!(messages(disk), [0, 1, 2]);
}
