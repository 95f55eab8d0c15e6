//! Registered games.
//!
//! A game is one [`record`] in a key-value bucket, which only moves forward: created, started,
//! ended, settled. All else is derived. [`standings`] folds the stored results into a board,
//! [`ending`] fixes the position in the guess stream where play stops, and [`settlement`] pays out
//! once everything before that position is acknowledged. Every write is conditional and every input
//! is stored, so any worker can do any step, twice or at once with another.

mod api;
mod boards;
mod census;
pub mod ending;
pub mod follow;
mod history;
pub mod record;
pub mod registry;
mod service;
pub mod settlement;
pub mod standings;
mod steward;

pub use service::Service;
pub use steward::oldest_unsettled;
