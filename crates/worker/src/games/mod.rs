//! Loads and saves registered games.
//!
//! The decisions about a game are in [`crate::model`]. This layer fetches the facts for them and
//! stores what they decide. Every write is conditional, so any worker can take any step, twice or
//! at the same time as another.

pub mod archive;
pub mod bucket;
pub mod course;
pub mod ending;
pub mod export;
pub mod fence;
pub mod final_board;
pub mod housekeeping;
mod key_filter;
pub mod ledger;
pub mod live_board;
pub mod registry;
pub mod settlement;
pub mod shared_reading;
