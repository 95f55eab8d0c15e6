//! Judges a run, whether it was the chaos suite's or the simulation's. It shares no code with the
//! product.
//!
//! `deal` and `writer` make up the games and the guesses. After the run, `replay` reads the log from
//! its start and plays each `game` again, with the scores of `model`. `checker` then holds the
//! `evidence` to that: the outcomes, the confirmed `requests`, and each `settlement`.

pub mod checker;
pub mod deal;
pub mod evidence;
mod game;
mod model;
pub mod replay;
mod requests;
pub mod settlement;
pub mod writer;
