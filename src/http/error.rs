//! Failures as RabbitMQ's statuses and error objects.

use std::time::Duration;

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use crate::broker::{BackupError, CallError};
use crate::model::{Refusal, RefusalKind};

pub type Result<T, E = ApiError> = std::result::Result<T, E>;

#[derive(Debug)]
pub enum ApiError {
    NotLoggedIn,
    /// The thing that the path names is not there.
    NoSuchObject,
    NoSuchVhost,
    BadRequest(String),
    /// The body passed this limit.
    TooLarge(usize),
    TooSlow(Duration),
    Refused(Box<Refusal>),
    Backup(BackupError),
    Stopped,
}

impl ApiError {
    /// For a request whose path names the only thing that could be missing.
    pub fn about_path(self) -> Self {
        match self {
            Self::Refused(refusal) if refusal.kind() == RefusalKind::NotFound => Self::NoSuchObject,
            other => other,
        }
    }
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(Box::new(refusal))
    }
}

impl From<CallError> for ApiError {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Refused(refusal) => Self::Refused(refusal),
            CallError::Stopped => Self::Stopped,
        }
    }
}

impl From<BackupError> for ApiError {
    fn from(error: BackupError) -> Self {
        Self::Backup(error)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let challenge = matches!(self, Self::NotLoggedIn)
            .then_some([(header::WWW_AUTHENTICATE, "Basic realm=\"HutchMQ\"")]);
        let (status, error, reason) = match self {
            Self::NotLoggedIn => (StatusCode::UNAUTHORIZED, "not_authorized", "Not_Authorized".to_owned()),
            Self::NoSuchObject => (StatusCode::NOT_FOUND, "Object Not Found", "Not Found".to_owned()),
            Self::NoSuchVhost => (StatusCode::NOT_FOUND, "not_found", "vhost_not_found".to_owned()),
            Self::BadRequest(reason) => (StatusCode::BAD_REQUEST, "bad_request", reason),
            Self::TooLarge(limit) => {
                (StatusCode::PAYLOAD_TOO_LARGE, "too_large", format!("the body is larger than {limit} bytes"))
            }
            Self::TooSlow(limit) => {
                let reason = format!("the body did not arrive within {}", humantime::format_duration(limit));
                (StatusCode::REQUEST_TIMEOUT, "timeout", reason)
            }
            Self::Backup(error @ BackupError::Busy) => (StatusCode::CONFLICT, "conflict", error.to_string()),
            Self::Backup(error) => {
                (StatusCode::SERVICE_UNAVAILABLE, "service_unavailable", error.to_string())
            }
            Self::Stopped => {
                (StatusCode::SERVICE_UNAVAILABLE, "service_unavailable", CallError::Stopped.to_string())
            }
            Self::Refused(refusal) => match refusal.kind() {
                RefusalKind::NotFound => {
                    (StatusCode::NOT_FOUND, "not_found", refusal.text(crate::model::DEFAULT_VHOST))
                }
                RefusalKind::AccessRefused => {
                    (StatusCode::UNAUTHORIZED, "not_authorised", refusal.text(crate::model::DEFAULT_VHOST))
                }
                _ => (StatusCode::BAD_REQUEST, "bad_request", refusal.text(crate::model::DEFAULT_VHOST)),
            },
        };
        (status, challenge, Json(json!({"error": error, "reason": reason}))).into_response()
    }
}
