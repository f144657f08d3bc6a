//! Request bodies.

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, FromRequest, Request};
use axum::http::StatusCode;
use serde_json::Value;
use tokio::time::timeout;

use super::error::{ApiError, Result, bad};
use crate::broker::Broker;
use crate::definitions::{Fields, Invalid};
use crate::model::TableBuf;

/// A JSON object, whatever the content type says. An empty body is an empty object.
pub struct Body(pub Fields);

impl FromRequest<Broker> for Body {
    type Rejection = ApiError;

    async fn from_request(request: Request, broker: &Broker) -> Result<Self> {
        Self::parse(&read(request, broker, broker.limits().http_body).await?)
    }
}

/// A whole body of at most `limit` bytes.
pub async fn read(mut request: Request, broker: &Broker, limit: usize) -> Result<Bytes> {
    DefaultBodyLimit::max(limit).apply(&mut request);
    let patience = broker.limits().http_timeout;
    match timeout(patience, Bytes::from_request(request, broker)).await {
        Ok(Ok(bytes)) => Ok(bytes),
        Ok(Err(error)) if error.status() == StatusCode::PAYLOAD_TOO_LARGE => Err(ApiError::TooLarge(limit)),
        Ok(Err(error)) => Err(bad(error.body_text())),
        Err(_) => Err(ApiError::TooSlow(patience)),
    }
}

impl Body {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        // Windows tools start a file with a byte order mark.
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let object: Option<_> = serde_json::from_slice(if bytes.is_empty() { b"{}" } else { bytes })
            .map_err(|_| bad("not_json"))?;
        Ok(Self(Fields(object.unwrap_or_default())))
    }
}

/// Those of a declare or a bind.
pub fn arguments(body: &mut Fields) -> Result<TableBuf> {
    let given = body.0.get("arguments").and_then(Value::as_object);
    if given.is_some_and(|arguments| arguments.values().any(Value::is_null)) {
        return Err(bad("null_not_allowed"));
    }
    Ok(body.table("arguments")?.unwrap_or_default())
}

/// A whole number that fits in `T`.
pub fn number<T: TryFrom<i64>>(body: &mut Fields, key: &str) -> Result<Option<T>, Invalid> {
    let fit = |number: i64| number.try_into().map_err(|_| Invalid(format!("'{key}' is out of range")));
    body.integer(key)?.map(fit).transpose()
}
