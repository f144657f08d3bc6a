//! A transaction happens whole or not at all.

use super::rig::*;
use crate::model::*;

const COMMIT: Call = Call::Transaction(TransactionStep::Commit);

/// An open transaction that acks 1, rejects 2, and publishes 100 to 129 to two queues. The first two lie
/// on disk, and the rest overflow the write buffer.
fn begun(limit: Option<i64>) -> Rig {
    let mut rig = Rig::new(TINY);
    rig.declare("in", dead_letters_to("dead"));
    rig.declare("dead", []);
    rig.declare("a", []);
    rig.declare("b", limit.into_iter().flat_map(room_for));
    ["a", "b"].into_iter().for_each(|queue| rig.bind("amq.fanout", queue));
    [1, 2].into_iter().for_each(|number| rig.publish("in", Spec { padding: 1000, ..persistent(number) }));
    let mut rig = rig.restart(0);

    rig.call(1, Call::Transaction(TransactionStep::Begin));
    for verdict in [Verdict::Ack, Verdict::Reject] {
        let delivery = rig.get(1, "in", false).unwrap();
        rig.settle(1, delivery.tag, verdict);
    }
    (100..130).for_each(|number| rig.publish("amq.fanout", Spec { padding: 50, ..persistent(number) }));
    rig
}

fn contents(mut rig: Rig) -> [usize; 4] {
    rig.call(1, Control::OpenChannel);
    ["in", "dead", "a", "b"].map(|queue| rig.drain(queue).len())
}

const NOTHING: [usize; 4] = [2, 0, 0, 0];
const ALL: [usize; 4] = [0, 1, 30, 30];

#[test]
fn power_cut_at_any_point_of_a_commit_leaves_all_or_nothing() {
    let mut outcomes = Vec::new();
    for jobs in 0..24 {
        let mut rig = begun(None);
        rig.send(1, COMMIT);
        JOBS.into_iter().cycle().take(jobs).for_each(|job| _ = rig.try_job(job).unwrap());
        let answered = !rig.events.is_empty();
        let found = contents(rig.cut_power());
        assert!(found == ALL || found == NOTHING && !answered, "after {jobs} jobs: {found:?}");
        outcomes.push(found);
    }
    outcomes.dedup();
    assert_eq!(outcomes, [NOTHING, ALL]);
}

#[test]
fn rollback_leaves_the_deliveries_unacked() {
    let mut rig = begun(None);
    rig.call(1, Call::Transaction(TransactionStep::Rollback));
    assert_eq!(rig.status("in").unacked, 2);
    rig.send(1, Command::Settle { tag: DeliveryTag(2), multiple: true, verdict: Verdict::Requeue });
    rig.call(1, COMMIT);
    assert_eq!(contents(rig), NOTHING);
}

#[test]
fn commit_that_one_queue_has_no_room_for_does_nothing() {
    for (limit, outcome, expected) in [(29, Err(Refusal::TransactionRefused), NOTHING), (30, Ok(()), ALL)] {
        let mut rig = begun(Some(limit));
        assert_eq!(rig.try_call(1, COMMIT).map(drop), outcome);
        assert_eq!(contents(rig), expected);
    }
}

#[test]
fn waiting_consumer_takes_a_commit_larger_than_its_queues_limit() {
    let mut rig = begun(Some(5));
    rig.subscribe(1, "b", "c", false);
    rig.call(1, COMMIT);
    assert_eq!(rig.deliveries().len(), 30);
}
