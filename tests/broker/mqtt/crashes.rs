//! What survives `kill -9`, and the loss of a leader.

use std::collections::{BTreeMap, HashSet};
use std::num::NonZeroU16;
use std::thread;

use super::*;
use crate::support::{Cluster, Process, numbered};

#[test]
fn acknowledged_publish_survives_and_comes_again_until_its_subscriber_has_acknowledged() {
    let mut broker = Process::start_with(Process::ALL_PROTOCOLS);
    subscriber(broker.mqtt(), lasting("c"), "t", 2).disconnect();
    let mut publisher = Mqtt::open(broker.mqtt(), clean("p"));
    publisher.publish("t", 0, "lost");
    publisher.publish("t", 1, "a");
    publisher.publish("t", 1, "b");
    assert_eq!(publisher.offer(message("t", 2, "c")), "PUBREC 0");
    broker.crash_and_restart();
    let mut client = resume(broker.mqtt(), "c");
    assert_eq!(client.take(1), ["t a q1 dup"]);
    client.sync();
    broker.crash_and_restart();
    let mut client = resume(broker.mqtt(), "c");
    let mut rest = [(); 2].map(|()| client.accept().payload);
    rest.sort();
    assert_eq!(rest, ["b", "c"]);
}

#[test]
fn qos_2_from_a_client_is_passed_on_once_with_a_crash_at_each_step() {
    let mut broker = Process::start_with(Process::ALL_PROTOCOLS);
    broker.connect().declare("q");
    broker.connect().bind("amq.topic", "q", "t");
    Mqtt::open(broker.mqtt(), lasting("p")).post(message("t", 2, "first"));
    let mut crash = || {
        broker.crash_and_restart();
        resume(broker.mqtt(), "p")
    };
    for _ in 0..2 {
        assert_eq!(crash().offer(Publish { dup: true, ..message("t", 2, "first") }), "PUBREC 0");
    }
    for answer in ["PUBCOMP #1 0", "PUBCOMP #1 146"] {
        let mut client = crash();
        client.step(PUBREL, 1);
        assert_eq!(client.answer(), answer);
    }
    crash().publish("t", 2, "second");
    let labels = broker.connect().drain("q");
    assert_eq!(
        Vec::from_iter(labels.iter().map(|label| label.trim_end_matches(" again"))),
        ["first", "second"]
    );
}

#[test]
fn qos_2_to_a_client_keeps_its_id_and_is_then_only_released_with_a_crash_at_each_step() {
    let mut broker = Process::start_with(Process::ALL_PROTOCOLS);
    let mut client = subscriber(broker.mqtt(), lasting("c"), "t", 2);
    client.publish("t", 2, "zeroth");
    client.take(1);
    client.publish("t", 2, "first");
    let (_, id) = client.receive();
    let mut crash = || {
        broker.crash_and_restart();
        resume(broker.mqtt(), "c")
    };
    let mut client = crash();
    let (again, same) = client.receive();
    assert_eq!((&*summary(&again), same), ("t first q2 dup", id));
    client.step(PUBREC, id);
    assert_eq!(client.answer(), format!("PUBREL #{id}"));
    let mut client = crash();
    assert_eq!(client.answer(), format!("PUBREL #{id}"));
    client.step(PUBCOMP, id);
    assert_eq!((&*client.sync(), client.inbox.len()), ("UNSUBACK 17", 0));
    let mut client = crash();
    client.publish("t", 2, "second");
    assert_eq!(client.take(1), ["t second q2"]);
}

/// A publisher of numbers, which uses each packet id again as soon as it may.
#[derive(Default)]
struct Counter {
    next: u32,
    /// Each with its id, and whether the broker has received it.
    open: BTreeMap<u32, (u16, bool)>,
}

impl Counter {
    /// Goes on until all below `end` are complete, or the connection is lost.
    fn run(&mut self, mut client: Mqtt, end: u32) {
        let publish = |number: u32, id, dup| Publish {
            packet_id: NonZeroU16::new(id),
            dup,
            ..message("t", 2, &number.to_string())
        };
        for (&number, &(id, is_received)) in &self.open {
            if is_received { client.step(PUBREL, id) } else { client.post(publish(number, id, true)) }
        }
        while self.next < end || !self.open.is_empty() {
            if let Some(id) =
                (1..=16).find(|id| self.next < end && self.open.values().all(|(used, _)| used != id))
            {
                client.post(publish(self.next, id, false));
                self.open.insert(self.next, (id, false));
                self.next += 1;
                continue;
            }
            match client.read() {
                Some(Packet::PublishReceived(ack)) => {
                    self.open
                        .values_mut()
                        .for_each(|(id, is_received)| *is_received |= *id == ack.packet_id.get());
                    client.step(PUBREL, ack.packet_id.get());
                }
                Some(Packet::PublishComplete(ack)) => {
                    self.open.retain(|_, (id, _)| *id != ack.packet_id.get())
                }
                other => return assert_eq!(other, None),
            }
        }
        client.sync();
    }
}

#[test]
fn qos_2_arrives_exactly_once_and_in_order_under_kills() {
    let mut broker = Process::start_with(Process::ALL_PROTOCOLS);
    subscriber(broker.mqtt(), lasting("c"), "t", 2).disconnect();
    let (mut random, mut counter) = (fastrand::Rng::with_seed(7), Counter::default());
    let (mut seen, mut unreleased) = (Vec::new(), HashSet::new());
    for end in [100, 200, 300, 400, 500, 600] {
        let (publisher, mut client) = (Mqtt::open(broker.mqtt(), lasting("p")), resume(broker.mqtt(), "c"));
        let enough = if end == 600 { end } else { end - random.u32(20..100) };
        thread::scope(|scope| {
            scope.spawn(|| counter.run(publisher, end));
            while seen.len() < enough as usize {
                match client.read().unwrap() {
                    Packet::Publish(publish) => {
                        let id = publish.packet_id.unwrap().get();
                        seen.extend(
                            unreleased.insert(id).then(|| publish.payload.escape_ascii().to_string()),
                        );
                        client.step(PUBREC, id);
                    }
                    Packet::PublishRelease(ack) => {
                        unreleased.remove(&ack.packet_id.get());
                        client.step(PUBCOMP, ack.packet_id.get());
                    }
                    other => panic!("{other:?}"),
                }
            }
            broker.crash_and_restart();
        });
    }
    assert_eq!(seen, numbered(0..600));
}

#[test]
fn session_retained_message_and_will_survive_the_leader_and_are_served_through_a_follower() {
    let mut cluster = Cluster::plan().form(&[1, 2, 3], Process::ALL_PROTOCOLS);
    let (leader, followers) = cluster.settle(&[1, 2, 3]);
    let [one, other] = [0, 1].map(|number| cluster[followers[number]].mqtt());
    let mut client = subscriber(one, lasting("c"), "t", 2);
    subscriber(one, lasting("heir"), "will", 1).disconnect();
    let mut publisher = Mqtt::open(other, willing(0, lasting("p")));
    publisher.publish_as(retained("r", "kept"));
    assert_eq!(publisher.offer(message("t", 2, "once")), "PUBREC 0");
    let (_, id) = client.receive();
    cluster[leader].kill();
    cluster.settle(&followers);

    assert_eq!(resume(other, "heir").accept().payload, "p");
    resume(one, "p").publish_as(Publish { dup: true, ..message("t", 2, "once") });
    let mut client = resume(other, "c");
    let again = client.accept();
    assert_eq!((&*summary(&again), again.packet_id), ("t once q2 dup", NonZeroU16::new(id)));
    client.subscribe("r", 1);
    assert_eq!(client.take(1), ["r kept q1 retained"]);
}
