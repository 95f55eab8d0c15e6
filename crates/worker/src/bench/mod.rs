//! Benchmarks, in a throwaway namespace. Each checks its counts before it gives a figure.
//!
//! They use only what a game service or an operator can: commands, the API and the public streams.
//! So one build can measure another release's worker in the same way as its own.

pub mod age;
pub mod archiving;
pub mod backlog_wait;
pub mod board;
pub mod burst;
pub mod calls;
pub mod cpu;
pub mod crowd;
pub mod drain;
pub mod failover;
pub mod feeds;
pub mod harness;
pub mod http;
pub mod kind;
pub mod latency;
mod load;
pub mod options;
pub mod paging;
pub mod percentiles;
mod process;
mod progress;
pub mod publish;
mod rooms;
pub mod solve;
mod throttle;
