//! Backoff, to the millisecond.

use std::collections::BTreeSet;

use super::rig::*;
use crate::model::*;

const MIN: (&str, Value<'_>) = ("x-delayed-retry-min", Value::I64(100));

fn with_messages(count: u32, arguments: &[(&str, Value<'_>)]) -> Rig {
    let mut rig = Rig::new(TINY);
    rig.declare("q", [MIN].iter().chain(arguments).copied());
    (0..count).for_each(|number| rig.publish("q", persistent(number)));
    rig.finish();
    rig
}

fn fail_next(rig: &mut Rig) {
    let tag = rig.get(1, "q", false).unwrap().tag;
    rig.settle(1, tag, Verdict::Fail);
}

#[test]
fn waits_grow_as_the_arguments_say_through_restarts() {
    let (max, times) = (("x-delayed-retry-max", Value::I64(350)), "x-delayed-retry-multiplier");
    for (arguments, waits) in [
        (&[max][..], [100, 200, 300, 350]),
        (&[(times, Value::I32(3))], [100, 300, 900, 2700]),
        (&[(times, Value::F64(2.0)), max], [100, 200, 350, 350]),
    ] {
        let mut rig = with_messages(1, arguments);
        for wait in waits {
            fail_next(&mut rig);
            rig = rig.restart(10);
            rig.pass(wait - 11);
            assert_eq!((rig.drain("q"), rig.status("q").retrying), (vec![], 1));
            rig.pass(1);
            assert_eq!(rig.status("q").ready, 1);
        }
    }
}

#[test]
fn others_flow_meanwhile_and_the_retried_message_goes_first_when_due() {
    let mut rig = with_messages(40, &[]);
    fail_next(&mut rig);
    rig.call(1, Control::CloseChannel);
    let mut rig = rig.cut_power();
    assert_eq!(number(&rig.get(1, "q", true).unwrap().message), 1);
    rig.pass(100);
    assert_eq!(rig.drain("q"), Vec::from_iter([0].into_iter().chain(2..40)));
}

#[test]
fn jitter_spreads_waits_within_its_percent() {
    let mut rig = with_messages(100, &[("x-delayed-retry-jitter", Value::I32(50))]);
    (0..100).for_each(|_| fail_next(&mut rig));
    rig.pass(49);
    let mut counts = BTreeSet::new();
    for _ in 49..=100 {
        counts.insert(rig.status("q").ready);
        rig.pass(1);
    }
    assert!(counts.contains(&0) && counts.contains(&100) && counts.len() > 25, "{counts:?}");
}

#[test]
fn resting_message_expires_on_time() {
    let mut rig = with_messages(1, &[("x-message-ttl", Value::I64(60))]);
    rig.publish("q", Spec { ttl: Some(30), ..persistent(1) });
    (0..2).for_each(|_| fail_next(&mut rig));
    for (wait, left) in [(29, 2), (1, 1), (29, 1), (1, 0)] {
        rig.pass(wait);
        assert_eq!((rig.status("q").retrying, rig.status("q").messages()), (left, left));
    }
}

#[test]
fn queue_with_too_many_resting_delivers_nothing_new_until_some_are_due() {
    let mut rig = with_messages(3, &[]);
    rig.engine.quotas.retrying = 2;
    (0..2).for_each(|_| fail_next(&mut rig));
    assert_eq!(rig.drain("q"), [0; 0]);
    rig.pass(100);
    assert_eq!(rig.drain("q"), [0, 1, 2]);
}
