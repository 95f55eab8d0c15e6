//! A game as the bucket holds it.
//!
//! A record only moves forward: it is created, then gets its start, its end and its decision, and
//! is then marked as settled. Later it may get an archive. Everything else about a game is worked
//! out from its results.

mod export;
pub mod terms;
mod view;

use std::collections::BTreeMap;

use bytes::Bytes;
use rand::{CryptoRng, RngExt};
use scoring::payout::DEFAULT_WEIGHTS;
use scoring_client::{
    Code, Definition, EndedBy, FundId, GameId, GameType, Held, Namespace, Player, Reading,
    Rejection, Rules, Settings, Settlement, State, Stream, to_json,
};
use serde::{Deserialize, Serialize};

use super::archive::{Archive, Holds, Subjects, Volume};
use super::course::Course;
use super::mark::Mark;
use super::rewind::{self, Rewind};
use super::rulings::{Hold, Rulings};
use super::secret;
use super::witness::Witness;

/// The format of a game that every release settles alike.
const PLAIN_FORMAT: u32 = 1;

/// The format of a game with a review, a ruling or a rewind. A release that knows only format 1
/// would pay it by the wrong rules, and so must not be able to read it.
const RULED_FORMAT: u32 = 2;

/// Likewise, the format of a game with a fund, or with any of the settings in [`has_more_settings`].
const ROOM_FORMAT: u32 = 3;

/// The format of a game with an archive. A release that does not look there would score its guesses
/// a second time.
const NEWEST_FORMAT: u32 = 4;

/// The last position in the guess stream that counts. Until the game is settled, a perfect guess in
/// the backlog may yet make the end earlier.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct End {
    pub sequence: u64,
    pub by: EndedBy,
}

/// What a game pays. It is stored in the record before any of it is published, so it is made once,
/// and whatever is lost of the settlement or the final board can be stored again the same.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Decided {
    /// With only its first payouts, if it has very many.
    pub settlement: Settlement,
    /// The SHA-256 of the final board's rows.
    pub board: String,
}

// No `Debug`: it holds the secret and the nonce.
#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    format: u32,
    pub settings: Settings,
    secret: Code,
    /// Whether the secret was drawn, so that a repeat of a request without one is recognised.
    drawn: bool,
    /// Blind games only.
    nonce: Option<String>,
    /// The last position in the guess stream before the game.
    start: Option<u64>,
    pub end: Option<End>,
    pub settled: bool,
    /// Once settled, how many rows the final board has.
    pub players: u64,
    #[serde(default, skip_serializing_if = "Rulings::is_empty")]
    pub rulings: Rulings,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decided: Option<Decided>,
    /// The guess stream's last message when the start was set. If that is gone, the stream has gone
    /// back, and the start no longer means what it did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen_at_start: Option<Mark>,
    /// Likewise for the end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen_at_end: Option<Mark>,
    /// The times that the guess stream went back under this game, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rewinds: Vec<Rewind>,
    /// How many of those came after its end was set.
    #[serde(default, skip_serializing_if = "is_zero")]
    rewinds_since_end: usize,
    /// The bucket's sequence of its first version, which orders games that have the same start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub created: Option<u64>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub funds: BTreeMap<FundId, u64>,
    #[serde(default, skip_serializing_if = "Course::is_empty")]
    pub course: Course,
    /// Once decided, its pool, if that has grown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    grown_pool: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub archive: Option<Archive>,
    /// Fields from a later release, which an update by this one must not lose.
    #[serde(flatten)]
    unknown: serde_json::Map<String, serde_json::Value>,
    /// The bucket's sequence of the version that was read, or 0 if it is not stored yet.
    #[serde(skip)]
    pub revision: u64,
    /// That version's.
    #[serde(skip)]
    stored_stage: Stage,
}

/// All of a game that an event tells of.
#[derive(Clone, Default)]
struct Stage {
    /// `None` until it has its start.
    state: Option<State>,
    /// The code of its hold.
    hold: Option<String>,
}

fn has_more_settings(settings: &Settings) -> bool {
    settings.starts_at.is_some()
        || settings.max_attempts.is_some()
        || settings.min_players.is_some()
        || settings.duration.is_some()
        || settings.pool_per_guess.is_some()
        || settings.metadata.is_some()
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

/// It gives no reason, as serde's may quote the secret.
#[derive(Debug, thiserror::Error)]
#[error("{} is not a game that this release can read", subject.escape_debug())]
pub struct NotAGame {
    subject: String,
}

impl Record {
    /// A game that has no start yet.
    pub fn new(definition: &Definition, random: &mut dyn CryptoRng) -> Self {
        let settings = definition.settings.clone();
        let secret = match &definition.secret {
            Some(given) => given.clone(),
            None => secret::draw(&settings, random),
        };
        let is_blind = settings.kind == GameType::Blind;
        Self {
            drawn: definition.secret.is_none(),
            nonce: is_blind.then(|| hex::encode(random.random::<[u8; 16]>())),
            ..Self::with_secret(settings, secret)
        }
    }

    fn with_secret(settings: Settings, secret: Code) -> Self {
        Self {
            format: PLAIN_FORMAT,
            settings,
            secret,
            drawn: false,
            nonce: None,
            start: None,
            end: None,
            settled: false,
            players: 0,
            rulings: Rulings::default(),
            decided: None,
            seen_at_start: None,
            seen_at_end: None,
            rewinds: Vec::new(),
            rewinds_since_end: 0,
            created: None,
            funds: BTreeMap::new(),
            course: Course::default(),
            grown_pool: None,
            archive: None,
            unknown: serde_json::Map::new(),
            revision: 0,
            stored_stage: Stage::default(),
        }
    }

    /// `None` for the marker that deleting a key leaves.
    pub fn read(subject: &str, payload: &[u8], revision: u64) -> Result<Option<Self>, NotAGame> {
        if payload.is_empty() {
            return Ok(None);
        }
        match serde_json::from_slice::<Self>(payload) {
            Ok(record) if matches!(record.format, PLAIN_FORMAT..=NEWEST_FORMAT) => Ok(Some(Self {
                revision,
                stored_stage: record.stage(),
                ..record
            })),
            _ => Err(NotAGame {
                subject: subject.to_owned(),
            }),
        }
    }

    /// The bytes to store, in the oldest format that can hold the game.
    pub fn write(&mut self) -> Bytes {
        let is_ruled = self.settings.review || !self.rulings.is_empty() || !self.rewinds.is_empty();
        self.format = if self.archive.is_some() {
            NEWEST_FORMAT
        } else if has_more_settings(&self.settings) || !self.funds.is_empty() {
            ROOM_FORMAT
        } else if is_ruled {
            RULED_FORMAT
        } else {
            PLAIN_FORMAT
        };
        to_json(self)
    }

    /// Whether a request to create a game asks for this very one.
    pub fn is_defined_by(&self, definition: &Definition) -> bool {
        let given_secret = if self.drawn { None } else { Some(&self.secret) };
        let mut settings = self.settings.clone();
        // A stored classic game may have other weights, which never had any effect.
        if settings.kind == GameType::Classic {
            settings.weights = DEFAULT_WEIGHTS.to_vec();
        }
        definition
            .readings()
            .any(|asked| settings == asked.settings && given_secret == asked.secret.as_ref())
    }

    pub fn id(&self) -> &GameId {
        &self.settings.id
    }

    pub fn rules(&self) -> Result<Rules, Rejection> {
        self.settings.with_secret(&self.secret)
    }

    /// The rules as the first release applied them.
    pub fn verbatim_rules(&self) -> Result<Rules, Rejection> {
        self.settings
            .with_secret_as(&self.secret, Reading::Verbatim)
    }

    pub fn start(&self) -> u64 {
        self.start.unwrap_or(0)
    }

    pub fn is_started(&self) -> bool {
        self.start.is_some()
    }

    /// Only the messages after `position` will belong to the game.
    pub fn start_at(&mut self, position: u64) {
        self.start = Some(position);
    }

    /// The furthest guess that the record names. `changed_at` is when the record was stored.
    pub fn witness(&self, changed_at: i64) -> Option<Witness> {
        let without_a_stamp = self.rewinds.is_empty().then(|| Mark {
            sequence: self.end.map_or(self.start(), |end| end.sequence),
            stamp: None,
        });
        let guess = self
            .seen_at_end
            .or(self.seen_at_start)
            .or(without_a_stamp)?;
        Some(Witness {
            guess,
            stored_at: changed_at,
        })
    }

    /// Whether one of the guesses that a rewind lost may have been this game's.
    pub fn was_open_for(&self, rewind: Rewind, changed_at: i64) -> bool {
        let started_after = self.seen_at_start.and_then(|mark| mark.stamp);
        let had_started = started_after.unwrap_or(changed_at).min(changed_at) < rewind.outage;
        let had_ended = self
            .counts_through()
            .is_some_and(|end| end <= rewind.kept_through);
        had_started && !had_ended && !self.rewinds.contains(&rewind)
    }

    /// Keeps the start and the end meaning what they did, now that the guess stream has gone back.
    pub fn rewind(&mut self, rewind: Rewind) {
        self.rewinds.push(rewind);
        self.course.cut_off_after(rewind.kept_through);
        self.start = self.start.map(|start| start.min(rewind.kept_through));
        let is_new = |mark: &Mark| mark.stamp.is_some_and(|stamp| stamp >= rewind.outage);
        if self.end.is_some() && !self.seen_at_end.as_ref().is_some_and(is_new) {
            self.rewinds_since_end += 1;
        }
        for seen in [&mut self.seen_at_start, &mut self.seen_at_end] {
            seen.take_if(|mark| mark.sequence > rewind.kept_through && !is_new(mark));
        }
    }

    /// The end as a [place](rewind), to compare with those of guesses.
    pub fn end_place(&self) -> Option<End> {
        let end = self.end?;
        let rewinds_before = self.rewinds.len() - self.rewinds_since_end;
        let sequence = rewind::place_after(rewinds_before, end.sequence);
        Some(End { sequence, ..end })
    }

    /// Fixes the end at a place that its board has found.
    pub fn end_at_place(&mut self, end: End) {
        let sequence = rewind::sequence_at(end.sequence);
        self.end = Some(End { sequence, ..end });
        self.rewinds_since_end = self.rewinds.len() - rewind::rewinds_before(end.sequence);
    }

    /// A copy that has yet to end, to find where else it might have.
    pub fn without_end(&self) -> Self {
        Self {
            end: None,
            rewinds_since_end: 0,
            ..self.clone()
        }
    }

    /// The last sequence in today's guess stream that can count, once the game has ended.
    pub fn counts_through(&self) -> Option<u64> {
        let since_end = self.rewinds.iter().rev().take(self.rewinds_since_end);
        let kept = since_end.map(|rewind| rewind.kept_through);
        Some(kept.fold(self.end?.sequence, u64::min))
    }

    pub fn is_disqualified(&self, player: &Player) -> bool {
        self.rulings.disqualified.contains_key(player)
    }

    /// Whether it is too late to change what the game pays.
    pub fn is_decided(&self) -> bool {
        self.settled || self.decided.is_some()
    }

    pub fn awaits_review(&self) -> bool {
        self.settings.review && !self.rulings.reviewed && self.state() == State::Closing
    }

    /// Why it may not pay, if it may not.
    pub fn held(&self) -> Option<Held> {
        if let Some(hold) = &self.rulings.hold {
            let mut held = hold.held.clone();
            held.decided = self.is_decided();
            return Some(held);
        }
        let message = if self.rulings.examined {
            "the game was created with review, and pays once game.settle says so"
        } else {
            "the game was created with review; its last guesses may still change its board"
        };
        self.awaits_review()
            .then(|| Held::new(Held::REVIEW, message))
    }

    /// Holds a game whose settlement is not in the backup that is being restored. What it had
    /// decided stays, so if it was paid after the backup, it can only be sent the same again.
    pub fn hold_as_restored(&mut self) {
        let message = if self.is_decided() {
            "the backup lacks the settlement that the game had decided on, which may have been paid"
        } else {
            "the game was unsettled in a backup, so play or a payment may have followed"
        };
        let message = match &self.rulings.hold {
            Some(Hold { held, .. }) if held.code == Held::RESTORED => held.message.clone(),
            Some(Hold { held, .. }) => format!("{message}; before that, {}", held.message),
            None => message.to_owned(),
        };
        self.settled = false;
        self.rulings.hold(Held::new(Held::RESTORED, message));
    }

    pub fn decide(&mut self, decided: Decided) {
        self.take_figures(&decided.settlement);
        self.decided = Some(decided);
    }

    /// The pool of a game that is decided.
    pub fn final_pool(&self) -> u64 {
        self.grown_pool.unwrap_or(self.settings.pool)
    }

    /// Keeps what the final board is read by, as the results may expire.
    fn take_figures(&mut self, settlement: &Settlement) {
        self.players = settlement.players;
        self.grown_pool = Some(settlement.pool).filter(|&pool| pool != self.settings.pool);
        self.rulings.void = settlement.void;
    }

    /// Makes the record agree with the stored settlement, which has the last word.
    pub fn mark_settled(&mut self, settlement: &Settlement) {
        self.end = Some(End {
            sequence: settlement.end_sequence,
            by: settlement.ended_by,
        });
        self.settled = true;
        self.take_figures(settlement);
        self.decided
            .take_if(|decided| !is_same(&decided.settlement, settlement));

        let rulings = &mut self.rulings;
        rulings.hold = None;
        rulings.incomplete = settlement.incomplete;
        rulings.cancel_reason.take_if(|_| settlement.void.is_none());
        let mut reasons = std::mem::take(&mut rulings.disqualified);
        for player in &settlement.disqualified {
            let reason = reasons.remove(player).flatten();
            rulings.disqualified.insert(player.clone(), reason);
        }
    }

    pub fn state(&self) -> State {
        match (self.settled, self.end) {
            (true, _) => State::Settled,
            (false, Some(_)) => State::Closing,
            (false, None) => State::Open,
        }
    }

    fn stage(&self) -> Stage {
        let is_started = self.is_started();
        Stage {
            state: is_started.then(|| self.state()),
            hold: self.held().filter(|_| is_started).map(|held| held.code),
        }
    }

    /// Where this game's results go.
    pub fn stream(&self) -> Stream {
        match self.settings.kind {
            GameType::Blind => Stream::Sealed,
            _ => Stream::Results,
        }
    }

    /// The volumes of its archive, which are none unless it has one.
    pub fn volumes(&self) -> &[Volume] {
        self.archive
            .as_ref()
            .map_or(&[], |archive| &archive.volumes)
    }

    pub fn is_forgotten(&self) -> bool {
        let archive = self.archive.as_ref();
        archive.is_some_and(|archive| archive.forgotten_through.is_some())
    }

    /// Has the archiver look again for subjects to remove.
    pub fn clear_again(&mut self) {
        if let Some(archive) = &mut self.archive
            && archive.subjects == Subjects::Gone
        {
            archive.subjects = Subjects::Going;
        }
    }

    /// The stream that has the game's messages of one kind, and the filter for them.
    pub fn subjects(&self, names: &Namespace, holds: Holds) -> (Stream, String) {
        let (stream, tail) = match holds {
            Holds::Results => (self.stream(), "*"),
            Holds::Rejections => (Stream::Rejected, ">"),
            Holds::Corrections => (Stream::Boards, "place.>"),
        };
        (
            stream,
            format!("{}.{}.{tail}", names.root(stream), self.id()),
        )
    }

    /// Whether its results and its board are hidden.
    pub fn is_sealed(&self) -> bool {
        self.settings.kind == GameType::Blind && !self.settled
    }
}

/// Whether two are one settlement. How many payouts fit in a message depends on the server, so a
/// list that was cut need only be the start of the other.
pub fn is_same(one: &Settlement, other: &Settlement) -> bool {
    let is_start_of = |cut: &Settlement, longer: &Settlement| {
        let mut continued = cut.clone();
        if cut.more && longer.payouts.starts_with(&cut.payouts) {
            continued.payouts.clone_from(&longer.payouts);
            continued.more = longer.more;
        }
        continued == *longer
    };
    is_start_of(one, other) || is_start_of(other, one)
}

#[cfg(test)]
mod tests;
