//! A scoring worker for NATS JetStream: nothing lost, nothing counted twice.
//!
//! To follow a guess, read `pipeline`: `intake` pulls it, `scorer` decides what it deserves, `store` writes that
//! once, and only then is it acknowledged. `session` says what happens when the broker goes away.
//!
//! The product is the `worker` command. Game services want the `scoring-client` crate.

mod audit;
mod backoff;
mod cli;
mod connection;
mod inspect;
mod layout;
pub mod local;
mod outcome;
mod pipeline;
mod provision;
mod sabotage;
mod scan;
mod scorer;
mod session;
mod store;
mod worker;

pub use cli::main;
