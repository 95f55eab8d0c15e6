//! Takes games whose guesses are proved through to their settlements, or holds them. An open
//! game that has been flagged comes the same way, for a [`Look`].
//!
//! What a game pays is first written into its record, on condition that the record is as it was
//! when its board was read. That one write is the decision. A cancel, a disqualification or a hold
//! that came first makes it fail, and one that comes later is refused. The final board and the
//! settlement then only publish it, so anybody can finish that, or do it again.

use futures_util::{StreamExt, stream};
use scoring_client::{GameId, Stream};
use tracing::{info, warn};

use scoring_service::broker::fault::Fault;
use scoring_service::broker::link::JetStream;
use crate::games::bucket::{self, GAMES_AT_ONCE, Saved};
use crate::games::settlement::{self, Added};
use crate::games::shared_reading::{self, Game};
use crate::games::{course, final_board, ledger};
use crate::model::checkpoint::{Checkpoint, Tails};
use crate::model::final_result::FinalResult;
use crate::model::look::Look;
use crate::model::record::Record;
use crate::model::settling::{self, Findings, Progress, Step, Verdict};
use crate::proof::Prover;
use scoring_service::sabotage::{self, Sabotage};
use scoring_service::telemetry::metrics::Metrics;

/// How many boards are read to their ends before the proof is confirmed and they are paid.
const BOARDS_AT_ONCE: usize = 256;

/// And how many rows those may have, unless one alone has more.
const ROWS_AT_ONCE: usize = 100_000;

pub struct Payer<'a> {
    pub js: &'a JetStream,
    pub metrics: &'a Metrics,
    /// Whether a game has been failing for long enough to be held for it.
    pub has_failed_for_long: &'a dyn Fn(&GameId) -> bool,
}

/// A game whose board has been read.
struct Examined {
    game: Game,
    findings: Findings,
    look: Look,
}

impl Payer<'_> {
    /// Returns the games that are to be tried again after a pause.
    pub async fn pay(
        &self,
        prover: &mut Prover<'_>,
        due: Vec<GameId>,
    ) -> Result<Vec<GameId>, Fault> {
        let mut failed = Vec::new();
        let Some(tails) = prover.confirm().await? else {
            return Ok(failed);
        };
        let checkpoint = prover.checkpoint.clone();
        let load = async |id| self.load_undecided(&id, &checkpoint).await;
        let records = for_each(due, Clone::clone, load, &mut failed).await;
        let mut records = records.into_iter().flatten().collect();

        // Any that this leaves out are still due in the next round.
        let mut games = shared_reading::read(self.js, &mut records, &tails).await;
        // So that workers mostly take different ones.
        fastrand::shuffle(&mut games);
        let id = |game: &Game| game.record.id().clone();
        while !games.is_empty() {
            let mut examined = Vec::<Examined>::new();
            while !games.is_empty() && has_room(&examined) {
                let some = games.split_off(games.len().saturating_sub(GAMES_AT_ONCE));
                let examine = async |game| self.examine(game, &checkpoint, &tails).await;
                examined.extend(for_each(some, id, examine, &mut failed).await);
            }
            // The boards count only if nothing was lost or removed while they were being read.
            let Some(now) = prover.confirm().await? else {
                break;
            };
            self.note_last_change(&examined).await?;
            let conclude = async |each| self.conclude(each, &now).await;
            let unfinished = for_each(examined, |each| id(&each.game), conclude, &mut failed).await;
            failed.extend(unfinished.into_iter().flatten());
        }
        Ok(failed)
    }

    /// The proof notes changes only about once a second. With this, no game pays before there is a
    /// sign of it outside the bucket, by which the loss of its end would show.
    async fn note_last_change(&self, examined: &[Examined]) -> Result<(), Fault> {
        let revisions = examined.iter().map(|each| each.game.record.revision);
        ledger::note_revision(self.js, revisions.max().unwrap_or_default()).await
    }

    /// The game, if it is due and has yet to be decided. One that is decided is finished here, as
    /// the worker that decided it may have died.
    async fn load_undecided(
        &self,
        id: &GameId,
        checkpoint: &Checkpoint,
    ) -> Result<Option<Record>, Fault> {
        let Some(mut record) = bucket::load(self.js, id).await? else {
            return Ok(None);
        };
        bucket::mark_if_settled(self.js, &mut record).await?;
        let progress = Progress {
            proved_through: checkpoint.through,
            ..Progress::default()
        };
        if settling::next_step(&record, progress) != Some(Step::Examine) {
            return Ok(None);
        }
        if !record.is_decided() {
            return Ok(Some(record));
        }
        let completed = settlement::complete(self.js, &record).await?;
        self.count(&record, &completed.added);
        bucket::mark_if_settled(self.js, &mut record).await?;
        if !record.settled {
            let game = id.clone();
            return Err(Fault::DamagedBoard { game });
        }
        Ok(None)
    }

    async fn examine(
        &self,
        mut game: Game,
        checkpoint: &Checkpoint,
        tails: &Tails,
    ) -> Result<Examined, Fault> {
        let mut findings = Findings {
            has_flaw_lasted: (self.has_failed_for_long)(game.record.id()),
            ..Findings::default()
        };
        match game.finish_reading(self.js, tails).await {
            Err(fault) if fault.is_about_one_record() => {
                findings.flaw = Some(fault.to_string());
                game.read_what_there_is(self.js, tails).await?;
            }
            read => read?,
        }

        let Game { record, board } = &game;
        let end = record.counts_through().unwrap_or(checkpoint.through);
        if let Some(doubt) = checkpoint.doubt_about(record.id(), record.start(), end) {
            findings.flaw = Some(doubt.cause.clone());
        }
        if let Some(subject) = &board.tally.junk {
            findings.flaw = Some(format!(
                "{subject} is not a result; `worker audit --repair` mends it"
            ));
        }
        if board.tally.has_early_result {
            findings.loss =
                Some("it has results from before its start, so an earlier record was lost");
        }
        let look = Look::at(record, &board.tally.standings, checkpoint.through);
        Ok(Examined {
            game,
            findings,
            look,
        })
    }

    /// Returns the game's id if it is to be tried again.
    async fn conclude(&self, examined: Examined, now: &Tails) -> Result<Option<GameId>, Fault> {
        let Examined {
            game,
            findings,
            look,
        } = examined;
        let record = &game.record;
        if record.end.is_none() {
            let last_guess = now.of(Stream::Guesses).end;
            course::store_look(self.js, record, &look, &findings, last_guess).await?;
            return Ok(to_try_again(record, &findings));
        }
        if findings.lets_pay(record) && look.starts_clock_of(record) {
            // That may move its end, so it is examined again in the next round.
            course::store_late_clock(self.js, game.record, &look).await?;
            return Ok(None);
        }
        self.settle_or_hold(game, findings, now).await
    }

    async fn settle_or_hold(
        &self,
        Game { mut record, board }: Game,
        mut findings: Findings,
        now: &Tails,
    ) -> Result<Option<GameId>, Fault> {
        let standings = board.tally.standings;
        let (Some(end), Some(mut result)) = (standings.end(), FinalResult::of(&record, &standings))
        else {
            return Ok(None);
        };
        drop(standings);
        let guesses = &now.of(Stream::Guesses).info;
        if settling::may_have_expired(&record, guesses, &now.of(record.stream()).info) {
            findings.loss =
                Some("it has outlived the horizon, so its first results may have expired");
        }
        // A flawed board would differ from any, so it is compared only if it is about to pay.
        findings.has_earlier_board =
            findings.lets_pay(&record) && final_board::has_rival(self.js, &result).await?;

        let before = record.write();
        let verdict = settling::conclude(&mut record, end, &findings);
        if verdict == Verdict::Pay {
            result.settlement.incomplete = record.rulings.incomplete;
            self.decide(record, &result).await?;
            return Ok(None);
        }
        if record.write() != before
            && bucket::save(self.js, &mut record).await? == Saved::Yes
            && let Some(held) = record.held()
        {
            info!(game = %record.id(), code = held.code, "held: {}", held.message);
        }
        Ok(to_try_again(&record, &findings))
    }

    async fn decide(&self, mut record: Record, result: &FinalResult) -> Result<(), Fault> {
        record.decide(result.decided());
        if bucket::save(self.js, &mut record).await? == Saved::Outdated
            && !sabotage::is_on(Sabotage::IgnoreLateRulings)
        {
            return Ok(());
        }
        let added = settlement::store(self.js, result).await?;
        self.count(&record, &added);
        if !added.settlement {
            // The one that was there has the last word.
            return bucket::mark_if_settled(self.js, &mut record).await;
        }
        record.mark_settled(&result.settlement);
        bucket::save(self.js, &mut record).await.map(drop)
    }

    fn count(&self, record: &Record, added: &Added) {
        if added.settlement {
            self.metrics.settlements.inc();
            let ended_by = record.end.map(|end| tracing::field::display(end.by));
            info!(game = %record.id(), players = record.players, ended_by, "settled");
        }
    }
}

/// The game's id, if it has a flaw that may pass.
fn to_try_again(record: &Record, findings: &Findings) -> Option<GameId> {
    let flaw = findings.flaw.as_ref()?;
    warn!(game = %record.id(), "cannot settle: {flaw}");
    Some(record.id().clone())
}

fn has_room(examined: &[Examined]) -> bool {
    let rows = examined.iter().map(|each| each.game.rows());
    examined.len() < BOARDS_AT_ONCE && rows.sum::<usize>() < ROWS_AT_ONCE
}

/// Does a job for several games at once. One that fails is noted, and stops no other.
pub async fn for_each<T, U>(
    games: Vec<T>,
    id: impl Fn(&T) -> GameId,
    job: impl AsyncFn(T) -> Result<U, Fault>,
    failed: &mut Vec<GameId>,
) -> Vec<U> {
    let named_job = async |game| (id(&game), job(game).await);
    let mut jobs = stream::iter(games)
        .map(named_job)
        .buffer_unordered(GAMES_AT_ONCE);
    let mut done = Vec::new();
    while let Some((game, outcome)) = jobs.next().await {
        match outcome {
            Ok(value) => done.push(value),
            Err(fault) => {
                warn!(%game, "cannot go on with the game for now: {fault}");
                failed.push(game);
            }
        }
    }
    done
}
