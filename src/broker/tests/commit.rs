//! What has to wait for a sync, and what does not.

use super::rig::*;
use crate::engine::Buffers;
use crate::model::*;

fn with_queue() -> Rig {
    let mut rig = Rig::new(Buffers::default());
    rig.declare("q", []);
    rig.call(1, Call::EnableConfirms);
    rig
}

#[test]
fn confirm_waits_for_the_sync() {
    let mut rig = with_queue();
    rig.publish("q", persistent(1));
    rig.try_job(Job::Append).unwrap();
    assert_eq!(rig.confirmed(), 0);
    rig.try_job(Job::Sync).unwrap();
    assert_eq!(rig.confirmed(), 1);
    assert_eq!(rig.cut_power().drain("q"), [1]);
}

#[test]
fn batch_is_urgent_while_its_publisher_may_be_waiting() {
    let mut rig = with_queue();
    let publish = |rig: &mut Rig| {
        let command = Command::Publish { message: persistent(1).message("", "q"), mandatory: false };
        rig.engine.handle_request(CLIENT, Request { channel: 1, label: Label(0), command }).unwrap();
        rig.engine.poll_batch().unwrap()
    };
    // Each burst is expected to be as long as the one before.
    for expected in [&[true; 3][..], &[false, false, true], &[false], &[true]] {
        let batches = Vec::from_iter(expected.iter().map(|_| publish(&mut rig)));
        assert!(batches.iter().all(|batch| batch.awaited));
        assert_eq!(Vec::from_iter(batches.iter().map(|batch| batch.urgent)), expected);
        rig.engine.handle_committed(batches.last().unwrap().index);
        rig.engine.poll_events().unwrap();
    }
}

#[test]
fn confirm_of_a_transient_message_does_not_overtake_an_unsynced_one() {
    let mut rig = with_queue();
    rig.publish("q", Spec::default());
    assert_eq!(rig.confirmed(), 1);
    rig.publish("q", persistent(2));
    rig.publish("q", Spec::default());
    assert_eq!(rig.confirmed(), 1);
    rig.finish();
    assert!(matches!(
        rig.events.last().unwrap().kind,
        EventKind::Confirmed { tag: PublishTag(3), multiple: true, .. }
    ));
}

#[test]
fn return_precedes_its_confirm_even_behind_a_reply_that_waits() {
    let mut rig = with_queue();
    rig.send(1, declaration("other", []));
    rig.publish("nowhere", persistent(1));
    assert!(rig.events.is_empty());
    rig.finish();
    let kinds: Vec<_> = rig.events.iter().map(|event| &event.kind).collect();
    assert!(matches!(
        kinds[..],
        [EventKind::Replied(..), EventKind::Returned(_), EventKind::Confirmed { .. }]
    ));
}

#[test]
fn redeclare_waits_for_the_first_declare_to_be_synced() {
    let mut rig = Rig::new(Buffers::default());
    rig.send(1, declaration("q", []));
    rig.try_job(Job::Append).unwrap();
    rig.send(1, declaration("q", []));
    assert!(rig.events.is_empty());
    rig.try_job(Job::Sync).unwrap();
    assert_eq!(rig.events.len(), 2);
}

#[test]
fn consumer_that_acks_gets_a_message_before_its_sync() {
    let mut rig = with_queue();
    rig.subscribe(1, "q", "c", false);
    rig.publish("q", persistent(1));
    assert_eq!(rig.deliveries().len(), 1);
}

#[test]
fn no_ack_consumer_gets_a_message_only_once_it_cannot_come_back() {
    let mut rig = with_queue();
    rig.subscribe(1, "q", "c", true);
    rig.publish("q", persistent(1));
    assert!(rig.deliveries().is_empty());
    rig.finish();
    assert_eq!(rig.deliveries().len(), 1);
    assert!(rig.cut_power().drain("q").is_empty());
}

#[test]
fn purged_and_deleted_messages_stay_gone_after_a_power_cut() {
    let mut rig = Rig::new(TINY);
    for queue in ["purged", "deleted"] {
        rig.declare(queue, []);
        (0..100).for_each(|number| rig.publish(queue, persistent(number)));
    }
    rig.call(1, Topology::DeleteQueue { name: "deleted".into(), if_unused: false, if_empty: false });
    rig.declare("deleted", []);
    rig.call(1, Call::Purge("purged".into()));
    let mut rig = rig.cut_power();
    assert_eq!((rig.drain("purged"), rig.drain("deleted")), (vec![], vec![]));
    assert!(rig.disk.files("run").is_empty());
}

#[test]
fn acks_are_safe_once_their_channel_has_closed() {
    let mut rig = with_queue();
    rig.publish("q", persistent(1));
    let delivery = rig.get(1, "q", false).unwrap();
    rig.settle(1, delivery.tag, Verdict::Ack);
    rig.call(1, Control::CloseChannel);
    assert!(rig.cut_power().drain("q").is_empty());
}

#[test]
fn quorum_queue_keeps_transient_messages_and_their_delivery_counts() {
    let mut rig = Rig::new(TINY);
    rig.declare("q", [QUORUM]);
    (0..100).for_each(|number| rig.publish("q", Spec { number, ..Spec::default() }));
    for _ in 0..2 {
        let delivery = rig.get(1, "q", false).unwrap();
        rig.settle(1, delivery.tag, Verdict::Requeue);
    }
    rig.finish();
    let mut rig = rig.kill().restart(0);
    assert_eq!(rig.get(1, "q", true).unwrap().message.headers().get("x-delivery-count"), Some(Value::I64(2)));
    assert_eq!(rig.drain("q"), Vec::from_iter(1..100));
}

#[test]
fn dead_letter_is_delivered_only_once_its_move_has_committed() {
    let mut rig = Rig::new(TINY);
    rig.declare("dead", []);
    rig.declare("q", dead_letters_to("dead"));
    rig.subscribe(1, "dead", "c", false);
    rig.publish("q", persistent(1));
    let delivery = rig.get(1, "q", false).unwrap();
    rig.settle(1, delivery.tag, Verdict::Reject);
    assert!(rig.deliveries().is_empty());
    rig.finish();
    assert_eq!(rig.deliveries().len(), 1);
}
