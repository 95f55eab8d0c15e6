//! What the referee decides.
//!
//! An event holds the decision itself, such as a score or a winner, and not only its cause. So a
//! later release that applies it scores nothing again, and cannot pay anybody else.
//!
//! These types are [stored](crate::stored) by position, with no field or variant names. A new
//! variant goes last, and any other change needs a new format.

use std::fmt;

use scoring_client::packed::PackedResult;
use scoring_client::{
    ApiError, Code, EndedBy, FundId, GameId, GuessId, Held, Player, Rejection, Row, Ruling, Scored,
    Settings, Settlement, Void,
};
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;

use crate::stored::as_json;
use crate::{StreamPosition, Turn};

/// The events that one message of the log causes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Decision {
    /// The message.
    pub at: StreamPosition,
    /// In order: the holds that are due, the ends of the games whose deadlines its stamp has
    /// passed, what becomes of the message itself, and what follows from that. A command has
    /// succeeded unless one of these is [`Event::Refused`] or [`Event::Deferred`]. A repeated
    /// command has no event of its own. The event of a [`Replay`](crate::Command::Replay) comes
    /// first of all, so that its game is rebuilt before a deadline can end it.
    pub events: Vec<Event>,
}

/// One thing that has happened.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Event {
    /// A game now exists.
    Created(Box<Setup>),
    /// An existing game has changed.
    Changed(GameId, Change),
    /// A settled game has dropped its guesses, and only this summary is kept.
    Forgotten(Box<ForgottenGame>),
    /// A guess that brought its own secret has this result. The referee does not remember such
    /// guesses, so a repeat is detected only when the outbox stores the result under its id.
    SelfContained(#[serde(with = "boxed_result")] Box<Scored>),
    /// A guess is a duplicate of one that its game already has.
    Repeated(GameId, GuessId),
    /// A guess gets no result, and no book keeps its rejection.
    Rejected(#[serde(with = "as_json")] Rejection),
    /// A command cannot be carried out, and has changed nothing.
    Refused(#[serde(with = "as_json")] ApiError),
    /// A game takes no message and no deadline until it has been replayed.
    SetAside(GameId, SetAside),
    /// The message is for a game that is set aside, and is decided when that is replayed.
    Deferred(GameId),
    /// A game is no longer set aside. The events of its replay follow.
    Resumed(GameId),
}

impl Event {
    /// The game whose book records this event, if any does.
    pub fn book(&self) -> Option<&GameId> {
        match self {
            Self::Created(setup) => Some(&setup.settings.id),
            Self::Forgotten(forgotten) => Some(&forgotten.setup.settings.id),
            Self::Changed(id, _) | Self::Repeated(id, _) => Some(id),
            _ => None,
        }
    }

    /// Whether the event holds a game's whole state, so that earlier lines of the book do not
    /// matter.
    pub fn begins_book(&self) -> bool {
        matches!(self, Self::Created(_) | Self::Forgotten(_))
    }

    /// Whether the event is a guess's outcome: a result, a repeat or a rejection.
    pub fn is_outcome(&self) -> bool {
        let is_turn = matches!(self, Self::Changed(_, Change::Guessed(_)));
        let is_result = is_turn || matches!(self, Self::SelfContained(_) | Self::Repeated(..));
        is_result || self.rejection().is_some()
    }

    /// Whether its game's [view](crate::Game::view) may be different after it.
    pub fn changes_view(&self) -> bool {
        self.book().is_some() && !self.is_outcome()
    }

    /// The rejection that it gives a guess.
    pub fn rejection(&self) -> Option<&Rejection> {
        match self {
            Self::Rejected(rejection) | Self::Changed(_, Change::Rejected(rejection)) => {
                Some(rejection)
            }
            _ => None,
        }
    }
}

/// All that a game is created with. `Debug` prints neither the secret nor the nonce.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setup {
    /// Its public definition.
    #[serde(with = "as_json")]
    pub settings: Settings,
    /// What its players must find.
    #[serde(with = "as_json")]
    pub secret: Code,
    /// Whether a worker drew the secret, as the request gave none.
    pub is_drawn: bool,
    /// What its commitment is salted with, if it reveals its secret.
    pub nonce: Option<String>,
    /// Whether release 0.1.1 or 0.1.0 created it. It then keeps their rules: a player may go on
    /// after solving Distance Wordle, and a drawn secret is revealed only if the game is blind.
    pub has_legacy_rules: bool,
}

impl fmt::Debug for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut setup = f.debug_struct("Setup");
        setup.field("settings", &self.settings);
        setup.finish_non_exhaustive()
    }
}

/// One step in a game's life.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    /// A guess has been scored. No different guess can use its id from now on.
    Guessed(Turn),
    /// A guess gets no result, and leaves its id free.
    Rejected(#[serde(with = "as_json")] Rejection),
    /// An amount is added to the pool, under this id.
    Funded(FundId, u64),
    /// A game with a `duration` has enough players to start its clock, and will end at this time.
    ClockStarted(#[serde(with = "time::serde::timestamp::nanoseconds")] OffsetDateTime),
    /// Somebody has disqualified a player, cancelled the game, or let it pay.
    Ruled(#[serde(with = "as_json")] Ruling),
    /// The game may not pay until it is forced to.
    Held(#[serde(with = "as_json")] Held),
    /// No later guess counts.
    Ended(End),
    /// What the game pays is fixed for good.
    Settled(Prizes),
    /// The game adopts a settlement that was made earlier, even if its guesses would give another.
    Recalled(Box<FinalResult>),
}

/// Where and why a game ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct End {
    /// The last message of the log that counts.
    pub sequence: u64,
    /// The cause.
    #[serde(with = "as_json")]
    pub by: EndedBy,
}

/// How a game's pool is divided.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Prizes {
    /// What each winner gets, from rank 1.
    pub amounts: Vec<u64>,
    /// The SHA-256 of the winners' names, each after its length. Every player may be a winner, and
    /// the names themselves would double a game's memory.
    pub winners: [u8; 32],
    /// The whole pool if there is nobody to pay, and otherwise 0.
    pub unpaid: u64,
    /// Why the game is void, and so pays no prizes.
    #[serde(with = "as_json")]
    pub void: Option<Void>,
}

/// A settlement and its board, for a game whose guesses have been forgotten or lost.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FinalResult {
    /// It may list only the first payouts.
    #[serde(with = "as_json")]
    pub settlement: Settlement,
    /// The whole board from rank 1, each row with its amount.
    #[serde(with = "as_json")]
    pub rows: Vec<Row>,
}

/// What is kept of a forgotten game.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ForgottenGame {
    /// Its definition.
    pub setup: Setup,
    /// The command that created it.
    pub created: StreamPosition,
    /// Its funds, its clock and its rulings.
    pub changes: Vec<Change>,
    /// How many players played, the disqualified too.
    pub entrants: u64,
    /// How many guesses each disqualified player was charged for. Refunds need this, and the board
    /// has no row for these players.
    pub charged_off_board: Vec<(Player, u64)>,
    /// What it paid.
    pub result: FinalResult,
}

/// Since when and why a game is set aside.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SetAside {
    /// The sequence of the first log message that has not been applied to the game.
    pub from: u64,
    /// What went wrong, for an operator to read.
    pub cause: String,
    /// Whether its book is known to be wrong, even if it can be read.
    pub needs_new_book: bool,
}

mod boxed_result {
    use super::{PackedResult, Scored};

    pub fn serialize<S: serde::Serializer>(result: &Scored, to: S) -> Result<S::Ok, S::Error> {
        PackedResult::serialize(result, to)
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Box<Scored>, D::Error> {
        PackedResult::deserialize(from).map(Box::new)
    }
}
