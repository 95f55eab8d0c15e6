//! Finds the checkpoint to start from, and the mark up to which the outputs can be trusted.

use std::rc::Rc;

use futures_util::future::try_join_all;
use scoring_client::Stream;
use scoring_client::jetstream::Stored;
use scoring_referee::StreamPosition;
use scoring_referee::stored::{Checkpoint, OutboxMark};
use tracing::warn;

use super::{CHECKPOINTS, OUTPUTS};
use crate::broker::fault::BrokerFault;
use crate::broker::link::JetStream;
use crate::broker::{checked_read, damage, inspect, mark, records};
use crate::sabotage::{self, Sabotage};
use crate::{journal, log};

/// A checkpoint, and its place in the books. The default is the start of the log.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct SavedCheckpoint {
    pub at: StreamPosition,
    pub checkpoint: Checkpoint,
}

impl SavedCheckpoint {
    /// The sequence of the last part that counts.
    pub fn last_part(&self) -> Option<u64> {
        self.checkpoint.writers.values().copied().max()
    }

    /// Whether every part that counts for an `earlier` checkpoint counts for this one too.
    pub fn extends(&self, earlier: &Self) -> bool {
        let mut writers = earlier.checkpoint.writers.iter();
        writers.all(|(&writer, &last)| self.checkpoint.has_part(writer, last))
    }
}

/// The last checkpoint, unless it is damaged or still being written.
pub async fn newest(js: &JetStream) -> Result<Option<SavedCheckpoint>, BrokerFault> {
    match last_message(js).await? {
        Some(last) => read(js, &last).await,
        None => Ok(None),
    }
}

/// Like [`newest`], but reuses `known` if that is still the newest, as unpacking a checkpoint is
/// slow with many games.
pub async fn newest_given(
    js: &JetStream,
    known: &Rc<SavedCheckpoint>,
) -> Result<Option<Rc<SavedCheckpoint>>, BrokerFault> {
    // `start` alters a checkpoint whose batch is lost, so such a one must be read again.
    let is_as_stored = known.checkpoint.head.sequence > 0;
    match last_message(js).await? {
        Some(last) if is_as_stored && mark::position_of(&last) == known.at => {
            Ok(Some(known.clone()))
        }
        Some(last) => Ok(read(js, &last).await?.map(Rc::new)),
        None => Ok(None),
    }
}

async fn last_message(js: &JetStream) -> Result<Option<Stored>, BrokerFault> {
    let subject = super::subject(js.names(), CHECKPOINTS);
    let last =
        damage::retry_unreadable(async || checked_read::last(js, Stream::Books, &subject).await);
    Ok(last.await?.flatten())
}

/// The next message on the checkpoints' subject. The caller must know that there is one.
async fn message_after(js: &JetStream, after: u64) -> Result<Stored, BrokerFault> {
    let subject = super::subject(js.names(), CHECKPOINTS);
    let unreadable = || checked_read::unreadable(js, Stream::Books, &subject);
    let get = async || {
        let next = js.next(Stream::Books, &subject, after).await?;
        next.ok_or_else(unreadable)
    };
    damage::retry_unreadable(get).await?.ok_or_else(unreadable)
}

/// The first checkpoint after a sequence of the books. It is a fault if there are some and none can
/// be read, as starting without them would lose whatever the log no longer has.
pub async fn next_checkpoint(
    js: &JetStream,
    after: u64,
) -> Result<Option<SavedCheckpoint>, BrokerFault> {
    let subject = super::subject(js.names(), CHECKPOINTS);
    let has_any = after == 0 && checked_read::is_indexed(js, Stream::Books, &subject).await?;
    let mut cursor = after;
    while let Some(stored) = js.next(Stream::Books, &subject, cursor).await? {
        if let Some(saved) = read(js, &stored).await? {
            return Ok(Some(saved));
        }
        cursor = stored.sequence;
    }
    if has_any && cursor == 0 {
        return Err(checked_read::unreadable(js, Stream::Books, &subject));
    }
    Ok(None)
}

/// The newest checkpoint whose batch the journal has.
///
/// A later checkpoint would be enough to load the games. But the outbox may not have stored the
/// outputs of the lost batches, so those have to be decided again.
pub async fn start(js: &JetStream) -> Result<SavedCheckpoint, BrokerFault> {
    let stands = async |saved: &SavedCheckpoint| journal::stands(js, saved.checkpoint.head).await;
    match damage::retry_unreadable(async || newest_that(js, &stands).await).await? {
        Some(Some(saved)) => return Ok(saved),
        Some(None) => {}
        // Starting from the log alone is the last resort, as forgotten games are erased from it.
        None if log_has_everything(js).await? => return Ok(SavedCheckpoint::default()),
        None => return Err(checked_read::unreadable(js, Stream::Books, CHECKPOINTS)),
    }
    // The journal has lost every checkpoint's batch. The oldest checkpoint is still safe to start
    // from if earlier ones were trimmed, as that happens only once its outputs are on disk.
    let Some(mut saved) = next_checkpoint(js, 0).await? else {
        return Ok(SavedCheckpoint::default());
    };
    let first_may_be_damaged = follows_damage(js, &saved).await? && log_has_everything(js).await?;
    if saved.checkpoint.is_first || first_may_be_damaged {
        return Ok(SavedCheckpoint::default());
    }
    saved.checkpoint.head.sequence = 0;
    saved.checkpoint.mark.floor = 0;
    saved.checkpoint.passed_over.clear();
    Ok(saved)
}

/// Whether the oldest checkpoint that can be read comes after one that cannot.
async fn follows_damage(js: &JetStream, oldest: &SavedCheckpoint) -> Result<bool, BrokerFault> {
    let subject = super::subject(js.names(), CHECKPOINTS);
    let first = js.next(Stream::Books, &subject, 0).await?;
    let begins_at = records::first_message(js, Stream::Books, oldest.at.sequence).await?;
    Ok(first.is_some_and(|first| first.sequence < begins_at))
}

/// Whether the store was taken over from an older format.
pub async fn is_migrated(js: &JetStream) -> Result<bool, BrokerFault> {
    let imports = super::subject(js.names(), super::IMPORT_END);
    checked_read::is_indexed(js, Stream::Books, &imports).await
}

/// Whether every game can be made again from the log alone.
async fn log_has_everything(js: &JetStream) -> Result<bool, BrokerFault> {
    let log = inspect::stream(js, Stream::Guesses).await?;
    Ok(!is_migrated(js).await? && log.state.first_seq <= 1)
}

/// The newest mark whose messages the outputs and the journal still have. That is usually the mark
/// of `base`, which must be a checkpoint that stands.
pub async fn standing_mark(
    js: &JetStream,
    base: &SavedCheckpoint,
) -> Result<OutboxMark, BrokerFault> {
    if mark_stands(js, base.checkpoint.mark).await? {
        return Ok(base.checkpoint.mark);
    }
    let stands = async |SavedCheckpoint { at, checkpoint }: &SavedCheckpoint| {
        Ok(at.sequence < base.at.sequence
            && journal::stands(js, checkpoint.head).await?
            && mark_stands(js, checkpoint.mark).await?)
    };
    let saved = newest_that(js, stands).await?;
    Ok(saved.unwrap_or_default().checkpoint.mark)
}

/// Whether each output still has the message that it ended with.
pub async fn mark_stands(js: &JetStream, mark: OutboxMark) -> Result<bool, BrokerFault> {
    let ends = OUTPUTS.into_iter().zip(mark.ends);
    let is_kept = async |(stream, end): (Stream, StreamPosition)| {
        // An end with no stamp had been removed already. A message there now means that the stream
        // lost its tail and gave the sequence out again.
        let was_removed = end.sequence > 0 && end.known_stamp().is_none();
        let is_reused = was_removed && js.get(stream, end.sequence).await?.is_some();
        Ok::<_, BrokerFault>(!is_reused && log::has(js, stream, end).await?)
    };
    let kept = try_join_all(ends.map(is_kept)).await?;
    Ok(!kept.contains(&false) || sabotage::is_on(Sabotage::BelieveMark))
}

/// The newest checkpoint that `is_good`. That is nearly always the last one. Otherwise this reads
/// them all from the oldest on, as a checkpoint does not name the one before it.
async fn newest_that(
    js: &JetStream,
    is_good: impl AsyncFn(&SavedCheckpoint) -> Result<bool, BrokerFault>,
) -> Result<Option<SavedCheckpoint>, BrokerFault> {
    let last = last_message(js).await?;
    if let Some(last) = &last
        && let Some(saved) = read(js, last).await?
        && is_good(&saved).await?
    {
        return Ok(Some(saved));
    }
    let (mut found, mut after) = (None, 0);
    // Before the last message, "no message found" can only be a failed read. Stopping there would
    // hide the newer checkpoints.
    while last.as_ref().is_some_and(|last| after < last.sequence) {
        let next = message_after(js, after).await?;
        after = next.sequence;
        if let Some(saved) = read(js, &next).await?
            && is_good(&saved).await?
        {
            found = Some(saved);
        }
    }
    // There are more only if the last could not be read, or has just been followed by another.
    while let Some(saved) = next_checkpoint(js, after).await? {
        after = saved.at.sequence;
        if is_good(&saved).await? {
            found = Some(saved);
        }
    }
    Ok(found)
}

async fn read(js: &JetStream, last: &Stored) -> Result<Option<SavedCheckpoint>, BrokerFault> {
    let at = mark::position_of(last);
    match records::complete(js, Stream::Books, last).await {
        Ok(checkpoint) => Ok(checkpoint.map(|checkpoint| SavedCheckpoint { at, checkpoint })),
        Err(fault @ BrokerFault::Damaged { .. }) => {
            warn!("passing over a checkpoint: {fault}");
            Ok(None)
        }
        Err(fault) => Err(fault),
    }
}
