//! A scoring worker for NATS JetStream: nothing lost, nothing counted twice.
//!
//! To follow a guess, read `pipeline`. It pulls the guess, decides what it deserves, writes that
//! once, and only then acknowledges it. The decisions themselves are in `model`. ARCHITECTURE.md,
//! at the top of the repository, is the guide to the rest.
//!
//! The product is the `worker` command. Game services want the `scoring-client` crate.

mod archiver;
mod audit;
mod backup;
mod bench;
mod broker;
mod cli;
mod dev;
mod games;
// Public for the test suite alone.
#[doc(hidden)]
pub mod local;
mod model;
mod pipeline;
mod proof;
mod sabotage;
mod service;
mod setup;
mod status;
mod telemetry;
mod worker;

// The simulation and its judge are tests, but they run the worker's own parts, which are not
// public.
#[cfg(test)]
#[path = "../../../tests/judge/mod.rs"]
mod judge;
#[cfg(test)]
#[path = "../../../tests/simulation/mod.rs"]
mod simulation;

pub use cli::main;
