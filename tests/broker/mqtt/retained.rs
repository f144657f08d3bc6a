//! Retained messages.

use std::iter;

use super::*;
use crate::support::Process;

/// What a new subscription gets. Searches go in turn, so that for a last filter marks the end.
fn found(address: SocketAddr, connect: Connect, filter: &str) -> Vec<Publish> {
    let mut client = Mqtt::open(address, connect);
    client.publish_as(retained("$end", "x"));
    client.ask_for(&[filter, "$end"], options(1), 0);
    iter::repeat_with(|| client.accept()).take_while(|publish| publish.topic != "$end").collect()
}

fn topics(address: SocketAddr, filter: &str) -> Vec<String> {
    found(address, clean("reader"), filter).iter().map(|publish| publish.topic.to_string()).collect()
}

#[test]
fn new_subscription_gets_the_latest_of_each_topic_that_matches() {
    let (broker, mut publisher) = start();
    for topic in ["b/x", "a/y/z", "a/x", "ab", "a", "a.x", "$SYS/x", "gone"] {
        publisher.publish_as(retained(topic, "old"));
    }
    publisher.publish_as(retained("gone", ""));
    publisher.publish_as(Publish { retain: true, ..message("a", 0, "new") });
    publisher.publish("a", 1, "passing");
    for (filter, expected) in
        [("#", "a a.x a/x a/y/z ab b/x"), ("a/#", "a a/x a/y/z"), ("+/x", "a/x b/x"), ("$SYS/+", "$SYS/x")]
    {
        assert_eq!(topics(broker.mqtt(), filter).join(" "), expected);
    }
    assert_eq!(
        Vec::from_iter(found(broker.mqtt(), clean("c"), "a").iter().map(summary)),
        ["a new q0 retained"]
    );
}

#[test]
fn retain_handling_says_which_subscribe_gets_them() {
    let (broker, mut publisher) = start();
    ["a", "b", "c"].into_iter().for_each(|topic| publisher.publish_as(retained(topic, "old")));
    let mut client = Mqtt::open(broker.mqtt(), clean("c"));
    for (filter, handling, expected) in
        [("a", 2, None), ("b", 1, Some("b")), ("b", 1, None), ("a", 0, Some("a"))]
    {
        client.ask_for(
            &[filter],
            SubscriptionOptions { retain_handling: handling.try_into().unwrap(), ..options(1) },
            0,
        );
        expected
            .into_iter()
            .for_each(|topic| assert_eq!(client.take(1), [format!("{topic} old q1 retained")]));
    }
    publisher.publish_as(retained("a", "live"));
    assert_eq!(client.take(1), ["a live q1"]);
}

#[test]
fn publish_after_suback_comes_after_what_was_retained_before_it() {
    let (broker, mut publisher) = start();
    (0..2000).for_each(|number| {
        publisher.post(Publish { retain: true, ..message(&format!("{number}/other"), 0, "x") })
    });
    publisher.publish_as(retained("last/t", "old"));
    let mut client = subscriber(broker.mqtt(), clean("c"), "+/t", 1);
    publisher.publish_as(retained("last/t", "new"));
    assert_eq!(client.take(2), ["last/t old q1 retained", "last/t new q1"]);
}

#[test]
fn many_pages_and_a_large_message_survive_a_crash_and_a_restart() {
    let mut broker = Process::start_with(Process::ALL_PROTOCOLS);
    let (mut publisher, large) = (Mqtt::open(broker.mqtt(), clean("p")), "x".repeat(5 << 20));
    let all = Vec::from_iter((0..2500).map(|number| format!("n/{number:04}")));
    all.iter().for_each(|topic| publisher.post(Publish { retain: true, ..message(topic, 0, "x") }));
    for (topic, body) in [("large", &*large), ("n/gone", "x"), ("n/gone", "")] {
        publisher.publish_as(retained(topic, body));
    }
    assert_eq!(publisher.offer(retained("larger", &"x".repeat((16 << 20) + 1))), "DISCONNECT 149");
    for restart in [Process::crash_and_restart, Process::restart] {
        restart(&mut broker);
        assert_eq!(topics(broker.mqtt(), "n/+"), all);
        assert!(found(broker.mqtt(), clean("c"), "large")[0].payload == large);
    }
}

#[test]
fn publish_past_the_limit_reaches_nobody_and_a_deleted_virtual_host_makes_room() {
    let broker = Broker::with_all_protocols(&[("max_retained_size", "4KiB")]);
    let (api, body) = (broker.api(), "x".repeat(2500));
    api.admit_ann("v", [".*"; 3]);
    Mqtt::open(broker.mqtt(), as_ann(clean("p"))).publish_as(retained("t", &body));
    let mut client = subscriber(broker.mqtt(), clean("c"), "t", 1);
    assert_eq!(Mqtt::open(broker.mqtt(), clean("p")).offer(retained("t", &body)), "DISCONNECT 151");
    client.publish("t", 1, "marker");
    assert_eq!(client.take(1), ["t marker q1"]);
    api.delete("vhosts/v");
    api.admit_ann("v", [".*"; 3]);
    assert_eq!(found(broker.mqtt(), as_ann(clean("c")), "#").len(), 0);
    client.publish_as(retained("t", &body));
}
