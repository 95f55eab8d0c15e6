//! Whether many `guess` calls that come at once are all taken.

use std::time::Instant;

use anyhow::Result;
use futures_util::{StreamExt, stream::FuturesUnordered};
use scoring_client::Stream;
use serde::Serialize;

use super::plan::Plan;
use super::progress;
use super::site::Site;

const CALLS: u64 = 20_000;

#[derive(Serialize)]
pub struct Figures {
    pub calls: u64,
    /// Those that got an error. None is sent again until all have had their replies.
    pub refused: usize,
    pub seconds: f64,
    pub memory_mib: Option<f64>,
}

pub async fn measure(site: &Site, plan: &Plan) -> Result<Figures> {
    site.reset().await?;
    let mut workers = plan.start_and_wait(site).await?;
    plan.rooms.create(site).await?;

    let call = async |n| (n, site.ask_once("guess", plan.rooms.guess(n)).await);
    let began = Instant::now();
    let replies: Vec<_> = FuturesUnordered::from_iter((0..CALLS).map(call))
        .collect()
        .await;
    let seconds = began.elapsed().as_secs_f64();

    let refused = Vec::from_iter(replies.into_iter().filter(|(_, reply)| reply.is_err()));
    for &(n, _) in &refused {
        site.ask("guess", plan.rooms.guess(n)).await?;
    }
    let subjects = if site.skips_subjects { 0 } else { CALLS };
    progress::drained(&site.js, subjects, &mut workers).await?;
    progress::ensure_count(&site.js, Stream::Results, subjects).await?;
    let peaks = workers.iter().filter_map(|worker| worker.peak_memory());
    Ok(Figures {
        calls: CALLS,
        refused: refused.len(),
        seconds,
        memory_mib: peaks.reduce(f64::max),
    })
}
