//! What every handler starts from: a caller who has been let in, and the names in the path.

use std::collections::HashMap;

use axum::extract::{FromRequestParts, Path, Query as QueryString};
use axum::http::Method;
use axum::http::request::Parts;

use super::error::{ApiError, Result, bad};
use crate::broker::{Broker, CallError, Link};
use crate::model::{
    Alarm, Call, Command, DEFAULT_EXCHANGE, Entry, Label, Listing, Lookup, MAX_SHORT, Name, Query, Refusal,
    Reply, Request, User, resource_name,
};

/// What the guard of a route has found.
#[derive(Clone)]
pub struct Caller {
    pub user: User,
    pub path: HashMap<String, Name>,
}

pub struct Client {
    pub broker: Broker,
    pub user: User,
    pub link: Link,
    method: Method,
    path: HashMap<String, Name>,
    query: HashMap<String, String>,
}

/// A value that the server or a layer gives every request.
pub fn extension<T: Send + Sync + 'static>(parts: &Parts) -> &T {
    parts.extensions.get().expect("every request has it")
}

/// The parameters of the route.
pub async fn path(parts: &mut Parts) -> Result<HashMap<String, Name>> {
    let path = Path::<HashMap<String, Name>>::from_request_parts(parts, &()).await;
    let Path(path) = path.map_err(|error| bad(error.body_text()))?;
    // The key of a binding is escaped, and so can be longer.
    if path.iter().any(|(parameter, name)| name.len() > MAX_SHORT && parameter != "key") {
        return Err(bad(format!("a name is at most {MAX_SHORT} bytes long")));
    }
    Ok(path)
}

impl FromRequestParts<Broker> for Client {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, broker: &Broker) -> Result<Self> {
        let Caller { user, path } = parts.extensions.remove().ok_or(ApiError::NotLoggedIn)?;
        let QueryString(query) =
            QueryString::try_from_uri(&parts.uri).map_err(|error| bad(error.body_text()))?;
        let (link, method) = (broker.connect(), parts.method.clone());
        Ok(Self { broker: broker.clone(), user, link, method, path, query })
    }
}

impl Client {
    /// A parameter that the route has.
    pub fn parameter(&self, name: &str) -> Name {
        self.path[name].clone()
    }

    /// A parameter that only some of a handler's routes have.
    pub fn named(&self, name: &str) -> Option<Name> {
        self.path.get(name).cloned()
    }

    pub fn vhost(&self) -> Name {
        self.parameter("vhost")
    }

    pub fn queue(&self, parameter: &str) -> Name {
        resource_name(&self.parameter(parameter))
    }

    pub fn exchange(&self, parameter: &str) -> Name {
        Some(self.queue(parameter)).filter(|name| &**name != DEFAULT_EXCHANGE).unwrap_or_default()
    }

    /// From the query string. An empty one counts as absent.
    pub fn option(&self, name: &str) -> Option<&str> {
        self.query.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn has_options(&self) -> bool {
        !self.query.is_empty()
    }

    pub fn flag(&self, name: &str) -> bool {
        self.option(name) == Some("true")
    }

    /// Takes the user's seat in the virtual host, so that their permissions apply to what follows.
    pub async fn enter(&mut self) -> Result<()> {
        let entry = Entry { vhost: self.vhost(), user: self.user.name.clone(), client_id: None, peer: None };
        self.call(Call::Enter(entry)).await.map(drop)
    }

    /// A request does not wait for an alarm to end.
    pub fn check_alarm(&self) -> Result<()> {
        let refuse = |alarm: Alarm| format!("nothing is published while the broker is {}", alarm.reason());
        self.broker.alarm().map(refuse).map_or(Ok(()), |reason| Err(ApiError::Unavailable(reason)))
    }

    pub async fn call(&mut self, call: impl Into<Call>) -> Result<Reply> {
        self.link.call(call.into()).await.map_err(|error| self.failed(error))
    }

    fn failed(&self, error: CallError) -> ApiError {
        match error {
            CallError::Refused(refusal) => self.refused(&refusal),
            other => other.into(),
        }
    }

    /// Sends commands on the channel that calls use, and does not wait for what comes of them.
    pub async fn send(&mut self, commands: impl IntoIterator<Item = Command>) {
        let request = |command| Request { channel: 1, label: Label::default(), command };
        self.link.send(commands.into_iter().map(request).collect(), self.link.permits.acquire().await, None);
    }

    pub fn refused(&self, refusal: &Refusal) -> ApiError {
        ApiError::answering(&self.method, refusal, &self.named("vhost").unwrap_or_default())
    }

    pub async fn list(&mut self, query: Query) -> Result<Listing> {
        self.link.list(query).await.map_err(|error| self.failed(error))
    }

    /// Asks about the virtual host in the path.
    pub async fn look_up(&mut self, lookup: Lookup) -> Result<Listing> {
        self.list(Query::In(self.vhost(), lookup)).await
    }
}
