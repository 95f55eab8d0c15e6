//! Finds out whether writes go faster one by one or in atomic batches.
//!
//! Where the server syncs every write, a batch is several times as fast. Elsewhere it is half as
//! fast. Nothing tells a client which server it has, but the stamps of a few writes in a row do.
//! Timing its own work would mislead a worker, as that waits behind the other workers' writes.

use std::cell::Cell;
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use async_nats::HeaderMap;
use bytes::Bytes;
use futures_util::future::join_all;
use scoring_client::Stream;
use time::OffsetDateTime;
use tokio::time::sleep;
use tracing::debug;

use super::fault::Fault;
use super::link::JetStream;
use super::{checked_read, remove};

/// Only the shortest time between two of these counts, so a busy machine does not mislead.
const PROBE_WRITES: usize = 6;

/// A write that is not synced takes about a fifth of this, and one in a batch a little less than this.
const SLOW_WRITE: Duration = Duration::from_micros(50);

const RETRY_AFTER: Duration = Duration::from_secs(5);

/// Whether batches pay. They do not until that is known. Clones share the answer.
#[derive(Clone, Default)]
pub struct Batching(Rc<Cell<bool>>);

impl Batching {
    pub fn pays(&self) -> bool {
        self.0.get()
    }

    /// Once is enough, as a server has to restart to change its syncing. `probe` is a subject of the
    /// books that nobody reads.
    pub async fn find_out(&self, js: &JetStream, probe: &str) -> Infallible {
        self.0.set(is_forced_by_test());
        while !self.pays() {
            match stamps_of_writes(js, probe).await {
                Ok(stamps) if are_far_apart(&stamps) => self.0.set(true),
                Ok(_) => break,
                Err(fault) => {
                    debug!("cannot tell yet whether the server syncs every write: {fault}");
                    sleep(RETRY_AFTER).await;
                }
            }
        }
        std::future::pending().await
    }
}

/// Sends some writes together, and removes them again.
async fn stamps_of_writes(js: &JetStream, subject: &str) -> Result<Vec<OffsetDateTime>, Fault> {
    let probe = async |_| {
        let write = js.publish(
            Stream::Books,
            subject.into(),
            HeaderMap::new(),
            Bytes::new(),
        );
        let stored = js.get(Stream::Books, write.await?).await?;
        let stored = stored.ok_or_else(|| checked_read::unreadable(js, Stream::Books, subject))?;
        // To try again for this would only leave more behind.
        if let Err(fault) = remove::message(js, Stream::Books, &stored).await {
            debug!("a write to {subject} stays: {fault}");
        }
        Ok(stored.time)
    };
    // None is given up for another's failure, as it would stay in the books.
    join_all((0..PROBE_WRITES).map(probe))
        .await
        .into_iter()
        .collect()
}

fn are_far_apart(stamps: &[OffsetDateTime]) -> bool {
    stamps.windows(2).all(|pair| pair[1] - pair[0] > SLOW_WRITE)
}

#[cfg(test)]
thread_local! {
    /// The simulation's broker takes no time over a write.
    pub static SIMULATED_SYNCS: Cell<bool> = const { Cell::new(false) };
}

#[cfg(test)]
fn is_forced_by_test() -> bool {
    SIMULATED_SYNCS.get()
}

/// A test's store may be in memory, where a sync takes no time.
#[cfg(not(test))]
fn is_forced_by_test() -> bool {
    std::env::var_os("SCORING_TEST_BATCHES").is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_quick_write_shows_that_not_all_are_synced() {
        let is_synced = |micros: [u64; 4]| {
            are_far_apart(&micros.map(|it| OffsetDateTime::UNIX_EPOCH + Duration::from_micros(it)))
        };
        assert!(is_synced([0, 160, 330, 4000]));
        assert!(!is_synced([0, 900, 910, 5000]));
        assert!(!is_synced([500, 0, 200, 400]), "stamps can go back");
    }
}
