//! Ends and settles games with nobody asking.
//!
//! Every worker runs one. It follows the bucket, remembers only the games that have a deadline or
//! have ended, and takes the due ones in a random order, so that workers mostly do different ones.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use scoring_client::jetstream::{Fault, JetStream};
use scoring_client::{GameId, Stream};
use time::OffsetDateTime;
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use super::settlement::{self, FinalResult};
use crate::broker::backoff::Backoff;
use crate::broker::checked_read;
use crate::broker::follower::{Follower, Item};
use crate::broker::inspect;
use crate::games::ending::{self, Cause};
use crate::games::record::Record;
use crate::telemetry::metrics::{Metrics, age};

const TICK: Duration = Duration::from_millis(250);
const AT_ONCE: usize = 8;

/// The most games that one round takes on, so that the next soon learns which of the rest others
/// have done.
const PER_ROUND: usize = 256;

/// The broker's clock is read this often, and reckoned in between. That only says when to look: the
/// end itself always goes by a fresh reading.
const CLOCK_LIFE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
enum Awaits {
    Deadline(OffsetDateTime),
    /// Every guess up to `end` having its outcome.
    Backlog {
        end: u64,
        since: i64,
    },
}

pub struct Settler<'a> {
    js: &'a JetStream,
    metrics: &'a Metrics,
    bucket: Follower,
    games: HashMap<GameId, Awaits>,
    clock: Option<(OffsetDateTime, Instant)>,
}

pub fn bucket(js: &JetStream) -> Follower {
    Follower::new(
        Stream::Games,
        format!("{}.*", js.names().root(Stream::Games)),
    )
}

/// The longest that any unsettled game has gone unchanged, which for an open one is its age.
pub async fn oldest_unsettled(js: &JetStream) -> Result<Duration, Fault> {
    let mut oldest = Duration::ZERO;
    let visit = |item: Item<'_>| {
        if let Ok(Some(Record { settled: false, .. })) =
            Record::read(item.subject, item.payload, item.sequence)
        {
            oldest = oldest.max(age(item.stamp));
        }
    };
    bucket(js).exhaust(js, visit).await.map(|()| oldest)
}

impl<'a> Settler<'a> {
    pub fn new(js: &'a JetStream, metrics: &'a Metrics) -> Self {
        Self {
            js,
            metrics,
            bucket: bucket(js),
            games: HashMap::new(),
            clock: None,
        }
    }

    pub async fn run(mut self) -> std::convert::Infallible {
        let mut backoff = Backoff::default();
        loop {
            let pause = match self.round().await {
                Ok(taken) => {
                    backoff = Backoff::default();
                    if taken == PER_ROUND { TICK / 16 } else { TICK }
                }
                Err(fault) => {
                    warn!("cannot settle games for now: {fault}");
                    TICK + backoff.next()
                }
            };
            sleep(pause.mul_f64(0.5 + fastrand::f64())).await;
        }
    }

    async fn round(&mut self) -> Result<usize, Fault> {
        let games = &mut self.games;
        let read = self
            .bucket
            .catch_up(self.js, |item| {
                match Record::read(item.subject, item.payload, item.sequence) {
                    Ok(Some(record)) => {
                        let awaits = record.end.map(|end| Awaits::Backlog {
                            end: end.sequence,
                            since: item.stamp,
                        });
                        match awaits
                            .or(record.settings.ends_at.map(Awaits::Deadline))
                            .filter(|_| !record.settled)
                        {
                            Some(awaits) => games.insert(record.settings.id, awaits),
                            None => games.remove(record.id()),
                        };
                    }
                    Ok(None) => games.retain(|id, _| self.js.names().game(id) != item.subject),
                    Err(fault) => warn!("{}", fault.to_string().escape_debug()),
                }
            })
            .await;
        let closing = self.games.values().filter_map(|awaits| match awaits {
            Awaits::Backlog { since, .. } => Some(*since),
            Awaits::Deadline(_) => None,
        });
        self.metrics
            .oldest_closing
            .set(closing.min().map_or(0.0, |since| age(since).as_secs_f64()));
        let mut due = self.due().await?;
        fastrand::shuffle(&mut due);
        due.truncate(PER_ROUND);
        // One game's trouble does not stop the others.
        let steps = stream::iter(&due)
            .map(|(id, awaits)| advance(self.js, self.metrics, id, *awaits))
            .buffer_unordered(AT_ONCE);
        steps
            .fold(read, async |all, one| all.and(one))
            .await
            .map(|()| due.len())
    }

    async fn due(&mut self) -> Result<Vec<(GameId, Awaits)>, Fault> {
        let ends = self.games.values().filter_map(|awaits| match awaits {
            Awaits::Backlog { end, .. } => Some(*end),
            Awaits::Deadline(_) => None,
        });
        let done = match ends.max() {
            Some(latest) => done_through(self.js, latest).await?,
            None => 0,
        };
        if self
            .games
            .values()
            .any(|awaits| matches!(awaits, Awaits::Deadline(_)))
            && self
                .clock
                .is_none_or(|(_, read)| read.elapsed() > CLOCK_LIFE)
        {
            self.clock = Some((ending::broker_clock(self.js).await?, Instant::now()));
        }
        let now = self.clock.map(|(then, read)| then + read.elapsed());
        let due = self.games.iter().filter(|(_, awaits)| match awaits {
            Awaits::Deadline(ends_at) => now >= Some(*ends_at),
            Awaits::Backlog { end, .. } => done >= *end,
        });
        Ok(due.map(|(id, awaits)| (id.clone(), *awaits)).collect())
    }
}

/// How far towards `end` no guess awaits its outcome. One that has left the stream will never be
/// delivered.
async fn done_through(js: &JetStream, end: u64) -> Result<u64, Fault> {
    let acknowledged = inspect::consumer(js).await?.done_through();
    if acknowledged >= end {
        return Ok(end);
    }
    Ok(
        checked_read::first_from(js, Stream::Guesses, acknowledged + 1)
            .await?
            .map_or(end, |waiting| waiting.sequence - 1),
    )
}

async fn advance(
    js: &JetStream,
    metrics: &Metrics,
    id: &GameId,
    awaited: Awaits,
) -> Result<(), Fault> {
    if let Awaits::Deadline(_) = awaited {
        return ending::end(js, id, Cause::Clock).await.map(drop);
    }
    let Some(mut record) = Record::load(js, id).await? else {
        return Ok(());
    };
    settlement::note(js, &mut record).await?;
    if !record.settled {
        let final_result = FinalResult::from_results(js, &record).await?;
        let (players, ended_by) = (final_result.rows.len(), final_result.settlement.ended_by);
        if final_result.settlement.incomplete {
            warn!(game = %id, "the game outlived the horizon, so its settlement is marked incomplete");
        }
        if final_result.store(js).await? {
            metrics.settlements.inc();
            info!(game = %id, players, %ended_by, "settled");
        }
        settlement::note(js, &mut record).await?;
    }
    Ok(())
}
