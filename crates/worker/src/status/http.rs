//! Probes, metrics and the status page. Every route is read-only.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use scoring_client::{Client, GameId, Page};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::monitor::Monitor;
use super::snapshot::Status;
use crate::broker::connection::Connection;
use crate::telemetry::metrics::Metrics;

const DEFAULT: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 9464);
const POLICY: &str = "default-src 'self'; img-src data:; frame-ancestors 'none'";
const BOARD_ROWS: u64 = 20;

#[derive(Clone, Default, clap::Args)]
pub struct Address {
    /// Address for probes, metrics and the status page, or off [default: 127.0.0.1:9464, or a free
    /// port if taken]
    #[arg(long, env = "SCORING_HTTP", value_name = "ADDR|off")]
    http: Option<String>,
}

impl Address {
    pub fn off() -> Self {
        Self {
            http: Some("off".to_owned()),
        }
    }

    pub fn resolve(&self) -> Result<Option<SocketAddr>> {
        let text = match self.http.as_deref() {
            None => return Ok(Some(DEFAULT)),
            Some("off") => return Ok(None),
            Some(text) if text.starts_with(':') => &format!("0.0.0.0{text}"),
            Some(text) => text,
        };
        let address = text.to_socket_addrs().ok().and_then(|mut all| all.next());
        address
            .map(Some)
            .with_context(|| format!("--http {text} is not like 127.0.0.1:9464 or off"))
    }

    /// An address that was asked for must be had. The default gives way, so that a host can run
    /// several workers.
    pub fn bind(&self) -> Result<Option<TcpListener>> {
        let bind = |address| match TcpListener::bind(address) {
            Err(_) if self.http.is_none() => Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?),
            bound => bound.with_context(|| format!("cannot serve HTTP on {address}")),
        };
        self.resolve()?.map(bind).transpose()
    }
}

struct App {
    metrics: Arc<Metrics>,
    stuck_after: Duration,
    connection: Connection,
    /// Made when somebody first looks, and again after a fault. Probes and metrics never wait for
    /// it.
    client: Mutex<Option<Client>>,
    /// However many browsers are open, the broker is asked once a second.
    latest: Mutex<Option<(Monitor, Status, Instant)>>,
}

pub async fn serve(
    listener: TcpListener,
    metrics: Arc<Metrics>,
    connection: Connection,
    stuck_after: Duration,
) -> Result<()> {
    let asset = |kind: &'static str, body: &'static str| {
        get(move || async move {
            (
                [
                    (header::CONTENT_TYPE, kind),
                    (header::CONTENT_SECURITY_POLICY, POLICY),
                ],
                body,
            )
        })
    };
    let app = App {
        metrics,
        stuck_after,
        connection,
        client: Mutex::default(),
        latest: Mutex::default(),
    };
    let routes = Router::new()
        .route(
            "/healthz",
            get(async |State(app): State<Arc<App>>| {
                probe(app.metrics.health.liveness(app.stuck_after))
            }),
        )
        .route(
            "/readyz",
            get(async |State(app): State<Arc<App>>| probe(app.metrics.health.readiness())),
        )
        .route("/metrics", get(exposition))
        .route(
            "/",
            asset("text/html; charset=utf-8", include_str!("page/index.html")),
        )
        .route(
            "/page.css",
            asset("text/css", include_str!("page/page.css")),
        )
        .route(
            "/page.js",
            asset("text/javascript", include_str!("page/page.js")),
        )
        .route(
            "/page/status",
            get(async |State(app): State<Arc<App>>| json(app.status().await)),
        )
        .route(
            "/page/games",
            get(async |State(app): State<Arc<App>>| json(app.games().await)),
        )
        .route("/page/board", get(board));
    listener.set_nonblocking(true)?;
    tracing::info!("serving http://{}", listener.local_addr()?);
    Ok(axum::serve(
        tokio::net::TcpListener::from_std(listener)?,
        routes.with_state(Arc::new(app)),
    )
    .await?)
}

fn probe(verdict: Result<(), String>) -> (StatusCode, String) {
    verdict.map_or_else(
        |problem| (StatusCode::SERVICE_UNAVAILABLE, problem + "\n"),
        |()| (StatusCode::OK, "ok\n".into()),
    )
}

async fn exposition(State(app): State<Arc<App>>) -> Response {
    let kind = [(
        header::CONTENT_TYPE,
        "application/openmetrics-text; version=1.0.0; charset=utf-8",
    )];
    app.metrics
        .encode()
        .map(|text| (kind, text))
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
        .into_response()
}

fn json(answer: Result<impl Serialize>) -> Response {
    answer
        .map(Json)
        .map_err(|error| (StatusCode::BAD_GATEWAY, format!("{error:#}")))
        .into_response()
}

#[derive(Deserialize)]
struct Which {
    game: GameId,
}

async fn board(State(app): State<Arc<App>>, Query(Which { game }): Query<Which>) -> Response {
    json(
        async {
            Ok(app
                .client()
                .await?
                .board(&game, Page::first(BOARD_ROWS))
                .await?)
        }
        .await,
    )
}

impl App {
    async fn client(&self) -> Result<Client> {
        let mut client = self.client.lock().await;
        match &*client {
            Some(client) => Ok(client.clone()),
            None => Ok(client.insert(self.connection.client().await?).clone()),
        }
    }

    async fn games(&self) -> Result<Vec<GameId>> {
        let games = self
            .client()
            .await?
            .games(Some(scoring_client::State::Open), Page::default())
            .await?;
        Ok(games.into_iter().map(|game| game.settings.id).collect())
    }

    async fn status(&self) -> Result<Status> {
        let asked = Instant::now();
        let mut latest = self.latest.lock().await;
        let mut monitor = match latest.take() {
            Some(fresh) if fresh.2 >= asked => return Ok(latest.insert(fresh).1.clone()),
            Some((monitor, ..)) => monitor,
            None => Monitor::new(self.connection.open().await?),
        };
        match monitor.next().await {
            Ok(status) => Ok(latest.insert((monitor, status, Instant::now())).1.clone()),
            Err(fault) => {
                self.client.lock().await.take();
                Err(fault.into())
            }
        }
    }
}
