//! Dead letters that cannot move at once.

use super::rig::*;
use crate::model::*;

const AT_LEAST_ONCE: (&str, Value<'_>) = ("x-dead-letter-strategy", Value::Text(b"at-least-once"));

fn reject_all(rig: &mut Rig, queue: &str) {
    while let Some(delivery) = rig.get(1, queue, false) {
        rig.settle(1, delivery.tag, Verdict::Reject);
    }
}

#[test]
fn letters_without_a_route_stay_through_a_crash_and_a_purge_until_there_is_one() {
    let mut rig = Rig::new(TINY);
    rig.declare("q", dead_letters_to("dead").into_iter().chain([QUORUM, AT_LEAST_ONCE]));
    (0..50).for_each(|number| rig.publish("q", Spec { number, ..Spec::default() }));
    reject_all(&mut rig, "q");
    rig.publish("q", persistent(1000));
    rig.publish("q", Spec { ttl: Some(5), ..persistent(50) });
    rig.publish("q", persistent(1001));
    rig.pass(10_000);
    assert!(matches!(rig.call(1, Call::Purge("q".into())), Reply::Dropped(2)));

    let mut rig = rig.kill().restart(0);
    assert_eq!((rig.drain("q").len(), rig.status("q").dead_letters), (0, 51));
    rig.declare("dead", []);
    rig.pass(2000);
    assert_eq!(rig.kill().drain("dead"), Vec::from_iter(0..=50));
}

#[test]
fn letters_that_a_full_queue_refuses_arrive_later_in_order() {
    let mut rig = Rig::new(TINY);
    rig.declare("dead", room_for(3));
    rig.declare("q", dead_letters_to("dead").into_iter().chain([QUORUM, AT_LEAST_ONCE]));
    let mut arrived = Vec::new();
    for round in 0..8 {
        (0..5).filter(|_| round < 4).for_each(|number| rig.publish("q", persistent(round * 5 + number)));
        reject_all(&mut rig, "q");
        rig.pass(1100);
        arrived.extend(rig.drain("dead"));
    }
    assert_eq!(arrived, Vec::from_iter(0..20));
}

#[test]
fn letter_without_a_route_does_not_hold_up_those_that_have_one() {
    let mut rig = Rig::new(TINY);
    rig.declare("dead", []);
    rig.declare("q", [("x-dead-letter-exchange", Value::text("amq.direct")), QUORUM, AT_LEAST_ONCE]);
    rig.bind("amq.fanout", "q");
    rig.bind("amq.direct", "dead");
    rig.publish("q", persistent(1));
    rig.publish("amq.fanout", persistent(2));
    reject_all(&mut rig, "q");
    rig.pass(2000);
    assert_eq!((rig.drain("dead"), rig.status("q").dead_letters), (vec![2], 1));
}

#[test]
fn letters_that_are_still_on_disk_leave_before_their_queue_goes() {
    let delete = || Topology::DeleteQueue { name: "q".into(), if_unused: false, if_empty: false };
    for by_itself in [true, false] {
        let mut rig = Rig::new(TINY);
        rig.declare("dead", []);
        rig.call(1, auto_delete("q", dead_letters_to("dead")));
        rig.subscribe(1, "q", "c", false);
        (0..100).for_each(|number| rig.publish("q", persistent(number)));
        rig.finish();

        rig.send(1, Command::Settle { tag: DeliveryTag(0), multiple: true, verdict: Verdict::Reject });
        rig.call(1, if by_itself { Call::Cancel { tag: "c".into() } } else { delete().into() });
        assert!(!rig.exists("q"));
        assert_eq!(rig.drain("dead"), Vec::from_iter(0..100));
    }
}

#[test]
fn heads_dropped_from_a_backlog_on_disk_arrive_in_order() {
    let mut rig = Rig::new(TINY);
    rig.declare("dead", []);
    rig.declare("q", dead_letters_to("dead").into_iter().chain([("x-max-length-bytes", Value::I64(400))]));
    (0..100).for_each(|number| rig.publish("q", persistent(number)));
    let mut rig = rig.restart(0);
    rig.publish("q", Spec { padding: 392, ..persistent(100) });
    rig.finish();
    assert_eq!((rig.drain("dead"), rig.drain("q")), (Vec::from_iter(0..99), vec![99, 100]));
}

fn auto_delete<'a>(name: &str, arguments: impl IntoIterator<Item = (&'a str, Value<'a>)>) -> Topology {
    let definition = QueueDefinition {
        name: name.into(),
        durable: true,
        auto_delete: true,
        arguments: arguments.into_iter().collect(),
    };
    Topology::DeclareQueue { definition, exclusive: false, server_named: false }
}

#[test]
fn letter_that_a_full_queue_passes_on_survives_a_crash_at_any_point() {
    for jobs in 0..12 {
        let mut rig = Rig::new(TINY);
        rig.declare("dead", []);
        let full = [("x-max-length", Value::I64(0)), ("x-overflow", Value::text("reject-publish-dlx"))];
        rig.declare("full", dead_letters_to("dead").into_iter().chain(full));
        rig.declare("q", dead_letters_to("full"));
        // So large that storage has no room for the second move until the first has been synced.
        rig.publish("q", Spec { padding: 5000, ..persistent(1) });
        let delivery = rig.get(1, "q", false).unwrap();
        rig.settle(1, delivery.tag, Verdict::Reject);
        JOBS.into_iter().cycle().take(jobs).for_each(|job| _ = rig.try_job(job).unwrap());
        let mut rig = rig.cut_power();
        assert_eq!([rig.drain("q"), rig.drain("full"), rig.drain("dead")].concat(), [1], "after {jobs} jobs");
    }
}

#[test]
fn closing_channel_gets_no_delivery_that_its_own_dead_letters_set_off() {
    let mut rig = Rig::new(TINY);
    rig.declare("target", room_for(1));
    rig.call(
        1,
        auto_delete(
            "source",
            dead_letters_to("target").into_iter().chain([("x-delivery-limit", Value::I64(0))]),
        ),
    );
    rig.call(2, Control::OpenChannel);
    for (queue, number) in [("source", 1), ("target", 2)] {
        rig.subscribe(2, queue, queue, false);
        rig.publish(queue, persistent(number));
    }
    rig.call(2, Control::CloseChannel);
    assert_eq!((rig.status("target").unacked, rig.drain("target")), (0, vec![2]));
}

#[test]
fn redeclare_of_a_queue_that_is_going_waits_and_makes_a_new_one() {
    let mut rig = Rig::new(TINY);
    rig.declare("dead", []);
    rig.call(1, auto_delete("q", dead_letters_to("dead")));
    rig.subscribe(1, "q", "c", false);
    (0..100).for_each(|number| rig.publish("q", persistent(number)));
    rig.finish();
    rig.send(1, Command::Settle { tag: DeliveryTag(0), multiple: true, verdict: Verdict::Reject });
    rig.send(1, Call::Cancel { tag: "c".into() });
    assert!(matches!(rig.call(1, auto_delete("q", [])), Reply::Queue { created: true, .. }));
    assert_eq!(rig.drain("dead").len(), 100);
}

#[test]
fn more_held_letters_than_a_slice_hold_up_neither_expiry_nor_consumers() {
    let mut rig = Rig::new(crate::engine::Buffers::default());
    rig.declare("q", dead_letters_to("dead").into_iter().chain([QUORUM, AT_LEAST_ONCE]));
    (0..20_000).for_each(|number| rig.publish("q", Spec { ttl: Some(10), ..persistent(number) }));
    rig.publish("q", persistent(20_000));
    rig.pass(10);
    assert_eq!((rig.status("q").dead_letters, rig.drain("q")), (20_000, vec![20_000]));
}

#[test]
fn full_queue_delays_no_other_and_each_gets_every_letter_once() {
    let mut rig = Rig::new(TINY);
    rig.declare("open", []);
    rig.declare("full", room_for(2));
    ["open", "full"].into_iter().for_each(|queue| rig.bind("amq.fanout", queue));
    rig.declare("q", [("x-dead-letter-exchange", Value::text("amq.fanout")), QUORUM, AT_LEAST_ONCE]);
    (0..10).for_each(|number| rig.publish("q", persistent(number)));
    reject_all(&mut rig, "q");
    assert_eq!(rig.drain("open"), Vec::from_iter(0..10));

    let mut late = Vec::new();
    for _ in 0..5 {
        late.extend(rig.drain("full"));
        rig.pass(1100);
    }
    assert_eq!((late, rig.status("open").ready, rig.status("q").dead_letters), (Vec::from_iter(0..10), 0, 0));
}

#[test]
fn route_that_appears_in_the_middle_of_a_round_gets_the_letters_in_order() {
    let mut rig = Rig::new(TINY);
    rig.declare("q", dead_letters_to("dead").into_iter().chain([QUORUM, AT_LEAST_ONCE]));
    (0..100).for_each(|number| rig.publish("q", persistent(number)));
    reject_all(&mut rig, "q");
    let mut rig = rig.restart(0);
    (0..4).for_each(|_| _ = rig.try_job(Job::Read).unwrap());
    rig.declare("dead", []);
    rig.pass(3000);
    assert_eq!(rig.drain("dead"), Vec::from_iter(0..100));
}

#[test]
fn full_queue_takes_letters_that_nothing_holds_only_if_it_is_a_quorum_queue() {
    for (kind, arrivals) in [(None, 1), (Some(QUORUM), 5)] {
        let mut rig = Rig::new(TINY);
        rig.declare("dead", room_for(1).into_iter().chain(kind));
        rig.declare("q", dead_letters_to("dead"));
        (0..5).for_each(|number| rig.publish("q", persistent(number)));
        reject_all(&mut rig, "q");
        assert_eq!(rig.drain("dead"), Vec::from_iter(0..arrivals));
    }
}
