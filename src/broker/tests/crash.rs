//! Crashes at chosen moments. The simulator tries random ones.

use super::rig::*;
use crate::engine::Buffers;
use crate::model::*;
use crate::store::memory::{Fault, Memory};

#[test]
fn batch_of_several_entries_is_recovered_whole_or_not_at_all() {
    for (torn, survivors) in [(false, vec![1, 7777]), (true, vec![])] {
        let mut rig = Rig::new(Buffers::default());
        rig.declare("q", []);
        rig.publish("q", Spec { padding: 2 * MAX_ENTRY + 1000, ..persistent(1) });
        rig.publish("q", Spec { padding: 4, ..persistent(7777) });
        rig.finish();
        // As if the power went before the batch's last entry had all arrived, and so before the next segment.
        let tear = |disk: &Memory, _: &mut Timestamp| {
            let [with_batch, next] = &disk.files("log")[..] else { panic!("the batch fills a segment") };
            disk.delete(next);
            disk.delete(&disk.files("newest")[0]);
            torn.then(|| disk.corrupt(with_batch, &[&7777_u32.to_be_bytes()[..], b"...."].concat()));
        };
        assert_eq!(rig.try_kill(tear).unwrap().drain("q"), survivors);
    }
}

#[test]
fn entries_that_a_failed_sync_left_in_the_cache_are_written_again_before_anything_builds_on_them() {
    let mut rig = Rig::new(Buffers::default());
    rig.declare("q", []);
    rig.publish("q", Spec { padding: 1000, ..persistent(1) });
    rig.try_job(Job::Append).unwrap();
    let (synced, _) = rig.disk.clone().suffer(Some((Fault::FailedSync, 0)), || rig.try_job(Job::Sync));
    assert!(synced.is_err());
    assert_eq!(rig.kill().cut_power().drain("q"), [1]);
}

#[test]
fn copy_of_the_definitions_that_got_ahead_of_the_catalog_is_replaced_after_a_crash() {
    for spared in 0.. {
        let mut rig = Rig::new(Buffers { journal: 1, ..Buffers::default() });
        rig.send(1, declaration("q", []));
        while rig.try_job(Job::Append).unwrap() {}
        rig.try_job(Job::Sync).unwrap();
        // The checkpoint that is under way has the queue, and the journal takes it away again.
        rig.send(1, Topology::DeleteQueue { name: "q".into(), if_unused: false, if_empty: false });
        while rig.try_job(Job::Append).unwrap() {}
        let disk = rig.disk.clone();
        if disk.suffer(Some((Fault::Crash, spared)), || rig.try_job(Job::Checkpoint)).1.is_none() {
            return assert!(spared > 0, "a checkpoint was under way");
        }
        rig.try_kill(|disk, _| disk.kill(|| false)).unwrap().restart(0).disk.check_definitions();
    }
}

#[test]
fn checkpoint_that_finds_the_disk_full_is_tried_again() {
    let mut rig = Rig::new(Buffers { write_buffer: 4000, ..Buffers::default() });
    rig.declare("q", []);
    rig.publish("q", Spec { padding: 5000, ..persistent(1) });
    rig.try_job(Job::Append).unwrap();
    rig.try_job(Job::Sync).unwrap();
    let (tried, struck) = rig.disk.clone().suffer(Some((Fault::Full, 1)), || rig.try_job(Job::Checkpoint));
    assert!(tried.is_ok() && struck.is_some());
    rig.pass(5000);
    assert!(rig.disk.files("run").is_empty());
    rig.disk.make_room();
    rig.pass(1000);
    assert_eq!(rig.disk.files("run").len(), 1);
    assert_eq!(rig.cut_power().drain("q"), [1]);
}

#[test]
fn first_start_that_is_cut_short_and_repeated_leaves_a_durable_copy_of_the_definitions() {
    for spared in 0.. {
        let disk = Memory::default();
        let start = || Rig::open(disk.clone(), Timestamp(0), TINY).map(drop);
        if disk.suffer(Some((Fault::Crash, spared)), start).1.is_none() {
            return assert!(spared > 0);
        }
        disk.kill(|| false);
        start().unwrap();
        disk.cut_power(|| false);
        disk.check_definitions();
    }
}

#[test]
fn segment_that_was_compacted_before_a_restart_takes_no_more() {
    let mut rig = Rig::new(Buffers::default());
    let kind = (QUEUE_TYPE, Value::text("stream"));
    rig.declare("log", [kind, (COMPACT, Value::Bool(true)), (MAX_AGE, Value::text("400s"))]);
    (0..4).for_each(|number| rig.publish("log", persistent(number)));
    rig.pass(35_000);
    let mut rig = rig.restart(0);
    rig.publish("log", persistent(4));
    rig.pass(100_000);
    rig.publish("log", persistent(5));
    rig.pass(350_000);
    assert_eq!(rig.status("log").ready, 1);
}
