//! Removes a message from a stream.

use scoring_client::Stream;
use scoring_client::jetstream::Stored;
use serde::de::IgnoredAny;
use serde_json::json;

use super::fault::BrokerFault;
use super::link::JetStream;

/// Removes this very message, and returns false if it had gone already. It goes by sequence, so it
/// never removes what somebody else has stored on the same subject in the meantime.
pub async fn message(js: &JetStream, from: Stream, stored: &Stored) -> Result<bool, BrokerFault> {
    if !is_there(js, from, stored).await? {
        return Ok(false);
    }
    match by_sequence(js, from, stored.sequence).await {
        Ok(()) => Ok(true),
        // Servers have several errors for a message that somebody else has just removed.
        Err(_) if !is_there(js, from, stored).await? => Ok(false),
        Err(fault) => Err(fault),
    }
}

/// Removes whichever message is at `sequence`, and fails if there is none.
pub async fn by_sequence(js: &JetStream, from: Stream, sequence: u64) -> Result<(), BrokerFault> {
    let subject = js.api_subject("STREAM.MSG.DELETE", from, "");
    let request = json!({"seq": sequence, "no_erase": true});
    js.call::<IgnoredAny>(subject, &request).await?;
    Ok(())
}

/// A stream that has lost its tail gives sequences out again, so the stamp must agree too.
async fn is_there(js: &JetStream, from: Stream, stored: &Stored) -> Result<bool, BrokerFault> {
    let found = js.get(from, stored.sequence).await?;
    Ok(found.is_some_and(|found| found.time == stored.time && found.payload == stored.payload))
}
