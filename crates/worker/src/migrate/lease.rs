//! A lease that lets one migration run at a time. It only saves work and storage: concurrent
//! migrations are still correct.
//!
//! The holder writes a heartbeat into the books. Anybody may take the lease once the heartbeat
//! stops.

use std::convert::Infallible;
use std::time::Duration;

use async_nats::jetstream::ErrorCode;
use async_nats::{HeaderMap, header};
use scoring_client::Stream;
use scoring_client::jetstream::Stored;
use scoring_service::books;
use scoring_service::broker::fault::{BrokerFault, absent_on};
use scoring_service::broker::link::JetStream;
use tokio::time::{Instant, sleep};
use tracing::info;

const HEARTBEAT: Duration = Duration::from_millis(500);
const GIVEN_UP_AFTER: Duration = Duration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// Waits for the lease. Returns false if another migration has finished instead.
pub async fn acquire(js: &JetStream) -> Result<bool, BrokerFault> {
    let (mut seen, mut since) = (0, Instant::now());
    while super::is_needed(js).await? {
        let last = last_heartbeat(js).await?.map_or(0, |it| it.sequence);
        if last != seen {
            if seen == 0 {
                info!("another migration has begun; waiting until it finishes or falls silent");
            }
            (seen, since) = (last, Instant::now());
        }
        if last == 0 || since.elapsed() >= GIVEN_UP_AFTER {
            let mut headers = HeaderMap::new();
            let expected = header::NATS_EXPECTED_LAST_SUBJECT_SEQUENCE;
            headers.insert(expected, last.to_string());
            let claimed = beat(js, headers).await;
            if absent_on(ErrorCode::STREAM_WRONG_LAST_SEQUENCE, claimed)?.is_some() {
                return Ok(true);
            }
        }
        sleep(LOOK_EVERY).await;
    }
    Ok(false)
}

/// Renews the lease until `work` is done.
pub async fn hold_during<T>(js: &JetStream, work: impl Future<Output = T>) -> T {
    tokio::select! {
        done = work => done,
        never = keep_beating(js) => match never {},
    }
}

async fn keep_beating(js: &JetStream) -> Infallible {
    loop {
        sleep(HEARTBEAT).await;
        // A missed heartbeat is harmless. If the fault lasts, the work fails on it too.
        let _missed = beat(js, HeaderMap::new()).await;
    }
}

async fn beat(js: &JetStream, headers: HeaderMap) -> Result<u64, BrokerFault> {
    let published = js.publish(Stream::Books, subject(js).into(), headers, "".into());
    Ok(published.await?)
}

/// In a migrated store, the time of this message is roughly when the migration ended.
pub async fn last_heartbeat(js: &JetStream) -> Result<Option<Stored>, BrokerFault> {
    Ok(js.last(Stream::Books, &subject(js)).await?)
}

fn subject(js: &JetStream) -> String {
    books::subject(js.names(), "migration")
}
