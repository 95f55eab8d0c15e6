//! The scoring worker's wire types and subjects, and a client for game services.
//!
//! ```no_run
//! use scoring_client::{Client, Namespace, NewGuess, Outcome};
//!
//! # async fn play() -> Result<(), Box<dyn std::error::Error>> {
//! let client = Client::new(async_nats::connect("127.0.0.1:4222").await?, Namespace::default());
//! let guess = NewGuess::codemojex("g1".parse()?, "🍎🍌🍇🍓🍒🍑", "🍌🍎🍇🍓🍒🍑");
//! match client.submit(&guess).await? {
//!     Outcome::Scored(result) => println!("{:?}", result.score),
//!     other => println!("{other:?}"),
//! }
//! # Ok(()) }
//! ```

mod api;
mod client;
mod fields;
mod game;
mod guess;
mod id;
pub mod jetstream;
mod new_game;
mod new_guess;
mod outcome;
mod request;
mod rules;
mod subjects;

pub use client::{Client, Error};
pub use game::{
    Attempt, Board, EndedBy, Game, GameList, GameType, History, Payout, Reveal, Row, Settings,
    Settlement, State,
};
pub use guess::{Guess, MAX_MESSAGE_BYTES};
pub use id::{GameId, GuessId, NameError, Player};
pub use new_game::{Definition, NewGame};
pub use new_guess::{Code, NewGuess};
pub use outcome::{Outcome, Position, Rejection, RejectionCode, Score, Scored, Sealed};
pub use request::{
    ApiError, BoardRequest, ErrorReply, GameRequest, HistoryRequest, ListRequest, Page, Request,
    ResultRequest,
};
pub use rules::{RuleSet, Rules};
pub use subjects::{CONSUMER, Namespace, SEQUENCE_HEADER, Stream};

/// Serialises a wire type.
pub fn to_json(value: &impl serde::Serialize) -> bytes::Bytes {
    // Room for a Codemojex result, so that the commonest body is written without growing.
    let mut json = Vec::with_capacity(640);
    serde_json::to_writer(&mut json, value)
        .expect("wire types have string keys, so they always serialise");
    json.into()
}
