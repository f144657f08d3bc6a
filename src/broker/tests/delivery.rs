//! Who gets the next message.

use super::rig::*;
use crate::engine::Buffers;
use crate::model::*;

#[test]
fn consumers_take_turns() {
    let mut rig = Rig::new(Buffers::default());
    rig.declare("q", []);
    ["a", "b", "c"].into_iter().for_each(|tag| rig.subscribe(1, "q", tag, false));
    (0..7).for_each(|number| rig.publish("q", persistent(number)));
    assert_eq!(rig.deliveries().iter().map(|(_, tag, _)| &**tag).collect::<String>(), "abcabca");
}

#[test]
fn queues_that_share_a_channel_prefetch_take_turns() {
    let mut rig = Rig::new(Buffers::default());
    rig.call(1, Control::SetPrefetch { count: 1, scope: PrefetchScope::Channel });
    for queue in ["a", "b"] {
        rig.declare(queue, []);
        (0..5).for_each(|number| rig.publish(queue, persistent(number)));
        rig.subscribe(1, queue, queue, false);
    }
    let mut order = String::new();
    while let [(_, consumer, delivery)] = &rig.deliveries()[..] {
        order.push_str(consumer);
        rig.settle(1, delivery.tag, Verdict::Ack);
    }
    assert_eq!(order, "aababababb");
}

#[test]
fn large_message_for_many_queues_is_stored_once() {
    let mut rig = Rig::new(Buffers::default());
    for queue in ["a", "b", "c"] {
        rig.declare(queue, []);
        rig.bind("amq.fanout", queue);
    }
    rig.publish("amq.fanout", Spec { padding: SHARED_FROM, ..persistent(7) });
    rig.finish();
    let mut rig = rig.kill().restart(0);
    let [run] = &rig.disk.files("run")[..] else { panic!("one checkpoint had messages") };
    assert!(rig.disk.size(run) < 2 * SHARED_FROM);
    assert_eq!(["a", "b", "c"].map(|queue| rig.drain(queue)), [[7], [7], [7]]);
}

#[test]
fn message_left_unacked_pins_only_its_own_run() {
    let mut rig = Rig::new(TINY);
    rig.declare("q", []);
    (0..300).for_each(|number| rig.publish("q", persistent(number)));
    let stuck = rig.get(1, "q", false).unwrap();
    assert!(rig.disk.files("run").len() > 5);
    assert_eq!(rig.drain("q"), Vec::from_iter(1..300));
    assert_eq!(rig.disk.files("run").len(), 1);
    rig.settle(1, stuck.tag, Verdict::Requeue);
    assert_eq!(rig.drain("q"), [0]);
}
