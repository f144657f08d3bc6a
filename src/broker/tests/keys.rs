//! Order per key, with backlogs on disk.

use super::rig::*;
use crate::model::*;

const ORDERED: (&str, Value<'_>) = ("x-ordered-by-key", Value::Bool(true));

/// Even messages have one key, and odd ones a key each. The first has been taken, and its tag is returned.
fn with_stuck_key(count: u32, arguments: &[(&str, Value<'_>)]) -> (Rig, DeliveryTag) {
    let mut rig = Rig::new(TINY);
    rig.declare("q", [ORDERED].iter().chain(arguments).copied());
    for number in 0..count {
        rig.publish_with(
            "q",
            persistent(number),
            None,
            &[("x-message-key", Value::U32(number * (number % 2)))],
        );
    }
    let tag = rig.get(1, "q", false).unwrap().tag;
    (rig, tag)
}

#[test]
fn stuck_key_holds_up_no_other_and_its_messages_follow_in_order() {
    let (mut rig, tag) = with_stuck_key(3000, &[]);
    assert_eq!(rig.drain("q"), Vec::from_iter((1..3000).step_by(2)));
    rig.settle(1, tag, Verdict::Ack);
    assert_eq!(rig.drain("q"), Vec::from_iter((2..3000).step_by(2)));
}

#[test]
fn clean_stop_does_not_mark_messages_that_were_only_overtaken() {
    let (mut rig, _) = with_stuck_key(6, &[]);
    assert_eq!(rig.drain("q"), [1, 3, 5]);
    let mut rig = rig.restart(0).restart(0);
    let marks =
        std::iter::from_fn(|| rig.get(1, "q", true)).map(|one| (number(&one.message), one.redelivered));
    assert_eq!(Vec::from_iter(marks), [(0, true), (2, false), (4, false)]);
}

#[test]
fn resting_message_keeps_its_key_through_a_crash() {
    let (mut rig, tag) = with_stuck_key(6, &[("x-delayed-retry-min", Value::I64(100))]);
    rig.settle(1, tag, Verdict::Requeue);
    rig.call(1, Control::CloseChannel);
    let mut rig = rig.cut_power();
    rig.pass(99);
    assert_eq!(rig.drain("q"), [1, 3, 5]);
    rig.pass(1);
    assert_eq!(rig.drain("q"), [0, 2, 4]);
}

#[test]
fn purge_leaves_a_key_busy_and_turning_order_off_frees_it() {
    let (mut rig, _) = with_stuck_key(6, &[]);
    rig.drain("q");
    assert!(matches!(rig.call(1, Call::Purge("q".into())), Reply::Dropped(2)));
    rig.publish_with("q", persistent(6), None, &[("x-message-key", Value::text("0"))]);
    assert_eq!(rig.drain("q"), [0; 0]);
    rig.change("q", [(ORDERED.0, Value::Void)]);
    assert_eq!(rig.drain("q"), [6]);
}

#[test]
fn queue_with_too_many_behind_keys_looks_no_further_and_goes_on_when_they_leave() {
    let (mut rig, tag) = with_stuck_key(8, &[]);
    rig.engine.quotas.behind_keys = 2;
    assert_eq!(rig.drain("q"), [1, 3]);
    rig.settle(1, tag, Verdict::Ack);
    assert_eq!(rig.drain("q"), [2, 4, 5, 6, 7]);
}

#[test]
fn resting_message_keeps_its_key_from_one_of_higher_priority_through_a_crash() {
    let arguments = [("x-delayed-retry-min", Value::I64(100)), ("x-max-priority", Value::I64(1))];
    let (mut rig, tag) = with_stuck_key(2, &arguments);
    rig.settle(1, tag, Verdict::Requeue);
    rig.publish_with("q", Spec { priority: 1, ..persistent(2) }, None, &[("x-message-key", Value::U32(0))]);
    rig.call(1, Control::CloseChannel);
    let mut rig = rig.cut_power();
    assert_eq!(rig.drain("q"), [1]);
    rig.pass(100);
    assert_eq!(rig.drain("q"), [0, 2]);
}

#[test]
fn messages_that_are_out_when_order_is_turned_on_keep_their_keys_busy() {
    let mut rig = Rig::new(TINY);
    rig.declare("q", [("x-delayed-retry-min", Value::I64(100))]);
    for (number, key) in (0..).zip(["a", "a", "b", "a", "b", "c"]) {
        let spec = Spec { padding: 1000, ..persistent(number) };
        rig.publish_with("q", spec, None, &[("x-message-key", Value::text(key))]);
    }
    let tags = [(); 3].map(|()| rig.get(1, "q", false).unwrap().tag);
    rig.settle(1, tags[2], Verdict::Requeue);
    rig.change("q", [ORDERED]);
    assert_eq!(rig.drain("q"), [5]);
    rig.settle(1, tags[0], Verdict::Ack);
    assert_eq!(rig.drain("q"), [0; 0]);
    rig.settle(1, tags[1], Verdict::Ack);
    assert_eq!(rig.drain("q"), [3]);
    rig.pass(100);
    assert_eq!(rig.drain("q"), [2, 4]);
}

#[test]
fn key_passes_on_however_many_have_expired_behind_it() {
    let (mut rig, tag) = with_stuck_key(6000, &[("x-message-ttl", Value::I64(100))]);
    rig.drain("q");
    rig.pass(50);
    rig.publish_with("q", persistent(6000), None, &[("x-message-key", Value::U32(0))]);
    assert_eq!(rig.drain("q"), [0; 0]);
    rig.pass(50);
    rig.settle(1, tag, Verdict::Ack);
    rig.finish();
    assert_eq!(rig.drain("q"), [6000]);
}

#[test]
fn waiting_consumer_gets_the_next_of_a_key_whose_resting_holder_expires() {
    let arguments = [("x-delayed-retry-min", Value::I64(1000)), ("x-message-ttl", Value::I64(100))];
    let (mut rig, tag) = with_stuck_key(1, &arguments);
    rig.settle(1, tag, Verdict::Requeue);
    rig.subscribe(1, "q", "c", false);
    rig.pass(50);
    rig.publish_with("q", persistent(1), None, &[("x-message-key", Value::U32(0))]);
    rig.finish();
    assert_eq!(rig.deliveries().len(), 0);
    rig.pass(50);
    assert_eq!(Vec::from_iter(rig.deliveries().iter().map(|(.., one)| number(&one.message))), [1]);
}
