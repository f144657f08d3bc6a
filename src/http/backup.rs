//! A backup, as one long answer. It ends with its connection, which a client that stalls loses.

use axum::body::Body;
use axum::http::header;
use axum::response::IntoResponse;
use futures_util::stream;

use super::client::Client;
use super::error::Result;
use crate::broker::{Backup, StoreError};

pub async fn take(client: Client) -> Result<impl IntoResponse> {
    let backup = client.broker.backup().await?;
    tracing::info!("user {:?} is taking a backup of {} bytes", client.user.name, backup.size());
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".to_owned()),
        (header::CONTENT_LENGTH, backup.size().to_string()),
    ];
    Ok((headers, Body::from_stream(stream::try_unfold(Some(backup), next))))
}

async fn next(rest: Option<Backup>) -> Result<Option<(Vec<u8>, Option<Backup>)>, StoreError> {
    let Some(rest) = rest else { return Ok(None) };
    rest.next().await.map(Some).inspect_err(|error| tracing::error!("cannot send a backup: {error}"))
}
