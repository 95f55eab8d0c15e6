//! The API, with its boards and histories, and the settler.
//!
//! All of this has a connection and a thread of its own, so that neither a large board nor a
//! request with an unparsable header holds up the scoring.

mod agenda;
mod api;
mod boards;
mod changes;
pub mod current;
pub mod endpoints;
mod guessing;
mod history;
mod listing;
mod lookup;
mod pages;
mod paying;
mod queue;
mod settler;
mod standby;
