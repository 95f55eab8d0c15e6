//! Loading and saving registered games.

pub mod ending;
pub mod key_filter;
pub mod record;
pub mod registry;
