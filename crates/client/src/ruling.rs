//! Holding, cancelling and disqualifying: the requests, and what they leave on a game.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;

use crate::RejectionCode::Malformed;
use crate::fields::{Field, Fields};
use crate::json::display_as_on_the_wire;
use crate::{GameId, Player, Rejection, values};

const MAX_REASON_BYTES: usize = 1024;
const MAX_BY_BYTES: usize = 256;

pub(crate) const FORCE: Field = Field::new("force", &[], Malformed);
pub(crate) const REASON: Field = Field::new("reason", &[], Malformed);
pub(crate) const BY: Field = Field::new("by", &[], Malformed);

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

/// Why a game has no winner, and refunds its fees.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Void {
    /// A `game.cancel` request.
    Cancelled,
    /// It ended with fewer players than its `min_players`.
    TooFewPlayers,
}

display_as_on_the_wire!(Void);

/// What a ruling has done.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RulingAction {
    /// It has lifted a hold. If that took `force`, the game is `incomplete`.
    Settle,
    /// It has made the game void.
    Cancel,
    /// It has taken a player off the board.
    Disqualify,
}

display_as_on_the_wire!(RulingAction);

/// A decision that somebody has made about a game.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Ruling {
    /// What it has done.
    pub action: RulingAction,
    /// When the broker stored its request. A ruling that release 0.1.1 took has none.
    #[serde(
        default,
        skip_serializing_if = "Option::is_none",
        with = "time::serde::rfc3339::option"
    )]
    #[schemars(with = "Option<String>")]
    pub at: Option<OffsetDateTime>,
    /// Who was disqualified.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub player: Option<Player>,
    /// The reason that was given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Who ruled, if that was given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
}

impl Ruling {
    /// A ruling that does not say when it was made, or by whom.
    #[doc(hidden)]
    pub fn new(action: RulingAction, player: Option<Player>, reason: Option<String>) -> Self {
        Self {
            action,
            at: None,
            player,
            reason,
            by: None,
        }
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
    /// Who rules, in up to 256 bytes. The game's view shows it. Over HTTP it is the key's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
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
    /// Who rules, in up to 256 bytes. The game's view shows it. Over HTTP it is the key's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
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
    /// Who rules, in up to 256 bytes. The game's view shows it. Over HTTP it is the key's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
}

pub(crate) fn read_reason(request: &Fields<'_>) -> Result<Option<String>, Rejection> {
    read_note(request, &REASON, MAX_REASON_BYTES)
}

pub(crate) fn read_by(request: &Fields<'_>) -> Result<Option<String>, Rejection> {
    read_note(request, &BY, MAX_BY_BYTES)
}

/// Reads a free-text field. Blank text counts as absent.
fn read_note(
    request: &Fields<'_>,
    field: &Field,
    limit: usize,
) -> Result<Option<String>, Rejection> {
    let note = request.get(field, |raw| {
        Ok(values::text_or_digits(raw)?.trim().to_owned())
    })?;
    match note {
        Some(note) if note.len() > limit => {
            let size = note.len();
            Err(field.error(format_args!("has {size} bytes, the limit is {limit}")))
        }
        note => Ok(note.filter(|note| !note.is_empty())),
    }
}
