//! Damage to what was synced is reported. A write that a crash tore is not damage.

use super::rig::*;
use crate::engine::Buffers;
use crate::store::StoreError;

/// How the body of message `number` starts, given some padding.
fn body(number: u32) -> Vec<u8> {
    [&number.to_be_bytes()[..], b"...."].concat()
}

fn with_messages(limits: Buffers, count: u32) -> Rig {
    let mut rig = Rig::new(limits);
    rig.declare("q", []);
    for number in 1..=count {
        rig.publish("q", Spec { padding: 20, ..persistent(number) });
        rig.finish();
    }
    rig
}

#[test]
fn bad_entry_that_a_later_one_knew_to_be_synced_is_reported() {
    let damaged = with_messages(Buffers::default(), 3)
        .try_kill(|disk, _| disk.corrupt(&disk.files("log")[0], &body(2)));
    let error = damaged.err().unwrap();
    assert!(
        matches!(&error, StoreError::Damaged { path, offset: 1.., .. } if path.starts_with("journal")),
        "{error}"
    );
}

#[test]
fn damage_to_the_last_confirmed_message_is_reported_unless_the_crash_came_at_once() {
    let mut rig = with_messages(Buffers::default(), 3);
    rig.pass(100);
    assert_eq!(rig.engine.poll_timeout(), None);
    let damaged = rig.try_kill(|disk, _| disk.corrupt(&disk.files("log")[0], &body(3)));
    assert!(matches!(damaged.err(), Some(StoreError::Damaged { .. })));
}

#[test]
fn torn_tail_is_cut_and_a_copy_kept() {
    let mut rig = with_messages(Buffers::default(), 1);
    for number in [2, 3] {
        rig.publish("q", Spec { padding: 20, ..persistent(number) });
        rig.try_job(Job::Append).unwrap();
    }
    let mut rig = rig.try_kill(|disk, _| disk.corrupt(&disk.files("log")[0], &body(2))).unwrap();
    assert_eq!(rig.disk.files("torn").len(), 1);
    rig.publish("q", persistent(4));
    rig.finish();
    assert_eq!(rig.kill().drain("q"), [1, 4]);
}

#[test]
fn missing_segment_is_reported() {
    let segments = with_messages(Buffers::default(), 100).disk.files("log").len();
    assert!(segments > 2);
    for which in 0..segments {
        let rig = with_messages(Buffers::default(), 100);
        let error = rig.try_kill(|disk, _| disk.delete(&disk.files("log")[which])).err().unwrap();
        assert!(error.to_string().contains("journal"), "{error}");
    }
}

#[test]
fn missing_run_is_reported() {
    let error = with_messages(TINY, 50).try_kill(|disk, _| disk.delete(&disk.files("run")[0])).err().unwrap();
    assert!(error.to_string().contains(".run is not there"), "{error}");
}

#[test]
fn damaged_message_in_a_run_is_reported_and_not_delivered() {
    let mut rig = with_messages(TINY, 50);
    rig.disk.corrupt(&rig.disk.files("run")[0], &body(1));
    rig.send(1, crate::model::Call::Get { queue: "q".into(), no_ack: true });
    assert!(matches!(rig.try_finish(), Err(StoreError::Damaged { .. })));
    assert!(rig.events.is_empty());
}
