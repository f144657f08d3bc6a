//! Streams and their consumer groups.

use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};

use super::{assert_bad_request, assert_fields, column};
use crate::support::methods::{ack, basic, consume};
use crate::support::{Api, Broker, Client, Raw, Reply, persistent, table, wait_for, wait_until};

const LOG: &str = "queue 'log' in vhost '/'";

fn declare(api: &Api, name: &str, partitions: usize) -> Reply {
    let arguments = json!({ "x-queue-type": "stream", "x-partitions": partitions });
    api.put(&format!("queues/%2F/{name}"), json!({ "durable": true, "arguments": arguments }))
}

fn append(client: &Client, stream: &str, partition: usize, count: usize) {
    let properties = persistent().with_headers(table! { "x-stream-partition": partition });
    (0..count).for_each(|_| client.send_with(stream, "event", properties.clone()));
}

/// A broker with the stream `log`, whose partitions have so many messages.
fn with_log(counts: &[usize]) -> (Broker, Api) {
    let broker = Broker::start();
    let (api, client) = (broker.api(), broker.connect());
    assert_eq!(declare(&api, "log", counts.len()).status, 201);
    counts.iter().enumerate().for_each(|(partition, count)| append(&client, "log", partition, *count));
    (broker, api)
}

/// A member of the group `billing` that takes two messages at a time.
fn join(broker: &Broker, tag: &str) -> Raw {
    let mut member = broker.raw();
    member.call::<basic::QosOk>(basic::Qos { prefetch_count: 2, global: false });
    let arguments = table! { "x-consumer-group": "billing", "x-stream-offset": "first" };
    member.call::<basic::ConsumeOk>(basic::Consume { arguments, ..consume("log", tag) });
    member
}

fn reset(api: &Api, body: Value) -> Reply {
    api.post("groups/%2F/log/billing/reset", body)
}

/// One field of each of the partitions of a stream or a group.
fn per_partition(api: &Api, path: &str, field: &str) -> Value {
    let object = api.get(path).json;
    object["partitions"].as_array().unwrap().iter().map(|partition| partition[field].clone()).collect()
}

fn offsets(api: &Api) -> Value {
    per_partition(api, "groups/%2F/log/billing", "offset")
}

#[test]
fn stream_shows_the_offsets_and_size_of_each_partition() {
    let (_broker, api) = with_log(&[3, 0]);
    let stream = api.get("streams/%2F/log").json;
    let full = &stream["partitions"][0];
    let totals = json!({ "name": "log", "vhost": "/", "consumers": 0, "messages": 3, "bytes": full["bytes"], "groups": [] });
    assert_fields(&stream, totals);
    assert_fields(full, json!({ "partition": 0, "first_offset": 0, "next_offset": 3, "messages": 3 }));
    assert!(full["bytes"].as_u64().unwrap() > 3 * "event".len() as u64);
    let [oldest, newest] = ["oldest", "newest"].map(|end| full[end].as_u64().unwrap());
    let now = UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    assert!(oldest <= newest && now.abs_diff(oldest) < 3_600_000, "{full}");
    let empty = json!({
        "partition": 1, "first_offset": 0, "next_offset": 0, "messages": 0, "bytes": 0, "segments": 0,
        "last_offset": null, "oldest": null, "newest": null, "copied_offset": 0,
    });
    assert_eq!(stream["partitions"][1], empty);
    assert_eq!([api.get("streams").json, api.get("streams/%2F").json], [json!([stream]), json!([stream])]);
}

#[test]
fn lists_of_streams_and_groups_are_whole_sorted_and_cut_as_asked() {
    let (broker, api) = with_log(&[2]);
    let client = broker.connect();
    client.declare("jobs");
    // Each of these fills one of the engine's pages.
    for name in ["a", "z"] {
        declare(&api, name, 1024);
        api.post(&format!("groups/%2F/{name}/audit/reset"), json!({ "to": "first" }));
    }
    append(&client, "z", 1023, 1);
    reset(&api, json!({ "to": "first" }));

    assert_eq!(column(api.get("streams?columns=name"), "name"), ["a", "log", "z"]);
    let top = api.get("streams?page=1&page_size=2&sort=messages&sort_reverse=true&columns=name").json;
    assert_fields(&top, json!({ "total_count": 3, "items": [{ "name": "log" }, { "name": "z" }] }));
    let by_lag = api.get("groups/%2F?sort=lag&columns=stream,lag").json;
    let lags = [("a", 0), ("z", 1), ("log", 2)].map(|(stream, lag)| json!({ "stream": stream, "lag": lag }));
    assert_eq!(by_lag, json!(lags));
    assert_eq!(column(api.get("groups?name=AUD&columns=stream"), "stream"), ["a", "z"]);
    assert_eq!(column(api.get("groups/%2F/log"), "name"), ["billing"]);
    let nested = api.get("streams/%2F/log?columns=partitions.next_offset,groups.partitions.lag").json;
    let expected =
        json!({ "partitions": [{ "next_offset": 2 }], "groups": [{ "partitions": [{ "lag": 2 }] }] });
    assert_eq!(nested, expected);
}

#[test]
fn group_shows_its_members_their_partitions_and_its_lag() {
    let (broker, api) = with_log(&[3]);
    let (mut reader, spare) = (join(&broker, "reader"), join(&broker, "spare"));
    let (first, _) = reader.delivery();
    reader.send(ack(first.delivery_tag));
    let member = |client: &Raw, tag: &str, partitions: &[u16]| {
        let connection = format!("{} -> {}", client.local_address(), broker.amqp);
        json!({
            "consumer_tag": tag, "connection_name": connection, "channel": 1, "user": "guest",
            "partitions": partitions,
        })
    };
    let group = json!({
        "name": "billing", "stream": "log", "vhost": "/", "lag": 2, "unacked": 2,
        "members": [member(&reader, "reader", &[0]), member(&spare, "spare", &[])],
        "partitions": [
            { "partition": 0, "offset": 1, "next_offset": 3, "lag": 2, "unacked": 2, "consumer_tag": "reader", "moving_to": null },
        ],
    });
    wait_for(group.clone(), || api.get("groups/%2F/log/billing").json);
    assert_fields(&api.get("streams/%2F/log").json, json!({ "consumers": 2, "groups": [group] }));

    let in_use =
        format!("group 'billing' on {LOG} has members or unacked messages (stop its consumers first)");
    assert_bad_request(reset(&api, json!({ "to": "next" })), &in_use);
    assert_bad_request(api.delete("groups/%2F/log/billing"), &in_use);

    drop((reader, spare));
    let left = json!({ "partition": 0, "offset": 1, "next_offset": 3, "lag": 2, "unacked": 0, "consumer_tag": null, "moving_to": null });
    wait_for(json!([left]), || api.get("groups/%2F/log/billing").json["partitions"].take());
    assert_eq!(api.delete("groups/%2F/log/billing").status, 204);
    assert_eq!(api.get("groups").json, json!([]));
}

#[test]
fn reset_makes_a_group_or_moves_it_and_its_next_member_starts_there() {
    let (broker, api) = with_log(&[4, 2]);
    assert_eq!(reset(&api, json!({ "to": "next", "partition": 1 })).status, 201);
    assert_eq!(offsets(&api), json!([0, 2]));
    for (body, expected) in [
        (json!({ "to": "next" }), [4, 2]),
        (json!({ "to": "first" }), [0, 0]),
        (json!({ "to": "last" }), [3, 1]),
        (json!({ "to": "1h" }), [0, 0]),
        (json!({ "to": u64::MAX }), [4, 2]),
        (json!({ "to": "1" }), [1, 1]),
        (json!({ "to": "2000-01-01T00:00:00Z" }), [0, 0]),
        (json!({ "to": "9999-01-01T00:00:00Z" }), [4, 2]),
        (json!({ "to": 3, "partition": 0 }), [3, 2]),
    ] {
        assert_eq!(reset(&api, body.clone()).status, 204, "{body}");
        assert_eq!(offsets(&api), json!(expected), "{body}");
    }
    let mut member = join(&broker, "reader");
    let (delivery, _) = member.delivery();
    member.send(ack(delivery.delivery_tag));
    wait_for(json!([4, 2]), || offsets(&api));
}

#[test]
fn reset_to_a_time_finds_the_first_message_since_in_any_zone() {
    let (broker, api) = with_log(&[2]);
    let newest = || per_partition(&api, "streams/%2F/log", "newest")[0].as_u64().unwrap();
    let (client, between) = (broker.connect(), newest() + 1);
    let mut earlier = 1;
    wait_until("a message has arrived later", || {
        append(&client, "log", 0, 1);
        earlier += 1;
        newest() >= between
    });
    for (zone, minutes) in [("Z", 0), ("+05:30", 330), ("-08:00", -480)] {
        let local = UNIX_EPOCH + Duration::from_millis(between.strict_add_signed(minutes * 60_000));
        let time = humantime::format_rfc3339_millis(local).to_string().replace('Z', zone);
        reset(&api, json!({ "to": "first" }));
        assert_eq!(reset(&api, json!({ "to": time })).status, 204);
        assert_eq!(offsets(&api), json!([earlier]), "{time}");
    }
}

#[test]
fn bad_reset_says_why_and_makes_no_group() {
    let (_broker, api) = with_log(&[0, 0]);
    let expected = "'to' must be first, last, next, an offset, an interval such as 1h or 7D, or a time such as \
                    2031-05-17T09:30:00Z";
    let times = ["2031-05-17T09:30:00", "2031-05-17T09:30:00+24:00", "2031-05-17T09:30:00é0:00"];
    for to in json!([-1, 1.5, true, "", "soon", "1d", times[0], times[1], times[2]]).as_array().unwrap() {
        assert_bad_request(reset(&api, json!({ "to": to })), expected);
    }
    let no_such = format!("invalid x-stream-partition '2' for {LOG}: its partitions are 0 to 1");
    for (body, reason) in [
        (json!({}), "'to' is missing"),
        (json!({ "to": 0, "partitions": 1 }), "'partitions' is not a known field"),
        (json!({ "to": 0, "partition": null }), "'partition' is null (give it a value, or leave it out)"),
        (json!({ "to": 0, "partition": -1 }), "'partition' is out of range"),
        (json!({ "to": 0, "partition": 2 }), &no_such),
    ] {
        assert_bad_request(reset(&api, body), reason);
    }
    assert!(api.post("groups/%2F/log//reset", json!({ "to": 0 })).status >= 400);
    assert_eq!(api.get("groups").json, json!([]));
}

#[test]
fn what_is_missing_or_no_stream_is_404() {
    let (broker, api) = with_log(&[0]);
    broker.connect().declare("jobs");
    for path in [
        "streams/nowhere",
        "streams/%2F/missing",
        "streams/%2F/jobs",
        "groups/nowhere",
        "groups/%2F/jobs",
        "groups/%2F/log/missing",
    ] {
        assert_eq!(api.get(path).status, 404, "{path}");
    }
    assert_eq!(api.delete("groups/%2F/log/missing").status, 404);
    let refusal = api.post("groups/%2F/jobs/billing/reset", json!({ "to": 0 }));
    assert_eq!(refusal.status, 404);
    assert_eq!(refusal.json["reason"], "queue 'jobs' in vhost '/' is not a stream");
}

#[test]
fn stream_is_a_queue_that_grows_and_that_nothing_takes_messages_from() {
    let (_broker, api) = with_log(&[2]);
    let change = |count: usize| {
        api.request("PATCH", "queues/%2F/log", &json!({ "arguments": { "x-partitions": count } }).to_string())
    };
    assert_eq!([declare(&api, "log", 2).status, change(3).status], [204, 204]);
    assert_bad_request(change(2), &format!("{LOG} has 3 partitions, and their number can only grow"));

    let get = json!({ "count": 1, "ackmode": "ack_requeue_false", "encoding": "auto" });
    for (reply, operation) in [
        (api.post("queues/%2F/log/get", get), "basic.get"),
        (api.delete("queues/%2F/log/contents"), "queue.purge"),
        (api.post("queues/%2F/log/messages/peek", json!({})), "browsing"),
        (api.post("queues/%2F/log/messages/delete", json!({ "all": true })), "browsing"),
    ] {
        assert_bad_request(reply, &format!("{operation} not supported by stream queues {LOG}"));
    }
    assert_eq!(per_partition(&api, "streams/%2F/log", "messages"), json!([2, 0, 0]));
    let queue = api.get("queues").json[0].take();
    assert_fields(
        &queue,
        json!({ "type": "stream", "messages": 2, "messages_ready": 2, "leader": queue["node"] }),
    );

    reset(&api, json!({ "to": "first" }));
    assert_eq!(api.delete("queues/%2F/log").status, 204);
    assert_eq!([api.get("streams").json, api.get("groups").json], [json!([]), json!([])]);
}
