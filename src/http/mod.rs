//! The HTTP API, at RabbitMQ's routes and with its JSON.

mod backup;
mod bindings;
mod body;
mod client;
mod error;
mod exchanges;
mod queues;
mod socket;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::routing::{delete, get, post};

use crate::broker::Broker;
use error::ApiError;
pub use socket::serve;

/// What [`serve`] serves.
pub fn routes(broker: Broker) -> Router {
    Router::new()
        .route("/api/exchanges", get(exchanges::list))
        .route("/api/exchanges/{vhost}", get(exchanges::list))
        .route(
            "/api/exchanges/{vhost}/{exchange}",
            get(exchanges::show).put(exchanges::declare).delete(exchanges::delete),
        )
        .route("/api/exchanges/{vhost}/{exchange}/bindings/source", get(bindings::from_exchange))
        .route("/api/exchanges/{vhost}/{exchange}/bindings/destination", get(bindings::to_exchange))
        .route("/api/queues", get(queues::list))
        .route("/api/queues/{vhost}", get(queues::list))
        .route("/api/queues/{vhost}/{queue}", get(queues::show).put(queues::declare).delete(queues::delete))
        .route("/api/queues/{vhost}/{queue}/bindings", get(bindings::to_queue))
        .route("/api/queues/{vhost}/{queue}/contents", delete(queues::purge))
        .route("/api/bindings", get(bindings::list))
        .route("/api/bindings/{vhost}", get(bindings::list))
        .route(
            "/api/bindings/{vhost}/e/{exchange}/{kind}/{destination}",
            get(bindings::between).post(bindings::create),
        )
        .route(
            "/api/bindings/{vhost}/e/{exchange}/{kind}/{destination}/{properties_key}",
            get(bindings::show).delete(bindings::delete),
        )
        .route("/api/backup", post(backup::take))
        .fallback(async || ApiError::NoSuchObject)
        .layer(DefaultBodyLimit::max(broker.limits().http_body))
        .with_state(broker)
}
