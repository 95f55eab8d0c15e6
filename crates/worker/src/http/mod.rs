//! Serves probes and metrics to anybody, and the API and the page to those whom [`guard`] admits.

pub mod address;
mod api;
mod connections;
mod feeds;
pub mod guard;
pub mod keys;
mod openapi;

use std::net::TcpListener;
use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use scoring_service::broker::connection::Connection;
use scoring_service::telemetry::metrics::Metrics;
use scoring_service::worker::Worker;

pub use self::connections::Limits;
use self::keys::Keys;
use crate::status::lookup::runner::LookupRunner;
use crate::status::{page_data, page_files};

const METRICS_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Where a worker serves HTTP, and to whom.
pub struct HttpListener {
    pub listener: TcpListener,
    pub keys: Keys,
}

pub async fn serve(site: HttpListener, worker: &Worker, connection: Connection) -> Result<()> {
    let (keys, limits) = (Arc::new(site.keys), Limits::of_this_process());
    let api = api::Api::new(&worker.local_api, &keys, limits.feeds);
    let page_data = page_data::routes(LookupRunner::start(connection)?, &worker.metrics);
    let others = Router::new()
        .route("/healthz", get(liveness))
        .route("/readyz", get(readiness))
        .route("/metrics", get(exposition))
        .with_state(worker.metrics.clone())
        .fallback_service(guard::require_key(
            keys,
            page_files::routes().merge(page_data).fallback(not_found),
        ));
    let routes = connections::Routes { api, others };

    site.listener.set_nonblocking(true)?;
    tracing::info!("serving http://{}", site.listener.local_addr()?);
    let listener = tokio::net::TcpListener::from_std(site.listener)?;
    match connections::serve(listener, routes, limits.connections).await {}
}

async fn not_found() -> Response {
    let words =
        "there is no such route; the API's are like /v1/board, and /v1/openapi.json lists them\n";
    (StatusCode::NOT_FOUND, words).into_response()
}

async fn liveness(State(metrics): State<Arc<Metrics>>) -> Response {
    probe(metrics.health.liveness())
}

async fn readiness(State(metrics): State<Arc<Metrics>>) -> Response {
    probe(metrics.health.readiness())
}

fn probe(verdict: Result<(), String>) -> Response {
    match verdict {
        Ok(()) => "ok\n".into_response(),
        Err(problem) => (StatusCode::SERVICE_UNAVAILABLE, problem + "\n").into_response(),
    }
}

async fn exposition(State(metrics): State<Arc<Metrics>>) -> Response {
    match metrics.encode() {
        Ok(text) => ([(header::CONTENT_TYPE, METRICS_TYPE)], text).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
