//! The API's refusals and silences, as messages that say what to do.

use std::io::ErrorKind;

use bytesize::ByteSize;
use serde_json::Value as Json;
use ureq::http::{Response, StatusCode, header};

use super::{Api, Route, items, json};
use crate::cli::error::{Error, error};
use crate::cli::terminal;
use crate::model::DEFAULT_VHOST;

const LARGE_BODY: usize = 1 << 20;
pub(super) const NOT_FOR_STREAMS: &str = " not supported by stream queues ";

/// Why the broker does not take a request's body.
#[derive(Debug, thiserror::Error)]
pub enum Rejection {
    #[error("{0}")]
    Invalid(String),
    #[error("it is too large")]
    TooLarge,
}

impl Api {
    pub(super) fn failure(&self, response: &Response<Vec<u8>>, route: &Route) -> Error {
        let (status, answer) = (response.status(), json(response));
        // 401 also stands for a request that this user may not make, and then has neither of these marks.
        if response.headers().contains_key(header::WWW_AUTHENTICATE) || answer["reason"] == "Not_Authorized" {
            return self.url.login_refused("not authorised");
        }
        let problems = items(&answer["problems"]);
        if !problems.is_empty() {
            problems.iter().filter_map(Json::as_str).for_each(terminal::note);
            return error!(
                "nothing was imported, because of {} (--skip-unsupported imports the rest)",
                terminal::counted(problems.len() as u64, "problem")
            );
        }
        match &answer["reason"] {
            Json::Null => self.not_the_api(&format!("it answered {status}")),
            _ if status == StatusCode::NOT_FOUND && route.vhost.is_some() && self.lacks_vhost(route) => {
                missing("vhost", route.vhost.as_deref().unwrap_or_default(), None)
            }
            Json::String(reason) => self.refusal(status, reason.trim(), route),
            term => self.refusal(status, &term.to_string(), route),
        }
    }

    fn lacks_vhost(&self, route: &Route) -> bool {
        // Unlike the virtual host itself, its exchanges can be asked for without a tag.
        route.vhost.as_ref().is_some_and(|vhost| self.lacks(&Route::one("exchange", vhost, "amq.direct")))
    }

    fn refusal(&self, status: StatusCode, reason: &str, route: &Route) -> Error {
        let user = &self.url.user;
        let advice = match (status, &route.subject) {
            (StatusCode::NOT_FOUND, Some((kind, name))) => {
                return missing(kind, name, route.vhost.as_deref());
            }
            _ if reason.starts_with("no queue") => "create it with `hutchmq queue declare`",
            _ if reason.starts_with("no exchange") => "create it with `hutchmq exchange declare`",
            _ if reason.ends_with("not in a cluster") => {
                "restart it with --node-id, --cluster and a --peers of only itself to make it one"
            }
            (StatusCode::NOT_FOUND, None) if route.path.starts_with("/cluster/") => {
                "`hutchmq cluster status` shows what there is"
            }
            (StatusCode::NOT_FOUND, None) => return self.not_the_api(&format!("it answered {status}")),
            (StatusCode::UNAUTHORIZED, _) if reason.starts_with("Not ") && reason.ends_with(" user") => {
                &format!("user '{user}' lacks the tag for this, which `hutchmq user tags` gives")
            }
            (StatusCode::UNAUTHORIZED, _) if reason.contains("access") => {
                &format!("`hutchmq permission list --user {user}` shows what is allowed")
            }
            _ if reason.starts_with("inequivalent arg 'x-partitions'") => {
                "the number of partitions can only grow"
            }
            _ if reason.starts_with("inequivalent") => {
                "declare it with the settings it has, or delete it first"
            }
            _ if reason.starts_with("unknown exchange type") => {
                "`hutchmq exchange declare --help` names the types"
            }
            _ if reason.starts_with("queue.purge") && reason.contains(NOT_FOR_STREAMS) => {
                "to skip its messages, use `hutchmq group reset --to next`; to drop them, `hutchmq queue set --arg \
                 x-max-age=DURATION`"
            }
            _ if reason.contains(NOT_FOR_STREAMS) => {
                "a stream keeps its messages: `hutchmq stream tail` reads them"
            }
            _ if reason.ends_with("not empty") => "leave out --if-empty to delete it with its messages",
            _ if reason.ends_with("in use") => "leave out --if-unused to delete it all the same",
            (StatusCode::CONFLICT, _) => "try again when it has ended",
            _ if status.is_server_error() => "the broker's log may say more",
            _ => return error!("the broker refused: {reason}"),
        };
        error!("{reason} ({advice})")
    }

    /// A broker stops reading a body that is over its limit, and its answer is lost if much remains to be sent.
    pub(super) fn unsent(&self, cause: ureq::Error, bytes: usize) -> Error {
        match &cause {
            ureq::Error::Io(cause)
                if bytes > LARGE_BODY
                    && matches!(cause.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) =>
            {
                error!(
                    "the broker hung up on a request of {}, which may be too large for it",
                    ByteSize(bytes as u64)
                )
            }
            _ => self.unreachable(cause),
        }
    }

    pub(super) fn unreachable(&self, cause: ureq::Error) -> Error {
        let cause = match cause {
            ureq::Error::Protocol(_) => return self.not_the_api("it does not speak HTTP"),
            ureq::Error::Io(cause) => match cause.downcast::<rustls::Error>() {
                Ok(cause) => return self.url.tls_failed(&cause),
                Err(cause) => cause.to_string(),
            },
            other => other.to_string(),
        };
        let (address, scheme) = (self.url.address(), self.url.scheme);
        error!("no answer from the HTTP API at {address}: {cause} ({} {})", scheme.if_absent, scheme.source)
    }

    pub(super) fn not_the_api(&self, evidence: &str) -> Error {
        error!(
            "{} is not a broker's HTTP API: {evidence} (check {}; the usual port is 15672, and 15671 for \
             https://)",
            self.url.address(),
            self.url.scheme.source
        )
    }
}

pub fn not_a_stream(name: &str) -> Error {
    error!(
        "queue '{name}' is not a stream (`hutchmq queue show`, `queue peek` and plain `consume` are for queues)"
    )
}

pub fn missing(kind: &str, name: &str, vhost: Option<&str>) -> Error {
    match vhost.filter(|vhost| *vhost != DEFAULT_VHOST) {
        Some(vhost) => {
            error!(
                "no {kind} '{name}' in vhost '{vhost}' (`hutchmq {kind} list --vhost` shows what there is)"
            )
        }
        None => error!("no {kind} '{name}' (`hutchmq {kind} list` shows what there is)"),
    }
}
