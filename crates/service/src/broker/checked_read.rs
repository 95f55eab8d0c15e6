//! Reads that tell a message which is not there from one that the broker could not read.
//!
//! A get also answers "no message found" when the disk fails or file handles run out, and a search
//! passes over a damaged message. Believing that would reject a guess, or settle a game without its
//! results, for good. So wherever an absence decides something, the stream's index must agree. The
//! index is in memory, and does not depend on the disk.

use std::fmt::Display;

use scoring_client::Stream;
use scoring_client::jetstream::Stored;

use super::fault::Fault;
use super::inspect;
use super::link::JetStream;
use crate::sabotage::{self, Sabotage};

/// `what` is a sequence or a subject.
pub fn unreadable(js: &JetStream, from: Stream, what: impl Display) -> Fault {
    Fault::Unreadable {
        stream: js.names().stream(from).to_owned(),
        what: what.to_string(),
    }
}

/// The newest message on a subject, or `None` if there truly is none.
pub async fn last(js: &JetStream, from: Stream, subject: &str) -> Result<Option<Stored>, Fault> {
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

/// Whether the stream's index has a message on a subject, readable or not.
pub async fn is_indexed(js: &JetStream, from: Stream, subject: &str) -> Result<bool, Fault> {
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
) -> Result<Option<Stored>, Fault> {
    let found = js.next(from, ">", sequence - 1).await?;
    let is_passed_over = found.as_ref().is_none_or(|found| found.sequence > sequence);
    if is_passed_over && inspect::stream(js, from).await?.state.must_have(sequence) {
        return Err(unreadable(js, from, format_args!("message {sequence}")));
    }
    Ok(found)
}
