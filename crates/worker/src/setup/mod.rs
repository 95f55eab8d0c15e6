//! Creating and checking the streams and the consumer.

pub mod create_lock;
pub mod init;
pub mod provision;
