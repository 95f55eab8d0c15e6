//! Stores again the outputs of the batches after the newest mark that stands.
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
use crate::broker::fault::BrokerFault;
use crate::broker::{damage, inspect};
use crate::outbox::{self, StoreReason};

/// A batch that takes this long is probably waiting on a full stream. The outbox and the API then
/// stop waiting for the redo.
const STUCK_AFTER: Duration = Duration::from_secs(10);

const BATCHES_AT_ONCE: usize = 16;

pub async fn outputs_since(term: &Term, mark: OutboxMark) -> Result<(), BrokerFault> {
    let js = &term.replica.js;
    let mut end = term.replica.state().await?.end;
    // Batches that the consumer has yet to deliver need no redo. On a cluster its info may be
    // stale, so there every batch is redone.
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

async fn redo_batch(term: &Term, stored: Stored) -> Result<(), BrokerFault> {
    let Some(batch) = outbox::read_batch(&term.replica.js, &stored).await? else {
        return Ok(());
    };
    let mut storing = pin!(
        term.outbox
            .store_batch(stored.sequence, &batch, StoreReason::Redo)
    );
    let stored = match timeout(STUCK_AFTER, &mut storing).await {
        Ok(stored) => stored,
        Err(_) => {
            term.replica.outputs_redone.cancel();
            storing.await
        }
    };
    match stored {
        // The output's subject already has a message, though an unreadable one, so nothing is
        // missing.
        Err(fault) if fault.is_about_one_record() => warn!("{fault}"),
        stored => stored?,
    }
    Ok(())
}
