//! Benchmarks, in a throwaway namespace. Each checks its counts before it gives a figure.
//!
//! They use only what a game service or an operator can: commands, the API and the public streams.
//! So one build can measure another release's worker in the same way as its own.

pub mod age;
pub mod archiving;
pub mod board;
pub mod burst;
pub mod calls;
mod contender;
pub mod crowd;
pub mod drain;
pub mod failover;
pub mod feeds;
pub mod http;
pub mod kind;
pub mod lane;
pub mod latency;
mod load;
pub mod paging;
pub mod plan;
mod progress;
pub mod publish;
mod rooms;
pub mod site;
pub mod solve;
pub mod spread;
mod throttle;
