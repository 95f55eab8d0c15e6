//! Ends and settles games with nobody asking, and keeps the proof going.
//!
//! Every worker runs a settler. Each round it reads the bucket's changes into its [`Agenda`], ends
//! the games whose deadlines have passed, takes the proof further, and pays the games that it
//! reaches. It takes games in a random order, so that workers mostly do different ones. With
//! nothing to do it dozes, until the next deadline or until the [`Alarm`] rings.

use std::cell::RefCell;
use std::convert::Infallible;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use time::OffsetDateTime;
use tokio::time::{Instant, sleep};
use tracing::warn;

use super::agenda::Agenda;
use super::paying::{self, Payer};
use super::standby::Standby;
use scoring_service::broker::backoff::Backoff;
use scoring_service::broker::fault::Fault;
use scoring_service::broker::inspect;
use scoring_service::broker::link::JetStream;
use crate::games::{bucket, ending};
use crate::model::ending::Cause;
use crate::model::record::Record;
use crate::model::settling::{Awaits, Progress, Step};
use crate::proof::Prover;
use crate::proof::left::Left;
use scoring_service::setup::alarm::Alarm;
use scoring_service::telemetry::metrics::Metrics;

/// The average pause between rounds.
const TICK: Duration = Duration::from_millis(250);

/// The longest pause between rounds. It matters only if news of a game does not arrive.
const LONGEST_DOZE: Duration = Duration::from_secs(30);

/// How often the proof is taken further while no game is waiting for it.
const PROVE_EVERY: Duration = Duration::from_secs(1);

/// The most games that one round ends, and that it settles. The next round then soon learns which
/// of the rest other workers have done.
const ENDS_PER_ROUND: usize = 512;
const SETTLEMENTS_PER_ROUND: usize = 2048;

/// How many deadlines are searched for at once.
const DEADLINES_AT_ONCE: usize = 8;

/// The broker's clock is read this often, and estimated in between. The estimate only says when to
/// look at a game: its end always goes by a fresh reading.
const CLOCK_LIFE: Duration = Duration::from_secs(10);

pub struct Settler<'a> {
    js: &'a JetStream,
    metrics: &'a Metrics,
    agenda: Agenda,
    prover: Prover<'a>,
    /// Changes whenever the streams do.
    streams: &'a RefCell<Vec<u64>>,
    /// The activity up to which the proof has left nothing to do.
    proved_activity: Option<Vec<u64>>,
    prove_at: Instant,
    /// It does not count while a game needs the proof.
    standby: Standby,
    /// The broker's clock, and when it was read.
    clock: Option<(OffsetDateTime, Instant)>,
}

impl<'a> Settler<'a> {
    pub fn new(js: &'a JetStream, metrics: &'a Metrics, streams: &'a RefCell<Vec<u64>>) -> Self {
        Self {
            js,
            metrics,
            agenda: Agenda::new(js),
            prover: Prover::new(js, metrics),
            streams,
            proved_activity: None,
            prove_at: Instant::now(),
            standby: Standby::default(),
            clock: None,
        }
    }

    pub async fn run(mut self, alarm: &Alarm) -> Infallible {
        let mut backoff = Backoff::default();
        loop {
            let (pause, idle_for) = match self.round().await {
                Ok(has_more) => {
                    backoff = Backoff::default();
                    (if has_more { TICK / 16 } else { TICK }, self.idle_for())
                }
                Err(fault) => {
                    warn!("cannot settle games for now: {fault}");
                    (TICK + backoff.next(), Duration::ZERO)
                }
            };
            if idle_for.is_zero() {
                // Work that goes on needs the streams watched, for a server that is cut off.
                alarm.ring();
            }
            sleep(pause.mul_f64(0.5 + fastrand::f64())).await;
            alarm.doze(idle_for).await;
        }
    }

    /// For how long there is nothing to do, unless something changes.
    fn idle_for(&self) -> Duration {
        if self.agenda.has_games_to_examine() || !self.has_proved(&self.activity()) {
            return Duration::ZERO;
        }
        let Some(deadline) = self.agenda.first_deadline() else {
            return LONGEST_DOZE;
        };
        let left = Duration::try_from(deadline - self.likely_time()).unwrap_or_default();
        // It is back at its usual pace before the deadline comes.
        left.saturating_sub(4 * TICK).min(LONGEST_DOZE)
    }

    /// Changes whenever a stream or a game does.
    fn activity(&self) -> Vec<u64> {
        [&self.streams.borrow()[..], &[self.agenda.read_through()]].concat()
    }

    fn has_proved(&self, activity: &[u64]) -> bool {
        self.proved_activity.as_deref() == Some(activity)
    }

    /// The broker's time as far as it is known, and otherwise this machine's.
    fn likely_time(&self) -> OffsetDateTime {
        match self.clock {
            Some((then, read_at)) => then + read_at.elapsed(),
            None => self.js.nats().now().into(),
        }
    }

    /// Says whether there is more to do at once. A fault in one part is reported only at the end,
    /// so that it does not stop the others.
    async fn round(&mut self) -> Result<bool, Fault> {
        let read = self.agenda.catch_up(self.js).await;
        self.agenda
            .report(self.js, self.likely_time(), self.metrics);
        let ended = self.end_games().await;
        // Games that end together are settled together, with one reading of their results.
        if matches!(ended, Ok(true)) {
            return ended;
        }
        let proved = self.prove().await;
        let paid = self.pay_games().await;
        read.and(ended)?;
        Ok(proved? | paid?)
    }

    async fn end_games(&mut self) -> Result<bool, Fault> {
        if !self
            .agenda
            .awaited()
            .any(|awaits| awaits.deadline().is_some())
        {
            return Ok(false);
        }
        let progress = Progress {
            broker_clock: Some(self.estimate_clock().await?),
            ..Progress::default()
        };
        let due = self
            .agenda
            .due(Step::End(Cause::Clock), progress, ENDS_PER_ROUND);
        let is_full = due.len() == ENDS_PER_ROUND;

        let js = self.js;
        let mut failed = Vec::new();
        let load = async |id| bucket::load(js, &id).await;
        let loaded = paying::for_each(due, Clone::clone, load, &mut failed).await;
        let mut records: Vec<Record> = loaded.into_iter().flatten().collect();
        records.sort_by_key(Record::deadline);
        let by_deadline = records.chunk_by_mut(|a, b| a.deadline() == b.deadline());
        let end = async |games: &mut [Record]| {
            if let Err(fault) = ending::end_together(js, games).await {
                warn!("cannot end games at their deadline for now: {fault}");
                return games.iter().map(|game| game.id().clone()).collect();
            }
            Vec::new()
        };
        let ends = stream::iter(by_deadline).map(end);
        failed.extend(ends.buffer_unordered(DEADLINES_AT_ONCE).concat().await);

        let has_more =
            is_full && failed.is_empty() && records.iter().any(|record| record.end.is_some());
        self.agenda.note_failures(js, failed);
        Ok(has_more)
    }

    async fn estimate_clock(&mut self) -> Result<OffsetDateTime, Fault> {
        let is_fresh = |(_, read_at): (_, Instant)| read_at.elapsed() <= CLOCK_LIFE;
        if !self.clock.is_some_and(is_fresh) {
            let now = inspect::broker_clock(self.js).await?;
            self.clock = Some((now, Instant::now()));
        }
        Ok(self.likely_time())
    }

    async fn prove(&mut self) -> Result<bool, Fault> {
        let activity = self.activity();
        if !self.is_a_game_waiting_for_proof().await? {
            if self.has_proved(&activity) || !self.is_time_to_prove() {
                return Ok(false);
            }
            self.prove_at = Instant::now() + PROVE_EVERY;
            if self.prover.is_relieved().await? {
                self.prove_at += PROVE_EVERY;
                self.standby.renew();
                return Ok(false);
            }
        }
        let began = Instant::now();
        let left = match self.prover.step().await {
            // As a rule, another worker has made the same step meanwhile.
            Err(Fault::LedgerChanged) => {
                self.standby.note_wasted_step(began.elapsed());
                return Ok(false);
            }
            stepped => stepped?,
        };
        self.standby = Standby::default();
        self.proved_activity = (left == Left::Nothing).then_some(activity);
        let pause = if left == Left::More {
            Duration::ZERO
        } else {
            PROVE_EVERY
        };
        self.prove_at = Instant::now() + pause;
        Ok(left == Left::More)
    }

    fn is_time_to_prove(&self) -> bool {
        // A game within the checkpoint needs the proof too, if a doubt stops it.
        let is_standing_by = self.standby.is_on() && !self.agenda.has_games_to_examine();
        Instant::now() >= self.prove_at && !is_standing_by
    }

    /// The earliest sequence through which a game needs a newer checkpoint.
    fn first_unproved_end(&self) -> Option<u64> {
        let needed = self.agenda.awaited().filter_map(Awaits::proof);
        let unproved = needed.filter(|&through| through > self.prover.checkpoint.through);
        unproved.min()
    }

    /// Whether a game needs a newer checkpoint, and its guesses have all been acknowledged.
    async fn is_a_game_waiting_for_proof(&self) -> Result<bool, Fault> {
        match self.first_unproved_end() {
            Some(end) => Ok(inspect::consumer(self.js).await?.done_through() >= end),
            None => Ok(false),
        }
    }

    async fn pay_games(&mut self) -> Result<bool, Fault> {
        let progress = Progress {
            proved_through: self.prover.checkpoint.through,
            ..Progress::default()
        };
        let due = self
            .agenda
            .due(Step::Examine, progress, SETTLEMENTS_PER_ROUND);
        if due.is_empty() {
            return Ok(false);
        }
        let is_busy = due.len() > bucket::GAMES_AT_ONCE;
        let payer = Payer {
            js: self.js,
            metrics: self.metrics,
            has_failed_for_long: &|id| self.agenda.has_failed_for_long(self.js, id),
        };
        let failed = payer.pay(&mut self.prover, due).await?;
        self.agenda.note_failures(self.js, failed);
        Ok(is_busy)
    }
}
