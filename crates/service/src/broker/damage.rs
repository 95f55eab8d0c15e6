//! Tells a message that is damaged for good from one that the broker cannot read just now.

use std::time::Duration;

use scoring_client::Stream;
use scoring_client::jetstream::Stored;
use tokio::time::{Instant, sleep};
use tracing::error;

use super::backoff::Backoff;
use super::checked_read;
use super::fault::BrokerFault;
use super::link::JetStream;

/// How long an unreadable message is retried. Giving up costs a replay or a hold, but waiting for
/// ever would let one bad block stop every game.
const RETRY_FOR: Duration = Duration::from_secs(10);

/// Retries `read` while it fails as unreadable. `None` if it still does after `RETRY_FOR`.
pub async fn retry_unreadable<T>(
    read: impl AsyncFn() -> Result<T, BrokerFault>,
) -> Result<Option<T>, BrokerFault> {
    let deadline = Instant::now() + RETRY_FOR;
    let mut backoff = Backoff::default();
    loop {
        match read().await {
            Err(BrokerFault::Unreadable { .. }) if Instant::now() < deadline => {
                sleep(backoff.pause()).await
            }
            Err(fault @ BrokerFault::Unreadable { .. }) => {
                error!("{fault}; going on without it");
                return Ok(None);
            }
            read => return read.map(Some),
        }
    }
}

/// Like [`checked_read::first_from`], but skips a message that stays unreadable.
pub async fn first_readable_from(
    js: &JetStream,
    from: Stream,
    sequence: u64,
) -> Result<Option<Stored>, BrokerFault> {
    match retry_unreadable(async || checked_read::first_from(js, from, sequence).await).await? {
        Some(found) => Ok(found),
        None => Ok(js.next(from, ">", sequence - 1).await?),
    }
}
