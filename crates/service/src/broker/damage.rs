//! Tells a message that is damaged for good from one that the broker cannot read just now.

use std::time::Duration;

use scoring_client::Stream;
use scoring_client::jetstream::Stored;
use tokio::time::{Instant, sleep};
use tracing::error;

use super::backoff::Backoff;
use super::checked_read;
use super::fault::Fault;
use super::link::JetStream;

/// Giving up costs a replay or a hold. Waiting for ever would let one bad block stop every game.
const PATIENCE: Duration = Duration::from_secs(10);

/// Repeats a read while what it is after cannot be read. `None` if that does not pass.
pub async fn outwait<T>(read: impl AsyncFn() -> Result<T, Fault>) -> Result<Option<T>, Fault> {
    let deadline = Instant::now() + PATIENCE;
    let mut backoff = Backoff::default();
    loop {
        match read().await {
            Err(Fault::Unreadable { .. }) if Instant::now() < deadline => {
                sleep(backoff.pause()).await
            }
            Err(fault @ Fault::Unreadable { .. }) => {
                error!("{fault}; going on without it");
                return Ok(None);
            }
            read => return read.map(Some),
        }
    }
}

/// Like [`checked_read::first_from`], but in the end it passes over what is damaged.
pub async fn first_readable_from(
    js: &JetStream,
    from: Stream,
    sequence: u64,
) -> Result<Option<Stored>, Fault> {
    match outwait(async || checked_read::first_from(js, from, sequence).await).await? {
        Some(found) => Ok(found),
        None => Ok(js.next(from, ">", sequence - 1).await?),
    }
}
