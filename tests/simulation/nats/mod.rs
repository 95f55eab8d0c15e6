//! NATS with JetStream, in memory and in virtual time.
//!
//! `server` is the broker, with its `stream`s and `consumer`s. It speaks the real API, as far as
//! the workers use it, and `cluster` says how it can be unwell. `network` carries messages between
//! it and the `machine`s, and `link` is what a worker is given in place of a connection.

pub mod cluster;
mod consumer;
pub mod link;
mod listeners;
pub mod machine;
pub mod messages;
pub mod network;
pub mod server;
pub mod stream;
pub mod tampering;
