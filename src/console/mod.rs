//! Serves the web console, whose files are part of the binary. They hold no secrets and need no login: all
//! that the console shows and does goes through the HTTP API.

mod files;

use axum::Router;
use axum::extract::Path;
use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

/// Only the console's own files run or load, and no string can become markup or code.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const HEADERS: [(HeaderName, &str); 6] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_FRAME_OPTIONS, "DENY"),
    (header::REFERRER_POLICY, "same-origin"),
    (HeaderName::from_static("cross-origin-opener-policy"), "same-origin"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
    // A browser asks each time whether its copy is current, so an upgrade never mixes old and new modules.
    (header::CACHE_CONTROL, "no-cache"),
];

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    Router::new().route("/", get(async |request: HeaderMap| serve("index.html", &request))).route(
        "/console/{*file}",
        get(async |Path(file): Path<String>, request: HeaderMap| serve(&file, &request)),
    )
}

fn serve(name: &str, request: &HeaderMap) -> Response {
    let Some((media_type, content)) = files::find(name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let tag = format!("\"{:x}-{:08x}\"", content.len(), crc32fast::hash(content));
    // A proxy that compresses puts `W/` in front.
    let is_current =
        request.get(header::IF_NONE_MATCH).is_some_and(|own| own.as_bytes().ends_with(tag.as_bytes()));
    let tag = [(header::ETAG, tag)];
    if is_current {
        (StatusCode::NOT_MODIFIED, HEADERS, tag).into_response()
    } else {
        (HEADERS, tag, [(header::CONTENT_TYPE, media_type)], content).into_response()
    }
}
