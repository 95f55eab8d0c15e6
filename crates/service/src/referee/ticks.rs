//! Appends a tick when a deadline is due, so that a game ends even if nobody is playing.
//!
//! This worker's clock may be wrong, so it is used only to measure the time since the last tick's
//! stamp. A tick that comes too early is harmless, as it ends nothing.

use std::convert::Infallible;
use std::time::Duration;

use scoring_client::Stream;
use scoring_referee::Input;
use time::OffsetDateTime;
use tokio::time::{Instant, sleep, timeout_at};
use tracing::warn;

use super::Term;
use crate::broker::checked_read;
use crate::broker::fault::BrokerFault;
use crate::broker::link::JetStream;
use crate::log;

/// Even a distant deadline gets a tick this often, as clocks drift apart and another server may
/// take over stamping the log.
const LONGEST_WAIT: Duration = Duration::from_secs(600);

/// How long to wait for a tick at or after the deadline to be decided, before appending another.
const REPEAT_AFTER: Duration = Duration::from_secs(5);

/// Keeps ticks from coming in a rush, where many deadlines are close together.
const SHORTEST_WAIT: Duration = Duration::from_millis(5);

const RETRY_AFTER: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
struct Tick {
    stamp: OffsetDateTime,
    confirmed: Instant,
}

pub async fn run(term: &Term) -> Result<Infallible, BrokerFault> {
    let mut changes = term.replica.changes();
    let mut last: Option<Tick> = None;
    loop {
        let deadline = term.replica.state().await?.games.next_deadline();
        let Some(deadline) = deadline else {
            let _sender_lives = changes.changed().await;
            continue;
        };
        let due = last.map_or_else(Instant::now, |last| last.next_for(deadline));
        if Instant::now() < due && timeout_at(due, changes.changed()).await.is_ok() {
            continue;
        }
        match tick(&term.replica.js).await {
            Ok(tick) => last = Some(tick),
            Err(fault) => {
                warn!("a deadline cannot pass, as no tick can be stored: {fault}");
                sleep(RETRY_AFTER).await;
            }
        }
    }
}

impl Tick {
    /// When the next tick is due.
    fn next_for(self, deadline: OffsetDateTime) -> Instant {
        let wait = match Duration::try_from(deadline - self.stamp) {
            Ok(wait) if !wait.is_zero() => wait.clamp(SHORTEST_WAIT, LONGEST_WAIT),
            _ => REPEAT_AFTER,
        };
        self.confirmed + wait
    }
}

async fn tick(js: &JetStream) -> Result<Tick, BrokerFault> {
    let sequence = log::append(js, &Input::Tick).await?;
    let confirmed = Instant::now();
    let stored = js.get(Stream::Guesses, sequence).await?;
    let stored = stored.ok_or_else(|| checked_read::unreadable(js, Stream::Guesses, "a tick"))?;
    Ok(Tick {
        stamp: stored.time,
        confirmed,
    })
}
