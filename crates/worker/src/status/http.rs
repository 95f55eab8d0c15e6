//! Probes, metrics and the status page. Every route is read-only.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use axum::{Json, Router};
use scoring_client::{Client, GameId, Page};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::readings::Readings;
use super::snapshot::{BoardView, Status};
use crate::broker::connection::Connection;
use crate::broker::link::JetStream;
use crate::games::bucket;
use crate::telemetry::metrics::Metrics;

const DEFAULT_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 9464);
const CONTENT_POLICY: &str = "default-src 'self'; img-src data:; frame-ancestors 'none'";
const METRICS_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const BOARD_ROWS: u64 = 20;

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

struct App {
    metrics: Arc<Metrics>,
    connection: Connection,
    /// Made when somebody first opens the page, and again after a fault. Probes and metrics never
    /// wait for it.
    client: Mutex<Option<(Client, JetStream)>>,
    readings: Readings,
}

pub async fn serve(
    listener: TcpListener,
    metrics: Arc<Metrics>,
    connection: Connection,
) -> Result<()> {
    let (readings, take_readings) = Readings::new(connection.clone());
    let app = App {
        metrics,
        connection,
        client: Mutex::default(),
        readings,
    };
    listener.set_nonblocking(true)?;
    tracing::info!("serving http://{}", listener.local_addr()?);
    let listener = tokio::net::TcpListener::from_std(listener)?;
    tokio::select! {
        biased;
        served = axum::serve(listener, routes().with_state(Arc::new(app))) => served?,
        () = take_readings => {}
    }
    Ok(())
}

fn routes() -> Router<Arc<App>> {
    let html = asset("text/html; charset=utf-8", include_str!("page/index.html"));
    let style = asset("text/css", include_str!("page/page.css"));
    let script = asset("text/javascript", include_str!("page/page.js"));
    Router::new()
        .route("/healthz", get(liveness))
        .route("/readyz", get(readiness))
        .route("/metrics", get(exposition))
        .route("/", html)
        .route("/page.css", style)
        .route("/page.js", script)
        .route("/page/status", get(status))
        .route("/page/games", get(games))
        .route("/page/board", get(board))
}

fn asset(content_type: &'static str, body: &'static str) -> MethodRouter<Arc<App>> {
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
    ];
    get(move || async move { (headers, body) })
}

async fn liveness(State(app): State<Arc<App>>) -> Response {
    probe(app.metrics.health.liveness())
}

async fn readiness(State(app): State<Arc<App>>) -> Response {
    probe(app.metrics.health.readiness())
}

fn probe(verdict: Result<(), String>) -> Response {
    match verdict {
        Ok(()) => "ok\n".into_response(),
        Err(problem) => (StatusCode::SERVICE_UNAVAILABLE, problem + "\n").into_response(),
    }
}

async fn exposition(State(app): State<Arc<App>>) -> Response {
    match app.metrics.encode() {
        Ok(text) => ([(header::CONTENT_TYPE, METRICS_TYPE)], text).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

async fn status(State(app): State<Arc<App>>) -> Response {
    json(app.status().await)
}

async fn games(State(app): State<Arc<App>>) -> Response {
    json(app.open_games().await)
}

#[derive(Deserialize)]
struct BoardQuery {
    game: GameId,
}

async fn board(State(app): State<Arc<App>>, Query(query): Query<BoardQuery>) -> Response {
    json(app.board(&query.game).await)
}

fn json(answer: Result<impl Serialize>) -> Response {
    match answer {
        Ok(value) => Json(value).into_response(),
        Err(error) => (StatusCode::BAD_GATEWAY, format!("{error:#}")).into_response(),
    }
}

impl App {
    /// The API and the streams, over one connection.
    async fn client(&self) -> Result<(Client, JetStream)> {
        let mut kept = self.client.lock().await;
        if let Some(both) = &*kept {
            return Ok(both.clone());
        }
        let opened = self.connection.open_as_client().await?;
        let js = self.connection.jetstream(opened.nats().clone());
        Ok(kept.insert((opened.into(), js)).clone())
    }

    async fn open_games(&self) -> Result<Vec<GameId>> {
        let (client, _) = self.client().await?;
        let open = Some(scoring_client::State::Open);
        let games = client.games(open, Page::default()).await?;
        Ok(games.into_iter().map(|game| game.settings.id).collect())
    }

    async fn board(&self, game: &GameId) -> Result<BoardView> {
        let (client, js) = self.client().await?;
        let board = client.board(game, Page::first(BOARD_ROWS)).await?;
        // A worker's role may not ask the API for a game's view.
        let record = bucket::load(&js, game).await?;
        let disqualified = record.map(|record| record.view().disqualified);
        Ok(BoardView {
            board,
            disqualified: disqualified.unwrap_or_default(),
        })
    }

    async fn status(&self) -> Result<Status> {
        let status = self.readings.next().await;
        if status.is_err() {
            // The next request starts with a new connection.
            *self.client.lock().await = None;
        }
        status
    }
}
