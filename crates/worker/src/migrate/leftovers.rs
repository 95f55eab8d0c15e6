//! Removes the old streams, once the books that replace them are sure to survive a power loss.

use std::time::Duration;

use async_nats::jetstream::ErrorCode;
use scoring_client::Stream;
use scoring_service::broker::fault::{BrokerFault, absent_on};
use scoring_service::broker::link::JetStream;
use scoring_service::broker::{inspect, mark};
use scoring_service::chores::on_disk_after;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::sleep;
use tracing::{info, warn};

use super::{has_bucket, has_checkpoint, lease, old_streams};

const RETRY_AFTER: Duration = Duration::from_secs(60);

/// Removes the old streams if it is time to. Otherwise returns how long there is to wait.
pub async fn remove_leftovers(js: &JetStream) -> Result<Option<Duration>, BrokerFault> {
    if !has_bucket(js).await? || !has_checkpoint(js).await? {
        return Ok(None);
    }
    let Some(migrated) = lease::last_heartbeat(js).await? else {
        return Ok(None);
    };
    let age = match inspect::stream(js, Stream::Books).await?.clock {
        Some(now) => Duration::try_from(now - migrated.time).unwrap_or_default(),
        None => js.nats().age(mark::stamp_of(&migrated)),
    };
    if age < on_disk_after() {
        return Ok(Some(on_disk_after() - age));
    }
    // Delete the bucket last: while it exists, an interrupted removal is tried again.
    for js in old_streams(js).iter().rev() {
        let subject = js.api_subject("STREAM.DELETE", Stream::Other, "");
        let deleted = js.call::<IgnoredAny>(subject, &json!({})).await;
        if absent_on(
            ErrorCode::STREAM_NOT_FOUND,
            deleted.map_err(BrokerFault::from),
        )?
        .is_some()
        {
            let name = js.names().stream(Stream::Other);
            info!("removed stream {name}, which has been migrated");
        }
    }
    Ok(None)
}

/// Returns once the old streams are gone, or this user turns out to lack the right to remove them.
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
