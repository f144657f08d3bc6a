//! `/api/definitions`

use std::convert::Infallible;

use axum::Json;
use axum::body::Body;
use axum::extract::{Query as QueryString, Request};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use serde::Deserialize;
use serde_json::json;

use super::body;
use super::client::Client;
use super::error::{ApiError, Result, bad};
use crate::definitions::{self, ImportError, Options};
use crate::model::{Name, Query};

/// A misspelt one is refused, or a dry run might import.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct Flags {
    dry_run: bool,
    skip_unsupported: bool,
}

/// The one in the path, which has to be there.
async fn vhost(client: &mut Client) -> Result<Option<Name>> {
    let Some(vhost) = client.named("vhost") else { return Ok(None) };
    client.list(Query::Vhost(vhost.clone())).await.map(|_| Some(vhost))
}

pub async fn export(mut client: Client) -> Result<impl IntoResponse> {
    let vhost = vhost(&mut client).await.map_err(|error| match error {
        ApiError::NoSuchObject => bad("vhost_not_found"),
        other => other,
    })?;
    let parts = definitions::export(&client.broker, vhost).await?;
    tracing::info!("user {:?} is exporting definitions", client.user.name);
    let body = Body::from_stream(stream::iter(parts.into_iter().map(Ok::<_, Infallible>)));
    Ok(([(header::CONTENT_TYPE, "application/json")], body))
}

pub async fn import(mut client: Client, request: Request) -> Result<Response> {
    let flags = QueryString::try_from_uri(request.uri()).map_err(|error| bad(error.body_text()));
    // The body comes first, since a client that is still sending it would not hear a refusal.
    let file = body::read(request, &client.broker, client.broker.limits().definitions).await?;
    let QueryString(Flags { dry_run, skip_unsupported }) = flags?;
    let options = Options { vhost: vhost(&mut client).await?, dry_run, skip_unsupported };
    let outcome = definitions::import(&client.broker, file, options).await;
    if outcome.is_ok() && !dry_run {
        tracing::info!("user {:?} has imported definitions", client.user.name);
    }
    let (reason, problems) = match outcome {
        Ok(report) if dry_run || skip_unsupported || !report.warnings.is_empty() => {
            return Ok(Json(report).into_response());
        }
        Ok(_) => return Ok(StatusCode::NO_CONTENT.into_response()),
        Err(ImportError::Unreadable(cause)) => (format!("cannot read the definitions: {cause}"), Vec::new()),
        Err(ref error @ ImportError::Problems(ref problems)) => (error.to_string(), problems.clone()),
        Err(ImportError::Call(error)) => return Err(error.into()),
    };
    let refusal = json!({"error": "bad_request", "reason": reason, "problems": problems});
    Ok((StatusCode::BAD_REQUEST, Json(refusal)).into_response())
}
