//! Finds out what the page is asked: about games, players, guesses and rejections.
//!
//! Boards and histories come from the workers' API, so the page cannot disagree with it. The rest is
//! read from the streams. What a browser may see of a game or a guess is decided in [`shown`].

pub mod context;
mod directory;
pub mod game;
pub mod games;
pub mod guess;
mod payment;
pub mod player;
pub mod rejections;
mod rosters;
pub mod runner;
pub mod search;
mod shown;
mod typed;
