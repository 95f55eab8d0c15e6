//! Tells messages that have left the log from ones that the broker has failed to read.

use std::ops::RangeInclusive;

use scoring_client::Stream;
use serde::Deserialize;
use serde_json::json;

use crate::broker::checked_read;
use crate::broker::fault::Fault;
use crate::broker::link::JetStream;
use crate::sabotage::{self, Sabotage};

/// A get also finds nothing when the disk fails. The stream's index knows what has really gone.
/// It is a fault if that has a message in the gap which still cannot be read.
pub async fn is_gone(js: &JetStream, gap: &RangeInclusive<u64>) -> Result<bool, Fault> {
    #[derive(Deserialize)]
    struct Info {
        state: State,
    }
    #[derive(Deserialize)]
    struct State {
        first_seq: u64,
        deleted: Option<Vec<u64>>,
    }

    if sabotage::is_on(Sabotage::BelieveAbsence) {
        return Ok(true);
    }
    let subject = js.api_subject("STREAM.INFO", Stream::Guesses, "");
    let request = json!({"deleted_details": true});
    let Info { state } = js.call(subject, &request).await?;
    let mut deleted = state.deleted.unwrap_or_default();
    deleted.sort_unstable();
    let mut kept = state.first_seq.max(*gap.start())..=*gap.end();
    match kept.find(|sequence| deleted.binary_search(sequence).is_err()) {
        Some(sequence) if js.get(Stream::Guesses, sequence).await?.is_some() => Ok(false),
        Some(sequence) => {
            let what = format_args!("message {sequence}");
            Err(checked_read::unreadable(js, Stream::Guesses, what))
        }
        None => Ok(true),
    }
}
