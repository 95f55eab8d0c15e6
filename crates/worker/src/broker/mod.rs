//! All that talks to NATS.

pub mod ack_subject;
pub mod backoff;
pub mod checked_read;
pub mod connection;
pub mod follower;
pub mod inspect;
pub mod scan;
