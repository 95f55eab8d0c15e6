//! Removes the old streams, once a power loss could no longer take the books that were made of them.

use std::time::Duration;

use async_nats::jetstream::ErrorCode;
use scoring_client::Stream;
use scoring_service::broker::fault::{Fault, absent_on};
use scoring_service::broker::link::JetStream;
use scoring_service::broker::{inspect, mark};
use scoring_service::chores::on_disk_after;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::sleep;
use tracing::{info, warn};

use super::{has_bucket, has_checkpoint, old_streams, turn};

const RETRY_AFTER: Duration = Duration::from_secs(60);

/// Removes them if they are due. If they are not, says how long that will take.
pub async fn remove_leftovers(js: &JetStream) -> Result<Option<Duration>, Fault> {
    if !has_bucket(js).await? || !has_checkpoint(js).await? {
        return Ok(None);
    }
    let Some(migrated) = turn::last_heartbeat(js).await? else {
        return Ok(None);
    };
    let age = match inspect::stream(js, Stream::Books).await?.clock {
        Some(now) => Duration::try_from(now - migrated.time).unwrap_or_default(),
        None => js.nats().age(mark::stamp_of(&migrated)),
    };
    if age < on_disk_after() {
        return Ok(Some(on_disk_after() - age));
    }
    // The bucket goes last, as it shows that there is something to remove.
    for js in old_streams(js).iter().rev() {
        let subject = js.api_subject("STREAM.DELETE", Stream::Other, "");
        let deleted = js.call::<IgnoredAny>(subject, &json!({})).await;
        if absent_on(ErrorCode::STREAM_NOT_FOUND, deleted.map_err(Fault::from))?.is_some() {
            let name = js.names().stream(Stream::Other);
            info!("removed stream {name}, which has been migrated");
        }
    }
    Ok(None)
}

/// Returns once there are none, or this user turns out to lack the right to remove them.
pub async fn tidy_up(js: &JetStream) {
    loop {
        match remove_leftovers(js).await {
            Ok(None) => return,
            Ok(Some(until_due)) => sleep(until_due).await,
            Err(fault) if fault.is_denial() => {
                warn!("cannot remove the streams of the older format: {fault}; `worker init` can");
                return;
            }
            Err(_) => sleep(RETRY_AFTER).await,
        }
    }
}
