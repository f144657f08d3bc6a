//! A settlement too large for one turn is done in slices, and nobody else waits for it.

use super::rig::*;
use crate::engine::Buffers;
use crate::model::*;

/// More than two slices.
const MANY: u32 = 9000;

const BYSTANDER: ConnectionId = ConnectionId(2);

/// Channel 2 holds all the messages of `q`.
fn with_many_unacked() -> Rig {
    let mut rig = Rig::new(Buffers::default());
    rig.declare("q", []);
    (0..MANY).for_each(|number| rig.publish("q", persistent(number)));
    rig.call(2, Control::OpenChannel);
    rig.subscribe(2, "q", "c", false);
    assert_eq!(rig.deliveries().len(), MANY as usize);
    rig
}

fn request(channel: ChannelNumber, command: impl Into<Command>) -> Request {
    Request { channel, label: Label(0), command: command.into() }
}

#[test]
fn closing_channel_requeues_in_slices_while_others_are_served_and_keeps_the_order() {
    let mut rig = with_many_unacked();
    rig.engine.connect_for_test(BYSTANDER);
    rig.engine.handle_request(BYSTANDER, request(1, Control::OpenChannel)).unwrap();
    rig.engine.handle_request(CLIENT, request(2, Control::CloseChannel)).unwrap();
    rig.engine.handle_request(BYSTANDER, request(1, look_up(Lookup::Queue("q".into())))).unwrap();

    let events = std::iter::from_fn(|| rig.engine.poll_events()).filter(|(to, _)| *to == BYSTANDER);
    let answer = events.flat_map(|(_, events)| events).last().unwrap().kind;
    let EventKind::Replied(_, reply) = answer else { panic!("the bystander is refused") };
    let Reply::Listing(Listing::Queue(status, _)) = *reply else { panic!("not a listing") };
    assert!(status.ready > 0 && status.unacked > 0, "{status:?} is not partly requeued");

    rig.subscribe(1, "q", "next", false);
    assert!(rig.deliveries().iter().map(|(.., delivery)| number(&delivery.message)).eq(0..MANY));
}

#[test]
fn close_ok_makes_every_slice_of_an_ack_safe() {
    let mut rig = with_many_unacked();
    rig.events.clear();
    let ack = Command::Settle { tag: DeliveryTag(0), multiple: true, verdict: Verdict::Ack };
    rig.engine.handle_request(CLIENT, request(2, ack)).unwrap();
    rig.try_job(Job::Append).unwrap();
    rig.send(2, Control::CloseChannel);
    while rig.events.is_empty() {
        assert!(rig.try_job(Job::Append).unwrap() | rig.try_job(Job::Sync).unwrap());
    }
    assert_eq!(rig.cut_power().status("q").ready, 0);
}

#[test]
fn many_small_channels_of_a_closing_connection_share_one_slice() {
    let mut rig = Rig::new(Buffers::default());
    rig.declare("q", []);
    (0..MANY).for_each(|number| rig.publish("q", persistent(number)));
    for channel in 2..11 {
        rig.call(channel, Control::OpenChannel);
        rig.call(channel, Control::SetPrefetch { count: 1000, scope: PrefetchScope::NewConsumers });
        rig.subscribe(channel, "q", "c", false);
    }
    assert_eq!(rig.deliveries().len(), MANY as usize);
    rig.engine.handle_request(CLIENT, request(0, Control::CloseConnection)).unwrap();
    assert!(rig.engine.handle_request(CLIENT, request(1, Control::OpenChannel)).is_err(), "chores are left");
    rig.call(1, Control::Ping);
    assert_eq!(rig.status("q").ready, u64::from(MANY));
}

#[test]
fn purge_of_scattered_messages_spares_the_unacked_and_outlasts_a_crash() {
    let mut rig = with_many_unacked();
    let verdicts = [None, Some(Verdict::Ack), Some(Verdict::Requeue)].into_iter().cycle();
    rig.call(2, Call::Cancel { tag: "c".into() });
    for (tag, verdict) in (1..=u64::from(MANY)).zip(verdicts) {
        verdict.into_iter().for_each(|verdict| rig.settle(2, DeliveryTag(tag), verdict));
    }
    assert!(matches!(rig.call(1, Call::Purge("q".into())), Reply::Dropped(3000)));
    let mut rig = rig.cut_power();
    rig.subscribe(1, "q", "next", false);
    assert!(rig.deliveries().iter().map(|(.., delivery)| number(&delivery.message)).eq((0..MANY).step_by(3)));
}
