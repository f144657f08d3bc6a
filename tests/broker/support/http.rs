//! A client for the HTTP API.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use ureq::Agent;
use ureq::http::{HeaderMap, Request};

use super::PATIENCE;

pub struct Api {
    agent: Agent,
    url: String,
    /// `user:password`, or nothing to send no credentials.
    pub login: Option<&'static str>,
    /// Sent with every request.
    pub headers: Vec<(&'static str, String)>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    /// Null unless the body is JSON.
    pub json: Value,
}

impl Api {
    pub fn new(url: String) -> Self {
        let config = Agent::config_builder().http_status_as_error(false).proxy(None);
        let agent = config.timeout_global(Some(PATIENCE)).build().into();
        Self { agent, url, login: Some("guest:guest"), headers: Vec::new() }
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        self.request("GET", path, "")
    }

    /// Gives nothing if the connection fails.
    pub fn try_get(&self, path: &str) -> Option<Reply> {
        self.send("GET", &format!("/api/{path}"), "").ok()
    }

    #[track_caller]
    pub fn put(&self, path: &str, body: Value) -> Reply {
        self.request("PUT", path, &body.to_string())
    }

    /// A PUT that must succeed.
    #[track_caller]
    pub fn set(&self, path: &str, body: Value) {
        let reply = self.put(path, body);
        assert!([201, 204].contains(&reply.status), "{reply:?}");
    }

    /// Her password is `secret`. The `patterns` are those to configure, to write and to read.
    #[track_caller]
    pub fn admit_ann(&self, vhost: &str, [configure, write, read]: [&str; 3]) {
        self.set(&format!("vhosts/{vhost}"), json!({}));
        self.set("users/ann", json!({"password_hash": password_hash("secret"), "tags": ""}));
        self.set(
            &format!("permissions/{vhost}/ann"),
            json!({"configure": configure, "write": write, "read": read}),
        );
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Reply {
        self.request("POST", path, &body.to_string())
    }

    #[track_caller]
    pub fn delete(&self, path: &str) -> Reply {
        self.request("DELETE", path, "")
    }

    /// `path` is what follows `/api/`.
    #[track_caller]
    pub fn request(&self, method: &str, path: &str, body: &str) -> Reply {
        self.request_at(method, &format!("/api/{path}"), body)
    }

    #[track_caller]
    pub fn request_at(&self, method: &str, path: &str, body: &str) -> Reply {
        self.send(method, path, body).unwrap()
    }

    fn send(&self, method: &str, path: &str, body: &str) -> Result<Reply, ureq::Error> {
        let mut request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url))
            .header("content-type", "application/json");
        if let Some(login) = self.login {
            request = request.header("authorization", format!("Basic {}", BASE64_STANDARD.encode(login)));
        }
        for (name, value) in &self.headers {
            request = request.header(*name, value);
        }
        let (head, body) = self.agent.run(request.body(body).unwrap())?.into_parts();
        let mut bytes = Vec::new();
        body.into_reader().read_to_end(&mut bytes)?;
        let is_json = head.headers.get("content-type").is_some_and(|kind| kind == "application/json");
        let json = if is_json { serde_json::from_slice(&bytes).unwrap() } else { Value::Null };
        Ok(Reply { status: head.status.as_u16(), headers: head.headers, json })
    }
}

/// Checks the fields that `expected` names, and lets others be.
#[track_caller]
pub fn assert_fields(object: &Value, expected: Value) {
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(&object[name], value, "{name} in {object}");
    }
}

#[track_caller]
pub fn assert_bad_request(reply: Reply, reason: &str) {
    assert_eq!((reply.status, reply.json), (400, json!({ "error": "bad_request", "reason": reason })));
}

/// A `password_hash` as RabbitMQ makes it, which is quick to check.
pub fn password_hash(password: &str) -> String {
    const SALT: &[u8] = b"salt";
    BASE64_STANDARD.encode([SALT, &Sha256::digest([SALT, password.as_bytes()].concat())].concat())
}
