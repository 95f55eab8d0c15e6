//! How fast the workers drain a backlog.

use anyhow::Result;
use scoring_client::Stream;
use scoring_service::telemetry::fleet;
use serde::Serialize;

use super::cpu::CpuTimes;
use super::harness::Harness;
use super::kind::GuessKind;
use super::options::BenchOptions;
use super::process::MeasuredProcess;
use super::{load, progress};

#[derive(Serialize)]
pub struct DrainFigures {
    pub per_second: f64,
    pub cpu_micros_per_guess: Option<f64>,
    pub server_cpu_micros_per_guess: Option<f64>,
    pub memory_mib: Option<f64>,
    pub redeliveries: u64,
    /// How many guesses each worker handled.
    pub shares: Vec<u64>,
}

pub async fn measure(harness: &Harness, options: &BenchOptions) -> Result<DrainFigures> {
    let js = &harness.js;
    let BenchOptions { kind, guesses, .. } = *options;
    kind.prepare(harness).await?;
    let publish_backlog = async || load::publish(js, (0..guesses).map(|n| kind.guess(n))).await;
    publish_backlog().await?;
    let (mut scored, rejected) = kind.outcomes(guesses);
    if kind == GuessKind::Duplicates {
        score_once(harness, options).await?;
        publish_backlog().await?;
        // A duplicate leaves no trace, so one new guess shows where the backlog ends.
        load::publish(js, [kind.guess(guesses)].into_iter()).await?;
        scored += 1;
    }
    // The workers have yet to start, so they have used nothing.
    let before = CpuTimes::now(harness, &[]);
    let mut workers = options.start(harness).await?;
    let time = progress::drained(js, scored + rejected, &mut workers).await?;
    let cpu = CpuTimes::now(harness, &workers).cost_since(before, guesses);

    progress::ensure_count(js, Stream::Results, scored).await?;
    progress::ensure_count(js, Stream::Rejected, rejected).await?;

    let delivered = progress::work_queue(js).await?.delivered;
    let peaks = workers.iter().filter_map(MeasuredProcess::peak_memory);
    let memory_mib = peaks.reduce(f64::max);
    let reports = fleet::roll_call(js).await?;
    Ok(DrainFigures {
        per_second: guesses as f64 / time.as_secs_f64(),
        cpu_micros_per_guess: cpu.workers,
        server_cpu_micros_per_guess: cpu.servers,
        memory_mib,
        redeliveries: delivered.consumer_seq.saturating_sub(delivered.stream_seq),
        shares: reports
            .iter()
            .map(|worker| worker.scored + worker.duplicates + worker.rejected)
            .collect(),
    })
}

/// Scores the backlog with unmeasured workers, so that its second copy is all duplicates.
async fn score_once(harness: &Harness, options: &BenchOptions) -> Result<()> {
    let mut workers = options.start(harness).await?;
    progress::drained(&harness.js, options.guesses, &mut workers).await?;
    for worker in workers {
        worker.stop().await?;
    }
    Ok(())
}
