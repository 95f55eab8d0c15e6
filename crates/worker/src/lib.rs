//! A scoring worker for NATS JetStream: nothing lost, nothing counted twice.
//!
//! To follow a guess, read `pipeline`: `intake` pulls it, `scorer` decides what it deserves,
//! `store` writes that once, and only then is it acknowledged. `session` says what happens when the
//! broker goes away, and `games` how boards and settlements follow from what is stored.
//!
//! The product is the `worker` command. Game services want the `scoring-client` crate.

mod absence;
mod ack_subject;
mod audit;
mod backoff;
mod bench;
mod cache;
mod cli;
mod connection;
mod games;
mod https;
mod init;
mod inspect;
mod layout;
mod lease;
pub mod local;
mod observe;
mod outcome;
mod pipeline;
mod provision;
mod sabotage;
mod scan;
mod scorer;
mod session;
mod store;
mod turn;
mod worker;

pub use cli::main;
