//! Lets one migration run at a time. That only saves work and room, so nothing else rests on it.
//!
//! Whoever has the turn writes a heartbeat into the books. Anybody may take over once that stops.

use std::convert::Infallible;
use std::time::Duration;

use async_nats::jetstream::ErrorCode;
use async_nats::{HeaderMap, header};
use scoring_client::Stream;
use scoring_client::jetstream::Stored;
use scoring_service::books;
use scoring_service::broker::fault::{Fault, absent_on};
use scoring_service::broker::link::JetStream;
use tokio::time::{Instant, sleep};
use tracing::info;

const HEARTBEAT: Duration = Duration::from_millis(500);
const GIVEN_UP_AFTER: Duration = Duration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// Waits for the turn. Returns false if the store has been migrated instead.
pub async fn wait(js: &JetStream) -> Result<bool, Fault> {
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

/// Keeps the turn for as long as some `work` takes.
pub async fn keep<T>(js: &JetStream, work: impl Future<Output = T>) -> T {
    tokio::select! {
        done = work => done,
        never = keep_beating(js) => match never {},
    }
}

async fn keep_beating(js: &JetStream) -> Infallible {
    loop {
        sleep(HEARTBEAT).await;
        // The work meets the same fault, if it lasts.
        let _missed = beat(js, HeaderMap::new()).await;
    }
}

async fn beat(js: &JetStream, headers: HeaderMap) -> Result<u64, Fault> {
    let published = js.publish(Stream::Books, subject(js).into(), headers, "".into());
    Ok(published.await?)
}

/// Once the store is migrated, this tells when that was.
pub async fn last_heartbeat(js: &JetStream) -> Result<Option<Stored>, Fault> {
    Ok(js.last(Stream::Books, &subject(js)).await?)
}

fn subject(js: &JetStream) -> String {
    books::subject(js.names(), "migration")
}
