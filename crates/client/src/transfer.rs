//! What a settled game owes, as one list.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::json::display_as_on_the_wire;
use crate::{GameId, Page, Player};

/// What a transfer is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TransferKind {
    /// A share of the pool.
    Prize,
    /// A golden game's consolation. Clips are no part of the pool.
    Clips,
    /// The fees that a player was charged in a void game.
    Refund,
}

display_as_on_the_wire!(TransferKind);

/// One thing that a player is owed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Transfer {
    /// Pay each key once. It is unique in the namespace, never changes, and is at most 170 ASCII
    /// characters.
    pub key: String,
    /// What it is for.
    pub kind: TransferKind,
    /// Who is owed.
    pub player: Player,
    /// How much. Only a refund in a game with no `fee` can be 0.
    pub amount: u64,
    /// In a refund, how many guesses the player was charged for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub guesses: Option<u64>,
}

impl Transfer {
    /// A transfer that is no refund.
    #[doc(hidden)]
    pub fn new(key: String, kind: TransferKind, player: Player, amount: u64) -> Self {
        Self {
            key,
            kind,
            player,
            amount,
            guesses: None,
        }
    }
}

/// The body of `transfers`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct TransfersRequest {
    /// The game.
    pub game: GameId,
    /// Which of its transfers.
    #[serde(flatten)]
    pub page: Page,
}

/// Part of all that a settled game owes. The list never changes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Transfers {
    /// The game.
    pub game: GameId,
    /// How many transfers there are, on all pages together.
    pub total: u64,
    /// The transfers asked for.
    pub transfers: Vec<Transfer>,
}

impl Transfers {
    /// Puts an answer together.
    #[doc(hidden)]
    pub fn new(game: GameId, total: u64, transfers: Vec<Transfer>) -> Self {
        Self {
            game,
            total,
            transfers,
        }
    }
}
