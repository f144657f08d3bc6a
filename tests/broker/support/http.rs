//! A client for the HTTP API.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use ureq::Agent;
use ureq::http::{HeaderMap, Request};

use super::PATIENCE;

pub struct Api {
    agent: Agent,
    url: String,
    /// `user:password`, or nothing to send no credentials.
    pub login: Option<&'static str>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    /// Null if the body is empty.
    pub json: Value,
}

impl Api {
    pub fn new(url: String) -> Self {
        let config = Agent::config_builder().http_status_as_error(false).proxy(None);
        Self { agent: config.timeout_global(Some(PATIENCE)).build().into(), url, login: Some("guest:guest") }
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        self.request("GET", path, "")
    }

    #[track_caller]
    pub fn put(&self, path: &str, body: Value) -> Reply {
        self.request("PUT", path, &body.to_string())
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
        let mut request = Request::builder()
            .method(method)
            .uri(format!("{}/api/{path}", self.url))
            .header("content-type", "application/json");
        if let Some(login) = self.login {
            request = request.header("authorization", format!("Basic {}", BASE64_STANDARD.encode(login)));
        }
        let (head, mut body) = self.agent.run(request.body(body).unwrap()).unwrap().into_parts();
        let text = body.read_to_string().unwrap();
        let json = if text.is_empty() { Value::Null } else { serde_json::from_str(&text).expect(&text) };
        Reply { status: head.status.as_u16(), headers: head.headers, json }
    }
}
