//! What a game pays, as it is stored.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{EndedBy, GameId, GameType, Metadata, Player, Reveal, Row, Settings, Void};

/// What one player is owed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Payout {
    /// The player's rank on the final board.
    pub rank: u64,
    /// The player.
    pub player: Player,
    /// The player's score.
    pub score: i64,
    /// Their share of the pool.
    pub amount: u64,
}

impl Payout {
    /// What a row of a final board is owed.
    pub fn of(row: &Row) -> Self {
        Self {
            rank: row.rank,
            player: row.player.clone(),
            score: row.score.unwrap_or(0),
            amount: row.amount.unwrap_or(0),
        }
    }
}

/// How a game ended, and who won. The call `transfers` gives all that it owes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Settlement {
    /// The game.
    pub game: GameId,
    /// Its type.
    #[serde(rename = "type")]
    pub kind: GameType,
    /// What ended it.
    pub ended_by: EndedBy,
    /// The last position in the guess stream that counted.
    pub end_sequence: u64,
    /// How many rows the final board has.
    pub players: u64,
    /// What there was to win, with funds and with what guesses added.
    pub pool: u64,
    /// The pool if there was nobody to pay, else 0.
    pub unpaid: u64,
    /// From rank 1.
    pub payouts: Vec<Payout>,
    /// Whether there are more payouts than fit here. The final board's rows have them all.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub more: bool,
    /// Whether it was settled in spite of a hold, so that guesses may be missing from it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub incomplete: bool,
    /// The secret, if the game has a commitment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reveal: Option<Reveal>,
    /// Why it pays no prizes. Its transfers are then refunds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub void: Option<Void>,
    /// The players who were taken off the board.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub disqualified: Vec<Player>,
    /// The game's `metadata`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Metadata>,
    /// How many transfers the game has. A settlement that release 0.1.1 or 0.1.0 stored does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub transfer_count: Option<u64>,
}

impl Settlement {
    /// A settlement that pays nobody yet.
    pub fn new(settings: &Settings, ended_by: EndedBy, end_sequence: u64) -> Self {
        Self {
            game: settings.id.clone(),
            kind: settings.kind,
            ended_by,
            end_sequence,
            players: 0,
            incomplete: false,
            pool: settings.pool,
            unpaid: settings.pool,
            payouts: Vec::new(),
            more: false,
            reveal: None,
            void: None,
            disqualified: Vec::new(),
            metadata: settings.metadata.clone(),
            transfer_count: None,
        }
    }
}
