//! Ends and settles games with nobody asking.
//!
//! Every worker runs a settler. It follows the bucket, and remembers only the games that await
//! something. Each round it finds out how far the broker has got, and takes the steps that
//! [`settling`] says are due. It takes them in a random order, so that workers mostly do different
//! ones.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use scoring_client::{GameId, Stream};
use time::OffsetDateTime;
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use super::settlement;
use crate::broker::backoff::Backoff;
use crate::broker::fault::Fault;
use crate::broker::follower::{Follower, Item};
use crate::broker::link::JetStream;
use crate::broker::write_once::Written;
use crate::broker::{checked_read, inspect};
use crate::games::{bucket, ending};
use crate::model::settling::{self, Awaits, Progress, Step};
use crate::telemetry::metrics::Metrics;

/// The average pause between rounds.
const TICK: Duration = Duration::from_millis(250);
const GAMES_AT_ONCE: usize = 8;

/// The most games that one round takes on. The next round then soon learns which of the rest other
/// workers have done.
const GAMES_PER_ROUND: usize = 256;

/// The broker's clock is read this often, and estimated in between. The estimate only says when to
/// look at a game: its end always goes by a fresh reading.
const CLOCK_LIFE: Duration = Duration::from_secs(10);

pub struct Settler<'a> {
    js: &'a JetStream,
    metrics: &'a Metrics,
    bucket: Follower,
    waiting: BTreeMap<GameId, Waiting>,
    /// The broker's clock, and when it was read.
    clock: Option<(OffsetDateTime, Instant)>,
}

struct Waiting {
    awaits: Awaits,
    /// When the game's record last changed, in nanoseconds since 1970.
    since: i64,
}

impl<'a> Settler<'a> {
    pub fn new(js: &'a JetStream, metrics: &'a Metrics) -> Self {
        Self {
            js,
            metrics,
            bucket: bucket::follower(js),
            waiting: BTreeMap::new(),
            clock: None,
        }
    }

    pub async fn run(mut self) -> Infallible {
        let mut backoff = Backoff::default();
        loop {
            let pause = match self.round().await {
                Ok(steps) => {
                    backoff = Backoff::default();
                    let has_more = steps == GAMES_PER_ROUND;
                    if has_more { TICK / 16 } else { TICK }
                }
                Err(fault) => {
                    warn!("cannot settle games for now: {fault}");
                    TICK + backoff.next()
                }
            };
            sleep(pause.mul_f64(0.5 + fastrand::f64())).await;
        }
    }

    /// Returns how many steps it took. A fault with the bucket or with one game is reported only at
    /// the end, so that it does not stop the other games.
    async fn round(&mut self) -> Result<usize, Fault> {
        let mut outcome = self.read_bucket().await;
        self.report_oldest_closing();

        let progress = self.progress().await?;
        let due = |(id, game): (_, &Waiting)| Some((id, game.awaits.due(progress)?));
        let mut steps: Vec<_> = self.waiting.iter().filter_map(due).collect();
        fastrand::shuffle(&mut steps);
        steps.truncate(GAMES_PER_ROUND);

        let count = steps.len();
        let mut taken = stream::iter(steps)
            .map(|(id, step)| self.take(id, step, progress))
            .buffer_unordered(GAMES_AT_ONCE);
        while let Some(step) = taken.next().await {
            outcome = outcome.and(step);
        }
        outcome.map(|()| count)
    }

    async fn read_bucket(&mut self) -> Result<(), Fault> {
        let names = self.js.names();
        let waiting = &mut self.waiting;
        let note = |item: Item<'_>| match bucket::read(&item) {
            Ok(Some(record)) => {
                match settling::awaits(&record) {
                    Some(awaits) => waiting.insert(
                        record.id().clone(),
                        Waiting {
                            awaits,
                            since: item.stamp,
                        },
                    ),
                    None => waiting.remove(record.id()),
                };
            }
            Ok(None) => waiting.retain(|id, _| names.game(id) != item.subject),
            Err(fault) => warn!("{fault}"),
        };
        self.bucket.catch_up(self.js, note).await?;
        Ok(())
    }

    fn report_oldest_closing(&self) {
        let is_closing = |game: &&Waiting| matches!(game.awaits, Awaits::Outcomes { .. });
        let closing = self.waiting.values().filter(is_closing);
        let oldest = closing.map(|game| self.js.nats().age(game.since)).max();
        self.metrics
            .oldest_closing
            .set(oldest.unwrap_or_default().as_secs_f64());
    }

    /// Asks the broker only for what some game is waiting on.
    async fn progress(&mut self) -> Result<Progress, Fault> {
        let mut latest_end = None;
        let mut has_deadline = false;
        for game in self.waiting.values() {
            match game.awaits {
                Awaits::Outcomes { through } => latest_end = latest_end.max(Some(through)),
                Awaits::Deadline(_) => has_deadline = true,
            }
        }
        let mut progress = Progress::default();
        if let Some(end) = latest_end {
            progress.done_through = self.done_towards(end).await?;
        }
        if has_deadline {
            progress.broker_clock = Some(self.estimate_clock().await?);
        }
        Ok(progress)
    }

    async fn done_towards(&self, end: u64) -> Result<u64, Fault> {
        let acknowledged = inspect::consumer(self.js).await?.done_through();
        if acknowledged >= end {
            return Ok(end);
        }
        let next = checked_read::first_from(self.js, Stream::Guesses, acknowledged + 1).await?;
        Ok(settling::done_through(
            end,
            next.map(|waiting| waiting.sequence),
        ))
    }

    async fn estimate_clock(&mut self) -> Result<OffsetDateTime, Fault> {
        if let Some((then, read_at)) = self.clock
            && read_at.elapsed() <= CLOCK_LIFE
        {
            return Ok(then + read_at.elapsed());
        }
        let now = inspect::broker_clock(self.js).await?;
        self.clock = Some((now, Instant::now()));
        Ok(now)
    }

    async fn take(&self, id: &GameId, step: Step, progress: Progress) -> Result<(), Fault> {
        match step {
            Step::End(cause) => ending::end(self.js, id, cause).await.map(drop),
            Step::Settle => self.settle(id, progress).await,
        }
    }

    /// The final board first, then the settlement, then the mark on the record.
    async fn settle(&self, id: &GameId, progress: Progress) -> Result<(), Fault> {
        let Some(mut record) = bucket::load(self.js, id).await? else {
            return Ok(());
        };
        // Another worker may have died just before the mark.
        bucket::mark_if_settled(self.js, &mut record).await?;
        if !settling::may_settle(&record, progress) {
            return Ok(());
        }
        let result = settlement::work_out(self.js, &record).await?;
        if result.settlement.incomplete {
            warn!(
                game = %id,
                "the game outlived the horizon, so its settlement is marked incomplete"
            );
        }
        if let Written::Now = settlement::store(self.js, &result).await? {
            self.metrics.settlements.inc();
            let ended_by = result.settlement.ended_by;
            info!(game = %id, players = result.rows.len(), %ended_by, "settled");
        }
        bucket::mark_if_settled(self.js, &mut record).await
    }
}
