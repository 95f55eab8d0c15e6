//! Whether many `guess` calls that come at once are all taken.

use std::time::Instant;

use anyhow::Result;
use futures_util::{StreamExt, stream::FuturesUnordered};
use scoring_client::Stream;
use serde::Serialize;

use super::harness::Harness;
use super::options::BenchOptions;
use super::progress;

const CALLS: u64 = 20_000;

#[derive(Serialize)]
pub struct BurstFigures {
    pub calls: u64,
    /// The calls that got an error. They are retried only after the timing has ended.
    pub refused: usize,
    pub seconds: f64,
    pub memory_mib: Option<f64>,
}

pub async fn measure(harness: &Harness, options: &BenchOptions) -> Result<BurstFigures> {
    harness.reset().await?;
    let mut workers = options.start_and_wait(harness).await?;
    options.rooms.create(harness).await?;

    let call = async |n| (n, harness.ask_once("guess", options.rooms.guess(n)).await);
    let began = Instant::now();
    let replies: Vec<_> = FuturesUnordered::from_iter((0..CALLS).map(call))
        .collect()
        .await;
    let seconds = began.elapsed().as_secs_f64();

    let refused = Vec::from_iter(replies.into_iter().filter(|(_, reply)| reply.is_err()));
    for &(n, _) in &refused {
        harness.ask("guess", options.rooms.guess(n)).await?;
    }
    let results = harness.expected_results(CALLS);
    progress::drained(&harness.js, results, &mut workers).await?;
    progress::ensure_count(&harness.js, Stream::Results, results).await?;
    let peaks = workers.iter().filter_map(|worker| worker.peak_memory());
    Ok(BurstFigures {
        calls: CALLS,
        refused: refused.len(),
        seconds,
        memory_mib: peaks.reduce(f64::max),
    })
}
