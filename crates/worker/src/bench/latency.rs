//! How long a guess takes from publish to live result, at a fixed arrival rate.
//!
//! Each guess is timed from when it was due, to avoid coordinated omission: timing from the actual
//! send would hide every stall that also held up the sender.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use async_nats::{Subject, Subscriber};
use bytes::Bytes;
use futures_util::StreamExt;
use scoring_client::Stream;
use serde::Serialize;

use super::harness::Harness;
use super::options::BenchOptions;
use super::percentiles::Percentiles;
use super::{load, progress};

/// How many guesses are scored before any is timed.
const WARM_UP: u64 = 200;

/// Time for the sender's thread to start, before the first guess is due.
const HEAD_START: Duration = Duration::from_millis(200);

/// The sender wakes no more often than this, to leave CPU for the workers and the server.
const SHORTEST_SLEEP: Duration = Duration::from_micros(200);

/// The benchmark fails after this long with no result.
const SILENCE: Duration = Duration::from_secs(60);

#[derive(Serialize)]
pub struct LatencyFigures {
    pub per_second: u32,
    #[serde(flatten)]
    pub percentiles: Percentiles,
}

/// When each guess is to be sent.
#[derive(Clone, Copy)]
struct SendSchedule {
    start: Instant,
    per_second: u32,
    count: u64,
}

impl SendSchedule {
    fn due(self, n: u64) -> Instant {
        self.start + Duration::from_secs_f64(n as f64 / f64::from(self.per_second))
    }
}

pub async fn measure(
    harness: &Harness,
    options: &BenchOptions,
    per_second: u32,
) -> Result<LatencyFigures> {
    let js = &harness.js;
    let kind = options.kind;
    let count = ((options.duration.as_secs_f64() * f64::from(per_second)) as u64).max(1);
    kind.prepare(harness).await?;
    load::publish(js, (count..count + WARM_UP).map(|n| kind.guess(n))).await?;
    let mut workers = options.start(harness).await?;
    progress::drained(js, WARM_UP, &mut workers).await?;

    let percentiles = hold_rate(harness, per_second, count, move |n| kind.guess(n)).await?;
    progress::ensure_count(js, Stream::Results, count + WARM_UP).await?;
    Ok(LatencyFigures {
        per_second,
        percentiles,
    })
}

/// Sends the guesses with the numbers below `count`, and times each one's live result.
pub async fn hold_rate(
    harness: &Harness,
    per_second: u32,
    count: u64,
    guess: impl Fn(u64) -> Bytes + Send + 'static,
) -> Result<Percentiles> {
    let names = harness.js.names();
    let nats = harness.connection.open_as_client().await?.nats().clone();
    let mut live = nats.subscribe(format!("{}.>", names.live_root())).await?;
    let schedule = SendSchedule {
        start: Instant::now() + HEAD_START,
        per_second,
        count,
    };
    let subject = Subject::from(names.root(Stream::Guesses));
    // A thread, as the runtime's timers are no finer than the latencies being measured.
    let sender = tokio::task::spawn_blocking(move || send(&nats, &subject, guess, schedule));
    let times = time_results(&mut live, schedule).await?;
    sender.await??;
    Ok(Percentiles::of(times))
}

fn send(
    nats: &async_nats::Client,
    subject: &Subject,
    guess: impl Fn(u64) -> Bytes,
    schedule: SendSchedule,
) -> Result<()> {
    let runtime = tokio::runtime::Handle::current();
    for n in 0..schedule.count {
        if let Some(early) = schedule.due(n).checked_duration_since(Instant::now()) {
            std::thread::sleep(early.max(SHORTEST_SLEEP));
        }
        runtime.block_on(nats.publish(subject.clone(), guess(n)))?;
    }
    Ok(())
}

async fn time_results(live: &mut Subscriber, schedule: SendSchedule) -> Result<Vec<Duration>> {
    let count = schedule.count;
    let mut times = Vec::with_capacity(count as usize);
    while (times.len() as u64) < count {
        let Ok(Some(result)) = tokio::time::timeout(SILENCE, live.next()).await else {
            bail!("only {} of {count} results were announced", times.len());
        };
        // The warm-up's guesses have the numbers from `count` on.
        if let Some(n) = guess_number(&result.subject)
            && n < count
        {
            times.push(schedule.due(n).elapsed());
        }
    }
    Ok(times)
}

/// A result's subject ends in its guess's id, such as `g17`.
fn guess_number(subject: &str) -> Option<u64> {
    let (_, number) = subject.rsplit_once(".g")?;
    number.parse().ok()
}
