//! One HTTP connection's task.

use std::pin::pin;

use axum::Router;
use axum::extract::ConnectInfo;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::time::Instant;

use super::incoming::Drained;
use crate::broker::Limits;
use crate::transport::{Arrival, Stream};

/// Serves one client until it leaves or stalls, or it is `over`.
pub async fn serve(
    stream: Stream,
    arrival: Arrival,
    routes: Router,
    limits: Limits,
    over: impl Future<Output = ()>,
) {
    let (peer, via, patience) = (arrival.address, arrival.via, limits.http_timeout);
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(ConnectInfo(peer));
        via.into_iter().for_each(|via| _ = request.extensions_mut().insert(via));
        routes.call(request.map(|body| Drained::until(Instant::now() + patience, body)))
    });
    // The time for a head runs from the end of the last answer, so it also ends an idle connection.
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(patience).max_buf_size(limits.http_head);
    let mut connection = pin!(http.serve_connection(TokioIo::new(stream.whole()), service));
    let outcome = tokio::select! {
        outcome = &mut connection => outcome,
        () = over => {
            connection.as_mut().graceful_shutdown();
            connection.await
        }
    };
    if let Err(error) = outcome {
        tracing::debug!("lost the HTTP connection from {peer}: {error}");
    }
}
