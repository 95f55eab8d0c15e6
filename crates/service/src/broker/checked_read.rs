//! Reads that tell a message which is not there from one that the broker could not read.
//!
//! A get also answers "no message found" when the disk fails or file handles run out, and a search
//! passes over a damaged message. Believing that would reject a guess, or settle a game without its
//! results, for good. So wherever an absence decides something, the stream's index must agree. The
//! index is in memory, and does not depend on the disk.

use std::fmt::Display;
use std::ops::RangeInclusive;

use rangemap::RangeInclusiveSet;
use scoring_client::Stream;
use scoring_client::jetstream::Stored;
use serde::Deserialize;
use serde_json::json;

use super::fault::BrokerFault;
use super::inspect;
use super::link::JetStream;
use crate::sabotage::{self, Sabotage};

/// `what` is a sequence or a subject.
pub fn unreadable(js: &JetStream, from: Stream, what: impl Display) -> BrokerFault {
    BrokerFault::Unreadable {
        stream: js.names().stream(from).to_owned(),
        what: what.to_string(),
    }
}

/// The newest message on a subject, or `None` if there truly is none.
pub async fn last(
    js: &JetStream,
    from: Stream,
    subject: &str,
) -> Result<Option<Stored>, BrokerFault> {
    if let Some(found) = js.last(from, subject).await? {
        return Ok(Some(found));
    }
    if !is_indexed(js, from, subject).await? {
        return Ok(None);
    }
    // The index has it. It may just have been stored between the two answers.
    match js.last(from, subject).await? {
        Some(found) => Ok(Some(found)),
        None => Err(unreadable(js, from, subject)),
    }
}

/// The first message on a subject after a sequence, or `None` if there truly is none.
pub async fn next(
    js: &JetStream,
    from: Stream,
    subject: &str,
    after: u64,
) -> Result<Option<Stored>, BrokerFault> {
    if let Some(found) = js.next(from, subject, after).await? {
        return Ok(Some(found));
    }
    let newest = last(js, from, subject).await?;
    if newest.is_none_or(|newest| newest.sequence <= after) {
        return Ok(None);
    }
    // The subject has a later message, which may have been stored since the first search.
    match js.next(from, subject, after).await? {
        Some(found) => Ok(Some(found)),
        None => Err(unreadable(js, from, subject)),
    }
}

/// Whether the stream's index has a message on a subject, readable or not.
pub async fn is_indexed(js: &JetStream, from: Stream, subject: &str) -> Result<bool, BrokerFault> {
    if sabotage::is_on(Sabotage::BelieveAbsence) {
        return Ok(false);
    }
    let info = inspect::count_subjects(js, from, subject).await?;
    Ok(info.matching_subjects > 0)
}

/// The message at `sequence`, or the next one if that has been removed. The stream must have
/// reached `sequence` before this call.
pub async fn first_from(
    js: &JetStream,
    from: Stream,
    sequence: u64,
) -> Result<Option<Stored>, BrokerFault> {
    let found = js.next(from, ">", sequence - 1).await?;
    let is_passed_over = found.as_ref().is_none_or(|found| found.sequence > sequence);
    if is_passed_over && is_known_to_have(js, from, sequence).await? {
        return Err(unreadable(js, from, format_args!("message {sequence}")));
    }
    Ok(found)
}

async fn is_known_to_have(
    js: &JetStream,
    from: Stream,
    sequence: u64,
) -> Result<bool, BrokerFault> {
    let state = inspect::stream(js, from).await?.state;
    if state.must_have(sequence) {
        return Ok(true);
    }
    // Only the log is asked for its deleted sequences. The other streams have too many to list.
    Ok(from == Stream::Guesses
        && state.sequences().contains(&sequence)
        && !still_in_log(js, [sequence..=sequence]).await?.is_empty())
}

/// The `sequences` that are still in the log, readable or not. The log must have reached them
/// before this call. The broker lists every deleted sequence, so call this rarely.
pub async fn still_in_log(
    js: &JetStream,
    sequences: impl IntoIterator<Item = RangeInclusive<u64>>,
) -> Result<RangeInclusiveSet<u64>, BrokerFault> {
    #[derive(Deserialize)]
    struct InfoWithDeleted {
        state: StateWithDeleted,
    }
    #[derive(Deserialize)]
    struct StateWithDeleted {
        first_seq: u64,
        deleted: Option<Vec<u64>>,
    }

    let mut kept = RangeInclusiveSet::from_iter(sequences.into_iter().filter(|it| !it.is_empty()));
    if kept.is_empty() || sabotage::is_on(Sabotage::BelieveAbsence) {
        return Ok(RangeInclusiveSet::new());
    }
    let subject = js.api_subject("STREAM.INFO", Stream::Guesses, "");
    let request = json!({"deleted_details": true});
    let InfoWithDeleted { state } = js.call(subject, &request).await?;
    kept.remove(0..=state.first_seq.saturating_sub(1));
    for hole in state.deleted.into_iter().flatten() {
        kept.remove(hole..=hole);
    }
    Ok(kept)
}
