//! How long a guess takes from publish to live result, at a fixed arrival rate.
//!
//! Each is timed from when it should have been sent. Timing from when it was would hide every stall
//! that also held up the sender.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::StreamExt;
use scoring_client::Stream;
use serde::Serialize;

use super::load;
use super::plan::Plan;
use super::site::Site;
use super::spread::Spread;

const WARM_UP: u64 = 200;

/// The sender wakes no more often than this, so that it leaves the CPU to the others.
const SHORTEST_SLEEP: Duration = Duration::from_micros(200);
const SILENCE: Duration = Duration::from_secs(60);

#[derive(Serialize)]
pub struct Figures {
    pub per_second: u32,
    #[serde(flatten)]
    pub spread: Spread,
}

pub async fn measure(site: &Site, plan: &Plan, per_second: u32) -> Result<Figures> {
    let (js, kind) = (&site.js, plan.kind);
    let count = ((plan.duration.as_secs_f64() * f64::from(per_second)) as u64).max(1);
    kind.prepare(site).await?;
    load::publish(js, (count..count + WARM_UP).map(|n| kind.guess(n))).await?;
    let mut workers = plan.start(site)?;
    load::drained(js, &mut workers).await?;
    let outside = site.connection.open_as_client().await?;
    let mut live = outside
        .nats()
        .subscribe(format!("{}.>", js.names().live_root()))
        .await?;

    // A thread, as the runtime's timers are no finer than the latencies being measured.
    let start = Instant::now() + Duration::from_millis(200);
    let due = move |n: u64| start + Duration::from_secs_f64(n as f64 / f64::from(per_second));
    let (nats, runtime) = (outside.nats().clone(), tokio::runtime::Handle::current());
    let subject = async_nats::Subject::from(js.names().root(Stream::Guesses));
    let sender = tokio::task::spawn_blocking(move || {
        (0..count).try_for_each(|n| {
            if let Some(early) = due(n).checked_duration_since(Instant::now()) {
                std::thread::sleep(early.max(SHORTEST_SLEEP));
            }
            runtime.block_on(nats.publish(subject.clone(), kind.guess(n)))
        })
    });
    let mut times = Vec::with_capacity(count as usize);
    while (times.len() as u64) < count {
        let result = tokio::time::timeout(SILENCE, live.next())
            .await
            .ok()
            .flatten();
        let result = result
            .with_context(|| format!("only {} of {count} results were announced", times.len()))?;
        let number = result
            .subject
            .rsplit_once(".g")
            .and_then(|(_, number)| number.parse().ok());
        times.extend(number.filter(|&n| n < count).map(|n| due(n).elapsed()));
    }
    sender.await??;
    load::ensure_count(js, Stream::Results, count + WARM_UP).await?;
    Ok(Figures {
        per_second,
        spread: Spread::of(times),
    })
}
