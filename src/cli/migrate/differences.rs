//! What will behave differently after the move, as far as it concerns this installation.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use crate::cli::api::items;
use crate::model::PRODUCT;

/// Listeners that need no counterpart here.
const FOR_OPERATORS: [&str; 5] = ["clustering", "http", "https", "http/prometheus", "https/prometheus"];

/// `overview` and `definitions` are the old broker's. The new one has the overview `ours`, and `users`.
pub fn list(overview: &Json, definitions: &Json, ours: &Json, users: &[Json]) -> Vec<String> {
    let mut found = vec![
        "the old broker's settings file is not copied: listeners, TLS, alarms and other ways to log in are set \
         on `hutchmq serve`"
            .to_owned(),
    ];
    let has_guest = |users: &[Json]| users.iter().any(|user| user["name"] == "guest");
    let whence = match (has_guest(items(&definitions["users"])), has_guest(users)) {
        (false, true) => Some("exists only here"),
        (true, false) => Some("comes along, and can log in from this machine or through a proxy on it"),
        _ => None,
    };
    found.extend(
        whence.map(|whence| format!("user 'guest' {whence} (`hutchmq user delete guest` removes it)")),
    );
    if overview["product_name"] != PRODUCT {
        found.extend(defaults(overview, definitions).map(str::to_owned));
    }
    if has_queue(definitions, "stream") {
        found.push(
            "a stream's messages arrive here when they are copied, and x-max-age and reading from a time count \
             from then"
                .to_owned(),
        );
    }
    let served = across(ours, "protocol");
    // Each port for MQTT or STOMP takes WebSocket too.
    let counterpart = |name: &str| match name.split_once("/web-") {
        Some(("https", protocol)) => format!("{protocol}/ssl"),
        Some((_, protocol)) => protocol.into(),
        None => name.into(),
    };
    let is_unserved = |name: &&str| !FOR_OPERATORS.contains(name) && !served.contains(&*counterpart(name));
    let unserved = Vec::from_iter(across(overview, "protocol").into_iter().filter(is_unserved));
    if !unserved.is_empty() {
        found.push(format!("the old broker also listens for {}, and this one does not", unserved.join(", ")));
    }
    if let nodes @ 2.. = across(overview, "node").len()
        && ours["cluster"].is_null()
    {
        found.push(format!("the old broker has {nodes} nodes, and this is one: no queue is replicated"));
    }
    found
}

fn across<'a>(overview: &'a Json, field: &str) -> BTreeSet<&'a str> {
    items(&overview["listeners"]).iter().filter_map(|listener| listener[field].as_str()).collect()
}

fn has_queue(definitions: &Json, kind: &str) -> bool {
    items(&definitions["queues"]).iter().any(|queue| queue["arguments"]["x-queue-type"] == kind)
}

fn defaults(overview: &Json, definitions: &Json) -> impl Iterator<Item = &'static str> {
    let is_version_3 = overview["rabbitmq_version"].as_str().is_some_and(|version| version.starts_with("3."));
    let hashes =
        items(&definitions["exchanges"]).iter().any(|exchange| exchange["type"] == "x-consistent-hash");
    let defaults = [
        (
            true,
            "a consumer may hold a message for ever, not 30 minutes (`hutchmq serve --consumer-timeout 30m`)",
        ),
        (true, "a message with its own TTL expires on time, not on reaching the head of its queue"),
        (!is_version_3, "a body may have 128 MiB, not 16 MiB (`hutchmq serve --max-message-size 16MiB`)"),
        (
            is_version_3 && has_queue(definitions, "quorum"),
            "a quorum queue dead-letters or drops a message after 20 requeues, not never (a policy with \
             delivery-limit=-1 lifts that)",
        ),
        (
            overview["default_queue_type"] == "quorum",
            "a vhost's default queue type is classic, not quorum (`hutchmq vhost set --default-queue-type quorum`)",
        ),
        (
            has_queue(definitions, "stream"),
            "the offsets that clients of the stream protocol have stored are not copied (`hutchmq group reset` \
             starts a group at an offset)",
        ),
        (
            hashes,
            "a consistent-hash exchange gives its keys to other queues, so drain those before publishers move",
        ),
    ];
    defaults.into_iter().filter_map(|(applies, text)| applies.then_some(text))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_the_new_broker_lacks_is_named() {
        let listeners = |protocols: &[&str]| {
            Json::from_iter(protocols.iter().map(|protocol| json!({"protocol": protocol, "node": protocol})))
        };
        let old = listeners(&["amqp", "mqtt", "http/web-mqtt", "https/web-mqtt", "stomp", "clustering"]);
        let old = json!({"product_name": PRODUCT, "listeners": old});
        let mut ours = json!({"listeners": listeners(&["amqp", "mqtt"])});
        let lacking = "the old broker also listens for https/web-mqtt, stomp, and this one does not";
        let alone = "the old broker has 6 nodes, and this is one: no queue is replicated";
        assert_eq!(list(&old, &Json::Null, &ours, &[])[1..], [lacking, alone]);
        ours["cluster"] = json!({"leader": 1});
        assert_eq!(list(&old, &Json::Null, &ours, &[])[1..], [lacking]);
    }
}
