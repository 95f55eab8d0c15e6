//! Registered games, as the API shows them.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use scoring::{Symbol, payout};
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;

use crate::json::display_as_on_the_wire;
use crate::{GameId, Held, Metadata, Player, RuleSet, Ruling, Void};

/// What a game shows during play, and how it pays. Scoring is the same in all.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum GameType {
    /// Live results; the best score takes the pool.
    #[default]
    Classic,
    /// Live results; the top ranks are paid by weight, and in Codemojex the rest get clips.
    Golden,
    /// Nothing shows until it settles; the top ranks are paid by weight.
    Blind,
}

/// Where a game is in its life.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum State {
    /// New guesses count.
    Open,
    /// It has ended, and is held.
    Closing,
    /// Its settlement and final board are stored.
    Settled,
}

/// What ended a game.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EndedBy {
    /// A `game.close` request.
    Close,
    /// Its `ends_at`, or the end of its `duration`.
    Deadline,
    /// A perfect guess.
    Solved,
}

display_as_on_the_wire!(GameType, State, EndedBy);

/// A game's definition, apart from its secret. It never changes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Settings {
    /// The game's id.
    pub id: GameId,
    /// Its rule set.
    pub rules: RuleSet,
    /// Its type.
    #[serde(rename = "type")]
    pub kind: GameType,
    /// Codemojex: the symbols that guesses must keep to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keyboard: Option<Vec<Symbol>>,
    /// Distance Wordle: the length of a code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code_size: Option<u16>,
    /// Distance Wordle: values lie from 0 up to, but not including, this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub number_values: Option<u64>,
    /// Distance Wordle: whether a code may hold a value twice.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allow_repetition: Option<bool>,
    /// When it ends, by the broker's clock.
    #[serde(
        default,
        skip_serializing_if = "Option::is_none",
        with = "time::serde::rfc3339::option"
    )]
    #[schemars(with = "Option<String>")]
    pub ends_at: Option<OffsetDateTime>,
    /// What there is to win at the start. A board has the pool so far.
    pub pool: u64,
    /// How golden and blind games divide the pool, from rank 1.
    pub weights: Vec<u64>,
    /// Whether it is held when it ends, until `game.settle` lets it pay.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub review: bool,
    /// A guess that the broker stamps before this, in RFC 3339, is rejected as `unknown_game`.
    #[serde(
        default,
        skip_serializing_if = "Option::is_none",
        with = "time::serde::rfc3339::option"
    )]
    #[schemars(with = "Option<String>")]
    pub starts_at: Option<OffsetDateTime>,
    /// How many of each player's guess ids count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_attempts: Option<u64>,
    /// With fewer players the game is void. Until they have come, a perfect guess does not end it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min_players: Option<u64>,
    /// For how many seconds it runs, from the guess that brings the last player that it needs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub duration: Option<u64>,
    /// What a player pays for each guess that is `charged`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fee: Option<u64>,
    /// A player with a lower score gets no prize.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min_score: Option<i64>,
    /// What each charged guess adds to the pool.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool_per_guess: Option<u64>,
    /// The service's own object of up to 4 KiB. It comes back in the view and the settlement.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Metadata>,
}

impl Settings {
    /// What each rank wins, from rank 1, on a board with these scores.
    #[doc(hidden)]
    pub fn prizes(&self, pool: u64, scores: impl Iterator<Item = Option<i64>>) -> Vec<u64> {
        // The board is sorted, so those who may win come first.
        let may_win = scores.take_while(|&score| score.is_some() && score >= self.min_score);
        if self.kind == GameType::Classic {
            return payout::to_the_best(pool, may_win);
        }
        let paid_ranks = may_win.take(self.weights.len()).count();
        payout::by_weights(pool, &self.weights, paid_ranks)
    }
}

/// A game's public view.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Game {
    /// Its definition.
    #[serde(flatten)]
    pub settings: Settings,
    /// Where it is in its life.
    pub state: State,
    /// The guess stream's position when it was created. Only later messages belong to it.
    pub start_sequence: u64,
    /// When a game with a `duration` ends, once its clock runs.
    #[serde(
        default,
        skip_serializing_if = "Option::is_none",
        with = "time::serde::rfc3339::option"
    )]
    #[schemars(with = "Option<String>")]
    pub closes_at: Option<OffsetDateTime>,
    /// Once it has ended, the last position in the guess stream that counts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end_sequence: Option<u64>,
    /// What ended it there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_by: Option<EndedBy>,
    /// What `game.fund` has added to the pool.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub funded: Option<u64>,
    /// The proof that its secret was fixed from the start, if that is to be revealed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commitment: Option<String>,
    /// Its secret, once it has settled, if it has a commitment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reveal: Option<Reveal>,
    /// Why it may not pay. An open game has this if it is already known that it will be held.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held: Option<Held>,
    /// Why it has no winner, and refunds its fees.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub void: Option<Void>,
    /// The reason that was given for cancelling it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cancel_reason: Option<String>,
    /// Whether it settles without proof that all of its guesses are counted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub incomplete: bool,
    /// The players who were taken off its board.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub disqualified: Vec<Player>,
    /// The reasons that were given for that, by player.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub disqualification_reasons: BTreeMap<String, String>,
    /// Each cancel, disqualification and `game.settle` that has had an effect, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rulings: Vec<Ruling>,
    /// Whether its results have been removed for good. Its settlement and its board are kept.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub forgotten: bool,
}

impl Game {
    /// The view of a game that hides nothing but its secret.
    pub fn new(settings: Settings, state: State, start_sequence: u64) -> Self {
        Self {
            settings,
            state,
            start_sequence,
            closes_at: None,
            end_sequence: None,
            ended_by: None,
            funded: None,
            commitment: None,
            reveal: None,
            held: None,
            void: None,
            cancel_reason: None,
            incomplete: false,
            disqualified: Vec::new(),
            disqualification_reasons: BTreeMap::new(),
            rulings: Vec::new(),
            forgotten: false,
        }
    }
}

/// What a game's commitment was made of.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Reveal {
    /// The symbols, or Distance Wordle's values in decimal, exactly as they were hashed.
    pub secret: Vec<String>,
    /// 32 hex digits.
    pub nonce: String,
    /// The SHA-256, in hex, of the symbols and the nonce joined by the byte 0x1E.
    pub commitment: String,
}

impl Reveal {
    /// Whether this is what `commitment`, as it was shown before play, committed to.
    pub fn verifies(&self, commitment: &str) -> bool {
        scoring::codemojex::commitment(&self.secret, &self.nonce) == commitment
    }
}
