//! What the referee decides.
//!
//! An event holds the decision itself, such as a score or a winner, and not only its cause. So a
//! later release that applies it scores nothing again, and cannot pay anybody else.

use std::fmt;

use scoring_client::{
    ApiError, Code, EndedBy, FundId, GameId, GuessId, Held, Player, Rejection, Scored, Settings,
    Void,
};
use time::OffsetDateTime;

use crate::Position;

/// All that one message of the log brings about.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Decision {
    /// The message.
    pub at: Position,
    /// In order: the ends of the games whose deadlines its stamp has passed, what becomes of the
    /// message itself, and what follows from that. A command has succeeded unless the last of these
    /// is [`Event::Refused`]. If it had been carried out before, it has no event of its own.
    pub events: Vec<Event>,
}

/// One thing that has happened.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Event {
    /// A game now exists.
    Created(Box<Setup>),
    /// A game has moved on.
    Changed(GameId, Change),
    /// A guess that brought its own secret has this result. The referee does not remember it, so it
    /// is the write under its id that tells a first copy from a repeat.
    SelfContained(Box<Scored>),
    /// A guess is another copy of one that its game has.
    Repeated(GameId, GuessId),
    /// A guess gets no result, and leaves its id free.
    Rejected(Rejection),
    /// A command cannot be carried out, and has changed nothing.
    Refused(ApiError),
}

/// All that a game is created with. `Debug` prints neither the secret nor the nonce.
#[derive(Clone, PartialEq, Eq)]
pub struct Setup {
    /// Its public definition.
    pub settings: Settings,
    /// What its players must find.
    pub secret: Code,
    /// Whether a worker drew the secret, as the request gave none.
    pub is_drawn: bool,
    /// What a blind game's commitment is salted with.
    pub nonce: Option<String>,
}

impl fmt::Debug for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut setup = f.debug_struct("Setup");
        setup.field("settings", &self.settings);
        setup.finish_non_exhaustive()
    }
}

/// One step in a game's life.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Change {
    /// A guess has taken its id.
    Guessed(Box<Turn>),
    /// An amount is added to the pool, under this id.
    Funded(FundId, u64),
    /// A game with a `duration` has its players, and will end at this time.
    ClockStarted(OffsetDateTime),
    /// A player is taken off the board, for the reason that was given.
    Disqualified(Player, Option<String>),
    /// The game is to pay nobody, for the reason that was given.
    Cancelled(Option<String>),
    /// The game may not pay until it is forced to.
    Held(Held),
    /// No later guess counts.
    Ended(End),
    /// What the game pays is fixed for good.
    Settled(Prizes),
    /// Its guesses are dropped.
    Forgotten,
}

/// A guess in a game, with its result. `Debug` prints no feedback, which can be the whole secret.
#[derive(Clone, PartialEq, Eq)]
pub struct Turn {
    /// What it earned.
    pub result: Scored,
    /// Whether it came before the game's end, so that its player pays for it. Otherwise it gets its
    /// result and counts for nothing.
    pub is_played: bool,
    /// Whether its game is blind. Its result is then never announced, nor stored under its id.
    pub is_blind: bool,
}

impl Turn {
    pub(crate) fn player(&self) -> &Player {
        let player = self.result.player.as_ref();
        player.expect("the parser gives every guess in a game a player")
    }
}

impl fmt::Debug for Turn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut turn = f.debug_struct("Turn");
        turn.field("id", &self.result.id);
        turn.field("is_played", &self.is_played);
        turn.finish_non_exhaustive()
    }
}

/// Where and why a game ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct End {
    /// The last message of the log that counts.
    pub sequence: u64,
    /// The cause.
    pub by: EndedBy,
}

/// How a game's pool is divided.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Prizes {
    /// Each winner and their share, from rank 1.
    pub shares: Vec<(Player, u64)>,
    /// The whole pool if there is nobody to pay, and otherwise 0.
    pub unpaid: u64,
    /// Why it pays nobody, whoever played.
    pub void: Option<Void>,
}
