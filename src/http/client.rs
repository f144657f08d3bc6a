//! What every handler starts from: a caller who has logged in, and the names in the path.

use std::collections::HashMap;
use std::net::SocketAddr;

use axum::extract::{ConnectInfo, FromRequestParts, Path, Query as QueryString};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, header};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;

use super::body::short;
use super::error::{ApiError, Result};
use crate::broker::{Broker, Link};
use crate::model::{Call, DEFAULT_VHOST, Listing, Lookup, Name, Reply, resource_name};

/// How a path names the default exchange, whose real name is empty.
const DEFAULT_EXCHANGE: &str = "amq.default";

pub struct Client {
    pub broker: Broker,
    link: Link,
    path: HashMap<String, String>,
    query: HashMap<String, String>,
}

impl FromRequestParts<Broker> for Client {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, broker: &Broker) -> Result<Self> {
        let ConnectInfo(address) =
            *parts.extensions.get::<ConnectInfo<SocketAddr>>().ok_or(ApiError::NotLoggedIn)?;
        let user = login(broker, &parts.headers, address).await.ok_or(ApiError::NotLoggedIn)?;

        let path = Path::<HashMap<String, String>>::from_request_parts(parts, broker).await;
        let Path(path) = path.map_err(|error| ApiError::BadRequest(error.body_text()))?;
        let QueryString(query) =
            QueryString::try_from_uri(&parts.uri).map_err(|error| ApiError::BadRequest(error.body_text()))?;
        if path.get("vhost").is_some_and(|vhost| vhost != DEFAULT_VHOST) {
            let creates = [Method::PUT, Method::POST].contains(&parts.method);
            return Err(if creates { ApiError::NoSuchVhost } else { ApiError::NoSuchObject });
        }
        let mut link = broker.connect();
        link.call(Call::Enter(crate::model::Entry { vhost: DEFAULT_VHOST.into(), user, peer: None })).await?;
        Ok(Self { broker: broker.clone(), link, path, query })
    }
}

async fn login(broker: &Broker, headers: &HeaderMap, address: SocketAddr) -> Option<Name> {
    let (scheme, encoded) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let credentials =
        BASE64_STANDARD.decode(encoded).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    let mut fields = credentials.splitn(2, |byte| *byte == b':');
    broker.login(fields.next()?, fields.next()?, address.ip()).await.ok().map(|user| user.name)
}

impl Client {
    /// A parameter that the route has.
    pub fn parameter(&self, name: &str) -> &str {
        &self.path[name]
    }

    pub fn queue(&self, parameter: &str) -> Result<Name> {
        short("a name", self.parameter(parameter)).map(resource_name)
    }

    pub fn exchange(&self, parameter: &str) -> Result<Name> {
        self.queue(parameter).map(|name| if &*name == DEFAULT_EXCHANGE { "".into() } else { name })
    }

    pub fn flag(&self, name: &str) -> bool {
        self.query.get(name).is_some_and(|value| value == "true")
    }

    pub async fn call(&mut self, call: impl Into<Call>) -> Result<Reply> {
        Ok(self.link.call(call.into()).await?)
    }

    pub async fn list(&mut self, query: Lookup) -> Result<Listing> {
        match self
            .call(Call::List(crate::model::Query::In(DEFAULT_VHOST.into(), query)))
            .await
            .map_err(ApiError::about_path)?
        {
            Reply::Listing(listing) => Ok(listing),
            other => unreachable!("{other:?} does not answer a query"),
        }
    }

    /// Collects a listing page by page. `query` is given the last item so far.
    pub async fn list_all<T>(
        &mut self,
        query: impl Fn(Option<&T>) -> Lookup,
        items: fn(Listing) -> Vec<T>,
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        loop {
            let next = query(all.last());
            let page = items(self.list(next).await?);
            if page.is_empty() {
                return Ok(all);
            }
            all.extend(page);
        }
    }
}
