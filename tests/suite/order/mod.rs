//! Ways in which games go wrong when workers decide guesses in any order but the log's.
//!
//! Each test is a fault that such a design has had. Every game's secret is ABCDEF, so BACDEF scores
//! 560, XBCDEF 500 and AAAAAA 300.

mod crowds;
mod ids;
mod reviews;

use futures_util::future::join_all;

use crate::support::{Bus, Worker};

/// Enough of them to overtake each other.
async fn several_workers(bus: &Bus) -> Vec<Worker> {
    let first = bus.worker(&[]).await;
    let mut workers = join_all([bus.worker(&[]), bus.worker(&[])]).await;
    workers.push(first);
    workers
}
