//! What an operator sees.

pub mod http;
pub mod monitor;
pub mod snapshot;
pub mod warnings;
