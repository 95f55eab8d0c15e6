//! Benchmarks, in a throwaway namespace. Each checks its counts before it gives a figure.

pub mod age;
pub mod archiving;
pub mod board;
mod contender;
pub mod drain;
pub mod kind;
pub mod lane;
pub mod latency;
mod load;
pub mod paging;
pub mod plan;
pub mod publish;
pub mod site;
pub mod spread;
