//! How workers tell of themselves: each answers a request on `scoring.fleet`.

use std::time::Duration;

use futures_util::StreamExt;
use scoring_client::jetstream::{Fault, JetStream};
use scoring_client::to_json;
use serde::{Deserialize, Serialize};

use super::metrics::Metrics;

/// Nobody knows how many workers there are, so the answers are collected for this long.
const ROLL_CALL: Duration = Duration::from_millis(300);

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub name: String,
    pub version: String,
    /// Why it is not ready, if it is not.
    pub problem: Option<String>,
    pub in_flight: i64,
    pub scored: u64,
    pub duplicates: u64,
    pub rejected: u64,
    /// The sum of the scored guesses' latencies.
    pub latency_seconds: f64,
}

/// The host, and something that tells its workers apart.
pub fn own_name() -> String {
    let host = nix::unistd::gethostname().unwrap_or_default();
    format!("{}-{:04x}", host.to_string_lossy(), fastrand::u16(..))
}

pub async fn answer(js: &JetStream, name: &str, metrics: &Metrics) -> Result<(), Fault> {
    let mut calls = js
        .nats()
        .subscribe(format!("{}.fleet", js.names()))
        .await
        .map_err(Fault::other)?;
    while let Some(call) = calls.next().await {
        let report = Report {
            name: name.to_owned(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            problem: metrics
                .health
                .liveness(crate::worker::DEFAULT_STUCK_AFTER)
                .and(metrics.health.readiness())
                .err(),
            in_flight: metrics.in_flight.get(),
            scored: metrics.scored.get(),
            duplicates: metrics.duplicates.get(),
            rejected: metrics.rejected.iter().map(|count| count.get()).sum(),
            latency_seconds: metrics.latency_sum.get(),
        };
        if let Some(reply) = call.reply {
            js.nats()
                .publish(reply, to_json(&report))
                .await
                .map_err(Fault::other)?;
        }
    }
    Err(Fault::other("the subscription ended"))
}

pub async fn roll_call(js: &JetStream) -> Result<Vec<Report>, Fault> {
    let inbox = js.nats().new_inbox();
    let replies = js
        .nats()
        .subscribe(inbox.clone())
        .await
        .map_err(Fault::other)?;
    js.nats()
        .publish_with_reply(format!("{}.fleet", js.names()), inbox, "".into())
        .await
        .map_err(Fault::other)?;
    let reports =
        replies.filter_map(|reply| std::future::ready(serde_json::from_slice(&reply.payload).ok()));
    let mut reports: Vec<Report> = reports
        .take_until(tokio::time::sleep(ROLL_CALL))
        .collect()
        .await;
    reports.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(reports)
}
