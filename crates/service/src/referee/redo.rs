//! Stores again the outputs that no mark vouches for.
//!
//! An ack can outlive what it acknowledged, as each stream and consumer loses its own tail when the
//! power fails. So no referee believes the acks that came before its term.

use std::pin::pin;
use std::time::Duration;

use futures_util::{TryStreamExt, stream};
use scoring_client::Stream;
use scoring_client::jetstream::Stored;
use scoring_referee::stored::OutboxMark;
use tokio::time::timeout;
use tracing::warn;

use super::Term;
use crate::broker::fault::Fault;
use crate::broker::{damage, inspect};
use crate::outbox::{self, Occasion};

/// A batch that takes this long has met a full stream, and the other outputs do not wait for it.
const STUCK_AFTER: Duration = Duration::from_secs(10);

const BATCHES_AT_ONCE: usize = 16;

pub async fn outputs_since(term: &Term, mark: OutboxMark) -> Result<(), Fault> {
    let js = &term.replica.js;
    let mut end = term.replica.state().await?.end;
    // The rest is still to be delivered. On a cluster, this answer may be behind.
    if inspect::stream(js, Stream::Journal)
        .await?
        .config
        .num_replicas
        == 1
    {
        end = end.min(inspect::consumer(js).await?.delivered.stream_seq);
    }
    let next_message = async |done: u64| {
        let mut next = None;
        if done < end {
            next = damage::first_readable_from(js, Stream::Journal, done + 1).await?;
        }
        let done = next.as_ref().map_or(done, |next| next.sequence);
        Ok(next.map(|next| (next, done)))
    };
    let messages = stream::try_unfold(mark.floor, next_message);
    let redo = |stored| redo_batch(term, stored);
    messages
        .try_for_each_concurrent(BATCHES_AT_ONCE, redo)
        .await?;
    term.replica.outputs_redone.cancel();
    Ok(())
}

async fn redo_batch(term: &Term, stored: Stored) -> Result<(), Fault> {
    let Some(batch) = outbox::read_batch(&term.replica.js, &stored).await? else {
        return Ok(());
    };
    let mut storing = pin!(
        term.outbox
            .store_batch(stored.sequence, &batch, Occasion::Redo)
    );
    let stored = match timeout(STUCK_AFTER, &mut storing).await {
        Ok(stored) => stored,
        Err(_) => {
            term.replica.outputs_redone.cancel();
            storing.await
        }
    };
    match stored {
        // Its subject has a message, so there is nothing to store.
        Err(fault) if fault.is_about_one_record() => warn!("{fault}"),
        stored => stored?,
    }
    Ok(())
}
