//! Metrics for Prometheus, at the routes and under the names of RabbitMQ's plugin.

mod catalog;
mod cluster;
mod scrape;
mod sheet;
mod text;
mod view;

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use futures_util::stream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use view::View;

use crate::broker::Broker;
use crate::cluster::Cluster;

/// How many scrapes may hold a row for each object at once. They need no login, and hold them until read.
const LARGE_SCRAPES: usize = 8;

#[derive(Clone)]
struct Plugin {
    broker: Broker,
    large_scrapes: Arc<Semaphore>,
}

/// The routes that ask for no login.
pub fn routes(broker: Broker) -> Router {
    Router::new()
        .route("/metrics", get(async |State(plugin): State<Plugin>| aggregated(State(plugin.broker)).await))
        .route("/metrics/per-object", get(async |State(plugin)| large(plugin, View::PerObject).await))
        .route("/metrics/detailed", get(async |State(plugin), query| large(plugin, detailed(query)).await))
        .with_state(Plugin { broker, large_scrapes: Arc::new(Semaphore::new(LARGE_SCRAPES)) })
}

/// The same routes on a node that does not lead. It has no queues or clients of its own to tell of.
pub fn follower_routes(cluster: Cluster) -> Router {
    fn answer(State(own): State<Cluster>, view: View) -> Response {
        let text = String::from_iter(cluster::text(&own.status(), &view));
        ([(header::CONTENT_TYPE, text::CONTENT_TYPE)], text).into_response()
    }
    Router::new()
        .route("/metrics", get(async |own| answer(own, View::Aggregated)))
        .route("/metrics/per-object", get(async |own| answer(own, View::PerObject)))
        .route("/metrics/detailed", get(async |own, query| answer(own, detailed(query))))
        .with_state(cluster)
}

/// The answer to `/metrics`, whose size does not depend on the number of objects.
pub async fn aggregated(State(broker): State<Broker>) -> Response {
    respond(&broker, View::Aggregated, None).await
}

fn detailed(Query(query): Query<Vec<(String, String)>>) -> View {
    let all =
        |wanted| query.iter().filter(|(key, _)| key == wanted).map(|(_, value)| value.clone()).collect();
    View::Detailed { families: all("family"), vhosts: all("vhost") }
}

async fn large(plugin: Plugin, view: View) -> Response {
    match plugin.large_scrapes.try_acquire_owned() {
        Ok(permit) => respond(&plugin.broker, view, Some(permit)).await,
        Err(_) => unavailable(format!("{LARGE_SCRAPES} scrapes of single objects are under way")),
    }
}

/// The text is made as the scraper reads it.
async fn respond(broker: &Broker, view: View, permit: Option<OwnedSemaphorePermit>) -> Response {
    match scrape::take(broker, &view).await {
        Ok(chunks) => {
            let chunks = chunks.map(move |chunk| {
                let _until_the_end = &permit;
                Ok::<_, Infallible>(chunk)
            });
            ([(header::CONTENT_TYPE, text::CONTENT_TYPE)], Body::from_stream(stream::iter(chunks)))
                .into_response()
        }
        Err(error) => unavailable(error.to_string()),
    }
}

fn unavailable(reason: String) -> Response {
    (StatusCode::SERVICE_UNAVAILABLE, reason + "\n").into_response()
}
