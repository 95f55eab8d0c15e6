//! Judges a run, whether it was the chaos suite's or the simulation's. It shares no code with the
//! product.
//!
//! `deal` and `writer` make up the games and the guesses. After the run, `checker` holds the
//! `evidence` to the guarantees: it scores each guess again with `model`, and has `referee` play
//! each game again, with the `turns` that count.

pub mod checker;
pub mod deal;
pub mod evidence;
pub mod model;
mod referee;
mod turns;
pub mod writer;
