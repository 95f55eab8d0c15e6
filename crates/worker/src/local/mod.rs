//! A private nats-server, for demos and tests.

mod binary;
pub(crate) mod child;
mod cluster;
mod debian;
mod program;
pub mod proxy;
mod release;
mod server;

pub use binary::{Series, find_server, series_server};
pub use cluster::Cluster;
pub(crate) use server::Options;
pub use server::Server;
