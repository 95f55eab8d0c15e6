//! Loads and saves registered games.
//!
//! The decisions about a game are in [`crate::model`]. This layer fetches the facts for them and
//! stores what they decide. Every write is conditional, so any worker can take any step, twice or
//! at the same time as another.

pub mod bucket;
pub mod ending;
mod key_filter;
pub mod registry;
