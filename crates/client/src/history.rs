//! The guesses of a game or of a player, as the API shows them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;

use crate::RejectionCode::Malformed;
use crate::fields::{Field, Fields};
use crate::guess::PLAYER;
use crate::json::display_as_on_the_wire;
use crate::page::{AS_OF, ORDER};
use crate::{Code, GameId, GuessId, Page, Player, Rejection, Scored, values};

pub(crate) const ALL: Field = Field::new("all", &[], Malformed);

/// The order of a history.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum HistoryOrder {
    /// That of the guess stream.
    #[default]
    Oldest,
    /// The reverse.
    Newest,
}

/// The body of `history`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct HistoryRequest {
    /// The game.
    pub game: GameId,
    /// The player. It is required, unless `all` is true.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub player: Option<Player>,
    /// Asks for every player's guesses. Together their feedback can give the secret away.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub all: bool,
    /// Oldest first unless given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub order: Option<HistoryOrder>,
    /// The `as_of` of the first page. The later pages then go on from the listing as it stood, and
    /// give each item once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub as_of: Option<u64>,
    /// Which guesses.
    #[serde(flatten)]
    pub page: Page,
}

impl HistoryRequest {
    /// Asks for part of a player's guesses, or with no player for part of everybody's.
    pub fn new(game: GameId, player: Option<Player>, order: HistoryOrder, page: Page) -> Self {
        Self {
            game,
            all: player.is_none(),
            player,
            order: Some(order),
            as_of: None,
            page,
        }
    }

    pub(crate) fn read(game: GameId, request: &Fields<'_>) -> Result<Self, Rejection> {
        let player = request.get(&PLAYER, values::name)?;
        let all = request.get(&ALL, values::flag)?.unwrap_or(false);
        if player.is_some() && all {
            return Err(ALL.error("and player are both given, send one or the other"));
        }
        // A service that has lost its player's name must not be handed everybody's feedback.
        if player.is_none() && !all {
            let message = r#"player is missing; for every player's guesses, send "all": true"#;
            return Err(Rejection::new(Malformed, message));
        }
        Ok(Self {
            game,
            player,
            all,
            order: request.get(&ORDER, values::word)?,
            as_of: request.get(&AS_OF, values::whole)?,
            page: Page::read(request)?,
        })
    }
}

/// Why a guess that has a result does not count.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NotCounted {
    /// It came before the game's `starts_at`.
    BeforeStart,
    /// It came after the game's end.
    AfterEnd,
    /// Its player had used up the game's `max_attempts`.
    MaxAttempts,
    /// Its player was taken off the board.
    Disqualified,
}

display_as_on_the_wire!(NotCounted);

/// One guess and what became of it: an entry in a history, and the answer to `guess`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Attempt {
    /// The guess's id.
    pub id: GuessId,
    /// Who guessed. Only a self-contained guess may have no player.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub player: Option<Player>,
    /// Its place: the sequence of its earliest copy in the guess stream.
    pub sequence: u64,
    /// When the broker stored that copy, if that is known.
    #[serde(
        default,
        skip_serializing_if = "Option::is_none",
        with = "time::serde::rfc3339::option"
    )]
    #[schemars(with = "Option<String>")]
    pub at: Option<OffsetDateTime>,
    /// Whether it was played, between its game's start and its end, and so costs the fee. That never
    /// changes.
    #[serde(default)]
    pub charged: bool,
    /// Whether it counts in its game, as things stand.
    pub counted: bool,
    /// Why not, if it does not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<NotCounted>,
    /// Whether nothing can change `counted` any more.
    #[serde(rename = "final")]
    pub is_final: bool,
    /// What the player guessed.
    pub guess: Code,
    /// Its result, unless the game is blind and has not settled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<Scored>,
}

impl Attempt {
    /// A guess with its result showing.
    pub fn new(result: Scored, sequence: u64, counted: bool) -> Self {
        Self {
            id: result.id.clone(),
            player: result.player.clone(),
            sequence,
            at: None,
            charged: counted,
            counted,
            reason: None,
            is_final: false,
            guess: result.score.guess(),
            result: Some(result),
        }
    }
}

/// Part of the guesses in a game: one player's, or everybody's.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct History {
    /// The game.
    pub game: GameId,
    /// The player, if the request named one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub player: Option<Player>,
    /// The guesses asked for.
    pub guesses: Vec<Attempt>,
    /// How many guesses there are, on all pages together.
    pub total: u64,
    /// Send this with each later page, to get each item once while the listing changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub as_of: Option<u64>,
}

impl History {
    /// The answer to a request.
    pub fn new(request: &HistoryRequest, guesses: Vec<Attempt>, total: u64) -> Self {
        Self {
            game: request.game.clone(),
            player: request.player.clone(),
            guesses,
            total,
            as_of: (total > 0).then_some(total),
        }
    }
}
