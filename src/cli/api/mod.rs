//! Requests to the HTTP API, of HutchMQ or of RabbitMQ.

mod failure;
mod route;

use std::io::Read;
use std::path::Path;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use ureq::http::{Method, Request, Response, StatusCode, header, request};
use ureq::{Agent, Body, Proxy};

use self::failure::NOT_FOR_STREAMS;
pub use self::failure::{Rejection, missing, not_a_stream};
pub use self::route::Route;
use super::error::{Context, Result, error};
use super::tls::Roots;
use super::url::{Scheme, Url};
use crate::model::PRODUCT;

pub const HTTP: Scheme = Scheme {
    name: "http",
    ports: [80, 443],
    source: "--url or HUTCHMQ_URL",
    ca_source: "--ca-file",
    example: "http://USER:PASSWORD@HOST:15672",
    if_absent: "start a broker with `hutchmq serve`, or name another with",
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
pub const ANSWER_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_ANSWER_BYTES: u64 = 1 << 30;

pub struct Api {
    agent: Agent,
    pub url: Url,
}

impl Api {
    pub fn new(url: Url, ca_file: Option<&Path>) -> Result<Self> {
        let mut config = Agent::config_builder()
            .proxy(Proxy::try_from_env().filter(|_| !url.is_loopback()))
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_global(Some(ANSWER_TIMEOUT))
            .user_agent(concat!("hutchmq/", env!("CARGO_PKG_VERSION")));
        if url.is_secure {
            config = config.tls_config(Roots::load(ca_file)?.for_http());
        }
        Ok(Self { agent: config.build().new_agent(), url })
    }

    pub fn get(&self, route: &Route) -> Result<Json> {
        match self.request(Method::GET, route, None)? {
            (_, answer @ (Json::Array(_) | Json::Object(_))) => Ok(answer),
            _ => Err(self.not_the_api("its answer is not JSON")),
        }
    }

    pub fn list(&self, route: &Route) -> Result<Vec<Json>> {
        match self.get(route)? {
            Json::Array(list) => Ok(list),
            _ => Err(self.not_the_api("its answer is not a list")),
        }
    }

    /// Whether the broker says that there is no such thing, as opposed to failing to answer.
    pub fn lacks(&self, route: &Route) -> bool {
        let response = self.send(self.head(Method::GET, route), None);
        response.is_ok_and(|response| response.status() == StatusCode::NOT_FOUND)
    }

    /// It is an object.
    pub fn overview(&self) -> Result<Json> {
        let overview = self.get(&Route::at("overview"))?;
        if overview.is_object() { Ok(overview) } else { Err(self.not_the_api("it has no overview")) }
    }

    /// The overview, if the broker is a HutchMQ. RabbitMQ would ignore what only HutchMQ knows, and go ahead.
    pub fn require_hutchmq(&self, feature: &str) -> Result<Json> {
        let overview = self.overview()?;
        if overview["product_name"] == PRODUCT {
            return Ok(overview);
        }
        let (address, source) = (self.url.address(), self.url.scheme.source);
        Err(error!("{feature} needs a HutchMQ, and the broker at {address} is not one (check {source})"))
    }

    /// A stream with its partitions and groups, or only these `columns` of it.
    pub fn stream(&self, vhost: &str, name: &str, columns: Option<&str>) -> Result<Json> {
        let route = Route::one("stream", vhost, name);
        let route = if let Some(columns) = columns { route.parameter("columns", columns) } else { route };
        self.get(&route).or_else(|failure| {
            self.require_hutchmq("looking at a stream's offsets")?;
            match self.get(&Route::one("queue", vhost, name)) {
                Ok(queue) if queue["type"] != "stream" => Err(not_a_stream(name)),
                _ => Err(failure),
            }
        })
    }

    /// Whether it is new.
    pub fn put(&self, route: &Route, body: &Json) -> Result<bool> {
        self.creates(Method::PUT, route, body)
    }

    /// Whether the request has made something new.
    pub fn post_creates(&self, route: &Route, body: &Json) -> Result<bool> {
        self.creates(Method::POST, route, body)
    }

    fn creates(&self, method: Method, route: &Route, body: &Json) -> Result<bool> {
        let (status, _) = self.request(method, route, Some(body.to_string().as_bytes()))?;
        Ok(status == StatusCode::CREATED)
    }

    /// Declares a queue or an exchange, and says what became of it.
    pub fn declare(&self, route: &Route, definition: &Json) -> Result<&'static str> {
        Ok(if self.put(route, definition)? { "created" } else { "unchanged" })
    }

    /// `body` is JSON. The answer is null if it is empty.
    pub fn post(&self, route: &Route, body: impl AsRef<[u8]>) -> Result<Json> {
        Ok(self.request(Method::POST, route, Some(body.as_ref()))?.1)
    }

    /// Posts JSON. A refusal of what it says, or of its size, is left for the caller to explain.
    pub fn submit<T: DeserializeOwned>(&self, route: &Route, body: &[u8]) -> Result<Result<T, Rejection>> {
        let response = self.send(self.head(Method::POST, route), Some(body));
        let response = response.map_err(|cause| self.unsent(cause, body.len()))?;
        if response.status().is_success() {
            return serde_json::from_slice(response.body()).map(Ok).context("the broker's answer is odd");
        }
        match (response.status(), json(&response)["reason"].take()) {
            (StatusCode::BAD_REQUEST, Json::String(reason)) if !reason.contains(NOT_FOR_STREAMS) => {
                Ok(Err(Rejection::Invalid(reason)))
            }
            (StatusCode::PAYLOAD_TOO_LARGE, _) => Ok(Err(Rejection::TooLarge)),
            _ => Err(self.failure(&response, route)),
        }
    }

    pub fn patch(&self, route: &Route, body: &Json) -> Result<()> {
        self.request(Method::PATCH, route, Some(body.to_string().as_bytes())).map(drop)
    }

    pub fn delete(&self, route: &Route) -> Result<()> {
        self.request(Method::DELETE, route, None).map(drop)
    }

    /// Posts to a route whose answer may have any size and take any time.
    pub fn download(&self, route: &Route) -> Result<impl Read + use<>> {
        let run = || {
            let request = self.agent.configure_request(self.head(Method::POST, route).body("")?);
            self.agent.run(request.timeout_global(None).build())
        };
        let response = run().map_err(|cause| self.unreachable(cause))?;
        if response.status().is_success() {
            return Ok(response.into_body().into_reader());
        }
        Err(self.failure(&whole(response).map_err(|cause| self.unreachable(cause))?, route))
    }

    fn request(&self, method: Method, route: &Route, body: Option<&[u8]>) -> Result<(StatusCode, Json)> {
        let response = self.send(self.head(method, route), body).map_err(|cause| self.unreachable(cause))?;
        let status = response.status();
        if status.is_success() { Ok((status, json(&response))) } else { Err(self.failure(&response, route)) }
    }

    fn head(&self, method: Method, route: &Route) -> request::Builder {
        let Url { user, password, path, is_secure, .. } = &self.url;
        let (scheme, address) = (if *is_secure { "https" } else { "http" }, self.url.address());
        let prefix = path.trim_end_matches('/').trim_end_matches("/api");
        let login = BASE64_STANDARD.encode(format!("{user}:{password}"));
        Request::builder()
            .method(method)
            .uri(format!("{scheme}://{address}{prefix}/api{}", route.path))
            .header(header::AUTHORIZATION, format!("Basic {login}"))
    }

    fn send(&self, head: request::Builder, body: Option<&[u8]>) -> Result<Response<Vec<u8>>, ureq::Error> {
        let response = match body {
            Some(body) => self.agent.run(head.header(header::CONTENT_TYPE, "application/json").body(body)?),
            None => self.agent.run(head.body(())?),
        };
        whole(response?)
    }
}

/// The values in an array. Anything else has none.
pub fn items(list: &Json) -> &[Json] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn whole(response: Response<Body>) -> Result<Response<Vec<u8>>, ureq::Error> {
    let (head, body) = response.into_parts();
    Ok(Response::from_parts(head, body.into_with_config().limit(MAX_ANSWER_BYTES).read_to_vec()?))
}

fn json(response: &Response<Vec<u8>>) -> Json {
    serde_json::from_slice(response.body()).unwrap_or(Json::Null)
}
