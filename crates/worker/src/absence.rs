//! Tells a message that is not there from one that the broker could not read.
//!
//! A get answers "no message found" to a failing disk or a lack of file handles too. Believing that would reject a
//! guess or settle a game without its results, for good. So wherever something is decided by an absence, the
//! stream's index, which is in memory, must agree.

use scoring_client::Stream;
use scoring_client::jetstream::{Fault, JetStream, Stored};
use serde::Deserialize;
use serde_json::json;

use crate::inspect;

pub fn unreadable(js: &JetStream, from: Stream) -> Fault {
    Fault::Other(format!("the broker did not find a message that {} has; check its disk", js.names().stream(from)))
}

/// How many subjects that match a filter have a message. The server sorts them, so this is for a few.
pub async fn subjects(js: &JetStream, of: Stream, filter: &str) -> Result<u64, Fault> {
    #[derive(Deserialize)]
    struct Page {
        #[serde(default)]
        total: u64,
    }
    let beyond_the_last = json!({"subjects_filter": filter, "offset": i32::MAX});
    js.call(js.api_subject("STREAM.INFO", of, ""), &beyond_the_last).await.map(|page: Page| page.total)
}

/// The newest message on a subject, or `None` if there truly is none.
pub async fn last(js: &JetStream, from: Stream, subject: &str) -> Result<Option<Stored>, Fault> {
    match js.last(from, subject).await? {
        // It may have been stored in between.
        None if subjects(js, from, subject).await? > 0 => {
            js.last(from, subject).await?.map(Some).ok_or_else(|| unreadable(js, from))
        }
        found => Ok(found),
    }
}

/// Passes on what a get at or from a stored sequence found, unless that is nothing and the stream says otherwise.
pub async fn checked(
    js: &JetStream,
    from: Stream,
    sequence: u64,
    found: Option<Stored>,
) -> Result<Option<Stored>, Fault> {
    if found.is_none() && inspect::stream(js, from).await?.state.must_have(sequence) {
        return Err(unreadable(js, from));
    }
    Ok(found)
}
