//! Tells messages that have left the log from ones that the broker has failed to read.

use std::ops::RangeInclusive;

use scoring_client::Stream;

use crate::broker::checked_read;
use crate::broker::fault::BrokerFault;
use crate::broker::link::JetStream;

/// Whether every message in a gap has left the log. A get also finds nothing when the disk fails,
/// so this asks the stream's index. Fails if the index has a message that still cannot be read.
pub async fn is_gone(js: &JetStream, gap: &RangeInclusive<u64>) -> Result<bool, BrokerFault> {
    let kept = checked_read::still_in_log(js, [gap.clone()]).await?;
    match kept.into_iter().flatten().next() {
        Some(sequence) if js.get(Stream::Guesses, sequence).await?.is_some() => Ok(false),
        Some(sequence) => {
            let what = format_args!("message {sequence}");
            Err(checked_read::unreadable(js, Stream::Guesses, what))
        }
        None => Ok(true),
    }
}
