//! Stores again the outputs that no mark vouches for.
//!
//! An ack can outlive what it acknowledged, as each stream and consumer loses its own tail when the
//! power fails. So no referee believes the acks that came before its term.

use std::pin::pin;
use std::time::Duration;

use scoring_client::Stream;
use scoring_referee::stored::OutboxMark;
use tokio::time::timeout;
use tracing::warn;

use super::Term;
use crate::broker::fault::Fault;
use crate::broker::{damage, inspect};
use crate::outbox::{self, Occasion};

/// A batch that takes this long has met a full stream, and the other outputs do not wait for it.
const STUCK_AFTER: Duration = Duration::from_secs(10);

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
    let mut done = mark.floor;
    while done < end
        && let Some(stored) = damage::first_readable_from(js, Stream::Journal, done + 1).await?
    {
        done = stored.sequence;
        let Some(batch) = outbox::read_batch(js, &stored).await? else {
            continue;
        };
        let mut storing = pin!(term.outbox.store_batch(done, &batch, Occasion::Redo));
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
    }
    term.replica.outputs_redone.cancel();
    Ok(())
}
