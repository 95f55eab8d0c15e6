//! Builds the games that are set aside again, from the log, while the others go on.

mod rebuild;
pub mod records;
mod starting_point;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use scoring_client::{GameId, Stream};
use scoring_referee::StreamPosition;
use tokio::time::{Instant, sleep};
use tracing::{error, info};

use self::rebuild::Rebuild;
use crate::broker::fault::BrokerFault;
use crate::log;
use crate::referee::Term;

const POLL_EVERY: Duration = Duration::from_millis(200);

/// The pause between two replays of one game doubles from the first of these to the second.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

/// At most this many messages are left to replay under the referee's lock, while every game waits.
const LAST_STRETCH: u64 = 256;

/// A replay may never get that close to the end of a busy log, so it takes the lock anyway after
/// this many passes.
const MOST_STRETCHES: usize = 8;

/// Why a game stays set aside.
#[derive(Debug, thiserror::Error)]
enum ReplayError {
    #[error(transparent)]
    Fault(#[from] BrokerFault),
    #[error("{0}")]
    Because(String),
}

impl From<&str> for ReplayError {
    fn from(cause: &str) -> Self {
        Self::Because(cause.to_owned())
    }
}

/// When a game may be replayed again, and the pause that led to that.
struct Retry {
    at: Instant,
    pause: Duration,
}

/// Runs on the referee, for as long as its term lasts.
pub async fn mend_set_aside_games(term: &Term) -> Result<Infallible, BrokerFault> {
    let mut retries = BTreeMap::<GameId, Retry>::new();
    loop {
        sleep(POLL_EVERY).await;
        retries.retain(|_, retry| retry.at.elapsed() < LONGEST_PAUSE);
        let set_aside = term.replica.state().await?.games.roster().set_aside.clone();
        for id in set_aside.into_keys() {
            let retry = retries.get(&id);
            if retry.is_some_and(|retry| Instant::now() < retry.at) {
                continue;
            }
            let pause = retry.map_or(FIRST_PAUSE, |retry| LONGEST_PAUSE.min(retry.pause * 2));
            match mend(term, &id).await {
                Ok(()) => info!("game {id} has been built again, and goes on"),
                Err(ReplayError::Fault(
                    fault @ (BrokerFault::Deposed | BrokerFault::NewerFormat(_)),
                )) => {
                    return Err(fault);
                }
                Err(cause) => error!("game {id} stays set aside: {cause}"),
            }
            // A success pauses too, in case the game is set aside again at once.
            let at = Instant::now() + pause;
            retries.insert(id, Retry { at, pause });
        }
    }
}

async fn mend(term: &Term, id: &GameId) -> Result<(), ReplayError> {
    // Just after the log has lost its tail, the referee's position may cover new messages that it
    // has not decided. Wait until it has moved on.
    if !log::has(&term.replica.js, Stream::Guesses, decided(term).await?).await? {
        return Err("the guess stream has just gone back".into());
    }
    let mut rebuild = Rebuild::begin(term, id).await?;
    for _ in 0..MOST_STRETCHES {
        let end = decided(term).await?.sequence;
        if end <= rebuild.position() + LAST_STRETCH {
            break;
        }
        rebuild.read_through(end).await?;
    }
    rebuild.check_size()?;

    let mut state = term.lock().await?;
    let through = state.head.log;
    let entries = match rebuild.finish(through).await {
        Ok(entries) => entries,
        Err(cause) => {
            // An empty commit marks the games as unchanged, so that the term goes on.
            term.commit(&mut state, Vec::new(), through, false).await?;
            return Err(cause);
        }
    };
    for entry in &entries {
        state
            .games
            .follow(&entry.decision)
            .map_err(BrokerFault::from)?;
    }
    term.commit(&mut state, entries, through, true).await?;
    Ok(())
}

async fn decided(term: &Term) -> Result<StreamPosition, BrokerFault> {
    Ok(term.replica.state().await?.head.log)
}
