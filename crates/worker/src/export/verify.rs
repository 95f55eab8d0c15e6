//! Compares what an export states with a [`ExportReplay`] of its guesses.

use std::collections::HashSet;

use itertools::Itertools;
use scoring_client::{
    Attempt, EndedBy, Game as View, GameType, Guess, GuessId, NotCounted, Reading, Row, Scored,
    Settlement, Transfer, to_json,
};
use scoring_referee::settlements;
use serde_json::json;
use time::OffsetDateTime;

use super::differences::{Difference, Differences};
use super::replay::ExportReplay;
use super::{ExportHeader, FORMAT};

/// A settlement's payouts are truncated only if they do not fit in a message. A list of up to this
/// many bytes always fits, so it must be complete.
const PAYOUT_BYTES_THAT_ALWAYS_FIT: usize = 8 << 10;

pub struct Verifier {
    head: ExportHeader,
    /// As the export states it.
    end_sequence: u64,
    replay: ExportReplay,
    ids: HashSet<GuessId>,
    /// The last guess's sequence and stamp.
    previous: Option<(u64, Option<OffsetDateTime>)>,
    rows: Vec<Row>,
    transfers: Vec<Transfer>,
    /// Whether a disqualified player had the secret while the game was open.
    has_disqualified_solver: bool,
    differences: Differences,
}

impl Verifier {
    /// Fails, with the reason, if the header does not describe an ended game that can be replayed.
    pub fn new(head: ExportHeader) -> Result<Self, String> {
        if head.format > FORMAT {
            let format = head.format;
            return Err(format!("it has format {format}, from a later release"));
        }
        Ok(Self {
            replay: ExportReplay::new(&head)?,
            end_sequence: head.game.end_sequence.ok_or("its game has not ended")?,
            ids: HashSet::new(),
            previous: None,
            rows: Vec::new(),
            transfers: Vec::new(),
            has_disqualified_solver: false,
            differences: Differences::default(),
            head,
        })
    }

    pub fn add_guess(&mut self, guess: &Attempt) {
        let part = format!("guess {}", guess.id);
        if !self.ids.insert(guess.id.clone()) {
            return self.differences.note(&part, "times in the game", 2, 1);
        }
        let game = &self.head.game.settings.id;
        let message =
            json!({"id": guess.id, "game": game, "player": guess.player, "guess": guess.guess});
        let message = to_json(&message);
        let Some((result, is_current)) = self.score(&message, guess.result.as_ref()) else {
            let problem = "not valid in this game";
            return self.differences.note(&part, "guess", &guess.guess, problem);
        };
        self.differences
            .compare(&part, "result", &guess.result, &result);

        self.advance_to(&part, guess);
        let reason = if is_current {
            self.replay.play(&message, &result)
        } else {
            self.replay.enter(&result)
        };
        self.has_disqualified_solver |=
            result.score.solved() && reason == Some(NotCounted::Disqualified);
        let stated = json!({"counted": guess.counted, "reason": guess.reason});
        let due = json!({"counted": reason.is_none(), "reason": reason});
        self.differences.compare(&part, "", &stated, &due);
        if self.head.format == FORMAT {
            let was_played = matches!(reason, None | Some(NotCounted::Disqualified));
            self.differences
                .compare(&part, "charged", &guess.charged, &was_played);
        }
    }

    pub fn add_row(&mut self, row: Row) {
        self.rows.push(row);
    }

    pub fn add_transfer(&mut self, transfer: Transfer) {
        self.transfers.push(transfer);
    }

    pub fn finish(mut self, settlement: &Settlement) -> Vec<Difference> {
        self.end_as_stated();
        self.replay.settle(self.head.game.void);
        let settled = self.replay.game().and_then(|game| {
            let rows = Vec::from_iter(game.rows_from(0));
            Some((game.view(), rows, game.settlement()?))
        });
        let Some((view, rows, mut due)) = settled else {
            self.differences.note("game", "can be played", true, false);
            return self.differences.0;
        };
        // The replay knows the exact end sequence only for a solved game. Any other end may follow
        // messages that the export lacks, so accept the stated sequence.
        if due.ended_by != EndedBy::Solved {
            due.end_sequence = self.end_sequence;
        }
        self.check_game(view, &due);
        for rank in 0..self.rows.len().max(rows.len()) {
            let part = format!("board row {}", rank + 1);
            self.differences
                .compare(&part, "", &self.rows.get(rank), &rows.get(rank));
        }
        if self.head.format == FORMAT {
            self.check_transfers();
        }
        if self.head.has_legacy_rules() && settlement.transfer_count.is_none() {
            due.transfer_count = None;
        }
        let may_be_cut = to_json(&due.payouts).len() > PAYOUT_BYTES_THAT_ALWAYS_FIT;
        if !(may_be_cut && settlements::is_same(settlement, &due)) {
            self.differences.compare("settlement", "", settlement, &due);
        }
        self.differences.0
    }

    fn check_transfers(&mut self) {
        let due = self.replay.game().and_then(|game| game.transfers_from(0));
        let pairs = self.transfers.iter().zip_longest(due.into_iter().flatten());
        for (number, pair) in (1..).zip(pairs) {
            let (stated, due) = pair.left_and_right();
            if stated != due.as_ref() {
                self.differences
                    .compare(&format!("transfer {number}"), "", &stated, &due);
            }
        }
    }

    /// Scores a guess, and says whether the current rules gave that result. Release 0.1.0 parsed a
    /// few guesses differently, and a `stated` result that matches its reading is accepted.
    fn score(&self, message: &[u8], stated: Option<&Scored>) -> Option<(Scored, bool)> {
        let (settings, secret) = (&self.head.game.settings, &self.head.secret);
        let score = |reading| {
            let rules = settings.with_secret_as(secret, reading);
            let rules = rules.or_else(|_| settings.with_secret(secret)).ok()?;
            Guess::parse_as(message, reading)
                .and_then(|guess| guess.score(Some(&rules)))
                .ok()
        };
        let current = score(Reading::Current);
        if current.as_ref() != stated
            && let Some(verbatim) = score(Reading::Verbatim).filter(|it| Some(it) == stated)
        {
            return Some((verbatim, false));
        }
        current.map(|result| (result, true))
    }

    /// Whether sequences give the guesses' order. A stream that has gone back reuses sequences.
    fn has_true_sequences(&self) -> bool {
        self.head.rewinds.is_empty() && !self.head.game.incomplete
    }

    /// Advances the replay to a guess's position, and checks that position against the game's
    /// start, its end and the previous guess.
    fn advance_to(&mut self, part: &str, guess: &Attempt) {
        let is_stated_late = guess.reason == Some(NotCounted::AfterEnd);
        let is_within_end = guess.sequence <= self.end_sequence;
        if !self.has_true_sequences() {
            if is_stated_late {
                self.end_as_stated();
            }
            return self.replay.advance_to(guess);
        }

        if !is_within_end {
            self.check_deadline_has_passed(part, guess);
            self.end_as_stated();
        }
        let was_open = self.replay.is_open();
        self.replay.advance_to(guess);
        if was_open && !self.replay.is_open() {
            self.differences.note(part, "before the end", true, false);
        }

        // A stream that goes back after a game's end does not mark the game incomplete. So after
        // the end, a lower sequence is accepted if its stamp is later.
        if let Some((sequence, stamp)) = self.previous.replace((guess.sequence, guess.at))
            && guess.sequence <= sequence
            && (was_open || guess.at <= stamp)
        {
            let field = "after the guess before it";
            self.differences.note(part, field, true, false);
        }
        if guess.sequence <= self.head.game.start_sequence && was_open {
            self.differences.note(part, "after the start", true, false);
        }
    }

    /// A deadline cannot have ended a game before a guess that was in time.
    fn check_deadline_has_passed(&mut self, part: &str, guess: &Attempt) {
        let is_in_time = guess.at.is_some() && guess.at < self.deadline();
        let is_by_deadline = self.head.game.ended_by == Some(EndedBy::Deadline);
        if is_in_time && is_by_deadline && self.replay.is_open() {
            self.differences.note(part, "before the end", false, true);
        }
    }

    fn deadline(&self) -> Option<OffsetDateTime> {
        let game = &self.head.game;
        game.closes_at.or(game.settings.ends_at)
    }

    /// Ends the replay at the stated sequence, which is trusted. A stated cause that the export
    /// does not support becomes `Close`, and so shows as a difference.
    fn end_as_stated(&mut self) {
        let by = match self.head.game.ended_by {
            Some(EndedBy::Deadline) if self.deadline().is_some() => EndedBy::Deadline,
            // A solved game stays ended even if the solver is disqualified afterwards.
            Some(EndedBy::Solved) if self.has_disqualified_solver => EndedBy::Solved,
            _ => EndedBy::Close,
        };
        self.replay.end(self.end_sequence, by);
    }

    fn check_game(&mut self, replayed: View, settlement: &Settlement) {
        let mut due = self.head.game.clone();
        due.state = replayed.state;
        due.reveal = replayed.reveal;
        due.commitment = replayed.commitment;
        due.end_sequence = Some(settlement.end_sequence);
        due.ended_by = Some(settlement.ended_by);
        due.void = settlement.void;
        if self.has_true_sequences() {
            due.closes_at = replayed.closes_at;
        }
        if due.settings.kind == GameType::Blind && due.commitment.is_none() {
            self.differences
                .note("game", "has its commitment", false, true);
        }
        self.differences.compare("game", "", &self.head.game, &due);
        self.differences
            .compare("game", "guesses", &self.head.guesses, &self.ids.len());
    }
}
