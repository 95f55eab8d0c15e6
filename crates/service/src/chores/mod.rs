//! Removes what is no longer needed: old batches and checkpoints, the subjects by id of settled
//! games, and all of a forgotten game but its result. The referee does these.
//!
//! A removal can reach the disk before what replaces it does. So every chore stays behind the
//! `horizon`, where no power loss can go back to. That also makes each step safe to repeat, and
//! safe for a referee that has been deposed.

mod archive;
mod catalogue;
mod clock;
mod erase;
mod expire;
mod horizon;
mod notices;
pub mod pause;
mod purge;
pub mod settings;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use scoring_client::Stream;
use time::OffsetDateTime;
use tokio::time::{Instant, sleep};
use tracing::warn;

use self::catalogue::Queue;
use self::clock::BrokerClock;
pub use self::clock::on_disk_after;
#[cfg(test)]
pub use self::clock::set_on_disk_after;
use self::horizon::HorizonFinder;
use crate::books;
use crate::broker::fault::BrokerFault;
use crate::referee::Term;

/// Why a chore could not be finished.
#[derive(Debug, thiserror::Error)]
enum ChoreError {
    #[error(transparent)]
    Fault(#[from] BrokerFault),
    #[error("consumer {consumer} of {stream} has yet to read some of its outcomes")]
    Reader { stream: String, consumer: String },
}

/// Does a round of chores whenever one may be due. In between it asks the broker nothing.
pub async fn run(term: &Term) -> Result<Infallible, BrokerFault> {
    let js = &term.replica.js;
    let subject = settings::subject(js.names());
    let mut new_settings = js.nats().subscribe(subject.into()).await?;
    let results = js.names().stream(Stream::Results);
    let subject = format!("$JS.EVENT.ADVISORY.STREAM.UPDATED.{results}");
    let mut new_retention = js.nats().subscribe(subject.into()).await?;
    let mut rounds = Rounds::new(term);
    loop {
        sleep(pause_between_rounds()).await;
        let next = rounds.work().await?;
        let until_due = async {
            match next {
                Some(due) => sleep(rounds.clock.until(due)).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            () = term.checkpointed.notified() => {}
            heard = new_settings.next() => drop(heard?),
            heard = new_retention.next() => drop(heard?),
            () = until_due => {}
        }
        rounds.set_clock().await?;
    }
}

/// About how long a forgotten game takes to be erased, while a worker runs.
pub fn erasure_takes() -> Duration {
    on_disk_after() + 3 * pause_between_rounds()
}

fn pause_between_rounds() -> Duration {
    settings::STORED_WITHIN.max(on_disk_after() / 10)
}

/// What one term remembers from round to round.
struct Rounds<'a> {
    term: &'a Term,
    clock: BrokerClock,
    finder: HorizonFinder,
    to_archive: Queue,
    to_expire: Queue,
    has_rewound_progress: bool,
    /// Each chore whose last try failed, with the cause and the time of its first failure.
    failing: BTreeMap<&'static str, (String, Instant)>,
}

impl<'a> Rounds<'a> {
    fn new(term: &'a Term) -> Self {
        Self {
            term,
            clock: BrokerClock::new(),
            finder: HorizonFinder::default(),
            to_archive: Queue::default(),
            to_expire: Queue::default(),
            has_rewound_progress: false,
            failing: BTreeMap::new(),
        }
    }

    async fn set_clock(&mut self) -> Result<(), BrokerFault> {
        let stamp = self.term.replica.state().await?.base.at.stamp;
        self.clock.has_reached(stamp);
        Ok(())
    }

    /// Does one round. Returns when the next is due, or `None` if only a new checkpoint or setting
    /// can bring more work.
    async fn work(&mut self) -> Result<Option<OffsetDateTime>, BrokerFault> {
        self.set_clock().await?;
        let noticed = notices::give(self.term).await;
        self.note("prepare to erase a forgotten game", noticed);
        let removed = self.remove_what_is_due().await;
        let next = self.note("trim the journal", removed).flatten();

        let failing_for = self
            .failing
            .values()
            .map(|(_, since)| since.elapsed())
            .max();
        let seconds = failing_for.unwrap_or_default().as_secs_f64();
        self.term.metrics.oldest_unarchived.set(seconds);
        Ok(failing_for.map(|_| self.clock.now()).or(next))
    }

    async fn remove_what_is_due(&mut self) -> Result<Option<OffsetDateTime>, BrokerFault> {
        let (term, js, now) = (self.term, &self.term.replica.js, self.clock.now());
        if !self.has_rewound_progress {
            rewind_progress(term).await?;
            self.has_rewound_progress = true;
        }
        if let Some(end) = pause::until(js).await?.filter(|&end| end > now) {
            return Ok(Some(end));
        }
        let last_loss = term.losses.borrow().values().copied().max();
        let (horizon, moves_at) = self.finder.find(js, now, last_loss).await?;
        let Some(horizon) = horizon else {
            return Ok(moves_at);
        };

        // The journal has every guess too, so nothing is erased until it is trimmed. That also
        // removes the spare checkpoint, but recording the erasure soon writes a new one.
        let trimmed = if erase::is_any_due(term, &horizon) {
            self.finder.trim_fully(js, &horizon).await
        } else {
            self.finder.trim_to_spare(js, &horizon).await
        };
        if trimmed.is_ok() {
            let erased = erase::those_due(term, &horizon).await;
            self.note("erase a forgotten game", erased);
        }
        let archived = archive::those_due(term, &mut self.to_archive, &horizon, now).await;
        term.chores.borrow_mut().held_up_by = match &archived {
            Err(ChoreError::Reader { stream, consumer }) => {
                Some((stream.clone(), consumer.clone()))
            }
            _ => None,
        };
        let archive_at = self.note("archive a game", archived).flatten();
        let expired = expire::those_due(term, &mut self.to_expire, &horizon, now).await;
        let expire_at = self.note("forget a game whose results have expired", expired);
        trimmed?;
        let due = [moves_at, archive_at, expire_at.flatten()];
        Ok(due.into_iter().flatten().min())
    }

    /// Records a chore's outcome. A failure stops no other chore, is retried each round, and is
    /// logged only when its cause changes.
    fn note<T>(
        &mut self,
        chore: &'static str,
        done: Result<T, impl Into<ChoreError>>,
    ) -> Option<T> {
        let earlier = self.failing.remove(chore);
        let why = match done {
            Ok(done) => return Some(done),
            Err(error) => error.into().to_string(),
        };
        let (last_time, since) = earlier.unwrap_or_else(|| (String::new(), Instant::now()));
        if why != last_time {
            warn!("cannot {chore} yet: {why}");
        }
        self.failing.insert(chore, (why, since));
        None
    }
}

impl Drop for Rounds<'_> {
    fn drop(&mut self) {
        self.term.metrics.oldest_unarchived.set(0.0);
    }
}

/// A power loss may undo a removal but keep the checkpoint that records it as done. So each term
/// resets the chores' progress to that of the oldest checkpoint, which is known to be on disk.
async fn rewind_progress(term: &Term) -> Result<(), BrokerFault> {
    // This checkpoint need not stand, as an erasure goes ahead only if the log has its notice.
    let oldest = books::next_checkpoint(&term.replica.js, 0).await?;
    let on_disk = oldest.unwrap_or_default().checkpoint.chores;
    let mut chores = term.chores.borrow_mut();
    chores.archived_through = chores.archived_through.min(on_disk.archived_through);
    chores.expired_through = chores.expired_through.min(on_disk.expired_through);
    for game in on_disk.to_erase {
        if !chores.to_erase.contains(&game) {
            chores.to_erase.push(game);
        }
    }
    Ok(())
}
