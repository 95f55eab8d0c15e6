//! The status page's queries about games, players, guesses and rejections.
//!
//! Games are read as the API reads them, so the page cannot disagree with it. What a browser may see
//! of a game or a guess is decided in [`shown`].

pub mod context;
pub mod game;
pub mod games;
pub mod guess;
pub mod money;
mod payment;
pub mod player;
pub mod preview;
pub mod rejections;
pub mod runner;
pub mod search;
mod search_text;
mod shown;
