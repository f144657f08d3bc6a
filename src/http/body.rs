//! Request bodies.

use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use serde_json::{Map, Value as Json};
use tokio::time::timeout;

use super::error::{ApiError, Result};
use crate::broker::Broker;
use crate::model::{MAX_SHORT, TableBuf};

fn bad(reason: impl Into<String>) -> ApiError {
    ApiError::BadRequest(reason.into())
}

/// Checks that `text` fits where AMQP would carry it.
pub fn short<'a>(what: &str, text: &'a str) -> Result<&'a str> {
    if text.len() <= MAX_SHORT {
        Ok(text)
    } else {
        Err(bad(format!("{what} is at most {MAX_SHORT} bytes long")))
    }
}

/// A JSON object, whatever the content type says. An empty body is an empty object.
pub struct Body(Map<String, Json>);

impl FromRequest<Broker> for Body {
    type Rejection = ApiError;

    async fn from_request(request: Request, broker: &Broker) -> Result<Self> {
        let limits = broker.limits();
        match timeout(limits.http_timeout, Bytes::from_request(request, broker)).await {
            Ok(Ok(bytes)) => Self::parse(&bytes),
            Ok(Err(error)) if error.status() == StatusCode::PAYLOAD_TOO_LARGE => {
                Err(ApiError::TooLarge(limits.http_body))
            }
            Ok(Err(error)) => Err(bad(error.body_text())),
            Err(_) => Err(ApiError::TooSlow(limits.http_timeout)),
        }
    }
}

impl Body {
    fn parse(bytes: &[u8]) -> Result<Self> {
        serde_json::from_slice(if bytes.is_empty() { b"{}" } else { bytes })
            .map(Self)
            .map_err(|_| bad("not_json"))
    }

    /// False unless it is given. Tools send both booleans and their names.
    pub fn flag(&self, key: &str) -> Result<bool> {
        match self.0.get(key) {
            None => Ok(false),
            Some(Json::Bool(flag)) => Ok(*flag),
            Some(other) => other
                .as_str()
                .and_then(|text| text.parse().ok())
                .ok_or_else(|| bad(format!("'{key}' must be true or false"))),
        }
    }

    pub fn text(&self, key: &str) -> Result<Option<&str>> {
        let text = self
            .0
            .get(key)
            .map(|value| value.as_str().ok_or_else(|| bad(format!("'{key}' must be a string"))));
        text.map(|text| short(key, text?)).transpose()
    }

    pub fn arguments(&self) -> Result<TableBuf> {
        match self.0.get("arguments") {
            Some(Json::Object(fields)) if fields.values().any(Json::is_null) => Err(bad("null_not_allowed")),
            Some(Json::Object(fields)) => TableBuf::from_json(fields).map_err(|cause| bad(cause.0)),
            // An empty list is how some languages write an empty map.
            Some(Json::Array(items)) if items.is_empty() => Ok(TableBuf::default()),
            None | Some(Json::Null) => Ok(TableBuf::default()),
            Some(_) => Err(bad("'arguments' must be an object")),
        }
    }
}
