//! Requests to the HTTP API, and its refusals as messages for a person.

use std::io::Read;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value as Json;
use ureq::http::{Method, Request, Response, StatusCode, header, request};
use ureq::{Agent, Body, Proxy};

use crate::cli::error::{Error, Result, error};
use crate::cli::url::{Scheme, Url};

const HTTP: Scheme = Scheme {
    name: "http",
    default_port: 80,
    source: "--url or HUTCHMQ_URL",
    example: "http://USER:PASSWORD@HOST:15672",
};

const VHOST: &str = "/";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
pub const ANSWER_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_ANSWER_BYTES: u64 = 1 << 30;

const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// A path under `/api`.
pub struct Route {
    path: String,
    query: String,
    /// The kind and name of the queue or exchange that the path is about.
    subject: Option<(&'static str, String)>,
}

impl Route {
    pub fn at(name: &str) -> Self {
        Self { path: format!("/{name}"), query: String::new(), subject: None }
    }

    /// All the queues, exchanges or bindings.
    pub fn all(kind: &'static str) -> Self {
        Self::at(&format!("{kind}s")).join([VHOST])
    }

    pub fn one(kind: &'static str, name: &str) -> Self {
        Self { subject: Some((kind, name.to_owned())), ..Self::all(kind) }.join([name])
    }

    pub fn join<const N: usize>(mut self, segments: [&str; N]) -> Self {
        for segment in segments {
            self.path.push('/');
            self.path.extend(utf8_percent_encode(segment, ENCODED));
        }
        self
    }

    pub fn flag(mut self, name: &str, set: bool) -> Self {
        if set {
            self.query.extend([if self.query.is_empty() { "?" } else { "&" }, name, "=true"]);
        }
        self
    }
}

pub struct Api {
    agent: Agent,
    url: Url,
}

impl Api {
    pub fn new(url: &str) -> Result<Self> {
        let url = Url::parse(url, &HTTP)?;
        let config = Agent::config_builder()
            .proxy(Proxy::try_from_env().filter(|_| !url.is_loopback()))
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_global(Some(ANSWER_TIMEOUT))
            .user_agent(concat!("hutchmq/", env!("CARGO_PKG_VERSION")));
        Ok(Self { agent: config.build().new_agent(), url })
    }

    pub fn get(&self, route: &Route) -> Result<Json> {
        match self.request(Method::GET, route, None)? {
            (_, answer @ (Json::Array(_) | Json::Object(_))) => Ok(answer),
            _ => Err(self.not_the_api("its answer is not JSON")),
        }
    }

    /// Whether the broker says that there is no such thing, as opposed to failing to answer.
    pub fn lacks(&self, route: &Route) -> bool {
        self.send(Method::GET, route, None).is_ok_and(|response| response.status() == StatusCode::NOT_FOUND)
    }

    /// Declares a queue or an exchange, and says what became of it.
    pub fn declare(&self, route: &Route, definition: &Json) -> Result<&'static str> {
        let (status, _) = self.request(Method::PUT, route, Some(definition))?;
        Ok(if status == StatusCode::CREATED { "created" } else { "unchanged" })
    }

    pub fn post(&self, route: &Route, body: &Json) -> Result<()> {
        self.request(Method::POST, route, Some(body)).map(drop)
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

    fn request(&self, method: Method, route: &Route, body: Option<&Json>) -> Result<(StatusCode, Json)> {
        let response = self.send(method, route, body).map_err(|cause| self.unreachable(cause))?;
        let status = response.status();
        if status.is_success() { Ok((status, json(&response))) } else { Err(self.failure(&response, route)) }
    }

    fn failure(&self, response: &Response<Vec<u8>>, route: &Route) -> Error {
        let answer = json(response);
        // 401 also stands for a request that no user may make, and then has neither of these marks.
        if response.headers().contains_key(header::WWW_AUTHENTICATE) || answer["reason"] == "Not_Authorized" {
            return self.url.login_refused("not authorised", &HTTP);
        }
        self.refusal(response.status(), answer["reason"].as_str(), route)
    }

    fn head(&self, method: Method, route: &Route) -> request::Builder {
        let Url { user, password, address, path, .. } = &self.url;
        let prefix = path.trim_end_matches('/').trim_end_matches("/api");
        let login = BASE64_STANDARD.encode(format!("{user}:{password}"));
        Request::builder()
            .method(method)
            .uri(format!("http://{address}{prefix}/api{}{}", route.path, route.query))
            .header(header::AUTHORIZATION, format!("Basic {login}"))
    }

    fn send(
        &self,
        method: Method,
        route: &Route,
        body: Option<&Json>,
    ) -> Result<Response<Vec<u8>>, ureq::Error> {
        let request = self.head(method, route);
        let response = match body {
            Some(body) => self
                .agent
                .run(request.header(header::CONTENT_TYPE, "application/json").body(body.to_string())?),
            None => self.agent.run(request.body(())?),
        };
        whole(response?)
    }

    fn refusal(&self, status: StatusCode, reason: Option<&str>, route: &Route) -> Error {
        let Some(reason) = reason else { return self.not_the_api(&format!("it answered {status}")) };
        let advice = match (status, &route.subject) {
            (StatusCode::NOT_FOUND, Some((kind, name))) => {
                return error!("no {kind} '{name}' (`hutchmq {kind} list` shows what there is)");
            }
            _ if reason.starts_with("no queue") => "create it with `hutchmq queue declare`",
            _ if reason.starts_with("no exchange") => "create it with `hutchmq exchange declare`",
            (StatusCode::NOT_FOUND, None) => return self.not_the_api(&format!("it answered {status}")),
            _ if reason.starts_with("inequivalent") => {
                "declare it with the settings it has, or delete it first"
            }
            _ if reason.starts_with("unknown exchange type") => {
                "`hutchmq exchange declare --help` names the types"
            }
            _ if reason.ends_with("not empty") => "leave out --if-empty to delete it with its messages",
            _ if reason.ends_with("in use") => "leave out --if-unused to delete it all the same",
            (StatusCode::CONFLICT, _) => "try again when it has ended",
            _ if status.is_server_error() => "the broker's log may say more",
            _ => return error!("the broker refused: {reason}"),
        };
        error!("{reason} ({advice})")
    }

    fn unreachable(&self, cause: ureq::Error) -> Error {
        let cause = match cause {
            ureq::Error::Protocol(_) => return self.not_the_api("it does not speak HTTP"),
            ureq::Error::Io(cause) => cause.to_string(),
            other => other.to_string(),
        };
        error!(
            "no answer from the HTTP API at {}: {cause} (start a broker with `hutchmq serve`, or name \
             another with {})",
            self.url.address, HTTP.source
        )
    }

    fn not_the_api(&self, evidence: &str) -> Error {
        error!(
            "{} is not a broker's HTTP API: {evidence} (check {}; the usual port is 15672)",
            self.url.address, HTTP.source
        )
    }
}

fn whole(response: Response<Body>) -> Result<Response<Vec<u8>>, ureq::Error> {
    let (head, body) = response.into_parts();
    Ok(Response::from_parts(head, body.into_with_config().limit(MAX_ANSWER_BYTES).read_to_vec()?))
}

fn json(response: &Response<Vec<u8>>) -> Json {
    serde_json::from_slice(response.body()).unwrap_or(Json::Null)
}
