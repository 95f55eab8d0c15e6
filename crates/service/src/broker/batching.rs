//! Finds out whether writes go faster one by one or in atomic batches.
//!
//! Where the server syncs every write, a batch is several times as fast. Elsewhere it is half as
//! fast. The server does not report whether it syncs, so this measures the gaps between the stamps
//! of a few probe writes. Timing real writes would mislead, as they queue behind other workers'.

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

use super::fault::BrokerFault;
use super::link::JetStream;
use super::{checked_read, remove};

/// Only the shortest gap between these writes counts, so a busy machine does not look like a
/// syncing one.
const PROBE_WRITES: usize = 6;

/// A longer gap between writes means that each is synced. An unsynced write takes about a fifth of
/// this time, and a write in a batch a little less than this time.
const SLOW_WRITE: Duration = Duration::from_micros(50);

const RETRY_AFTER: Duration = Duration::from_secs(5);

/// Whether atomic batches are faster on this server. False until measured. Clones share the answer.
#[derive(Clone, Default)]
pub struct Batching(Rc<Cell<bool>>);

impl Batching {
    pub fn pays(&self) -> bool {
        self.0.get()
    }

    /// Measures once, as a server has to restart to change its syncing, and then never returns.
    /// `probe` is a subject of the books that nobody reads.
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
async fn stamps_of_writes(
    js: &JetStream,
    subject: &str,
) -> Result<Vec<OffsetDateTime>, BrokerFault> {
    let probe = async |_| {
        let write = js.publish(
            Stream::Books,
            subject.into(),
            HeaderMap::new(),
            Bytes::new(),
        );
        let stored = js.get(Stream::Books, write.await?).await?;
        let stored = stored.ok_or_else(|| checked_read::unreadable(js, Stream::Books, subject))?;
        // Not an error: repeating the probe would only leave more messages behind.
        if let Err(fault) = remove::message(js, Stream::Books, &stored).await {
            debug!("a write to {subject} stays: {fault}");
        }
        Ok(stored.time)
    };
    // Not `try_join_all`: a probe that was cancelled would leave its message in the books.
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
    /// Forces batching in the simulation, whose writes take no time and so never look synced.
    pub static SIMULATED_SYNCS: Cell<bool> = const { Cell::new(false) };
}

#[cfg(test)]
fn is_forced_by_test() -> bool {
    SIMULATED_SYNCS.get()
}

/// Lets a test force batching, as its store may be in memory, where a sync takes no time.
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
