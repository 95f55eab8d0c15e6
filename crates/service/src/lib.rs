//! A running worker.
//!
//! Whatever can change a game is a message in the [`log`]. One worker at a time is the [`referee`]:
//! it decides those messages in order, and writes its decisions to the [`journal`]. Every worker
//! follows the journal into a [`replica`], answers the [`api`] from that, and takes its share of the
//! [`outbox`], which stores the outcomes. The [`books`] let a worker start without reading it all.
//!
//! [`worker`] puts these together. ARCHITECTURE.md, at the top of the repository, gives the reasons.
//!
//! This crate serves the `worker` command, and its interface is no part of what a release promises.

#![allow(missing_docs, reason = "only the `worker` command uses this crate")]

pub mod api;
pub mod books;
pub mod broker;
pub mod chores;
pub mod journal;
pub mod log;
pub mod outbox;
pub mod referee;
pub mod replay;
pub mod replica;
pub mod sabotage;
pub mod session;
pub mod setup;
pub mod telemetry;
pub mod webhook;
pub mod worker;

// The simulation and its judge are tests, but they stand in for the connection, which only a test
// build of this crate allows.
#[cfg(test)]
#[allow(dead_code, reason = "the chaos suite uses the rest")]
#[path = "../../../tests/judge/mod.rs"]
mod judge;
#[cfg(test)]
#[path = "../../../tests/simulation/mod.rs"]
mod simulation;
