//! Serves probes and metrics to anybody, and the status page to those whom [`guard`] admits.
//! Every route is read-only.

pub mod address;
mod connections;
mod guard;
pub mod keys;

use std::net::TcpListener;
use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use self::keys::{Keys, Scope};
use super::lookup::runner::Runner;
use super::{page_data, page_files};
use scoring_service::broker::connection::Connection;
use scoring_service::telemetry::metrics::Metrics;

const METRICS_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Where a worker serves HTTP, and to whom.
pub struct Site {
    pub listener: TcpListener,
    pub keys: Keys,
}

pub async fn serve(site: Site, metrics: Arc<Metrics>, connection: Connection) -> Result<()> {
    let Site { listener, keys } = site;
    let runner = Runner::start(connection)?;
    let page = page_files::routes().merge(page_data::routes(runner));
    let routes = Router::new()
        .route("/healthz", get(liveness))
        .route("/readyz", get(readiness))
        .route("/metrics", get(exposition))
        .with_state(metrics)
        .fallback_service(guard::require(Scope::Read, Arc::new(keys), page));
    listener.set_nonblocking(true)?;
    tracing::info!("serving http://{}", listener.local_addr()?);
    let listener = tokio::net::TcpListener::from_std(listener)?;
    match connections::serve(listener, routes).await {}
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
