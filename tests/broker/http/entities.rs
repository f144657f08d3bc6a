//! Virtual hosts, users, permissions, limits, policies and parameters.

use serde_json::json;

use super::{add_user, assert_bad_request, assert_fields, column};
use crate::support::Broker;

#[test]
fn vhost_belongs_to_its_maker_and_keeps_its_protection_through_an_update() {
    let broker = Broker::start();
    let api = broker.api();
    let shop = json!({ "description": "first", "tags": "a, b", "default_queue_type": "quorum" });
    assert_eq!(api.put("vhosts/shop", shop).status, 201);
    assert_eq!(api.get("permissions/shop/guest").json["configure"], ".*");
    assert_eq!(api.put("queues/shop/jobs", json!({ "durable": true })).status, 201);
    assert_fields(&api.get("queues/shop/jobs").json, json!({ "type": "quorum", "delivery_limit": 20 }));

    assert_eq!(api.post("vhosts/shop/deletion/protection", json!({})).status, 204);
    assert_eq!(api.put("vhosts/shop", json!({ "description": "second", "tags": ["c"] })).status, 204);
    assert_fields(
        &api.get("vhosts/shop").json,
        json!({ "description": "second", "tags": ["c"], "default_queue_type": "classic", "messages": 0 }),
    );
    assert_eq!(api.delete("vhosts/shop").status, 412);
    assert_eq!(column(api.get("vhosts/"), "name"), ["/", "shop"]);

    assert_eq!(api.delete("vhosts/shop/deletion/protection").status, 204);
    assert_eq!([api.delete("vhosts/shop").status, api.delete("vhosts/shop").status], [204, 404]);
    assert_eq!(api.get("queues").json, json!([]));
    assert_bad_request(api.put("vhosts/shop", json!({ "tracing": true })), "tracing is not supported");
}

#[test]
fn user_can_be_put_back_as_it_was_shown_and_has_no_password_unless_given_one() {
    let broker = Broker::start();
    let (api, mut ada) = (broker.api(), broker.api());
    ada.login = Some("ada:pä:ss");
    let user = json!({ "password": "pä:ss", "tags": "management", "limits": { "max-channels": 3 } });
    assert_eq!(api.put("users/ada", user).status, 201);

    let mut shown = api.get("users/ada").json;
    assert_fields(&shown, json!({ "hashing_algorithm": "argon2id", "limits": { "max-channels": 3 } }));
    shown["tags"] = json!(["monitoring"]);
    assert_eq!(api.put("users/ada", shown).status, 204);
    assert_fields(&ada.get("whoami").json, json!({ "name": "ada", "tags": ["monitoring"] }));

    assert_bad_request(api.put("users/ada", json!({ "password": "new" })), "tags_not_present");
    assert_eq!(api.put("users/ada", json!({ "tags": "monitoring" })).status, 204);
    assert_eq!(ada.get("whoami").status, 401);
}

#[test]
fn users_without_permissions_are_listed_and_deleted_together() {
    let broker = Broker::start();
    let api = broker.api();
    ["ada", "bob", "cy"].into_iter().for_each(|name| add_user(&api, name, ""));
    assert_eq!(["ada", "cy"].map(|name| api.delete(&format!("permissions/%2F/{name}")).status), [204; 2]);
    assert_eq!(column(api.get("users/without-permissions"), "name"), ["ada", "cy"]);

    assert_eq!(api.post("users/bulk-delete", json!({ "users": ["ada", "gone", "cy"] })).status, 204);
    assert_eq!(column(api.get("users"), "name"), ["bob", "guest"]);
}

#[test]
fn permissions_are_listed_by_user_and_by_vhost() {
    let broker = Broker::start();
    let api = broker.api();
    add_user(&api, "ada", "");
    api.put("vhosts/shop", json!({}));
    assert_eq!(column(api.get("permissions"), "user"), ["ada", "guest", "guest"]);
    assert_eq!(column(api.get("users/guest/permissions"), "vhost"), ["/", "shop"]);
    assert_eq!(column(api.get("vhosts/shop/permissions"), "user"), ["guest"]);
    assert_eq!(api.get("users/bob/permissions").status, 404);

    let nothing = json!({ "configure": "", "write": "", "read": "" });
    assert_bad_request(api.put("permissions/shop/bob", nothing), "vhost_or_user_not_found");
    assert_eq!(
        api.put("permissions/shop/ada", json!({ "configure": "(", "write": "", "read": "" })).status,
        400
    );

    for (vhost, exchange, status) in
        [("%2F", "a", 201), ("%2F", "b", 204), ("%2F", "c", 204), ("shop", "a", 201)]
    {
        let topic = json!({ "exchange": exchange, "write": "^x", "read": "" });
        assert_eq!(api.put(&format!("topic-permissions/{vhost}/ada"), topic).status, status);
    }
    assert_eq!(api.delete("topic-permissions/%2F/ada/b").status, 204);
    assert_eq!(column(api.get("topic-permissions/%2F/ada"), "exchange"), ["a", "c"]);
    assert_eq!(api.delete("topic-permissions/%2F/ada").status, 204);
    assert_eq!(api.get("topic-permissions/%2F/ada").status, 404);
    assert_eq!(column(api.get("users/ada/topic-permissions"), "vhost"), ["shop"]);
}

#[test]
fn limits_of_a_vhost_and_a_user_of_one_name_stay_apart() {
    let broker = Broker::start();
    let api = broker.api();
    api.put("vhosts/guest", json!({}));
    assert_eq!(api.put("vhost-limits/guest/max-queues", json!({ "value": 0 })).status, 204);
    assert_eq!(api.put("user-limits/guest/max-connections", json!({ "value": 7 })).status, 204);
    assert_eq!(api.get("vhost-limits").json, json!([{ "vhost": "guest", "value": { "max-queues": 0 } }]));
    assert_eq!(
        api.get("user-limits/guest").json,
        json!([{ "user": "guest", "value": { "max-connections": 7 } }])
    );

    assert_eq!(api.put("queues/guest/jobs", json!({})).status, 400);
    assert_eq!(api.delete("vhost-limits/guest/max-queues").status, 204);
    assert_eq!(api.put("queues/guest/jobs", json!({})).status, 201);
    assert_bad_request(
        api.put("user-limits/guest/max-queues", json!({ "value": 1 })),
        "there is no limit 'max-queues', only max-connections and max-channels",
    );
}

/// These are the steps and the fields that NServiceBus needs to start.
#[test]
fn policy_raises_a_delivery_limit_and_shows_on_its_queue() {
    let broker = Broker::start();
    let api = broker.api();
    assert_fields(&api.get("overview").json, json!({ "rabbitmq_version": "4.2.0", "disable_stats": false }));
    assert_eq!(api.get("feature-flags?name=stream_queue").json[0]["state"], "enabled");
    api.put("queues/%2F/sales", json!({ "durable": true, "arguments": { "x-queue-type": "quorum" } }));
    assert_fields(
        &api.get("queues/%2F/sales").json,
        json!({ "delivery_limit": 20, "policy": null, "effective_policy_definition": {} }),
    );

    let definition = json!({ "delivery-limit": 100_000 });
    let policy =
        json!({ "pattern": "^sales$", "apply-to": "quorum_queues", "definition": definition, "priority": 0 });
    assert_eq!(api.put("policies/%2F/raise", policy.clone()).status, 201);
    assert_fields(&api.get("policies/%2F/raise").json, policy);
    let cap = json!({ "pattern": "", "apply-to": "queues", "definition": { "max-length": 5 } });
    assert_eq!(api.put("operator-policies/%2F/cap", cap).status, 201);
    assert_fields(
        &api.get("queues/%2F/?page=1&page_size=500").json["items"][0],
        json!({
            "delivery_limit": 100_000,
            "policy": "raise",
            "operator_policy": "cap",
            "effective_policy_definition": { "delivery-limit": 100_000, "max-length": 5 },
        }),
    );
    let empty = api.put("policies/%2F/raise", json!({ "pattern": "", "definition": {} }));
    assert_bad_request(empty, "'definition' must have at least one key");
    assert_eq!(column(api.get("policies"), "name"), ["raise"]);
    assert_eq!(column(api.get("operator-policies/%2F"), "name"), ["cap"]);
    assert_eq!([api.delete("policies/%2F/cap").status, api.delete("policies/%2F/raise").status], [404, 204]);
}

#[test]
fn cluster_name_is_a_global_parameter() {
    let broker = Broker::start();
    let api = broker.api();
    assert_eq!(api.put("cluster-name/", json!({ "name": "east" })).status, 204);
    assert_eq!(api.put("global-parameters/owner", json!({ "value": { "team": [1] } })).status, 201);
    assert_eq!(api.get("overview").json["cluster_name"], "east");
    assert_eq!(
        column(api.get("global-parameters"), "name"),
        ["cluster_name", "internal_cluster_id", "owner"]
    );
    assert_eq!(api.get("global-parameters/owner").json, json!({ "name": "owner", "value": { "team": [1] } }));
}
