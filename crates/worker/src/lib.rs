//! A scoring worker for NATS JetStream: nothing lost, nothing counted twice.
//!
//! This crate is the `worker` command: its arguments and output, the status page, and the tools
//! that operators use. A running worker is the crate `scoring-service`, and a game's rules are
//! `scoring-referee`. ARCHITECTURE.md, at the top of the repository, is the guide.
//!
//! Game services want the `scoring-client` crate.

mod audit;
mod backup;
mod bench;
mod cli;
mod dev;
mod export;
mod http;
mod migrate;
mod status;
mod worker;

pub use cli::main;
