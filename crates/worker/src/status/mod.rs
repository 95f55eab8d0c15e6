//! What an operator sees.

pub mod lookup;
pub mod monitor;
pub mod page_data;
pub mod page_files;
pub mod probe;
pub mod relay;
pub mod servers;
pub mod snapshot;
pub mod source;
pub mod stuck_games;
pub mod warnings;
pub mod would_pay;
