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
use crate::broker::inspect;
use crate::telemetry::fleet;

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
    let (js, kind, guesses) = (&site.js, plan.kind, plan.guesses);
    kind.prepare(site).await?;
    let backlog = async || load::publish(js, (0..guesses).map(|n| kind.guess(n))).await;
    backlog().await?;
    if kind == Kind::Duplicates {
        let mut first = [Contender::start(&site.connection, &[])?];
        load::drained(js, &mut first).await?;
        // Its last pull expires first, or the server might send it guesses that nobody would see
        // for `ack_wait`.
        drop(first);
        tokio::time::sleep(Duration::from_millis(1500)).await;
        backlog().await?;
    }
    let mut workers = plan.start(site)?;
    let per_second = guesses as f64 / load::drained(js, &mut workers).await?.as_secs_f64();
    let cpu: Option<Duration> = workers.iter().map(Contender::cpu_time).sum();

    let rejected = if matches!(kind, Kind::Bad | Kind::UnknownGames) {
        guesses
    } else {
        0
    };
    load::ensure_count(js, Stream::Results, guesses - rejected).await?;
    load::ensure_count(js, Stream::Rejected, rejected).await?;
    let delivered = inspect::consumer(js).await?.delivered;
    Ok(Figures {
        per_second,
        cpu_micros_per_guess: cpu.map(|cpu| cpu.as_secs_f64() * 1e6 / guesses as f64),
        memory_mib: workers
            .iter()
            .filter_map(Contender::peak_memory)
            .reduce(f64::max),
        redeliveries: delivered.consumer_seq.saturating_sub(delivered.stream_seq),
        shares: fleet::roll_call(js)
            .await?
            .iter()
            .map(|worker| worker.scored + worker.duplicates + worker.rejected)
            .collect(),
    })
}
