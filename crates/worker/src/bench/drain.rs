//! How fast a backlog goes.

use std::time::Duration;

use anyhow::Result;
use scoring_client::Stream;
use serde::Serialize;

use super::contender::Contender;
use super::kind::Kind;
use super::load;
use super::plan::Plan;
use super::site::Site;
use scoring_service::broker::inspect;
use scoring_service::telemetry::fleet;

#[derive(Serialize)]
pub struct Figures {
    pub per_second: f64,
    pub cpu_micros_per_guess: Option<f64>,
    pub memory_mib: Option<f64>,
    pub redeliveries: u64,
    /// How many guesses each worker handled.
    pub shares: Vec<u64>,
}

pub async fn measure(site: &Site, plan: &Plan) -> Result<Figures> {
    let js = &site.js;
    let Plan { kind, guesses, .. } = *plan;
    kind.prepare(site).await?;
    let publish_backlog = async || load::publish(js, (0..guesses).map(|n| kind.guess(n))).await;
    publish_backlog().await?;
    if kind == Kind::Duplicates {
        score_once(site).await?;
        publish_backlog().await?;
    }
    let mut workers = plan.start(site)?;
    let time = load::drained(js, &mut workers).await?;
    let cpu: Option<Duration> = workers.iter().map(Contender::cpu_time).sum();

    let (scored, rejected) = kind.outcomes(guesses);
    load::ensure_count(js, Stream::Results, scored).await?;
    load::ensure_count(js, Stream::Rejected, rejected).await?;

    let delivered = inspect::consumer(js).await?.delivered;
    let peaks = workers.iter().filter_map(Contender::peak_memory);
    let memory_mib = peaks.reduce(f64::max);
    let reports = fleet::roll_call(js).await?;
    Ok(Figures {
        per_second: guesses as f64 / time.as_secs_f64(),
        cpu_micros_per_guess: cpu.map(|cpu| cpu.as_secs_f64() * 1e6 / guesses as f64),
        memory_mib,
        redeliveries: delivered.consumer_seq.saturating_sub(delivered.stream_seq),
        shares: reports
            .iter()
            .map(|worker| worker.scored + worker.duplicates + worker.rejected)
            .collect(),
    })
}

/// Gives the backlog its results, with a worker that is not measured.
async fn score_once(site: &Site) -> Result<()> {
    let worker = Contender::start(&site.connection, &[])?;
    load::drained(&site.js, &mut [worker]).await?;
    // That worker has been killed. Until its last pull expires the server may still send it
    // guesses, and nobody would see those for `ack_wait`.
    tokio::time::sleep(load::PULL_EXPIRY).await;
    Ok(())
}
