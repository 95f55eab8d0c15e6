//! All that is stored of one game, and the order in which it happened.

use std::collections::{BTreeMap, HashMap};

use scoring_client::jetstream::Stored;
use scoring_client::{
    Guess, GuessId, Payout, Reading, Rejection, Row, Scored, Settlement, to_json,
};
use scoring_referee::StreamPosition;
use scoring_service::broker::mark::{self, MessageRef};
use sha2::{Digest, Sha256};
use time::OffsetDateTime;

use super::old::output::{OldOutput, OutputKind};
use super::old::record::GameRecord;
use super::old::rewind::PlayOrder;
use super::old_log::OldLog;

#[derive(Default)]
pub struct GameEvidence {
    results: HashMap<GuessId, (GuessRef, Scored)>,
    /// By subject, as one may be both in its stream and in an archive.
    rejections: HashMap<String, (GuessRef, Rejection)>,
    /// Each has a guess's id, the sequence that its result names, and the guess's earlier copy.
    corrections: Vec<(GuessId, u64, GuessRef)>,
    /// The pages of the final board, by the first rank on each.
    pages: BTreeMap<u64, Vec<Row>>,
    /// The stored settlement, and when it was stored.
    pub settlement: Option<(Settlement, OffsetDateTime)>,
    /// Whether a result or the settlement cannot be read.
    pub has_junk: bool,
    /// How many of its outputs were found.
    pub outputs: u64,
}

/// The guess that an output names.
#[derive(Clone, Copy)]
struct GuessRef {
    guess: MessageRef,
    /// See [`OldOutput::stamp`].
    stamp: i64,
}

/// One message of the log that belongs to the game.
pub struct ReplayStep {
    pub place: PlayOrder,
    pub at: StreamPosition,
    pub outcome: StepOutcome,
}

pub enum StepOutcome {
    Result(Box<Scored>),
    Rejection(Rejection),
    /// The guess has no outcome yet.
    Due(Stored),
    /// The guess has no outcome, and another guess has a result under its id. That result stands,
    /// even if the other guess came later.
    DueForTakenId(Stored),
}

impl GameEvidence {
    pub fn add(&mut self, output: OldOutput) {
        let stamp = output.stamp();
        let named = output.guess.map(|guess| GuessRef { guess, stamp });
        match output.kind() {
            OutputKind::Result => match named.zip(output.json::<Scored>()) {
                Some((named, result)) if is_in_its_place(&result, &output) => {
                    let id = result.id.clone();
                    self.results.entry(id).or_insert((named, result));
                }
                _ => self.has_junk = true,
            },
            OutputKind::Rejection => {
                let rejection = named.zip(output.json());
                self.rejections
                    .extend(rejection.map(|it| (output.subject, it)));
            }
            OutputKind::Correction { from } => {
                let correction = output.json().zip(named);
                self.corrections
                    .extend(correction.map(|(id, to)| (id, from, to)));
            }
            OutputKind::Page { first_rank } => {
                self.pages
                    .insert(first_rank, output.json().unwrap_or_default());
            }
            OutputKind::Settlement => match output.json() {
                Some(it) => self.settlement = Some((it, mark::time_of(output.stored_at))),
                None => self.has_junk = true,
            },
            OutputKind::Other => {}
        }
    }

    /// The rows that are stored of a final board, from rank 1 to the first that is missing.
    pub fn rows(&self) -> Vec<Row> {
        let mut rows = Vec::new();
        while let Some(page) = self.pages.get(&(rows.len() as u64 + 1))
            && !page.is_empty()
        {
            rows.extend_from_slice(page);
        }
        rows
    }

    /// Takes out the game's messages, in the order of play. A guess has the place of its earliest copy.
    pub fn steps(
        &mut self,
        record: &GameRecord,
        unanswered: Vec<Stored>,
        log: &OldLog,
    ) -> Vec<ReplayStep> {
        let step = |GuessRef { guess, stamp }, outcome| ReplayStep {
            place: PlayOrder::of(&record.rewinds, guess.sequence, stamp),
            at: match guess.stamp {
                None if record.rewinds.is_empty() => log.position(guess.sequence),
                _ => guess.into(),
            },
            outcome,
        };
        let place = |it: &GuessRef| PlayOrder::of(&record.rewinds, it.guess.sequence, it.stamp);

        // A correction applies only to the result at the sequence `from`. If that result was lost
        // and another copy of the guess was scored, the correction is stale.
        let mut earlier_copies = Vec::new();
        for (id, from, copy) in self.corrections.drain(..) {
            let scored = self.results.get(&id);
            if scored.is_some_and(|(named, _)| named.guess.sequence == from) {
                earlier_copies.push((id, copy));
            }
        }
        let mut steps = Vec::new();
        for message in unanswered {
            let named = GuessRef {
                guess: MessageRef::of(&message),
                stamp: mark::stamp_of(&message),
            };
            match self.result_under_id_of(&message) {
                Some(result) if is_copy(record, &message, result) => {
                    earlier_copies.push((result.id.clone(), named));
                }
                Some(_) => steps.push(step(named, StepOutcome::DueForTakenId(message))),
                None => steps.push(step(named, StepOutcome::Due(message))),
            }
        }
        for (id, copy) in earlier_copies {
            if let Some((named, _)) = self.results.get_mut(&id)
                && place(&copy) < place(named)
            {
                *named = copy;
            }
        }

        for (named, result) in std::mem::take(&mut self.results).into_values() {
            steps.push(step(named, StepOutcome::Result(result.into())));
        }
        for (named, rejection) in std::mem::take(&mut self.rejections).into_values() {
            steps.push(step(named, StepOutcome::Rejection(rejection)));
        }
        steps.sort_by_key(|step| (step.place, step.at));
        steps
    }

    fn result_under_id_of(&self, message: &Stored) -> Option<&Scored> {
        let guess = Guess::parse(&message.payload).ok()?;
        self.results.get(guess.id()).map(|(_, result)| result)
    }
}

fn is_in_its_place(result: &Scored, output: &OldOutput) -> bool {
    output.is_under(&result.id) && result.game == output.game() && result.player.is_some()
}

/// Whether a message was sent in time, and has this result as any release reads it.
fn is_copy(record: &GameRecord, message: &Stored, result: &Scored) -> bool {
    let (settings, secret) = (&record.settings, record.setup().secret);
    let has_result = |reading| {
        let rules = settings.with_secret_as(&secret, reading);
        let rules = rules.or_else(|_| settings.with_secret(&secret)).ok();
        let guess = Guess::parse_as(&message.payload, reading);
        guess.is_ok_and(|guess| guess.score(rules.as_ref()).as_ref() == Ok(result))
    };
    let is_early = settings.starts_at.is_some_and(|start| message.time < start);
    !is_early && (has_result(Reading::Current) || has_result(Reading::Verbatim))
}

/// Whether these rows are the whole board that a game has decided on.
pub fn is_final_board(rows: &[Row], record: &GameRecord, settlement: &Settlement) -> bool {
    let digest = || hex::encode(Sha256::digest(to_json(&rows)));
    let paid_rows = rows.iter().take(settlement.payouts.len());
    rows.len() as u64 == settlement.players
        && paid_rows
            .map(Payout::of)
            .eq(settlement.payouts.iter().cloned())
        && record
            .decided
            .as_ref()
            .is_none_or(|it| it.board == digest())
}
