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
mod clearing;
pub mod forget;
mod gathering;
pub mod mending;
mod packing;

use std::convert::Infallible;
use std::time::Duration;

use scoring_client::{GameId, Stream};
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use self::chores::{Chore, Chores, Schedule};
use self::clearing::Removal;
use self::gathering::{Gathered, Results};
use scoring_service::broker::fault::Fault;
use scoring_service::broker::inspect;
use scoring_service::broker::link::JetStream;
use crate::games::housekeeping;
use crate::model::housekeeping::{Housekeeping, Pauses};
use scoring_service::setup::alarm::Alarm;
use scoring_service::telemetry::metrics::Metrics;

/// The average pause between rounds.
const TICK: Duration = Duration::from_secs(1);

/// The longest pause between rounds. Only a new setting is not heard of sooner.
const LONGEST_DOZE: Duration = Duration::from_secs(30);

/// How long a worker leaves the work alone once it has seen another at it, or a fault.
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
        // A worker's start is left to the work that somebody is waiting for.
        sleep(TICK).await;
        loop {
            let idle_for = self.round().await.unwrap_or_else(|fault| {
                if !matches!(fault, Fault::Overtaken) {
                    warn!("cannot archive games for now: {fault}");
                }
                self.yield_for(YIELD_FOR);
                TICK
            });
            let pause = if idle_for.is_zero() { TICK / 16 } else { TICK };
            sleep(pause.mul_f64(0.5 + fastrand::f64())).await;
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
            self.yield_for(YIELD_FOR);
        }
        let idle_for = self
            .chores
            .idle_for()
            .max(self.yields_until - Instant::now());
        if !idle_for.is_zero() {
            return Ok(idle_for);
        }
        let worked = self.work().await;
        self.revision = Some(housekeeping::load_unchecked(js).await?.revision);
        worked.map(|()| Duration::ZERO)
    }

    fn yield_for(&mut self, about: Duration) {
        self.yields_until = Instant::now() + about.mul_f64(0.5 + fastrand::f64());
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
        if self.chores.needs_notice() {
            let began = Instant::now();
            housekeeping::give_notice(self.js).await?;
            self.chores.note_notice(began);
        }
        let (to_clear, others): (Vec<_>, Vec<_>) = (self.chores.due().into_iter())
            .partition(|(_, chore)| matches!(chore, Chore::Clear(_)));
        self.take_on(&to_clear, false).await?;
        self.take_on(&others, true).await
    }

    /// Does the first so many of `chores`, so that no step keeps the others waiting for long.
    async fn take_on(
        &mut self,
        chores: &[(Results, Chore)],
        needs_payloads: bool,
    ) -> Result<(), Fault> {
        if chores.is_empty() {
            return Ok(());
        }
        let js = self.js;
        let mut housekeeping = housekeeping::at_rest(js).await?;
        let games = chores.iter().map(|(results, _)| results);
        let (mut gathered, taken) = Gathered::read(js, games, needs_payloads).await?;
        for (at, (Results { game, stream, .. }, chore)) in chores[..taken].iter().enumerate() {
            match self
                .do_chore(game, chore, &mut housekeeping, &mut gathered)
                .await
            {
                Ok(true) => {}
                Ok(false) => {
                    self.put_off_all_like(*stream, &chores[at..]);
                    break;
                }
                Err(Fault::Overtaken) => return Err(Fault::Overtaken),
                Err(fault) => {
                    warn!(%game, "cannot archive the game for now: {fault}");
                    self.chores.put_off(js, game);
                    // It may have left a purge under way.
                    if housekeeping.purge.is_some() {
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    /// The later games in a stream would be read only to find that they wait for the same consumer.
    /// One that is forgotten waits for none.
    fn put_off_all_like(&mut self, stream: Stream, chores: &[(Results, Chore)]) {
        for (results, chore) in chores {
            let may_wait = matches!(chore, Chore::Clear(it) if it.forgotten_through.is_none());
            if may_wait && results.stream == stream {
                self.chores.put_off(self.js, &results.game);
            }
        }
    }

    /// Returns false if the game has to wait for a consumer.
    async fn do_chore(
        &self,
        game: &GameId,
        chore: &Chore,
        housekeeping: &mut Housekeeping,
        gathered: &mut Gathered,
    ) -> Result<bool, Fault> {
        let archive = match chore {
            Chore::Pack => return packing::pack(self.js, game, gathered).await.map(|()| true),
            Chore::Forget => return forget::mark(self.js, game).await.map(|_| true),
            Chore::Clear(archive) => archive,
        };
        match clearing::clear(self.js, game, archive, housekeeping, gathered).await? {
            Removal::Done => self.metrics.archived.inc(),
            Removal::NotNeeded => return Ok(true),
            Removal::AwaitsConsumer(name) => {
                info!(%game, "the game keeps its subjects, as consumer {name} has yet to read them");
                return Ok(false);
            }
        };
        Ok(true)
    }
}
