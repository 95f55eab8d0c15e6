//! Creates the streams and the consumer, checks them, and keeps an eye on them.

pub mod alarm;
pub mod api_overlap;
mod create_lock;
pub mod duplicate_window;
pub mod init;
pub mod leftovers;
pub mod provision;
pub mod replicas;
pub mod step;
pub mod watch;
