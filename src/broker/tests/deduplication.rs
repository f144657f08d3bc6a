//! The window of ids to the millisecond, and what a crash leaves of it.

use super::rig::*;
use crate::model::*;

fn with_window() -> Rig {
    let mut rig = Rig::new(TINY);
    rig.declare("q", [("x-deduplication-window", Value::I64(1000))]);
    rig
}

fn publish(rig: &mut Rig, numbers: std::ops::Range<u32>) {
    numbers.for_each(|number| rig.publish_with("q", persistent(number), Some(&number.to_string()), &[]));
}

#[test]
fn ids_on_disk_outlast_their_messages_and_a_crash_until_the_window_ends() {
    let mut rig = with_window();
    publish(&mut rig, 0..300);
    assert_eq!(rig.drain("q").len(), 300);
    let mut rig = rig.cut_power();
    publish(&mut rig, 0..300);
    rig.pass(999);
    publish(&mut rig, 0..301);
    assert_eq!(rig.drain("q"), [300]);
    rig.pass(1);
    assert_eq!(rig.status("q").ids, 1);
    publish(&mut rig, 299..301);
    assert_eq!(rig.drain("q"), [299]);
}

#[test]
fn confirm_of_a_duplicate_waits_for_the_sync_of_the_original() {
    let mut rig = with_window();
    publish(&mut rig, 0..1);
    rig.send(1, Call::EnableConfirms);
    publish(&mut rig, 0..1);
    assert_eq!(rig.confirmed(), 0);
    rig.finish();
    assert_eq!((rig.confirmed(), rig.cut_power().drain("q")), (1, vec![0]));
}

#[test]
fn queue_at_its_limit_refuses_new_ids_and_forgets_none() {
    let mut rig = with_window();
    rig.engine.quotas.ids = 2;
    rig.call(1, Call::EnableConfirms);
    let outcomes = [0, 1, 2, 0].map(|number| {
        publish(&mut rig, number..number + 1);
        rig.finish();
        matches!(rig.events.pop().unwrap().kind, EventKind::Confirmed { accepted: true, .. })
    });
    assert_eq!((outcomes, rig.drain("q")), ([true, true, false, true], vec![0, 1]));
}

#[test]
fn headers_are_recalled_from_a_backlog_and_go_with_their_messages() {
    let publish = |rig: &mut Rig| {
        for number in 0..200 {
            rig.publish_with(
                "q",
                persistent(number),
                None,
                &[("x-deduplication-header", Value::U32(number))],
            );
        }
    };
    let mut rig = Rig::new(TINY);
    rig.declare("q", [("x-message-deduplication", Value::Bool(true))]);
    publish(&mut rig);
    rig.get(1, "q", true);
    let mut rig = rig.cut_power();
    publish(&mut rig);
    assert_eq!(rig.drain("q"), Vec::from_iter((1..200).chain([0])));
    assert_eq!(rig.status("q").ids, 0);
}
