//! Moves settled games' outcomes into archives, so that the broker's memory follows the games in
//! play and not their history.
//!
//! A game goes through four steps. A worker may die at any point, and another then starts that step
//! again.
//!
//! 1. [`packing`] stores the archive, reads it back, and names it in the game's record.
//! 2. A notice has every worker read that record again.
//! 3. A pause outlasts any write that was sent without knowing of the archive.
//! 4. [`clearing`] removes the subjects, a few at a time.
//!
//! To [forget] a game takes the same steps, with an archive that is empty.

mod chores;
pub mod clearing;
pub mod forget;
pub mod mending;
mod packing;

use std::convert::Infallible;
use std::time::Duration;

use scoring_client::{GameId, Stream};
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use self::chores::{Chore, Chores, Schedule};
use self::clearing::Removal;
use crate::broker::fault::Fault;
use crate::broker::inspect;
use crate::broker::link::JetStream;
use crate::games::housekeeping;
use crate::model::housekeeping::{Housekeeping, Pauses};
use crate::setup::alarm::Alarm;
use crate::telemetry::fleet;
use crate::telemetry::metrics::Metrics;

/// The average pause between rounds.
const TICK: Duration = Duration::from_secs(1);

/// The longest pause between rounds. Only a new setting is not heard of sooner.
const LONGEST_DOZE: Duration = Duration::from_secs(30);

/// A round takes on no further game after this long, so that no step keeps the others waiting.
const ROUND: Duration = Duration::from_secs(2);

/// How long a worker leaves the work alone once it has seen another at it.
const YIELD_FOR: Duration = Duration::from_secs(10);

pub struct Archiver<'a> {
    js: &'a JetStream,
    metrics: &'a Metrics,
    chores: Chores,
    /// Of the housekeeping key, as this worker last saw it.
    revision: Option<u64>,
    yields_until: Instant,
}

impl<'a> Archiver<'a> {
    pub fn new(js: &'a JetStream, metrics: &'a Metrics) -> Self {
        Self {
            js,
            metrics,
            chores: Chores::new(js),
            revision: None,
            yields_until: Instant::now(),
        }
    }

    pub async fn run(mut self, alarm: &Alarm) -> Infallible {
        loop {
            sleep(TICK.mul_f64(0.5 + fastrand::f64())).await;
            let idle_for = self.round().await.unwrap_or_else(|fault| {
                warn!("cannot archive games for now: {fault}");
                YIELD_FOR
            });
            alarm.doze(idle_for.min(LONGEST_DOZE)).await;
        }
    }

    /// Returns for how long there is nothing to do.
    async fn round(&mut self) -> Result<Duration, Fault> {
        let js = self.js;
        let housekeeping = housekeeping::load_unchecked(js).await?;
        if !housekeeping.is_in_use() {
            return Ok(LONGEST_DOZE);
        }
        let schedule = self.schedule(&housekeeping).await?;
        self.chores.catch_up(js, schedule).await?;
        let overdue = self.chores.overdue_for();
        self.metrics.oldest_unarchived.set(overdue.as_secs_f64());

        let last_seen = self.revision.replace(housekeeping.revision);
        if last_seen.is_some_and(|revision| revision != housekeeping.revision) {
            self.yields_until = Instant::now() + YIELD_FOR.mul_f64(0.5 + fastrand::f64());
        }
        let idle_for = self.chores.idle_for();
        if !idle_for.is_zero() || Instant::now() < self.yields_until {
            return Ok(idle_for);
        }
        let worked = self.work().await;
        self.revision = Some(housekeeping::load_unchecked(js).await?.revision);
        worked.map(|()| Duration::ZERO)
    }

    async fn schedule(&self, housekeeping: &Housekeeping) -> Result<Schedule, Fault> {
        let results = inspect::stream(self.js, Stream::Results).await?.config;
        let archive_after = housekeeping.archive_after.get();
        Ok(Schedule {
            archive_after,
            forget_after: results.max_age.get(),
            pauses: Pauses::new(archive_after.unwrap_or_default(), results.num_replicas),
        })
    }

    async fn work(&mut self) -> Result<(), Fault> {
        if let Some(refusal) = fleet::too_old_for_archives(self.js).await? {
            warn!("no game is archived, as {refusal}");
            self.yields_until = Instant::now() + LONGEST_DOZE;
            return Ok(());
        }
        if self.chores.needs_notice() {
            let began = Instant::now();
            housekeeping::give_notice(self.js).await?;
            self.chores.note_notice(began);
        }
        let began = Instant::now();
        for (game, chore) in self.chores.due() {
            match self.take_on(&game, chore).await {
                Ok(true) => {}
                Ok(false) => self.chores.put_off(self.js, &game),
                Err(Fault::Overtaken) => {
                    self.yields_until = Instant::now() + YIELD_FOR.mul_f64(fastrand::f64());
                    break;
                }
                Err(fault) => {
                    warn!(%game, "cannot archive the game for now: {fault}");
                    self.chores.put_off(self.js, &game);
                }
            }
            if began.elapsed() >= ROUND {
                break;
            }
        }
        Ok(())
    }

    /// Returns false if the game has to wait.
    async fn take_on(&self, game: &GameId, chore: Chore) -> Result<bool, Fault> {
        match chore {
            Chore::Pack => packing::pack(self.js, game).await?,
            Chore::Forget => drop(forget::mark(self.js, game).await?),
            Chore::Clear(archive) => match clearing::clear(self.js, game, &archive).await? {
                Removal::Done => {
                    self.metrics.archived.inc();
                }
                Removal::NotNeeded => {}
                Removal::AwaitsConsumer(name) => {
                    info!(%game, "the game keeps its subjects, as consumer {name} has yet to read them");
                    return Ok(false);
                }
            },
        }
        Ok(true)
    }
}
