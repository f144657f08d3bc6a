//! Pages, filters, order and columns.

use serde_json::{Value, json};

use super::assert_fields;
use crate::support::methods::{declare, look_up, queue};
use crate::support::{Broker, Reply, method_frame};

/// More than two of the engine's pages.
const QUEUES: usize = 2100;

fn name(number: usize) -> String {
    format!("Job.{number:04}")
}

fn crowded() -> Broker {
    let broker = Broker::start();
    let mut client = broker.raw();
    let declare = |number| queue::Declare { durable: false, nowait: true, ..declare(&name(number)) };
    client.write(&Vec::from_iter((0..QUEUES).flat_map(|number| method_frame(1, declare(number)))));
    client.call::<queue::DeclareOk>(look_up(&name(0)));
    broker
}

fn names(Reply { json, .. }: Reply) -> Vec<String> {
    let items = json.get("items").unwrap_or(&json).as_array().unwrap();
    items.iter().map(|item| item["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn long_list_is_whole_in_one_answer_or_in_pages_in_either_order() {
    let broker = crowded();
    let (api, mut all) = (broker.api(), Vec::from_iter((0..QUEUES).map(name)));
    assert_eq!(names(api.get("queues")), all);
    assert_eq!(api.get("bindings?columns=source").json.as_array().unwrap().len(), QUEUES);
    for order in ["", "&sort=name&sort_reverse=true"] {
        let page = |page| names(api.get(&format!("queues?columns=name&page_size=500&page={page}{order}")));
        assert_eq!(Vec::from_iter((1..=5).flat_map(page)), all);
        all.reverse();
    }
    assert_fields(
        &api.get("queues/%2F?page=21").json,
        json!({ "page": 21, "page_size": 100, "page_count": 21, "item_count": 100, "total_count": QUEUES }),
    );
}

#[test]
fn list_is_sorted_by_any_field_even_one_that_is_not_shown() {
    let broker = crowded();
    let (api, client) = (broker.api(), broker.connect());
    for (number, messages) in [(7, 9), (2050, 10), (1200, 2)] {
        client.send(&name(number), 0..messages);
    }
    for field in ["messages", "message_stats.publish"] {
        let top = api.get(&format!("queues?page=1&page_size=4&columns=name&sort={field}&sort_reverse=true"));
        assert_eq!(names(top), [2050, 7, 1200, QUEUES - 1].map(name));
    }
    assert_eq!(api.get("overview").json["queue_totals"]["messages"], 21);
}

#[test]
fn name_filter_ignores_case_and_is_a_pattern_only_if_asked() {
    let broker = crowded();
    let api = broker.api();
    assert_eq!(names(api.get("queues?name=job.004")), Vec::from_iter((40..50).map(name)));
    assert_eq!(api.get("queues?name=j.b").json, json!([]));

    // As KEDA asks.
    let found =
        api.get("queues/%2F?page=1&use_regex=true&pagination=false&name=%5Ej.b.(?!0).000&page_size=1");
    assert_fields(&found.json, json!({ "filtered_count": 2, "total_count": QUEUES, "page_count": 2 }));
    assert_eq!(found.json["items"][0]["message_stats"]["publish_details"]["rate"], 0.0);
    assert_eq!(names(found), [name(1000)]);
    assert_fields(&api.get("queues?page=1&name=none").json, json!({ "items": [], "page_count": 0 }));
}

#[test]
fn columns_pick_nested_fields_of_lists_and_single_objects() {
    let broker = Broker::start();
    let (api, client) = (broker.api(), broker.connect());
    client.declare("jobs");
    client.send("jobs", 0..3);
    let query = "columns=name,message_stats.publish,arguments.x-queue-type,nothing";
    let expected = json!({ "name": "jobs", "message_stats": { "publish": 3 }, "arguments": { "x-queue-type": "classic" } });
    assert_eq!(api.get(&format!("queues?{query}")).json, json!([expected]));
    assert_eq!(api.get(&format!("queues/%2F/jobs?{query}")).json, expected);
}

#[test]
fn bad_options_are_400() {
    let broker = Broker::start();
    let api = broker.api();
    broker.connect().declare(&"a".repeat(200));
    for (query, error) in [
        ("page=0", "invalid_pagination_parameters"),
        ("page=1&page_size=501", "invalid_pagination_parameters"),
        ("page=first", "bad_request"),
        ("page=2", "page_out_of_range"),
        ("page=9223372036854775807&page_size=500", "page_out_of_range"),
        ("name=(&use_regex=true", "bad_request"),
        ("name=(a{999}){999}&use_regex=true", "bad_request"),
        ("name=(a|aa)*%5C1b&use_regex=true", "bad_request"),
        (&format!("columns={}", "a.".repeat(9000)), "bad_request"),
    ] {
        let reply =
            api.get(&format!("queues?{}", query.replace('{', "%7B").replace('}', "%7D").replace('|', "%7C")));
        assert_eq!((reply.status, &reply.json["error"]), (400, &Value::from(error)), "{query}");
    }
}
