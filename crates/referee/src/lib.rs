//! Plays games as a pure function of one log.
//!
//! Whatever can change a game is a [`Message`] in the log: a guess, a command, a hold or a tick.
//! The referee takes the messages in order. It does no I/O, and its only clock is the broker's
//! stamp on each message, so the same log always pays the same players.
//!
//! Deciding is kept apart from doing:
//!
//! - `rules.rs` looks at a game and a message, and says what happens, as an [`Event`]. It changes
//!   nothing. Start reading there.
//! - `game.rs` applies an event to a game. It decides nothing.
//! - `games.rs` joins the two: [`Games::decide`] takes one message through both.
//!
//! So a worker that applies the events gets the same games, without reading the log.
//!
//! ```
//! use scoring_client::Definition;
//! use scoring_referee::{Command, Drawn, Games, Input, Message, StreamPosition};
//!
//! let message = |sequence, input| {
//!     let stamp = time::OffsetDateTime::UNIX_EPOCH;
//!     Message { at: StreamPosition { sequence, stamp }, input }
//! };
//! let definition = Definition::parse(br#"{"id": "G", "secret": "ABCDEF", "pool": 100}"#)?;
//! let create = Command::Create(Box::new(definition), Drawn::default());
//! let guess = br#"{"id": "g1", "game": "G", "player": "ada", "guess": "ABCDEF"}"#;
//!
//! let mut games = Games::default();
//! games.decide(&message(1, Input::Command(create))).unwrap();
//! games.decide(&message(2, Input::Guess(guess))).unwrap();
//!
//! let settlement = games.get(&"G".parse()?).and_then(|game| game.settlement()).unwrap();
//! assert_eq!(settlement.payouts[0].amount, 100);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod book;
mod cache;
mod event;
mod game;
mod games;
mod history;
mod limits;
mod message;
mod names;
mod operator_queries;
mod ranking;
mod roster;
mod rules;
pub mod settlements;
pub mod stored;
mod transfers;
mod turn;
mod views;

pub use book::{BookLine, BookReader, BrokenGame};
pub use event::{
    Change, Decision, End, Event, FinalResult, ForgottenGame, Prizes, SetAside, Setup,
};
pub use game::Game;
pub use games::{Games, NotLoaded};
pub use message::{Command, Drawn, Hold, Input, Message, StreamPosition};
use names::PlayerNumber;
pub use roster::{CatalogueEntry, PackedRoster, Roster, Unsettled};
pub use rules::id_conflict;
pub use transfers::{Proposal, Totals};
pub use turn::Turn;
