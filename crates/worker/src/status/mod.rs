//! What an operator sees.

pub mod http;
mod lookup;
pub mod monitor;
mod page_data;
mod page_files;
pub mod probe;
pub mod relay;
pub mod servers;
pub mod snapshot;
pub mod source;
pub mod stuck_games;
pub mod warnings;
pub mod would_pay;
