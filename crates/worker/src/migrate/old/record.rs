//! A game as the bucket holds it. Its guesses are not in here: its board was made from its results.

use std::collections::BTreeMap;

use scoring_client::jetstream::Stored;
use scoring_client::{Code, EndedBy, FundId, GameId, Held, Player, Settings, Settlement, Void};
use scoring_referee::Setup;
use serde::Deserialize;
use time::OffsetDateTime;

use super::archive::Archive;
use super::rewind::{PlayOrder, Rewind};

const FORMATS: std::ops::RangeInclusive<u32> = 1..=4;

// No `Debug`: it holds the secret and the nonce.
#[derive(Deserialize)]
pub struct GameRecord {
    format: u32,
    pub settings: Settings,
    secret: Code,
    drawn: bool,
    nonce: Option<String>,
    /// The last sequence of the guess stream before the game. `None` if its creation broke off.
    pub start: Option<u64>,
    /// Not always final: a solving guess that has not been scored yet may end the game sooner.
    pub end: Option<OldEnd>,
    pub settled: bool,
    #[serde(default)]
    pub rulings: Rulings,
    pub decided: Option<Decided>,
    /// Oldest first.
    #[serde(default)]
    pub rewinds: Vec<Rewind>,
    /// How many of the `rewinds` came after `end` was set.
    #[serde(default)]
    rewinds_since_end: usize,
    /// The bucket's sequence of its first version, which orders games that have the same start.
    #[serde(default)]
    pub created: u64,
    #[serde(default)]
    pub funds: BTreeMap<FundId, u64>,
    #[serde(default)]
    pub course: GameClock,
    #[serde(default)]
    pub archive: Archive,
    /// When the game was created, at the latest.
    #[serde(skip, default = "OffsetDateTime::now_utc")]
    pub created_by: OffsetDateTime,
}

/// The last sequence of the guess stream that counts.
#[derive(Clone, Copy, Deserialize)]
pub struct OldEnd {
    pub sequence: u64,
    pub by: EndedBy,
}

/// What a game pays. Release 0.1.1 wrote this into the record before it published any of it.
#[derive(Deserialize)]
pub struct Decided {
    /// With only its first payouts, if it has very many.
    pub settlement: Settlement,
    /// The SHA-256 of the final board's rows.
    pub board: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Rulings {
    /// Any hold but the one for review.
    pub hold: Option<Held>,
    /// `game.settle` has lifted the hold for review.
    pub reviewed: bool,
    /// The game has been held once already for a final board that was stored before its record went
    /// back.
    pub warned_of_earlier_board: bool,
    /// An operator has told the game to settle on the guesses that remain, marked `incomplete`.
    pub incomplete: bool,
    pub void: Option<Void>,
    pub cancel_reason: Option<String>,
    /// Each with the reason, if one was given.
    pub disqualified: BTreeMap<Player, Option<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct GameClock {
    /// When the game's `duration` is over. Set once a worker had seen the game's clock start.
    #[serde(with = "time::serde::rfc3339::option")]
    pub closes_at: Option<OffsetDateTime>,
}

impl GameRecord {
    /// `None` if it is not a game that can be played. Serde's reason might quote the secret.
    pub fn read(stored: &Stored) -> Option<Self> {
        let mut record: Self = stored.json().ok()?;
        record.created_by = stored.time;
        record.settings.with_secret(&record.secret).ok()?;
        FORMATS.contains(&record.format).then_some(record)
    }

    pub fn id(&self) -> &GameId {
        &self.settings.id
    }

    pub fn setup(&self) -> Setup {
        Setup {
            settings: self.settings.clone(),
            secret: self.secret.clone(),
            is_drawn: self.drawn,
            has_legacy_rules: true,
            nonce: self.nonce.clone(),
        }
    }

    pub fn start(&self) -> u64 {
        self.start.unwrap_or(0)
    }

    pub fn end_place(&self) -> Option<PlayOrder> {
        Some(PlayOrder {
            rewinds_before: self.rewinds.len().saturating_sub(self.rewinds_since_end),
            sequence: self.end?.sequence,
        })
    }

    /// The last sequence in today's guess stream that can count, once the game has ended.
    pub fn counts_through(&self) -> Option<u64> {
        let since_end = self.rewinds.iter().rev().take(self.rewinds_since_end);
        let kept = since_end.map(|rewind| rewind.kept_through);
        Some(kept.fold(self.end?.sequence, u64::min))
    }

    /// The furthest sequence of today's guess stream that it names.
    pub fn furthest(&self) -> u64 {
        let named = [self.start, self.counts_through()];
        named.into_iter().flatten().max().unwrap_or(0)
    }

    pub fn awaits_review(&self) -> bool {
        let is_decided = self.settled || self.decided.is_some();
        self.settings.review && !self.rulings.reviewed && !is_decided
    }

    pub fn is_forgotten(&self) -> bool {
        self.archive.forgotten_through.is_some()
    }

    pub fn is_archived(&self) -> bool {
        !self.archive.volumes.is_empty()
    }

    pub fn is_cancelled(&self) -> bool {
        self.rulings.void == Some(Void::Cancelled)
    }

    /// Notes that guesses may be missing, which puts the game on hold. A game that is cancelled, or
    /// has been told to settle regardless, is only marked `incomplete`. A decided or held game is
    /// unchanged. [`adopt_settlement`](Self::adopt_settlement) lifts the hold if the game turns out
    /// to have paid.
    pub fn note_possible_loss(&mut self, cause: &str) {
        if self.decided.is_some() || self.rulings.hold.is_some() {
            return;
        }
        if self.rulings.incomplete || self.is_cancelled() {
            self.rulings.incomplete = true;
        } else {
            self.hold(Held::INCOMPLETE, cause);
        }
    }

    pub fn hold(&mut self, code: &str, cause: &str) {
        self.settled = false;
        self.rulings.hold = Some(Held::new(code, cause));
    }

    /// Adjusts the record for a rewind of the guess stream. If the lost guesses could have counted,
    /// an undecided game is put on hold.
    pub fn rewind(&mut self, rewind: Rewind) {
        let last_kept = rewind.kept_through;
        let forgotten_through = &mut self.archive.forgotten_through;
        *forgotten_through = forgotten_through.map(|through| through.min(last_kept));
        if self.counts_through().is_some_and(|end| end <= last_kept) {
            return;
        }
        self.rewinds.push(rewind);
        self.rewinds_since_end += usize::from(self.end.is_some());
        self.start = self.start.map(|start| start.min(last_kept));
        if self.decided.is_none() {
            let cause = "the guess stream went back while the game was open, and guesses are lost";
            self.hold(Held::INCOMPLETE, cause);
        }
    }

    /// Takes back an end that is beyond the last guess of a backup, and what followed from it.
    pub fn reopen(&mut self) {
        (self.end, self.rewinds_since_end) = (None, 0);
        (self.settled, self.decided) = (false, None);
        self.archive.forgotten_through = None;
        self.rulings.void.take_if(|void| *void != Void::Cancelled);
    }

    /// Makes the record agree with the stored settlement, which has the last word.
    pub fn adopt_settlement(&mut self, settlement: &Settlement) {
        self.end = Some(OldEnd {
            sequence: settlement.end_sequence,
            by: settlement.ended_by,
        });
        self.settled = true;
        let is_same = scoring_referee::settlements::is_same;
        self.decided
            .take_if(|decided| !is_same(&decided.settlement, settlement));

        let rulings = &mut self.rulings;
        rulings.hold = None;
        rulings.incomplete = settlement.incomplete;
        rulings.void = settlement.void;
        let mut reasons = std::mem::take(&mut rulings.disqualified);
        for player in &settlement.disqualified {
            let reason = reasons.remove(player).flatten();
            rulings.disqualified.insert(player.clone(), reason);
        }
    }
}
