//! Applies the journal's batches, as they are announced or when somebody needs them.
//!
//! No worker announces a batch: the journal's stream does, with its `republish`.

use std::cell::Cell;
use std::convert::Infallible;
use std::time::Duration;

use scoring_client::Stream;
use scoring_client::jetstream::Stored;
use scoring_referee::stored::{BatchHash, JournalHead};
use time::OffsetDateTime;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};
use tracing::warn;

use super::{CHECKPOINT_AT_LINES, Replica, ReplicaState};
use crate::broker::fault::BrokerFault;
use crate::broker::link::Subscription;
use crate::broker::{damage, inspect, pull};
use crate::sabotage::{self, Sabotage};
use crate::{books, journal};

/// A live announcement can be lost. So while a call awaits its decision, this much silence makes
/// the replica ask where the journal ends.
const ASK_AFTER: Duration = Duration::from_millis(250);

const TIDY_EVERY: Duration = Duration::from_secs(1);
const POLL_EVERY: Duration = Duration::from_millis(100);

/// Lets reads that wait together share one request for the journal's end.
#[derive(Default)]
pub(super) struct EndRequests {
    /// How many requests have been sent.
    begun: Cell<u64>,
    /// The number of the last request that was answered.
    answered: Mutex<u64>,
}

impl Replica {
    /// Applies every batch that was confirmed, to any worker, before this call.
    pub async fn catch_up(&self) -> Result<(), BrokerFault> {
        let EndRequests { begun, answered } = &self.end_requests;
        // A request that was sent before this call may miss a batch, so only a later one will do.
        let too_early = begun.get();
        let mut answered = answered.lock().await;
        if *answered > too_early {
            return Ok(());
        }
        let known_end = self.state().await?.end;
        begun.update(|begun| begun + 1);
        let end = Box::pin(self.ask_for_end()).await?;
        if end < known_end {
            warn!("the journal has gone back, from {known_end} to {end}");
            self.lock().await.is_sound = false;
        }
        self.follow_to(end).await?;
        *answered = begun.get();
        Ok(())
    }

    async fn ask_for_end(&self) -> Result<u64, BrokerFault> {
        let info = inspect::stream(&self.js, Stream::Journal).await?;
        // A node that has just restarted answers too, however far behind, so trust only the leader.
        if info.is_from_leader() || sabotage::is_on(Sabotage::BelieveStreamInfo) {
            return Ok(info.state.last_seq);
        }
        inspect::position(&self.js, Stream::Journal).await
    }

    /// Applies the journal up to a sequence that it is known to have reached.
    pub async fn follow_to(&self, end: u64) -> Result<(), BrokerFault> {
        let is_there = |state: &ReplicaState| state.is_sound && state.end >= end;
        if is_there(&*self.state.read().await) {
            return Ok(());
        }
        // Boxed, as this rare step would otherwise enlarge nearly every future in the worker.
        Box::pin(self.read_to(end)).await
    }

    async fn read_to(&self, end: u64) -> Result<(), BrokerFault> {
        let mut state = self.lock().await;
        while state.is_sound && state.end < end {
            let next =
                damage::first_readable_from(&self.js, Stream::Journal, state.end + 1).await?;
            // If a batch is missing or does not chain, this replica may be what is wrong, as after
            // the journal has lost its tail. So start afresh.
            state.is_sound = match next {
                Some(message) => self.apply(&mut state, &message).await?,
                None => false,
            };
        }
        if !state.is_sound {
            self.changes.send_replace(());
            if !journal::stands(&self.js, state.head).await? {
                self.has_gone_back.set(true);
            }
            *state = self.start_afresh().await?;
        }
        Ok(())
    }

    async fn start_afresh(&self) -> Result<ReplicaState, BrokerFault> {
        let mut state = ReplicaState::new(books::start(&self.js).await?);
        self.unstored
            .replace(state.base.checkpoint.unstored.clone());
        self.heard_at.take();
        let end = inspect::position(&self.js, Stream::Journal).await?;
        while state.end < end {
            match damage::first_readable_from(&self.js, Stream::Journal, state.end + 1).await? {
                Some(message) => drop(self.apply(&mut state, &message).await?),
                None => state.end = end,
            }
        }
        if let Some(newest) = books::newest_given(&self.js, &state.base).await?
            && newest.checkpoint.head.log.sequence > state.head.log.sequence
        {
            let log_end = inspect::position(&self.js, Stream::Guesses).await?;
            self.once_decided
                .set(log_end.min(newest.checkpoint.head.log.sequence));
        }
        Ok(state)
    }

    /// Applies the journal's next message. Returns false if its batch is damaged or does not chain,
    /// and so is passed over.
    async fn apply(&self, state: &mut ReplicaState, message: &Stored) -> Result<bool, BrokerFault> {
        let read = match journal::read(&self.js, message).await {
            Err(fault) if !matches!(fault, BrokerFault::Damaged { .. }) => return Err(fault),
            read => read,
        };
        state.end = message.sequence;
        state.own_term = None;
        let must_chain = !sabotage::is_on(Sabotage::NoFence);
        let batch = match read {
            Ok(None) => return Ok(true),
            Ok(Some(batch)) if batch.previous == state.head.hash || !must_chain => batch,
            _ => {
                state.passed_over.insert(state.end..=state.end);
                return Ok(false);
            }
        };
        for entry in &batch.entries {
            if let Err(broken) = state.games.follow(&entry.decision) {
                warn!("game {} is to be loaded again: {broken}", broken.game);
            }
        }
        let head = JournalHead {
            sequence: message.sequence,
            hash: BatchHash::of(&message.payload),
            log: batch.through,
        };
        self.advance(state, head, &batch);
        Ok(true)
    }

    /// Applies each batch as it is announced, and calls `on_batch`. `live` is on
    /// [`journal::live_subject`].
    pub async fn follow(
        &self,
        mut live: Subscription,
        on_batch: impl Fn(),
    ) -> Result<Infallible, BrokerFault> {
        loop {
            let Ok(incoming) = timeout(ASK_AFTER, live.next()).await else {
                if !self.waiting.is_empty() {
                    self.catch_up().await?;
                }
                continue;
            };
            let message = incoming?.message;
            on_batch();
            let sequence = pull::header(&message, "Nats-Sequence").and_then(|it| it.parse().ok());
            let Some(sequence) = sequence else { continue };
            // The referee's worker has its own batches already.
            if self.state().await?.end >= sequence {
                continue;
            }
            let mut stored = Stored::new(String::new(), sequence, OffsetDateTime::UNIX_EPOCH);
            stored.payload = message.payload;

            let mut state = self.lock().await;
            if state.is_sound && state.end + 1 == sequence {
                let before = state.head.log;
                state.is_sound = self.apply(&mut state, &stored).await?;
                if state.head.log != before {
                    self.heard_at.set(Some(Instant::now()));
                }
            }
            drop(state);
            self.follow_to(sequence).await?;
        }
    }

    /// Bounds the memory, by adopting new checkpoints and evicting games. Fails once the journal
    /// has lost its tail, which ends the session.
    pub async fn bound_memory(&self) -> Result<Infallible, BrokerFault> {
        let mut tidied_at = Instant::now();
        loop {
            sleep(POLL_EVERY).await;
            let is_time = tidied_at.elapsed() >= TIDY_EVERY;
            if !is_time && self.state().await?.unbooked.count < CHECKPOINT_AT_LINES {
                continue;
            }
            // Behind a leaf node, a restart of the streams' server breaks no connection, so the
            // session has to be ended here.
            if self.has_gone_back.get() {
                let stream = self.js.names().stream(Stream::Journal).to_owned();
                return Err(BrokerFault::LostMessages { stream });
            }
            let is_ahead_of_books = {
                let state = self.state().await?;
                state.own_term.is_none() && state.head != state.base.checkpoint.head
            };
            if is_ahead_of_books {
                self.adopt_newest().await?;
            }
            if is_time {
                tidied_at = Instant::now();
                let _none_is_needed = self.keep_games.lock().await;
                self.lock().await.games.shrink_to(self.cache_bytes.get());
            }
        }
    }
}
