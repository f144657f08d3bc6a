//! Operators and their tools.

use std::net::SocketAddr;

use serde_json::{Value, json};
use ureq::Agent;
use ureq::http::Request;

use crate::Bench;

pub struct Api(SocketAddr);

impl Api {
    pub fn new(address: SocketAddr) -> Self {
        Self(address)
    }

    /// Each request has a connection of its own, and must succeed. Returns null for what is not JSON.
    pub fn fetch(&self, method: &str, path: &str, body: Option<Value>) -> Value {
        let agent = Agent::from(Agent::config_builder().proxy(None).build());
        let request = Request::builder().method(method).uri(format!("http://guest:guest@{}/{path}", self.0));
        let answer = agent.run(request.body(body.map(|body| body.to_string()).unwrap_or_default()).unwrap());
        let answer =
            answer.unwrap_or_else(|cause| panic!("{method} {path}: {cause}")).into_body().read_to_vec();
        serde_json::from_slice(&answer.unwrap()).unwrap_or_default()
    }

    pub fn call(&self, method: &str, path: &str, body: impl Into<Option<Value>>) -> Value {
        self.fetch(method, &format!("api/{path}"), body.into())
    }
}

/// A tenant is set up, used, looked at and removed.
pub fn administer(Bench { api, .. }: &Bench, visit: u64) {
    let name = format!("tenant-{visit}");
    let [from, to] = ["from", "to"].map(|queue| format!("queues/{name}/{queue}"));
    api.call("PUT", &format!("vhosts/{name}"), json!({}));
    api.call("PUT", &format!("users/{name}"), json!({"password_hash": "", "tags": ""}));
    api.call(
        "PUT",
        &format!("permissions/{name}/{name}"),
        json!({"configure": name, "write": ".*", "read": ".*"}),
    );
    api.call(
        "PUT",
        &format!("policies/{name}/short"),
        json!({"pattern": "", "definition": {"max-length": 3}}),
    );
    [&from, &to].into_iter().for_each(|queue| _ = api.call("PUT", queue, json!({"durable": true})));
    api.call("PATCH", &from, json!({"arguments": {"x-paused": true, "x-max-delivery-rate": 10}}));
    let message = json!({"routing_key": "from", "properties": {"delivery_mode": 2}, "payload": name, "payload_encoding": "string"});
    (0..4).for_each(|_| {
        _ = api.call("POST", &format!("exchanges/{name}/amq.default/publish"), message.clone())
    });
    api.call("POST", &format!("{from}/messages/move"), json!({"to": "to"}));
    assert_eq!(api.call("POST", &format!("{to}/messages/peek"), json!({}))["messages"][0]["payload"], *name);

    for path in
        ["", "metrics", "api/overview", "api/queues", "api/connections", "api/groups", "api/definitions"]
    {
        api.fetch("GET", path, None);
    }
    ["users", "vhosts"].into_iter().for_each(|kind| _ = api.call("DELETE", &format!("{kind}/{name}"), None));
}
