//! Scheduled messages, to the millisecond.

use super::rig::*;
use crate::model::*;

const YEAR: u64 = 365 * 86_400_000;

fn schedule(rig: &mut Rig, spec: Spec, milliseconds: u64) {
    rig.publish_with("q", spec, None, &[("x-deliver-after", Value::I64(milliseconds as i64))]);
}

#[test]
fn messages_on_disk_fall_due_in_order_each_at_its_millisecond() {
    // Some are too large to be stored with their deadlines.
    let spec =
        |number| Spec { padding: if number % 10 == 0 { SHARED_FROM } else { 0 }, ..persistent(number) };
    let mut rig = Rig::new(TINY);
    rig.declare("q", []);
    for number in (0..101).map(|step| step * 37 % 101) {
        schedule(&mut rig, spec(number), 5 * YEAR + u64::from(number));
    }
    rig.finish();
    let mut rig = rig.cut_power();
    rig.pass(5 * YEAR - 1);
    for number in 0..101 {
        assert_eq!((rig.drain("q"), rig.status("q").scheduled), (vec![], 101 - u64::from(number)));
        rig.pass(1);
        assert_eq!(rig.drain("q"), [number]);
    }
}

#[test]
fn small_messages_fall_due_without_a_read_of_their_own() {
    let mut rig = Rig::new(TINY);
    rig.declare("q", []);
    (0..3).for_each(|number| schedule(&mut rig, persistent(number), 1000));
    let mut rig = rig.restart(0);
    rig.pass(999);
    rig.now = rig.now + std::time::Duration::from_millis(1);
    rig.send(1, Control::Ping);
    assert_eq!(rig.status("q").ready, 3);
}

#[test]
fn both_times_to_live_start_when_a_message_is_due() {
    let mut rig = Rig::new(TINY);
    rig.declare("q", [("x-message-ttl", Value::I64(50))]);
    schedule(&mut rig, Spec { ttl: Some(20), ..persistent(0) }, 100);
    schedule(&mut rig, persistent(1), 100);
    for (wait, ready) in [(99, 0), (1, 2), (19, 2), (1, 1), (29, 1), (1, 0)] {
        rig.pass(wait);
        assert_eq!(rig.status("q").ready, ready);
    }
}

#[test]
fn scheduled_messages_fill_a_refusing_queue_and_overflow_a_dropping_one_only_when_due() {
    for (overflow, expected) in [("reject-publish", [0, 1]), ("drop-head", [1, 2])] {
        let mut rig = Rig::new(TINY);
        rig.declare("q", [("x-max-length", Value::I64(2)), ("x-overflow", Value::text(overflow))]);
        (0..3).for_each(|number| schedule(&mut rig, persistent(number), 10));
        rig.pass(10);
        assert_eq!(rig.drain("q"), expected);
    }
}

#[test]
fn walk_meets_messages_that_fall_due_meanwhile_and_no_newer_ones() {
    let mut rig = Rig::new(TINY);
    rig.declare("q", [("x-max-priority", Value::I64(3))]);
    (0..2).for_each(|number| rig.publish("q", persistent(number)));
    schedule(&mut rig, persistent(2), 10);
    schedule(&mut rig, Spec { priority: 2, ..persistent(3) }, 10);
    schedule(&mut rig, persistent(4), YEAR);

    let (source, filter) = (Resource::Queue("q".into()), Default::default());
    let (mut browse, mut met) =
        (Browse { source, filter, action: Action::Peek, from: None, limit: 1 }, vec![]);
    while let Reply::Browsed(done) = rig.call(1, Call::Browse(browse.clone())) {
        met.extend(done.peeked.iter().map(|one| number(&one.message)));
        let Some(next) = done.next else { break };
        browse.from = Some(next);
        rig.publish("q", persistent(9));
        rig.pass(10);
    }
    assert_eq!(met, [0, 1, 4, 3, 2]);
}

#[test]
fn time_to_live_runs_for_a_message_that_falls_due_while_the_broker_is_down() {
    let mut rig = Rig::new(TINY);
    rig.declare("q", [("x-message-ttl", Value::I64(1000))]);
    schedule(&mut rig, persistent(0), 100);
    schedule(&mut rig, Spec { ttl: Some(300), ..persistent(1) }, 1500);
    schedule(&mut rig, persistent(2), 1500);
    let mut rig = rig.restart(2000);
    for (wait, ready) in [(0, 1), (599, 1), (1, 0)] {
        rig.pass(wait);
        assert_eq!(rig.status("q").ready, ready);
    }
}
