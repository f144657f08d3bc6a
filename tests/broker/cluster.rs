//! Clusters of real processes, as their clients and operators see them.

use std::fs;
use std::io::Write;
use std::path::Path;

use serde_json::{Value, json};

use crate::cli::run::{Cli, cli, offline, rows, terminal};
use crate::metrics::Scrape;
use crate::streams;
use crate::support::methods::*;
use crate::support::{
    BODY, Broker, Cluster, Endpoints, PERSISTENT_ONLY, Process, Raw, assert_bad_request, assert_fields,
    frame, header_frame, headers, method_frame, numbered, password_hash, persistent, table, wait_for,
};

const ALL: &[u16] = &[1, 2, 3];
const HOUR: u64 = 3_600_000;

#[track_caller]
fn status(node: &Endpoints) -> Value {
    node.api().get("cluster").json
}

/// One field of each object.
fn each(objects: &Value, field: &str) -> Value {
    objects.as_array().unwrap().iter().map(|object| object[field].clone()).collect()
}

#[track_caller]
fn fill(node: &Endpoints, count: u32) {
    let client = node.connect();
    client.declare("jobs");
    client.send("jobs", 0..count);
    client.disconnect();
}

/// The bodies in a queue, which a change of leader may have marked as redelivered.
#[track_caller]
fn drain(node: &Endpoints, queue: &str) -> Vec<String> {
    node.connect().drain(queue).iter().map(|label| label.trim_end_matches(" again").to_owned()).collect()
}

#[track_caller]
fn lead(cluster: &Cluster, id: u16) {
    if status(&cluster[id])["leader"] != id {
        let said = cli(&cluster[id], &format!("cluster transfer-leader {id}")).succeeds();
        assert_eq!(said, format!("node {id} leads\n"));
    }
}

fn add(cluster: &Cluster, id: u16, flags: &str) -> Cli {
    cli(&cluster[1], &format!("cluster add {id} {} {flags}", cluster.address(id)))
}

#[test]
fn any_node_serves_and_the_leader_sees_each_clients_own_address() {
    let mut cluster = Cluster::plan();
    cluster.host = "localhost";
    let cluster = cluster.form(ALL, &[]);
    let (leader, followers) = cluster.settle(ALL);
    cluster[leader].connect().declare("jobs");
    ALL.iter().for_each(|id| cluster[*id].connect().send("jobs", [id]));
    assert_eq!(cluster[followers[0]].connect().consume("jobs").take(3), ["1", "2", "3"]);

    for &id in ALL {
        let client = Raw::dial_from([127, 0, 0, 2].into(), cluster[id].amqp).tuned(131_072, 0);
        let connections = cluster[id].api().get("connections").json;
        let name = format!("{} -> {}", client.local_address(), cluster[id].amqp);
        let found = connections.as_array().unwrap().iter().find(|connection| connection["name"] == name);
        let peer = json!({ "peer_host": "127.0.0.2", "peer_port": client.local_address().port() });
        assert_fields(found.unwrap_or_else(|| panic!("{name} is not in {connections}")), peer);
    }
}

#[test]
fn api_commands_and_metrics_show_the_nodes_and_the_loss_of_one() {
    let mut cluster = Cluster::plan().form(ALL, &["--metrics", "127.0.0.1:0"]);
    let (leader, followers) = cluster.settle(ALL);
    let (kept, lost) = (followers[0], followers[1]);
    let check = |node: &Process| node.api().get("health/checks/node-is-quorum-critical");
    let scrape =
        |node: &Process, path| Scrape::of(&format!("http://{}/metrics{path}", node.address("metrics")));
    assert_eq!([1, 2, 3].map(|id| check(&cluster[id]).status), [200; 3]);

    cluster[lost].kill();
    fill(&cluster[kept], 1);
    wait_for(json!([1, 2, 3].map(|id| id != lost)), || each(&status(&cluster[kept])["nodes"], "reachable"));
    for id in [leader, kept] {
        let verdict = check(&cluster[id]);
        assert_eq!((verdict.status, &verdict.json["node"]), (503, &json!(id)));
    }

    let api = cluster[kept].api();
    let nodes = api.get("nodes").json;
    assert_eq!(each(&nodes, "id"), json!([leader, kept, lost]));
    assert_eq!(each(&nodes, "running"), json!([true, true, false]));
    assert_eq!(nodes[0]["name"], api.get("overview").json["node"]);
    assert_eq!(api.get(&format!("nodes/hutchmq-{lost}@127.0.0.1")).json, nodes[2]);

    let shown = rows(&cli(&cluster[kept], "cluster status").succeeds()).join("\n");
    for row in [
        format!("Leader {leader}\n"),
        format!("{leader} {} leader yes 0", cluster.address(leader)),
        format!("{lost} {} follower no ", cluster.address(lost)),
    ] {
        assert!(shown.contains(&row), "{row} is not in {shown}");
    }
    let shown = cli(&cluster[kept], "status").succeeds();
    for words in [format!("{leader} leader"), format!("{lost} follower (unreachable)"), "Free disk".into()] {
        assert!(shown.contains(&words), "{words} is not in {shown}");
    }

    let (of_leader, of_follower) = (scrape(&cluster[leader], ""), scrape(&cluster[kept], ""));
    let term = status(&cluster[leader])["term"].as_f64().unwrap();
    for (metrics, role) in [(&of_leader, "leader"), (&of_follower, "follower")] {
        assert_eq!(metrics[&format!("hutchmq_cluster_role{{role=\"{role}\"}}")], 1.0);
        assert_eq!((metrics.sum("hutchmq_cluster_role"), metrics["hutchmq_cluster_term"]), (1.0, term));
        assert!(metrics["hutchmq_cluster_committed_index"] > 0.0);
    }
    let labels = format!("{{node_id=\"{lost}\",role=\"follower\"}}");
    assert_eq!(of_leader[&format!("hutchmq_cluster_node_reachable{labels}")], 0.0);
    assert!(of_leader[&format!("hutchmq_cluster_node_lag_entries{labels}")] > 0.0);
    assert_eq!(of_leader["rabbitmq_queue_messages"], 1.0);
    let own =
        ["committed_index", "has_leader", "info", "role", "term"].map(|end| format!("hutchmq_cluster_{end}"));
    assert_eq!(Vec::from_iter(of_follower.names()), own);
    assert_eq!(
        scrape(&cluster[kept], "/detailed?family=cluster_metrics")["hutchmq_detailed_cluster_term"],
        term
    );
}

#[test]
fn all_that_was_confirmed_survives_the_death_of_the_leader() {
    let mut cluster = Cluster::of_three();
    let (leader, followers) = cluster.settle(ALL);
    let node = &cluster[followers[0]];
    let definitions = json!({
        "users": [{ "name": "ann", "password_hash": password_hash("secret"), "tags": ["monitoring"] }],
        "vhosts": [{ "name": "shop" }],
        "permissions": [{ "user": "ann", "vhost": "shop", "configure": "", "write": ".*", "read": ".*" }],
        "policies": [{ "vhost": "shop", "name": "short", "pattern": ".*", "definition": { "max-length": 9 } }],
    });
    assert_eq!(node.api().post("definitions", definitions).status, 204);

    let client = streams::set_up(node, table! {});
    client.send("log", 0..4);
    let mut member = streams::join(&client, "billing");
    (0..2).for_each(|_| client.ack(&member.receive()));
    wait_for(json!(2), || node.api().get("groups/%2F/log/billing").json["partitions"][0]["offset"].take());

    let with_id = || persistent().with_message_id("7".into());
    client.declare_with("once", table! { "x-deduplication-window": HOUR });
    client.send_with("once", "first", with_id());
    client.declare("later");
    client.send_with("later", "not yet", persistent().with_headers(table! { "x-deliver-after": HOUR }));
    client.declare_exchange("orders", "topic");
    client.declare("jobs");
    client.bind("orders", "jobs", "order.#");
    client.send("jobs", 0..100);
    client.ack(&client.get("jobs"));
    client.get("jobs");
    // Its confirm covers the acks before it, too.
    client.send("jobs", [100]);
    let (before, mut bystander) = (node.api().get("definitions").json, node.raw());

    cluster[leader].kill();
    bystander.read_to_end();
    cluster.settle(&followers);
    let node = &cluster[followers[1]];
    assert_eq!(node.api().get("definitions").json, before);
    let mut api = node.api();
    api.login = Some("ann:secret");
    assert_eq!(api.get("whoami").status, 200);
    assert_eq!(node.api().get("queues/%2F/later").json["messages_scheduled"], 1);

    let client = streams::reader(node);
    assert_eq!(streams::position(&streams::join(&client, "billing").receive()), (0, 2));
    client.send_with("once", "duplicate", with_id());
    assert_eq!(drain(node, "once"), ["first"]);
    let unacked = client.get("jobs");
    assert_eq!((&*unacked.data, unacked.redelivered), (&b"1"[..], true));
    client.ack(&unacked);
    client.publish("orders", "order.paid", "101");

    // The dead node comes back as a follower, and catches up.
    let term = status(node)["term"].take();
    cluster[leader].start_again();
    cluster.settle(ALL);
    assert_eq!(status(&cluster[leader])["term"], term);
    lead(&cluster, leader);
    assert_eq!(drain(&cluster[leader], "jobs"), numbered(2..102));
}

#[test]
fn planned_change_of_leader_closes_clients_and_is_no_failed_delivery() {
    let cluster = Cluster::of_three();
    let client = cluster[1].connect();
    client.declare_with_dead_letters("jobs", table! { "x-queue-type": "quorum", "x-delivery-limit": 1 });
    client.send("jobs", ["patient"]);

    // The message is held through the leader itself, and through a follower.
    for is_direct in [true, false, true, false] {
        let (leader, followers) = cluster.settle(ALL);
        let mut worker = cluster[if is_direct { leader } else { followers[0] }].raw();
        worker.hold("jobs");
        let outcome = cli(&cluster[1], "cluster transfer-leader").json();
        assert_eq!(outcome, json!({ "node": status(&cluster[1])["leader"], "result": "leads" }));
        assert_ne!(outcome["node"], leader);
        assert_eq!(worker.expect::<connection::Close>().reply_code, 320);
    }
    cluster.settle(ALL);
    let delivery = cluster[2].connect().get("jobs");
    assert!(delivery.redelivered);
    assert_eq!(headers(&delivery)["x-delivery-count"].as_u64().unwrap_or(0), 0);
}

#[test]
fn single_broker_grows_into_a_cluster_that_outlives_it() {
    // With so small a buffer, the messages are in runs as well as in the journal.
    let broker =
        Process::start_with(&["--write-buffer-size", "64KiB", "--checkpoint-interval-size", "64KiB"]);
    let bodies = Vec::from_iter((0..300).map(|number| format!("{number:01000}")));
    let client = streams::set_up(&broker, table! {});
    client.declare("jobs");
    ["jobs", "log"].iter().for_each(|queue| client.send(queue, &bodies));

    let mut cluster = Cluster::plan();
    cluster.adopt(1, broker);
    let client = cluster[1].connect();
    add(&cluster, 2, "").fails(&["start it first"]);
    cluster.start(2, &[1, 2], &[]);
    assert_eq!(add(&cluster, 2, "").succeeds(), "node 2 votes\n");
    assert_eq!(each(&status(&cluster[1])["nodes"], "role"), json!(["leader", "follower"]));
    cluster.start(3, ALL, &[]);
    assert_eq!(add(&cluster, 3, "--no-wait").json(), json!({ "node": 3, "result": "added" }));
    client.send("jobs", ["meanwhile"]);
    cluster.settle(ALL);

    cluster[1].kill();
    cluster.settle(&[2, 3]);
    assert_eq!(drain(&cluster[3], "jobs"), [&bodies[..], &["meanwhile".into()]].concat());
    assert_eq!(streams::from_first(&streams::reader(&cluster[2])).take(bodies.len()), bodies);
}

#[test]
fn removed_node_serves_nobody_and_no_longer_counts() {
    let mut cluster = Cluster::of_three();
    lead(&cluster, 1);
    cluster.settle(ALL);
    fill(&cluster[3], 3);
    assert_eq!(cli(&cluster[2], "cluster remove 3").succeeds(), "node 3 removed\n");
    assert_eq!(each(&status(&cluster[2])["nodes"], "id"), json!([1, 2]));
    cluster.refusal(3);

    let api = cluster[2].api();
    assert_eq!(api.delete("cluster/nodes/3").status, 404);
    cli(&cluster[2], "cluster remove 3").fails(&["3", "hutchmq cluster status"]);
    cli(&cluster[2], "cluster transfer-leader 3").fails(&["3", "hutchmq cluster status"]);
    assert_bad_request(api.delete("cluster/nodes/65536"), "a node's id is a whole number up to 65535");
    assert_bad_request(api.put("cluster/nodes/3", json!({})), "'address' is missing");
    assert_eq!(api.put("cluster/nodes/3", json!({ "address": "no port" })).status, 400);
    assert_bad_request(api.post("cluster/transfer-leader", json!({ "id": 2 })), "'id' is not a known field");
    assert_bad_request(api.post("cluster/transfer-leader", json!({ "to": -1 })), "'to' is out of range");

    cli(&cluster[1], "cluster remove 2").succeeds();
    [2, 3].into_iter().for_each(|id| cluster[id].kill());
    cluster[1].connect().send("jobs", [3]);
    cli(&cluster[1], "cluster remove 1").fails(&[]);
    assert_eq!(drain(&cluster[1], "jobs"), numbered(0..4));
}

#[test]
fn emptied_node_rejoins_under_its_old_id() {
    let mut cluster = Cluster::of_three();
    let (leader, followers) = cluster.settle(ALL);
    fill(&cluster[leader], 50);
    for id in [followers[0], leader] {
        cluster.start(id, ALL, &[]);
        cluster.settle(ALL);
    }
    // Only nodes that were emptied are left.
    cluster[followers[1]].kill();
    cluster.settle(&[followers[0], leader]);
    assert_eq!(drain(&cluster[leader], "jobs"), numbered(0..50));
}

#[test]
fn folder_of_a_node_that_has_joined_nothing_is_still_free() {
    let mut cluster = Cluster::plan();
    cluster.start(2, ALL, &[]);
    cluster[2].wait_for_log("waiting for node 1");
    cluster[2].restart_with(&[]);
    fill(&cluster[2], 2);
    assert_eq!(drain(&cluster[2], "jobs"), numbered(0..2));
}

#[test]
fn fault_in_the_first_definitions_stops_the_node() {
    let (mut cluster, file) = (Cluster::plan(), tempfile::NamedTempFile::new().unwrap());
    fs::write(&file, r#"{"queues": [{"name": "jobs", "vhost": "nowhere"}]}"#).unwrap();
    cluster.start(1, &[1], &["--definitions", file.path().to_str().unwrap()]);
    assert_eq!(cluster[1].wait().code(), Some(1));
    cluster[1].wait_for_log("cannot import the definitions");
}

/// Whether any file in a folder has this text in it.
fn holds(path: &Path, text: &str) -> bool {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().any(|entry| holds(&entry.path(), text)),
        Err(_) => memchr::memmem::find(&fs::read(path).unwrap_or_default(), text.as_bytes()).is_some(),
    }
}

#[test]
fn node_with_the_wrong_secret_or_of_another_cluster_gets_nothing() {
    let mut cluster = Cluster::plan();
    for (id, body) in [(1, "confidential"), (2, "foreign")] {
        cluster.adopt(id, Process::start());
        cluster[id].connect().declare("jobs");
        cluster[id].connect().send("jobs", [body]);
    }
    cluster.set_secret("the secret of other nodes");
    cluster.start(3, &[1, 3], &[]);

    add(&cluster, 2, "").fails(&["belongs to another cluster"]);
    add(&cluster, 3, "").fails(&["another cluster secret"]);
    assert_eq!(each(&status(&cluster[1])["nodes"], "id"), json!([1]));
    assert_eq!(cluster[3].api().get("queues").status, 503);
    assert_eq!([1, 2, 3].map(|id| holds(cluster[id].data_dir(), "confidential")), [true, false, false]);
    assert_eq!([1, 2].map(|id| drain(&cluster[id], "jobs")), [["confidential"], ["foreign"]]);
}

#[test]
fn minority_confirms_nothing_and_closes_its_clients() {
    let mut cluster = Cluster::of_three();
    fill(&cluster[1], 3);
    for is_leader in [true, false] {
        let (leader, followers) = cluster.settle(ALL);
        let left = if is_leader { leader } else { followers[0] };
        let others = Vec::from_iter(ALL.iter().copied().filter(|id| *id != left));
        let mut publisher = cluster[left].raw();
        publisher.call::<confirm::SelectOk>(confirm::Select::default());

        others.iter().for_each(|id| cluster[*id].kill());
        let message =
            [method_frame(1, publish("", "jobs")), header_frame(1, 1, PERSISTENT_ONLY), frame(BODY, 1, b"?")];
        publisher.try_write(&message.concat());
        let (heard, ack) = (publisher.read_to_end(), [0, 60, 0, 80]);
        assert!(!heard.windows(ack.len()).any(|bytes| bytes == ack), "{heard:?}");
        let mut asking = cli(&cluster[left], "cluster status").start();
        assert_fields(&cluster.refusal(left), json!({ "status": "failed", "error": "service_unavailable" }));
        asking.fails(&[]);

        others.iter().for_each(|id| cluster[*id].start_again());
    }
    cluster.settle(ALL);
    // What was not confirmed may be there or not.
    let mut bodies = drain(&cluster[1], "jobs");
    bodies.retain(|body| body != "?");
    assert_eq!(bodies, numbered(0..3));
}

#[test]
fn survivor_with_the_most_is_detached_and_serves_alone() {
    let mut cluster = Cluster::of_three();
    let (leader, followers) = cluster.settle(ALL);
    let (behind, ahead) = (followers[0], followers[1]);
    let detach = |node: &Process, flags| {
        offline(&format!("cluster detach {flags} --data-dir {}", node.data_dir().display()))
    };
    detach(&cluster[ahead], "--yes").fails(&["in use"]);
    cluster[behind].kill();
    fill(&cluster[leader], 20);
    [ahead, leader].into_iter().for_each(|id| cluster[id].kill());

    let [less, more] = [behind, ahead].map(|id| detach(&cluster[id], "--dry-run").json());
    assert!(
        ["term", "index"].map(|key| less[key].as_u64()) < ["term", "index"].map(|key| more[key].as_u64())
    );
    detach(&cluster[ahead], "").fails(&["--yes"]);
    for (answer, status) in [("", 1), ("y", 0)] {
        assert_eq!(detach(&cluster[ahead], "--dry-run").json(), more);
        let (mut screen, terminal) = terminal();
        let mut asking = detach(&cluster[ahead], "").stdin(terminal.try_clone().unwrap());
        asking.command.stderr(terminal);
        writeln!(screen, "{answer}").unwrap();
        assert_eq!(asking.start().ends(), Some(status));
    }

    cluster[ahead].start_again_with(&[]);
    cluster[ahead].connect().send("jobs", [20]);
    assert_eq!(drain(&cluster[ahead], "jobs"), numbered(0..21));
    assert_eq!(cluster[ahead].api().get("cluster").status, 400);
}

#[test]
fn single_broker_says_that_it_is_not_in_a_cluster() {
    let broker = Broker::start();
    for line in ["status", "add 2 127.0.0.1:1", "remove 2", "transfer-leader"] {
        cli(&broker, &format!("cluster {line}")).fails(&["not in a cluster", "--peers"]);
    }
    assert!(!cli(&broker, "status").succeeds().contains("Nodes"));
    assert_eq!(broker.api().get("overview").json.get("cluster"), None);
}
