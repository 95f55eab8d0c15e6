//! Tells a message that is not there from one that the broker could not read.
//!
//! A get answers "no message found" to a failing disk or a lack of file handles too, and a search
//! passes over a damaged message. Believing that would reject a guess or settle a game without its
//! results, for good. So wherever something is decided by an absence, the stream's index, which is
//! in memory, must agree.

use std::fmt::Display;

use scoring_client::Stream;
use scoring_client::jetstream::{Fault, JetStream, Stored};
use serde_json::json;

use crate::broker::inspect;

/// `what` is a sequence or a subject.
pub fn unreadable(js: &JetStream, from: Stream, what: impl Display) -> Fault {
    Fault::Other(format!(
        "the broker cannot read {what}, which {} has; check its disk",
        js.names().stream(from)
    ))
}

/// How many subjects that match a filter have a message. The server sorts them, so this is for a
/// few.
pub async fn subjects(js: &JetStream, of: Stream, filter: &str) -> Result<u64, Fault> {
    let beyond_the_last = json!({"subjects_filter": filter, "offset": i32::MAX});
    Ok(inspect::stream_with(js, of, beyond_the_last).await?.total)
}

/// The newest message on a subject, or `None` if there truly is none.
pub async fn last(js: &JetStream, from: Stream, subject: &str) -> Result<Option<Stored>, Fault> {
    match js.last(from, subject).await? {
        // It may have been stored in between.
        None if subjects(js, from, subject).await? > 0 => js
            .last(from, subject)
            .await?
            .map(Some)
            .ok_or_else(|| unreadable(js, from, subject)),
        found => Ok(found),
    }
}

/// The first message that is left at or after a sequence that has been stored.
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
