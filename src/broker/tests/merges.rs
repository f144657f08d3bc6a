//! Merges give back the disk that a few messages pin, and keep runs and extents few.

use super::rig::*;
use crate::engine::Buffers;
use crate::model::*;
use crate::store::memory::Fault;

const LIMITS: Buffers = Buffers { write_buffer: 20_000, journal: 1 << 20, ..TINY };

fn bytes_in_runs(rig: &Rig) -> usize {
    rig.disk.files("run").iter().map(|run| rig.disk.size(run)).sum()
}

/// One message in `every` goes to `stuck`, and the rest to `flow`. Returns the numbers of those in `stuck`.
fn interleaved(every: u32) -> (Rig, Vec<u32>) {
    let mut rig = Rig::new(LIMITS);
    rig.declare("stuck", []);
    rig.declare("flow", []);
    for number in 0..2000 {
        let queue = if number % every == 0 { "stuck" } else { "flow" };
        rig.publish(queue, Spec { padding: 200, ..persistent(number) });
    }
    rig.pass(1000);
    (rig, (0..2000).step_by(every as usize).collect())
}

#[test]
fn sparse_runs_give_their_disk_back() {
    let (mut rig, stuck) = interleaved(3);
    assert!(bytes_in_runs(&rig) > 380_000);
    rig.call(1, Call::Purge("flow".into()));
    rig.pass(1000);
    assert!(bytes_in_runs(&rig) < 200_000, "{} bytes are left", bytes_in_runs(&rig));
    assert_eq!(rig.cut_power().drain("stuck"), stuck);
}

#[test]
fn unacked_messages_can_be_settled_and_requeued_after_their_runs_have_been_merged() {
    let (mut rig, stuck) = interleaved(3);
    let held: Vec<_> = stuck.iter().map(|_| rig.get(1, "stuck", false).unwrap().tag).collect();
    rig.call(1, Call::Purge("flow".into()));
    rig.pass(1000);
    assert!(bytes_in_runs(&rig) < 200_000, "{} bytes are left", bytes_in_runs(&rig));
    for (tag, verdict) in held.into_iter().zip([Verdict::Requeue, Verdict::Ack].into_iter().cycle()) {
        rig.settle(1, tag, verdict);
    }
    assert_eq!(rig.drain("stuck"), Vec::from_iter(stuck.into_iter().step_by(2)));
}

#[test]
fn merge_that_finds_the_disk_full_leaves_the_runs_as_they_were() {
    let (mut rig, stuck) = interleaved(3);
    rig.send(1, Call::Purge("flow".into()));
    let before = rig.disk.files("run");
    let (tried, struck) = rig.disk.clone().suffer(Some((Fault::Full, 1)), || rig.try_job(Job::Merge));
    assert!(tried.is_ok() && struck.is_some());
    assert_eq!(rig.disk.files("run"), before);
    rig.disk.make_room();
    assert_eq!(rig.drain("stuck"), stuck);
}

/// Each round of publishes ends in a clean stop, and so in a run of its own.
fn trickle(limits: Buffers, queues: &[&str], rounds: u32, publish: impl Fn(&mut Rig, u32)) -> Rig {
    let mut rig = Rig::new(limits);
    for queue in queues {
        rig.declare(queue, []);
        rig.bind("amq.fanout", queue);
    }
    for round in 0..rounds {
        publish(&mut rig, round);
        rig = rig.restart(0);
        rig.pass(1000);
    }
    rig
}

#[test]
fn small_runs_are_merged_though_no_queue_has_two_of_them() {
    let mut rig = trickle(LIMITS, &[], 4, |rig, round| {
        assert_eq!(rig.disk.files("run").len(), round as usize);
        rig.declare(&round.to_string(), []);
        rig.publish(&round.to_string(), persistent(round));
    });
    assert_eq!(rig.disk.files("run").len(), 1);
    assert_eq!(["0", "1", "2", "3"].map(|queue| rig.drain(queue)), [[0], [1], [2], [3]]);
}

#[test]
fn queue_that_trickles_into_full_runs_is_gathered_in_a_few() {
    let (mut rig, stuck) = interleaved(50);
    let runs = rig.disk.files("run").len();
    // The runs that only `flow` has a part in die with it at once, with no merge.
    rig.send(1, Call::Purge("flow".into()));
    for job in [Job::Append, Job::Sync, Job::Read] {
        while rig.try_job(job).unwrap() {}
    }
    let left = rig.disk.files("run").len();
    assert!(runs > 25 && left < 10, "{left} of {runs} runs hold its messages");
    assert_eq!(rig.drain("stuck"), stuck);
}

#[test]
fn runs_of_a_wide_fanout_are_not_merged_into_a_copy_for_each_queue() {
    let limits = Buffers { write_buffer: 10 * SHARED_FROM, ..TINY };
    let rig = trickle(limits, &["a", "b", "c"], 4, |rig, round| {
        rig.publish("amq.fanout", Spec { padding: SHARED_FROM, ..persistent(round) });
    });
    assert!(bytes_in_runs(&rig) < 5 * SHARED_FROM, "{} bytes are stored", bytes_in_runs(&rig));
}

#[test]
fn body_that_queues_share_is_stored_once_after_a_merge() {
    let limits = Buffers { write_buffer: 1 << 20, ..TINY };
    let mut rig = trickle(limits, &["a", "b", "c"], 4, |rig, round| {
        rig.publish("amq.fanout", Spec { padding: SHARED_FROM, ..persistent(round) });
    });
    assert_eq!(rig.disk.files("run").len(), 1);
    assert!(bytes_in_runs(&rig) < 5 * SHARED_FROM);
    assert_eq!(["a", "b", "c"].map(|queue| rig.drain(queue)), [[0, 1, 2, 3]; 3]);
}

#[test]
fn page_that_is_read_during_a_compaction_brings_back_nothing_that_it_has_dropped() {
    let mut rig = Rig::new(Buffers::default());
    rig.declare("log", [(QUEUE_TYPE, Value::text("stream")), (COMPACT, Value::Bool(true))]);
    (0..3)
        .for_each(|number| rig.publish_with("log", persistent(number), None, &[(MESSAGE_KEY, Value::U8(1))]));
    let mut rig = rig.restart(0);
    rig.call(1, Control::SetPrefetch { count: 10, scope: PrefetchScope::NewConsumers });
    let (queue, tag, arguments) =
        ("log".into(), "reader".into(), [(STREAM_OFFSET, Value::text("first"))].into_iter().collect());
    let (no_ack, exclusive, creates_queue) = (false, false, false);
    rig.now = rig.now + std::time::Duration::from_secs(60);
    rig.send(1, Call::Subscribe(Subscription { queue, tag, no_ack, exclusive, creates_queue, arguments }));
    while rig.try_job(Job::Merge).unwrap() {}
    assert_eq!(rig.status("log").ready, 1);
    rig.finish();
    let Some(EventKind::Streamed(streamed)) = rig.events.pop().map(|event| event.kind) else {
        panic!("no delivery")
    };
    assert_eq!(Vec::from_iter(streamed.portion.messages.iter().map(|(offset, _)| offset.0)), [2]);
}
