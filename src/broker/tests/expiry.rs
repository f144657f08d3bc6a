//! Expiry, to the millisecond.

use super::rig::*;
use crate::model::*;

fn lasting(ttl: u64, number: u32) -> Spec {
    Spec { ttl: Some(ttl), ..persistent(number) }
}

/// `q`, whose dead letters go to `dead`.
fn with_queues(ttl: Option<i64>) -> Rig {
    let mut rig = Rig::new(TINY);
    rig.declare("dead", []);
    rig.declare(
        "q",
        dead_letters_to("dead").into_iter().chain(ttl.map(|ttl| ("x-message-ttl", Value::I64(ttl)))),
    );
    rig
}

#[test]
fn message_deep_in_a_backlog_on_disk_expires_on_time() {
    let mut rig = with_queues(None);
    (0..200).for_each(|number| {
        rig.publish("q", if number == 100 { lasting(3_600_000, number) } else { persistent(number) })
    });
    let mut rig = rig.restart(1000);
    rig.pass(3_598_999);
    assert_eq!(rig.status("dead").ready, 0);
    rig.pass(1);
    assert_eq!((rig.status("q").ready, rig.drain("dead")), (199, vec![100]));
}

#[test]
fn deadlines_that_passed_while_the_broker_was_down_are_met_in_their_order() {
    let mut rig = with_queues(None);
    let shuffled = (0..101).map(|step| step * 37 % 101);
    shuffled.for_each(|number| rig.publish("q", lasting(1000 + u64::from(number), number)));
    rig.finish();
    let mut rig = rig.restart(1089);
    rig.finish();
    assert_eq!(rig.drain("dead"), Vec::from_iter(0..90));
}

#[test]
fn shorter_of_the_two_ttls_wins() {
    let mut rig = with_queues(Some(100));
    rig.publish("q", lasting(500, 1));
    rig.publish("q", lasting(50, 2));
    for (wait, dead) in [(49, 0), (1, 1), (49, 1), (1, 2)] {
        rig.pass(wait);
        assert_eq!(rig.status("dead").ready, dead);
    }
}

#[test]
fn ttl_of_zero_reaches_only_a_consumer_that_is_waiting() {
    for (queue_ttl, own_ttl) in [(Some(0), None), (None, Some(0))] {
        let mut rig = with_queues(queue_ttl);
        rig.publish("q", Spec { ttl: own_ttl, ..persistent(1) });
        rig.subscribe(1, "q", "c", false);
        rig.publish("q", Spec { ttl: own_ttl, ..persistent(2) });
        assert_eq!(
            rig.deliveries().iter().map(|(.., delivery)| number(&delivery.message)).collect::<Vec<_>>(),
            [2]
        );
        assert_eq!(rig.drain("dead"), [1]);
    }
}

#[test]
fn message_does_not_expire_in_a_consumers_hands_but_as_it_comes_back() {
    let mut rig = with_queues(Some(10));
    rig.publish("q", persistent(1));
    let delivery = rig.get(1, "q", false).unwrap();
    rig.pass(60_000);
    assert_eq!(rig.status("dead").ready, 0);
    rig.settle(1, delivery.tag, Verdict::Requeue);
    assert_eq!((rig.drain("q"), rig.drain("dead")), (vec![], vec![1]));
}

#[test]
fn retry_loop_counts_its_deaths_and_a_loop_without_a_consumer_ends() {
    let mut rig = Rig::new(TINY);
    rig.declare("work", dead_letters_to("wait"));
    rig.declare("wait", dead_letters_to("work").into_iter().chain([("x-message-ttl", Value::I64(10))]));
    rig.publish("work", persistent(1));
    for _ in 0..3 {
        let delivery = rig.get(1, "work", false).unwrap();
        rig.settle(1, delivery.tag, Verdict::Reject);
        rig.pass(10);
    }
    let message = rig.get(1, "work", true).unwrap().message;
    let deaths = message.headers().get("x-death").unwrap().items().filter_map(Value::as_table);
    let summary = deaths
        .map(|death| ["queue", "reason", "count"].map(|key| death.get(key).unwrap().to_string()).join(" "));
    assert_eq!(summary.collect::<Vec<_>>(), ["wait expired 3", "work rejected 3"]);

    rig.declare("circle", dead_letters_to("circle").into_iter().chain([("x-message-ttl", Value::I64(10))]));
    rig.publish("circle", persistent(2));
    rig.pass(10);
    assert_eq!(rig.status("circle").ready, 0);
}

#[test]
fn unused_queue_expires_a_full_period_after_each_use() {
    let arguments = [("x-expires", Value::I64(100))];
    let uses: [fn(Rig) -> Rig; 4] = [
        |mut rig| {
            rig.declare("q", [("x-expires", Value::U8(100))]);
            rig
        },
        |mut rig| {
            rig.get(1, "q", true);
            rig
        },
        |mut rig| {
            rig.subscribe(1, "q", "c", false);
            rig.pass(500);
            rig.call(1, Call::Cancel { tag: "c".into() });
            rig
        },
        |rig| rig.restart(500),
    ];
    for use_queue in uses {
        let mut rig = Rig::new(TINY);
        rig.declare("q", arguments);
        rig.pass(99);
        let mut rig = use_queue(rig);
        rig.pass(99);
        assert!(rig.exists("q"));
        rig.pass(1);
        assert!(!rig.exists("q"));
    }
}

#[test]
fn queue_dead_letters_its_overdue_messages_before_it_expires() {
    for (queue_ttl, own_ttl) in [(Some(100), None), (None, Some(100))] {
        let mut rig = Rig::new(TINY);
        rig.declare("dead", []);
        let ttl = queue_ttl.map(|ttl| ("x-message-ttl", Value::I64(ttl)));
        rig.declare(
            "q",
            dead_letters_to("dead").into_iter().chain(ttl).chain([("x-expires", Value::I64(100))]),
        );
        (0..100).for_each(|number| rig.publish("q", Spec { ttl: own_ttl, ..persistent(number) }));
        rig.pass(200);
        assert!(!rig.exists("q"));
        assert_eq!(rig.drain("dead"), Vec::from_iter(0..100));
    }
}

#[test]
fn channel_that_holds_a_delivery_too_long_is_closed_and_the_message_requeued() {
    let is_closed = |rig: &Rig| rig.events.iter().any(|event| matches!(event.kind, EventKind::Refused(..)));
    for (by_get, own, broker_wide) in
        [(true, Some(100), 5000), (false, Some(100), 5), (true, None, 100), (false, None, 100)]
    {
        let mut rig = Rig::new(TINY);
        rig.engine.consumer_timeout = Some(std::time::Duration::from_millis(broker_wide));
        rig.declare("q", own.map(|timeout| ("x-consumer-timeout", Value::I64(timeout))));
        rig.call(2, Control::OpenChannel);
        if !by_get {
            rig.subscribe(2, "q", "c", false);
        }
        for number in [1, 2] {
            rig.publish("q", persistent(number));
            by_get.then(|| rig.get(2, "q", false));
            rig.pass(40);
        }
        rig.settle(2, DeliveryTag(1), Verdict::Ack);
        rig.pass(59);
        assert!(!is_closed(&rig));
        rig.pass(1);
        assert!(is_closed(&rig));
        assert_eq!(rig.drain("q"), [2]);
    }
}

#[test]
fn without_a_timeout_a_job_may_take_days() {
    let mut rig = with_queues(None);
    rig.publish("q", persistent(1));
    rig.get(1, "q", false);
    rig.pass(7 * 86_400_000);
    assert_eq!(rig.status("q").unacked, 1);
}

/// A backlog on disk in which the odd messages have expired, each at a time of its own.
fn thinned_backlog() -> (Rig, Vec<u32>) {
    let mut rig = Rig::new(TINY);
    rig.declare("q", []);
    for number in 0..200 {
        let ttl = if number % 2 == 1 { 1 + u64::from(number) * 37 % 100 } else { 1_000_000 };
        rig.publish("q", Spec { ttl: Some(ttl), ..persistent(number) });
    }
    rig.pass(100);
    assert_eq!(rig.status("q").ready, 100);
    (rig, (0..200).step_by(2).collect())
}

#[test]
fn messages_that_expired_in_the_middle_of_a_run_stay_gone_though_the_clock_is_set_back() {
    for clean in [false, true] {
        let (rig, left) = thinned_backlog();
        let rig = if clean { rig.restart(0) } else { rig };
        let mut rig = rig.try_kill(|_, now| *now = Timestamp(0)).unwrap();
        rig.finish();
        assert_eq!(rig.status("q").ready, 100);
        assert_eq!(rig.drain("q"), left);
    }
}

#[test]
fn message_published_after_the_clock_was_set_back_is_not_taken_for_expired() {
    let (rig, mut left) = thinned_backlog();
    let mut rig = rig.try_kill(|_, now| *now = Timestamp(0)).unwrap();
    rig.publish("q", Spec { ttl: Some(1), ..persistent(200) });
    left.push(200);
    assert_eq!(rig.restart(0).drain("q"), left);
}

#[test]
fn deadline_on_disk_is_met_without_waiting_for_the_disk() {
    let mut rig = Rig::new(TINY);
    rig.declare("q", []);
    (0..100).for_each(|number| rig.publish("q", lasting(if number == 50 { 60_000 } else { 90_000 }, number)));
    let mut rig = rig.restart(0);
    rig.pass(59_000);
    rig.now = rig.now + std::time::Duration::from_secs(1);
    rig.send(1, Control::Ping);
    assert_eq!(rig.status("q").ready, 99);
}

#[test]
fn dead_letters_from_all_over_a_backlog_are_read_together() {
    let mut rig = with_queues(None);
    let is_due = |number| number % 40 == 20;
    (0..200).for_each(|number| {
        rig.publish("q", if is_due(number) { lasting(5000, number) } else { persistent(number) })
    });
    let mut rig = rig.restart(0);
    rig.now = rig.now + std::time::Duration::from_secs(5);
    rig.send(1, Control::Ping);
    let (mut most, mut reads) = (0, Vec::new());
    while rig.status("dead").ready == 0 {
        reads.extend(std::iter::from_fn(|| rig.engine.poll_read()));
        most = most.max(reads.iter().filter(|read| matches!(read, Read::Page { .. })).count());
        let is_deadlines = |read: &Read| matches!(read, Read::Deadlines { .. });
        rig.read(reads.remove(reads.iter().position(is_deadlines).unwrap_or(0)));
    }
    assert_eq!(most, 5);
    reads.into_iter().rev().for_each(|read| rig.read(read));
    assert_eq!(rig.drain("dead"), [20, 60, 100, 140, 180]);
}

#[test]
fn requeued_message_lives_by_the_time_to_live_that_its_queue_has_by_then() {
    for (old, new, own, ready) in [
        (50, 200, None, [1, 0]),
        (1000, 200, None, [1, 0]),
        (50, 60, None, [0, 0]),
        (50, 200, Some(70), [0, 0]),
    ] {
        let mut rig = Rig::new(TINY);
        rig.declare("q", [("x-message-ttl", Value::I64(old))]);
        rig.publish("q", Spec { ttl: own, ..persistent(0) });
        let tag = rig.get(1, "q", false).unwrap().tag;
        rig.change("q", [("x-message-ttl", Value::I64(new))]);
        rig.pass(100);
        rig.settle(1, tag, Verdict::Requeue);
        let found = [99, 1].map(|wait| {
            rig.pass(wait);
            rig.status("q").ready
        });
        assert_eq!(found, ready, "from {old} to {new}, with {own:?} of its own");
    }
}
