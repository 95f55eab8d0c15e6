//! Purges. Each is bounded by a sequence, so that it cannot remove a message that was stored later.

use std::time::Duration;

use scoring_client::{GameId, Namespace, Stream};
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::broker::checked_read;
use crate::broker::fault::BrokerFault;
use crate::broker::link::JetStream;

/// A purge by subject blocks its stream's writes while it scans the messages. So one purge spans at
/// most this many sequences.
const WIDEST_SPAN: u64 = 4096;

/// After a purge, the stream is left alone for this many times as long as the purge took.
const REST: u32 = 4;
const LONGEST_REST: Duration = Duration::from_secs(1);

/// The filter for a game's subjects by id, in the results or the rejections.
pub fn outcomes_of(names: &Namespace, stream: Stream, game: &GameId) -> String {
    format!("{}.{game}.>", names.root(stream))
}

/// Removes a stream's messages up to and including the sequence `last`, which is quick.
pub async fn front(js: &JetStream, from: Stream, last: u64) -> Result<(), BrokerFault> {
    once(js, from, "", last).await
}

/// Removes the messages that match `filter`, up to and including the sequence `last`. Returns
/// whether there were any.
pub async fn subjects(
    js: &JetStream,
    from: Stream,
    filter: &str,
    last: u64,
) -> Result<bool, BrokerFault> {
    let mut done = 0;
    while done < last
        && let Some(first) = checked_read::next(js, from, filter, done).await?
        && first.sequence <= last
    {
        done = last.min(first.sequence + WIDEST_SPAN - 1);
        let began = Instant::now();
        once(js, from, filter, done).await?;
        sleep(LONGEST_REST.min(began.elapsed() * REST)).await;
    }
    Ok(done > 0)
}

async fn once(js: &JetStream, from: Stream, filter: &str, last: u64) -> Result<(), BrokerFault> {
    // The server takes a `seq` of 1 for no bound at all.
    if last > 0 {
        let subject = js.api_subject("STREAM.PURGE", from, "");
        let request = json!({"filter": filter, "seq": last + 1});
        js.call::<IgnoredAny>(subject, &request).await?;
    }
    Ok(())
}
