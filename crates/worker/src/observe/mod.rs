//! What an operator can see. Nothing here affects an outcome.

pub mod fleet;
pub mod health;
pub mod http;
pub mod metrics;
pub mod status;
pub mod trace;
mod warnings;
