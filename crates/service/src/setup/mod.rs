//! Creates the streams and the consumer, checks them, and keeps an eye on them.

pub mod ack_guard;
pub mod alarm;
pub mod api_overlap;
mod create_lock;
pub mod duplicate_window;
pub mod fit;
pub mod init;
pub mod installed;
pub mod layout;
pub mod leftovers;
pub mod provision;
pub mod quantity;
pub mod readers;
pub mod replicas;
pub mod safety;
pub mod step;
pub mod watch;
