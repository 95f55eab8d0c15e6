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
mod api_error;
mod batches;
mod board;
mod bodies;
mod call;
mod client;
mod code;
mod denials;
mod envelope;
mod error;
mod events;
mod fields;
mod fund;
mod game;
mod guess;
mod history;
mod id;
pub mod jetstream;
mod json;
mod list;
mod metadata;
mod new_game;
mod new_guess;
mod outcome;
#[doc(hidden)]
pub mod packed;
mod page;
mod payments;
mod reading;
mod request;
mod rules;
mod ruling;
mod search;
mod settlement;
mod subjects;
mod terms;
mod transfer;
mod unknown;
mod values;
mod word;

pub use api_error::{ApiError, ErrorReply};
pub use board::{Board, Row};
pub use client::Client;
pub use code::Code;
pub use denials::{Denial, Denials};
pub use error::Error;
pub use fields::MAX_MESSAGE_BYTES;
pub use fund::FundRequest;
pub use game::{EndedBy, Game, GameType, Reveal, Settings, State};
pub use guess::Guess;
pub use history::{Attempt, History, HistoryOrder, HistoryRequest, NotCounted};
pub use id::{FundId, GameId, GuessId, NameError, Player};
pub use list::{GameList, ListOrder, ListRequest};
pub use metadata::{Metadata, parse_metadata};
pub use new_game::NewGame;
pub use new_guess::NewGuess;
pub use outcome::{Outcome, Position, Rejection, RejectionCode, Score, Scored, Sealed};
pub use page::Page;
pub use payments::Owed;
pub use request::{BoardRequest, GameRequest, ResultRequest};
pub use rules::{RuleSet, Rules};
pub use ruling::{
    CancelRequest, DisqualifyRequest, Held, Ruling, RulingAction, SettleRequest, Void,
};
pub use settlement::{Payout, Settlement};
pub use subjects::{Namespace, SEQUENCE_HEADER, STAMP_HEADER, Stream};
pub use transfer::{Transfer, TransferKind, Transfers, TransfersRequest};

// The worker is another crate, and needs these. They are no part of what a release promises.
#[doc(hidden)]
pub use {
    json::to_json,
    new_game::Definition,
    payments::PAYMENTS,
    reading::Reading,
    request::{GuessRequest, Request},
    subjects::CONSUMER,
};
