//! Shared subscriptions.

use super::*;
use crate::support::{Process, wait_for};

const FILTER: &str = "$share/g/t/+";
const QUEUE: &str = "mqtt-subscription-$share/g/t/+";

#[test]
fn members_take_turns_and_each_group_gets_all_but_no_retained_message() {
    let (broker, mut publisher) = start();
    publisher.publish_as(retained("t/old", "x"));
    let [mut a, mut b] = ["a", "b"].map(|id| subscriber(broker.mqtt(), clean(id), FILTER, 1));
    let mut other = subscriber(broker.mqtt(), clean("other"), "$share/h/#", 0);
    ["t/1", "t/2", "t/3", "t/4"].into_iter().for_each(|topic| publisher.publish(topic, 1, "x"));
    assert_eq!([a.take(2), b.take(2)], [["t/1 x q1", "t/3 x q1"], ["t/2 x q1", "t/4 x q1"]]);
    assert_eq!(other.take(4), ["t/1 x q0", "t/2 x q0", "t/3 x q0", "t/4 x q0"]);
    a.disconnect();
    assert_eq!(b.unsubscribe(FILTER), "UNSUBACK 0");
    wait_for(false, || broker.connect().has_queue(QUEUE));
}

#[test]
fn unacknowledged_qos_1_goes_to_another_member_and_qos_2_stays_with_its_own() {
    let (broker, mut publisher) = start();
    let mut first = subscriber(broker.mqtt(), lasting("a"), FILTER, 2);
    publisher.publish("t/2", 2, "x");
    publisher.publish("t/1", 1, "x");
    let _unacknowledged = [first.receive(), first.receive()];
    let mut second = subscriber(broker.mqtt(), clean("b"), FILTER, 2);
    drop(first);
    assert_eq!(second.take(1), ["t/1 x q1 dup"]);
    assert_eq!(resume(broker.mqtt(), "a").take(1), ["t/2 x q2 dup"]);
}

#[test]
fn group_collects_messages_across_a_crash_for_as_long_as_a_members_session_lasts() {
    let mut broker = Process::start_with(Process::ALL_PROTOCOLS);
    subscriber(broker.mqtt(), lasting("a"), FILTER, 1).disconnect();
    let mut passing = subscriber(broker.mqtt(), clean("b"), "$share/h/u", 1);
    passing.publish("t/1", 1, "x");
    broker.crash_and_restart();
    // A passive declare would count as a use.
    let (api, path) = (broker.api(), |end| format!("queues/%2F/mqtt-subscription-$share%2F{end}"));
    wait_for(404, || api.get(&path("h%2Fu")).status);
    assert_eq!(api.get(&path("g%2Ft%2F%2B")).status, 200);
    assert_eq!(resume(broker.mqtt(), "a").accept().topic, "t/1");
    Mqtt::open(broker.mqtt(), clean("a"));
    wait_for(404, || api.get(&path("g%2Ft%2F%2B")).status);
}
