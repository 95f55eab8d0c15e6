//! Waits for the workers to finish, and checks what they have stored.

use std::time::Duration;

use anyhow::{Result, ensure};
use scoring_client::{CONSUMER, Stream};
use scoring_service::broker::info::ConsumerInfo;
use scoring_service::broker::inspect;
use scoring_service::broker::link::JetStream;
use scoring_service::telemetry::fleet::roll_call;
use tokio::time::{Instant, sleep};

use super::process::MeasuredProcess;

const POLL: Duration = Duration::from_millis(10);
const STALL: Duration = Duration::from_secs(120);

/// Detects a wait whose count has stopped changing.
struct StallDetector {
    seen: u64,
    since: Instant,
}

impl StallDetector {
    fn new() -> Self {
        Self {
            seen: 0,
            since: Instant::now(),
        }
    }

    /// Sleeps until the next poll. Returns `false` if `count` has not changed for [`STALL`].
    async fn pause(&mut self, count: u64) -> bool {
        if count != self.seen {
            (self.seen, self.since) = (count, Instant::now());
        }
        sleep(POLL).await;
        self.since.elapsed() < STALL
    }
}

/// The consumer that shares the work out. Ours is on the journal. A program that takes guesses
/// one by one, such as a baseline or an earlier release, has it on the guess stream.
pub async fn work_queue(js: &JetStream) -> Result<ConsumerInfo> {
    match inspect::consumer_if_any(js, Stream::Guesses, CONSUMER).await? {
        Some(consumer) => Ok(consumer),
        None => Ok(inspect::consumer(js).await?),
    }
}

/// Waits until the total of stored results and rejections reaches `outcomes`, and no work is left.
/// Returns the time since the first delivery, which leaves out the workers' start.
pub async fn drained(
    js: &JetStream,
    outcomes: u64,
    workers: &mut [MeasuredProcess],
) -> Result<Duration> {
    let mut started = Instant::now();
    let mut deliveries_at_first = None;
    let mut stall = StallDetector::new();
    loop {
        let stored = outcomes_ever(js).await?;
        let queue = work_queue(js).await?;
        let deliveries = queue.delivered.consumer_seq;
        if deliveries == *deliveries_at_first.get_or_insert(deliveries) {
            started = Instant::now();
        }
        if stored >= outcomes && queue.backlog() == 0 {
            return Ok(started.elapsed());
        }
        workers
            .iter_mut()
            .try_for_each(MeasuredProcess::ensure_running)?;
        let is_moving = stall.pause(stored + deliveries).await;
        ensure!(
            is_moving,
            "the work stays at {stored} of {outcomes} outcomes"
        );
    }
}

/// How many results and rejections have been stored, including those archived since.
pub async fn outcomes_ever(js: &JetStream) -> Result<u64> {
    let (results, rejections) = tokio::try_join!(
        inspect::stream(js, Stream::Results),
        inspect::stream(js, Stream::Rejected)
    )?;
    Ok(results.state.last_seq + rejections.state.last_seq)
}

/// Waits until at least `workers` workers are ready.
pub async fn await_ready(js: &JetStream, workers: usize) -> Result<()> {
    let mut stall = StallDetector::new();
    loop {
        let reports = roll_call(js).await?;
        let ready = reports.iter().filter(|it| it.problem.is_none()).count();
        if ready >= workers {
            return Ok(());
        }
        let is_moving = stall.pause(ready as u64).await;
        ensure!(is_moving, "only {ready} of {workers} workers are ready");
    }
}

/// Waits until a stream holds exactly `expected` messages.
pub async fn await_messages(js: &JetStream, stream: Stream, expected: u64) -> Result<()> {
    let name = js.names().stream(stream);
    let mut stall = StallDetector::new();
    loop {
        let held = inspect::stream(js, stream).await?.state.messages;
        if held == expected {
            return Ok(());
        }
        let is_moving = stall.pause(held).await;
        ensure!(
            is_moving,
            "{name} stays at {held} messages, expected {expected}"
        );
    }
}

pub async fn ensure_count(js: &JetStream, stream: Stream, expected: u64) -> Result<()> {
    let state = inspect::stream(js, stream).await?.state;
    let name = js.names().stream(stream);
    let held = state.messages;
    let subjects = state.num_subjects;
    ensure!(
        held == expected && subjects == expected,
        "{name} holds {held} messages on {subjects} subjects, expected {expected}"
    );
    Ok(())
}
