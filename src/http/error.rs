//! Failures as RabbitMQ's statuses and error objects.

use std::time::Duration;

use axum::Json;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use crate::auth::LoginError;
use crate::broker::{BackupError, CallError};
use crate::cluster::ChangeError;
use crate::definitions::Invalid;
use crate::model::{EntityKey, Name, Refusal, RefusalKind};

pub type Result<T, E = ApiError> = std::result::Result<T, E>;

/// The text is the `reason` of the answer.
#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("Not_Authorized")]
    NotLoggedIn,
    /// The user's tags do not allow it.
    #[error("{0}")]
    Forbidden(&'static str),
    /// The engine does not allow it.
    #[error("{0}")]
    AccessRefused(String),
    /// The thing that the path names is not there.
    #[error("Not Found")]
    NoSuchObject,
    /// Something else that the request needs is not there.
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    BadRequest(String),
    /// With the word for what is wrong.
    #[error("{1}")]
    BadPage(&'static str, String),
    #[error("{0}")]
    Conflict(String),
    #[error("Refusing to delete virtual host '{0}' because it is protected from deletion")]
    Protected(Name),
    #[error("the body is larger than {0} bytes")]
    TooLarge(usize),
    #[error("the body did not arrive within {}", humantime::format_duration(*.0))]
    TooSlow(Duration),
    #[error("{0}")]
    Unavailable(String),
}

pub fn bad(reason: impl Into<String>) -> ApiError {
    ApiError::BadRequest(reason.into())
}

impl ApiError {
    pub const NOT_THEIRS: Self = Self::Forbidden("User not authorised to access object");

    /// What is missing is told in one way to a request that creates, and in another to the rest.
    pub fn answering(method: &Method, refusal: &Refusal, vhost: &str) -> Self {
        let creates = [Method::PUT, Method::POST].contains(method);
        match refusal {
            _ if refusal.kind() == RefusalKind::NotFound && !creates => Self::NoSuchObject,
            Refusal::NoSuchEntity(EntityKey::Vhost(_)) => Self::NotFound("vhost_not_found".into()),
            Refusal::ProtectedVhost(name) => Self::Protected(name.clone()),
            _ => Self::refused(refusal, vhost),
        }
    }

    pub fn refused(refusal: &Refusal, vhost: &str) -> Self {
        let text = refusal.text(vhost).to_string();
        match refusal.kind() {
            RefusalKind::NotFound => Self::NotFound(text),
            RefusalKind::AccessRefused | RefusalKind::NotAllowed => Self::AccessRefused(text),
            RefusalKind::Internal => Self::Unavailable(text),
            _ => Self::BadRequest(text),
        }
    }
}

/// For a call that is about no virtual host.
impl From<CallError> for ApiError {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Refused(refusal) => Self::refused(&refusal, ""),
            CallError::Stopped => Self::Unavailable(error.to_string()),
        }
    }
}

/// The log has the cause. A client learns only that it was refused.
impl From<LoginError> for ApiError {
    fn from(error: LoginError) -> Self {
        if error == LoginError::Stopped { CallError::Stopped.into() } else { Self::NotLoggedIn }
    }
}

impl From<Invalid> for ApiError {
    fn from(Invalid(reason): Invalid) -> Self {
        Self::BadRequest(reason)
    }
}

impl From<BackupError> for ApiError {
    fn from(error: BackupError) -> Self {
        match error {
            BackupError::Busy => Self::Conflict(error.to_string()),
            _ => Self::Unavailable(error.to_string()),
        }
    }
}

impl From<ChangeError> for ApiError {
    fn from(error: ChangeError) -> Self {
        match error {
            ChangeError::NoSuchNode(_) => Self::NotFound(error.to_string()),
            ChangeError::Refused(_) => Self::BadRequest(error.to_string()),
            ChangeError::Unavailable(_) => Self::Unavailable(error.to_string()),
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let challenge = matches!(self, Self::NotLoggedIn)
            .then_some([(header::WWW_AUTHENTICATE, "Basic realm=\"HutchMQ\"")]);
        // The two spellings are RabbitMQ's, and tell a failed login from a missing right.
        let (status, error) = match self {
            Self::NotLoggedIn => (StatusCode::UNAUTHORIZED, "not_authorized"),
            Self::Forbidden(_) | Self::AccessRefused(_) => (StatusCode::UNAUTHORIZED, "not_authorised"),
            Self::NoSuchObject => (StatusCode::NOT_FOUND, "Object Not Found"),
            Self::NotFound(_) => (StatusCode::NOT_FOUND, "not_found"),
            Self::BadRequest(_) => (StatusCode::BAD_REQUEST, "bad_request"),
            Self::BadPage(error, _) => (StatusCode::BAD_REQUEST, error),
            Self::Conflict(_) => (StatusCode::CONFLICT, "conflict"),
            Self::Protected(_) => (StatusCode::PRECONDITION_FAILED, "precondition_failed"),
            Self::TooLarge(_) => (StatusCode::PAYLOAD_TOO_LARGE, "too_large"),
            Self::TooSlow(_) => (StatusCode::REQUEST_TIMEOUT, "timeout"),
            Self::Unavailable(_) => (StatusCode::SERVICE_UNAVAILABLE, "service_unavailable"),
        };
        (status, challenge, Json(json!({ "error": error, "reason": self.to_string() }))).into_response()
    }
}
