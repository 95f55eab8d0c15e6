//! Private nats-servers, and a [`proxy`] that makes faults, for demos, benchmarks and tests.
//!
//! This crate serves the `worker` command, and its interface is no part of what a release promises.

mod binary;
pub mod child;
mod cluster;
mod debian;
mod program;
pub mod proxy;
mod release;
mod server;

pub use binary::{Series, find_server, series_server};
pub use cluster::Cluster;
pub use server::{Server, ServerOptions};
