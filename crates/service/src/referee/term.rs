//! One worker's time as the referee, and its writes to the journal.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use async_nats::jetstream::ErrorCode;
use scoring_client::Stream;
use scoring_referee::StreamPosition;
use scoring_referee::stored::{ChoreProgress, JournalBatch, JournalEntry};
use tokio::sync::{Notify, RwLockWriteGuard, mpsc};
use tokio::time::Instant;
use tracing::warn;

use super::game_events::{self, GameEvent};
use crate::broker::fault::BrokerFault;
use crate::broker::side::Dialer;
use crate::journal;
use crate::outbox::Outbox;
use crate::replica::{Replica, ReplicaState};
use crate::setup::readers;
use crate::telemetry::metrics::Metrics;

/// No server loses power and comes back within this time.
const SHORTEST_OUTAGE: Duration = Duration::from_secs(1);

/// If a referee was heard within this time, it has dealt with any loss. This is longer than it
/// takes to replace a frozen referee.
const HANDOVER_WITHIN: Duration = Duration::from_secs(5);

/// What a session gives each of its terms.
pub struct TermContext {
    pub replica: Rc<Replica>,
    pub outbox: Rc<Outbox>,
    pub dialer: Dialer,
    pub metrics: Arc<Metrics>,
}

pub struct Term {
    pub replica: Rc<Replica>,
    pub outbox: Rc<Outbox>,
    pub dialer: Dialer,
    pub metrics: Arc<Metrics>,
    /// The next checkpoint stores these two.
    pub chores: RefCell<ChoreProgress>,
    pub losses: RefCell<BTreeMap<String, i64>>,
    /// Notified after each checkpoint is written.
    pub checkpointed: Notify,
    /// Whether this term follows a referee that was heard within [`HANDOVER_WITHIN`].
    pub(super) is_handover: bool,
    /// The last message of the log that the newest checkpoint covered when this term began, even if
    /// the journal has lost that checkpoint's batch.
    pub(super) booked: StreamPosition,
    /// Whether the [redo](super::redo) is done, so that checkpoints may rely on the consumer's ack floor.
    pub(super) believes_acks: Cell<bool>,
    /// Whether results in games are kept only in the books, as under `--archive-after 0`.
    pub(super) skips_subjects: Cell<bool>,
    id: u64,
    /// When the journal was last known to have this worker's head.
    checked_at: Cell<Instant>,
    game_events: mpsc::UnboundedSender<GameEvent>,
}

impl Term {
    /// Writes a batch with no entries, which fences every earlier referee out.
    pub(super) async fn claim(
        context: &TermContext,
    ) -> Result<(Self, mpsc::UnboundedReceiver<GameEvent>), BrokerFault> {
        let (replica, js) = (&context.replica, &context.replica.js);
        let is_handover = replica
            .take_heard_at()
            .is_some_and(|at| at.elapsed() < HANDOVER_WITHIN);
        if !is_handover {
            // Check before writing: a consumer that is ahead of its stream can be detected only
            // until the stream grows.
            readers::restart_those_ahead(js).await?;
        }
        let newest = replica.adopt_newest().await?;
        let is_ahead_of_journal = match &newest {
            Some(saved) => !journal::stands(js, saved.checkpoint.head).await?,
            None => false,
        };
        let booked = newest.map(|saved| saved.checkpoint.head.log);

        let mut state = replica.lock().await;
        let checked_at = Cell::new(Instant::now());
        if !state.is_sound || !journal::stands(js, state.head).await? {
            state.is_sound = false;
            return Err(BrokerFault::Deposed);
        }
        let (game_events, queued_events) = mpsc::unbounded_channel();
        let term = Self {
            replica: replica.clone(),
            outbox: context.outbox.clone(),
            dialer: context.dialer.clone(),
            metrics: context.metrics.clone(),
            chores: state.base.checkpoint.chores.clone().into(),
            losses: state.base.checkpoint.losses.clone().into(),
            checkpointed: Notify::new(),
            is_handover,
            booked: booked.unwrap_or_default(),
            believes_acks: Cell::new(false),
            skips_subjects: Cell::new(false),
            id: fastrand::u64(..),
            checked_at,
            game_events,
        };
        let through = state.head.log;
        term.append(&mut state, Vec::new(), through, false).await?;
        if is_ahead_of_journal {
            term.note_loss(Stream::Journal);
        }
        Ok((term, queued_events))
    }

    /// Locks the games, to change them and then [`commit`](Self::commit). If the guard is dropped
    /// without a commit, the games are loaded afresh from the journal, and the term is over.
    pub async fn lock(&self) -> Result<RwLockWriteGuard<'_, ReplicaState>, BrokerFault> {
        let mut state = self.replica.lock().await;
        if !state.is_sound || state.own_term != Some(self.id) {
            return Err(BrokerFault::Deposed);
        }
        state.is_sound = false;
        Ok(state)
    }

    /// Writes entries that have been applied to the games, as a batch that decides the log
    /// `through` a message, and hands them back. With no entries it writes nothing, and only marks
    /// the state as sound again. For `is_replay`, see [`JournalBatch::is_replay`].
    ///
    /// It also queues the games' steps for `game_events::announce`, which stores any settlement.
    pub async fn commit(
        &self,
        state: &mut ReplicaState,
        mut entries: Vec<JournalEntry>,
        through: StreamPosition,
        is_replay: bool,
    ) -> Result<Vec<JournalEntry>, BrokerFault> {
        if !entries.is_empty() {
            let game_events = game_events::of(&state.games, &entries);
            entries = self.append(state, entries, through, is_replay).await?;
            for each in game_events {
                let _term_is_over = self.game_events.send(each);
            }
        }
        state.is_sound = true;
        Ok(entries)
    }

    async fn append(
        &self,
        state: &mut ReplicaState,
        entries: Vec<JournalEntry>,
        through: StreamPosition,
        is_replay: bool,
    ) -> Result<Vec<JournalEntry>, BrokerFault> {
        let js = &self.replica.js;
        let batch = JournalBatch {
            previous: state.head.hash,
            term: self.id,
            through,
            is_replay,
            entries,
        };
        let began = Instant::now();
        let head = match journal::append(js, &batch, state.end).await {
            Err(fault) if fault.is(ErrorCode::STREAM_WRONG_LAST_SEQUENCE) => {
                Err(BrokerFault::Deposed)
            }
            written => written,
        }?;
        // A journal that lost its tail and grew again may end at the expected sequence by chance.
        // This batch would then not chain, no other worker would apply it, and this one must not
        // act on it.
        let may_have_gone_back = self.checked_at.replace(began).elapsed() > SHORTEST_OUTAGE;
        if may_have_gone_back && !journal::stands(js, state.head).await? {
            state.is_sound = false;
            return Err(BrokerFault::Deposed);
        }
        state.own_term = Some(self.id);
        self.replica.advance(state, head, &batch);
        Ok(batch.entries)
    }

    /// Fails unless this is still the referee, which only a write can show.
    pub(super) async fn check_fence(&self) -> Result<(), BrokerFault> {
        let mut state = self.lock().await?;
        let through = state.head.log;
        self.append(&mut state, Vec::new(), through, false).await?;
        state.is_sound = true;
        Ok(())
    }

    /// Ends as soon as another referee is heard of, so that an idle one does not linger.
    pub(super) async fn until_deposed(&self) -> Result<Infallible, BrokerFault> {
        let mut changes = self.replica.changes();
        while self.replica.state().await?.own_term == Some(self.id) {
            let _sender_lives = changes.changed().await;
        }
        Err(BrokerFault::Deposed)
    }

    /// Tells operators that a stream has lost messages.
    pub(super) fn note_loss(&self, stream: Stream) {
        let js = &self.replica.js;
        let name = js.names().stream(stream);
        warn!("{name} has lost messages");
        let now = js
            .nats()
            .now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default();
        let mut losses = self.losses.borrow_mut();
        losses.insert(name.to_owned(), now.as_secs() as i64);
        self.metrics.show_losses(&losses);
    }
}
