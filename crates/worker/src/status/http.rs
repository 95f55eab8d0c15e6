//! Serves probes, metrics and the status page. Every route is read-only.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use super::readings::Readings;
use super::{page_data, page_files};
use crate::broker::connection::Connection;
use crate::telemetry::metrics::Metrics;

const DEFAULT_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 9464);
const METRICS_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Clone, Default, clap::Args)]
pub struct Address {
    /// Address for probes, metrics and the status page, or off [default: 127.0.0.1:9464, or a free
    /// port if taken]
    #[arg(long, env = "SCORING_HTTP", value_name = "ADDR|off")]
    http: Option<String>,
}

impl Address {
    pub fn resolve(&self) -> Result<Option<SocketAddr>> {
        let text = match self.http.as_deref() {
            None => return Ok(Some(DEFAULT_ADDRESS)),
            Some("off") => return Ok(None),
            Some(text) if text.starts_with(':') => &format!("0.0.0.0{text}"),
            Some(text) => text,
        };
        let address = text.to_socket_addrs().ok().and_then(|mut all| all.next());
        if address.is_none() {
            bail!("--http {text} is not like 127.0.0.1:9464 or off");
        }
        Ok(address)
    }

    /// Fails if an address that was asked for is taken. If the default is taken it picks a free
    /// port, so that a host can run several workers.
    pub fn bind(&self) -> Result<Option<TcpListener>> {
        let Some(address) = self.resolve()? else {
            return Ok(None);
        };
        let listener = match TcpListener::bind(address) {
            Err(_) if self.http.is_none() => TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?,
            bound => bound.with_context(|| format!("cannot serve HTTP on {address}"))?,
        };
        Ok(Some(listener))
    }
}

pub async fn serve(
    listener: TcpListener,
    metrics: Arc<Metrics>,
    connection: Connection,
) -> Result<()> {
    let (readings, take_readings) = Readings::new(connection.clone());
    let routes = Router::new()
        .route("/healthz", get(liveness))
        .route("/readyz", get(readiness))
        .route("/metrics", get(exposition))
        .with_state(metrics)
        .merge(page_files::routes())
        .merge(page_data::routes(connection, readings));
    listener.set_nonblocking(true)?;
    tracing::info!("serving http://{}", listener.local_addr()?);
    let listener = tokio::net::TcpListener::from_std(listener)?;
    tokio::select! {
        biased;
        served = axum::serve(listener, routes) => served?,
        () = take_readings => {}
    }
    Ok(())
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
