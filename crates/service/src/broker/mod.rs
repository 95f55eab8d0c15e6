//! All that talks to NATS.
//!
//! Every message goes through one [`link::Link`], which is where the simulation takes the place of
//! a server. The other files are the few ways in which the worker uses JetStream: it writes once
//! ([`write_once`]), pulls ([`pull`]), reads by sequence ([`scan`]) or in bulk ([`bulk`]),
//! and asks about streams ([`inspect`]). A broker's answer can be stale or wrong, so each read that
//! a decision rests on is checked.

pub mod account;
pub mod allowance;
pub mod backoff;
pub mod batching;
pub mod bulk;
pub mod checked_read;
pub mod config;
pub mod connection;
pub mod connection_flags;
pub mod consumer;
mod credentials;
pub mod damage;
pub mod denials;
mod dial;
#[cfg(test)]
pub mod examples;
pub mod fault;
pub mod host;
pub mod info;
pub mod inspect;
pub mod leaf;
pub mod link;
pub mod mark;
pub mod micro;
pub mod origin;
pub mod pipeline;
pub mod pull;
pub mod pulls;
pub mod receipt;
pub mod records;
pub mod remove;
mod saved_context;
pub mod scan;
pub mod side;
pub mod snapshot;
pub mod temporary;
pub mod trace_parent;
pub mod trace_state;
pub mod version;
pub mod write_once;
