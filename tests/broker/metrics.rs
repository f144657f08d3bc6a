//! What Prometheus scrapes.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Index;

use serde_json::json;
use ureq::Agent;

use crate::support::{Broker, PATIENCE, Process, persistent, table, wait_until};

fn agent() -> Agent {
    Agent::config_builder().proxy(None).timeout_global(Some(PATIENCE)).build().into()
}

/// The value on each line, by its name and labels.
#[derive(Debug)]
pub struct Scrape(BTreeMap<String, f64>);

impl Scrape {
    /// Checks what Prometheus would: each metric is announced once, before its lines, and no line repeats.
    pub fn of(url: &str) -> Self {
        let (head, mut body) = agent().get(url).call().unwrap().into_parts();
        assert!(head.headers["content-type"].to_str().unwrap().starts_with("text/plain; version=0.0.4"));
        let text = body.read_to_string().unwrap();
        let (mut values, mut announced, mut current) = (BTreeMap::new(), BTreeSet::new(), "?");
        for line in text.lines().filter(|line| !line.starts_with("# HELP ")) {
            let (series, value) = line.rsplit_once(' ').unwrap();
            if let Some(name) = series.strip_prefix("# TYPE ") {
                assert!(announced.insert(name), "{line}");
                current = name;
            } else {
                assert!(series.starts_with(current), "{line}");
                assert!(values.insert(series.to_owned(), value.parse().unwrap()).is_none(), "{line}");
            }
        }
        Self(values)
    }

    pub fn names(&self) -> BTreeSet<&str> {
        self.0.keys().map(|series| series.split('{').next().unwrap()).collect()
    }

    /// Over all labels.
    pub fn sum(&self, name: &str) -> f64 {
        assert!(self.names().contains(name), "{name} is not in {self:?}");
        self.0
            .iter()
            .filter(|(series, _)| series.split('{').next() == Some(name))
            .map(|(_, value)| value)
            .sum()
    }
}

impl Index<&str> for Scrape {
    type Output = f64;

    fn index(&self, series: &str) -> &f64 {
        self.0.get(series).unwrap_or_else(|| panic!("{series} is not in {self:?}"))
    }
}

/// A broker, and the URL of its metrics that need no login.
fn start() -> (Process, String) {
    let broker = Process::start_with(&["--metrics", "127.0.0.1:0"]);
    let before = "listening for metrics on ";
    broker.wait_for_log(before);
    let log = broker.log();
    let address = log.split(before).nth(1).unwrap().split_whitespace().next().unwrap();
    (broker, format!("http://{address}/metrics"))
}

#[test]
fn totals_say_what_clients_have_done_and_outlast_their_objects() {
    let (broker, url) = start();
    let client = broker.connect();
    client.declare_with("short", table! {"x-max-length": 1});
    client.declare("jobs");
    client.bind("amq.fanout", "short", "");
    client.bind("amq.fanout", "jobs", "");
    ["a", "bb", "ccc", "dddd"].into_iter().for_each(|body| client.publish("amq.fanout", "", body));
    client.publish("", "nowhere", "lost");
    client.ack(&client.get("jobs"));
    client.get("jobs");

    let scrape = Scrape::of(&url);
    for (name, value) in [
        ("rabbitmq_connections", 1),
        ("rabbitmq_queues", 2),
        ("rabbitmq_queue_messages_ready", 3),
        ("rabbitmq_queue_messages_unacked", 1),
        ("rabbitmq_queue_messages", 4),
        ("rabbitmq_queue_messages_ready_bytes", 11),
        ("rabbitmq_channel_messages_unacked", 1),
        ("rabbitmq_global_publishers", 1),
        ("rabbitmq_global_messages_received_total", 5),
        ("rabbitmq_global_messages_routed_total", 8),
        ("rabbitmq_global_messages_delivered_total", 2),
        ("rabbitmq_global_messages_acknowledged_total", 1),
        ("rabbitmq_global_messages_unroutable_dropped_total", 1),
        ("rabbitmq_global_messages_dead_lettered_maxlen_total", 3),
        ("rabbitmq_alarms_free_disk_space_watermark", 0),
        ("rabbitmq_disk_space_available_limit_bytes", 256 << 20),
        ("rabbitmq_identity_info", 1),
    ] {
        assert_eq!(scrape.sum(name), f64::from(value), "{name}");
    }
    let memory = scrape["rabbitmq_process_resident_memory_bytes"];
    assert!(memory > 1e5 && memory < scrape["rabbitmq_resident_memory_limit_bytes"]);
    assert!(scrape["rabbitmq_process_open_fds"] > 5.0);

    client.delete("jobs");
    client.disconnect();
    let scrape = Scrape::of(&url);
    assert_eq!(scrape["rabbitmq_queues_deleted_total"], 1.0);
    assert_eq!(scrape["rabbitmq_queue_messages_acked_total"], 1.0);
    assert_eq!(scrape["rabbitmq_channel_messages_published_total"], 5.0);
}

#[test]
fn refused_publish_is_not_counted_as_confirmed() {
    let (broker, url) = start();
    let client = broker.connect();
    client.declare_with("q", table! { "x-max-length": 1, "x-overflow": "reject-publish" });
    assert_eq!(["a", "b", "c"].map(|body| client.offer("q", body)), [true, false, false]);
    let scrape = Scrape::of(&url);
    assert_eq!(scrape.sum("rabbitmq_global_messages_received_total"), 3.0);
    assert_eq!(scrape.sum("rabbitmq_global_messages_confirmed_total"), 1.0);
}

#[test]
fn jobs_are_counted_by_state() {
    let (broker, url) = start();
    let client = broker.connect();
    let hour = 3_600_000;
    client.declare_with("q", table! { "x-delayed-retry-min": hour, "x-deduplication-window": hour });
    for id in ["a", "b"] {
        let later = persistent().with_headers(table! { "x-deliver-after": hour });
        client.send_with("q", id, later.with_message_id(id.into()));
    }
    client.send("q", ["retrying"]);
    client.requeue(&client.get("q"));
    assert_eq!(broker.api().post("queues/%2F/q/pause", json!({})).status, 204);

    let gauges = || {
        let scrape = Scrape::of(&url);
        ["messages_scheduled", "messages_retrying", "deduplication_ids", "paused"]
            .map(|name| scrape[&format!("hutchmq_queue_{name}")])
    };
    wait_until("the message is retrying", || gauges() == [2.0, 1.0, 2.0, 1.0]);
    assert_eq!(Scrape::of(&url)["rabbitmq_queue_messages"], 3.0);
}

#[test]
fn streams_have_lines_for_each_partition_and_group_and_sums_without_offsets() {
    let (broker, url) = start();
    let client = broker.connect();
    client.declare_with("log", table! { "x-queue-type": "stream", "x-partitions": 2 });
    for partition in [0, 1, 1, 1] {
        client.send_with(
            "log",
            "event",
            persistent().with_headers(table! { "x-stream-partition": partition }),
        );
    }
    client.prefetch(1);
    let arguments =
        table! { "x-consumer-group": "a\"b", "x-stream-offset": "first", "x-stream-partition": 1 };
    let mut member = client.consume_with("log", arguments);
    client.ack(&member.receive());
    member.receive();

    let stream = r#"vhost="/",stream="log""#;
    let group = format!(r#"{stream},group="a\"b""#);
    let scrape = Scrape::of(&format!("{url}/per-object"));
    for (name, labels, expected) in [
        ("stream_first_offset", stream, [0.0, 0.0]),
        ("stream_next_offset", stream, [1.0, 3.0]),
        ("stream_messages", stream, [1.0, 3.0]),
        ("stream_group_offset", &group, [0.0, 1.0]),
        ("stream_group_lag", &group, [1.0, 2.0]),
        ("stream_group_messages_unacked", &group, [0.0, 1.0]),
    ] {
        let line = |partition| scrape[&format!("hutchmq_{name}{{{labels},partition=\"{partition}\"}}")];
        assert_eq!([0, 1].map(line), expected, "{name}");
    }
    assert_eq!(scrape[&format!("hutchmq_stream_group_members{{{group}}}")], 1.0);

    let sums = Scrape::of(&url);
    let names = [
        "stream_messages",
        "stream_bytes",
        "stream_group_members",
        "stream_group_lag",
        "stream_group_messages_unacked",
    ];
    let bytes = broker.api().get("streams/%2F/log").json["bytes"].as_f64().unwrap();
    assert_eq!(names.map(|name| sums[&format!("hutchmq_{name}")]), [4.0, bytes, 1.0, 3.0, 1.0]);
    assert!(!sums.names().iter().any(|name| name.ends_with("_offset")));

    let groups = Scrape::of(&format!("{url}/detailed?family=stream_group_metrics"));
    assert_eq!(groups.sum("hutchmq_detailed_stream_group_lag"), 3.0);
    assert!(!groups.names().contains("hutchmq_detailed_stream_messages"));
}

#[test]
fn each_object_has_its_lines_whatever_its_name() {
    let (broker, url) = start();
    let client = broker.connect();
    let name = r#"é"} 9\"#;
    client.declare(name);
    client.declare("empty");
    client.send(name, ["a", "b"]);

    let (odd, empty) = (r#"{vhost="/",queue="é\"} 9\\"}"#, r#"{vhost="/",queue="empty"}"#);
    let scrape = || Scrape::of(&format!("{url}/per-object"));
    let age = |labels| scrape()[&format!("hutchmq_queue_oldest_message_age_seconds{labels}")];
    assert_eq!(scrape()[&format!("rabbitmq_queue_messages_ready{odd}")], 2.0);
    assert_eq!(scrape()[&format!("rabbitmq_queue_messages_published_total{empty}")], 0.0);
    assert_eq!(scrape()[r#"rabbitmq_exchange_messages_published_total{vhost="/",exchange=""}"#], 2.0);
    assert_eq!(scrape().sum("rabbitmq_channel_messages_confirmed_total"), 2.0);
    wait_until("the message has aged", || age(odd) > 0.05);
    assert_eq!(age(empty), 0.0);
    assert!(Scrape::of(&url)["hutchmq_queue_oldest_message_age_seconds"] > 0.05);
}

#[test]
fn detailed_has_the_families_and_vhosts_that_are_asked_for() {
    let (broker, url) = start();
    let vhosts = ["a", "b", "c"].map(|name| json!({"name": name}));
    let queue = |number: usize| json!({"vhost": vhosts[number % 3]["name"], "name": number.to_string()});
    let queues: Vec<_> = (0..3300).map(queue).collect();
    assert_eq!(broker.api().post("definitions", json!({"vhosts": vhosts, "queues": queues})).status, 204);

    let query = "family=queue_consumer_count&family=unknown&vhost=a&vhost=c";
    let scrape = Scrape::of(&format!("{url}/detailed?{query}"));
    let (build, identity) = ("rabbitmq_build_info", "rabbitmq_identity_info");
    let names = [build, "rabbitmq_detailed_queue_consumers", "rabbitmq_detailed_queue_info", identity];
    assert_eq!(scrape.names(), names.into());
    assert_eq!(scrape.sum("rabbitmq_detailed_queue_info"), 2200.0);
    assert!(!scrape.0.keys().any(|series| series.contains(r#"vhost="b""#)));
    assert_eq!(Scrape::of(&format!("{url}/detailed")).names(), [build, identity].into());
    assert_eq!(Scrape::of(&url)["rabbitmq_queues"], 3300.0);
}

#[test]
fn scrapers_that_do_not_read_hold_only_eight_large_scrapes() {
    let (broker, url) = start();
    // The text is far more than a socket's buffers take.
    let queue = |number| json!({"vhost": "/", "name": format!("{number:0255}")});
    let queues: Vec<_> = (0..4000).map(queue).collect();
    assert_eq!(broker.api().post("definitions", json!({"queues": queues})).status, 204);

    let scrape = || agent().get(format!("{url}/per-object")).call();
    let unread: Vec<_> = (0..8).map(|_| scrape().unwrap()).collect();
    assert!(matches!(scrape(), Err(ureq::Error::StatusCode(503))));
    assert_eq!(Scrape::of(&url)["rabbitmq_queues"], 4000.0);
    drop(unread);
    wait_until("there is room again", || scrape().is_ok());
}

#[test]
fn each_confirm_that_waits_for_the_disk_is_in_both_histograms() {
    let (broker, url) = start();
    let client = broker.connect();
    client.declare("jobs");
    let before = Scrape::of(&url);
    (0..5).for_each(|number| client.send("jobs", [number]));

    let after = Scrape::of(&url);
    let more = |series: &str| after[series] - before[series];
    for name in ["hutchmq_sync_duration_seconds", "hutchmq_confirm_duration_seconds"] {
        assert!(more(&format!("{name}_count")) >= 5.0, "{name}");
        assert_eq!(after[&format!("{name}_bucket{{le=\"+Inf\"}}")], after[&format!("{name}_count")]);
    }
    assert!(more("hutchmq_confirm_duration_seconds_sum") > 0.0);
}

#[test]
fn at_the_http_address_a_scrape_needs_a_login() {
    let broker = Broker::start();
    let scrape = Scrape::of(&format!("http://guest:guest@{}/metrics", broker.http));
    assert_eq!(scrape["rabbitmq_queues"], 0.0);
    let anonymous = agent().get(format!("{}/metrics", broker.http_url())).call();
    assert!(matches!(anonymous, Err(ureq::Error::StatusCode(401))), "{anonymous:?}");
}
