//! Plain values and decisions, with no I/O and no clock.

pub mod cache;
pub mod layout;
pub mod outcome;
