//! Holding, cancelling and disqualifying: the requests, and what they leave on a game.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::RejectionCode::Malformed;
use crate::fields::{Field, Fields};
use crate::{GameId, Player, Rejection, values};

const MAX_REASON_BYTES: usize = 1024;

pub(crate) const FORCE: Field = Field::new("force", &[], Malformed);
pub(crate) const REASON: Field = Field::new("reason", &[], Malformed);

/// Why a game may not pay yet.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Held {
    /// `review`, `incomplete` or `restored`. A later release may add others.
    pub code: String,
    /// The cause, for people. Its wording may change.
    pub message: String,
    /// Whether what the game pays was decided before it was held. It is then too late to cancel it
    /// or to disqualify a player, and forcing it sends that very settlement.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub decided: bool,
}

impl Held {
    /// The game was created with `review`, so that somebody can look before it pays.
    pub const REVIEW: &str = "review";
    /// Guesses or results that may belong to the game have expired or were lost.
    pub const INCOMPLETE: &str = "incomplete";
    /// The game was unsettled in a backup that was restored.
    pub const RESTORED: &str = "restored";

    /// A hold with a code.
    pub fn new(code: impl ToString, message: impl ToString) -> Self {
        Self {
            code: code.to_string(),
            message: message.to_string(),
            decided: false,
        }
    }
}

/// Why a game pays nobody.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Void {
    /// A `game.cancel` request.
    Cancelled,
    /// It ended with fewer players than its `min_players`.
    TooFewPlayers,
}

impl std::fmt::Display for Void {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// The body of `game.settle`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct SettleRequest {
    /// The game.
    pub game: GameId,
    /// Whether to lift any hold, and settle on what there is. False unless given.
    #[serde(default)]
    pub force: bool,
}

/// The body of `game.cancel`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct CancelRequest {
    /// The game.
    pub game: GameId,
    /// Why, in up to 1,024 bytes. The game's view shows it.
    pub reason: Option<String>,
}

/// The body of `game.disqualify`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct DisqualifyRequest {
    /// The game.
    pub game: GameId,
    /// The player to take off its board.
    pub player: Player,
    /// Why, in up to 1,024 bytes. The game's view shows it.
    pub reason: Option<String>,
}

/// A blank reason is no reason.
pub(crate) fn read_reason(request: &Fields<'_>) -> Result<Option<String>, Rejection> {
    let reason = request.get(&REASON, |raw| Ok(values::text(raw)?.trim().to_owned()))?;
    match reason {
        Some(reason) if reason.len() > MAX_REASON_BYTES => Err(REASON.error(format_args!(
            "has {} bytes, the limit is {MAX_REASON_BYTES}",
            reason.len()
        ))),
        reason => Ok(reason.filter(|reason| !reason.is_empty())),
    }
}
