//! A scoring worker for NATS JetStream: nothing lost, nothing counted twice.
//!
//! To follow a guess, read `pipeline`: `intake` pulls it, `scorer` decides what it deserves,
//! `store` writes that once, and only then is it acknowledged. `session` says what happens when the
//! broker goes away, and `games` how boards and settlements follow from what is stored.
//!
//! The product is the `worker` command. Game services want the `scoring-client` crate.

mod audit;
mod bench;
mod broker;
mod cli;
mod games;
pub mod local;
mod model;
mod pipeline;
mod sabotage;
mod service;
mod setup;
mod status;
mod telemetry;
mod worker;

pub use cli::main;
