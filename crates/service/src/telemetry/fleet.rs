//! Workers' status reports: each worker answers a request on `scoring.fleet` with its own.

use std::convert::Infallible;
use std::time::Duration;

use async_nats::Subject;
use scoring_client::to_json;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout_at};

use super::api::RequestCounts;
use super::metrics::Metrics;
use crate::broker::fault::BrokerFault;
use crate::broker::link::JetStream;

/// Nobody knows how many workers there are, so the answers are collected for this long.
const ROLL_CALL: Duration = Duration::from_millis(300);

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkerReport {
    pub name: String,
    pub version: String,
    /// Why it is not ready, if it is not.
    pub problem: Option<String>,
    pub is_referee: bool,
    pub in_flight: i64,
    pub scored: u64,
    pub duplicates: u64,
    pub rejected: u64,
    /// The sum of the scored guesses' latencies.
    pub latency_seconds: f64,
    pub pulls_unanswered_seconds: u64,
    pub storage_full: bool,
    /// The fullest server's use of its storage, or 0 if the worker does not know it.
    pub server_fill: f64,
    /// The servers of its `--nats-monitor` that confirm a write before they sync it.
    pub unsynced_servers: Vec<String>,
    /// The servers of its `--nats-monitor` that do not answer.
    pub unread_servers: Vec<String>,
    /// Its latest API requests.
    pub api: RequestCounts,
    /// Its latest failure to post a game's transfers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub webhook_failure: Option<WebhookFailure>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct WebhookFailure {
    /// Where the game's settlement is in its stream.
    pub sequence: u64,
    pub cause: String,
}

/// The host, and something that tells its workers apart.
pub fn own_name() -> String {
    let host = nix::unistd::gethostname().unwrap_or_default();
    format!("{}-{:04x}", host.to_string_lossy(), fastrand::u16(..))
}

/// Answers roll calls until the connection fails.
pub async fn answer(
    js: &JetStream,
    name: &str,
    metrics: &Metrics,
) -> Result<Infallible, BrokerFault> {
    let mut calls = js.nats().subscribe(subject(js)).await?;
    loop {
        if let Some(reply) = calls.next().await?.message.reply {
            js.nats()
                .publish(reply, None, to_json(&report(name, metrics)))
                .await?;
        }
    }
}

/// The reports of the workers that answer in time, by name.
pub async fn roll_call(js: &JetStream) -> Result<Vec<WorkerReport>, BrokerFault> {
    let inbox = js.nats().new_inbox();
    let mut replies = js.nats().subscribe(inbox.clone()).await?;
    js.nats()
        .publish(subject(js), Some(inbox), "".into())
        .await?;

    let deadline = Instant::now() + ROLL_CALL;
    let mut reports = Vec::<WorkerReport>::new();
    while let Ok(reply) = timeout_at(deadline, replies.next()).await {
        // With no worker running, the server sends an empty "no responders".
        if let Ok(report) = serde_json::from_slice(&reply?.message.payload) {
            reports.push(report);
        }
    }
    reports.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(reports)
}

fn subject(js: &JetStream) -> Subject {
    format!("{}.fleet", js.names()).into()
}

fn report(name: &str, metrics: &Metrics) -> WorkerReport {
    let liveness = metrics.health.liveness();
    WorkerReport {
        name: name.to_owned(),
        version: env!("CARGO_PKG_VERSION").to_owned(),
        problem: liveness.and(metrics.health.readiness()).err(),
        is_referee: metrics.is_referee.get() > 0,
        in_flight: metrics.in_flight.get(),
        scored: metrics.scored.get(),
        duplicates: metrics.duplicates.get(),
        rejected: metrics.rejected.iter().map(|count| count.get()).sum(),
        latency_seconds: metrics.latency_sum.get(),
        pulls_unanswered_seconds: metrics.health.unanswered().as_secs(),
        storage_full: metrics.health.is_storage_full(),
        server_fill: metrics.server_fill.get(),
        unsynced_servers: metrics.unsynced_servers.borrow().clone(),
        unread_servers: metrics.unread_servers.borrow().clone(),
        api: metrics.api.recent_tally(),
        webhook_failure: metrics.webhook_failure.borrow().clone(),
    }
}
