//! Reads a stream by sequence, with no consumer.
//!
//! A get wraps the message in JSON, so this also reads the messages whose headers or subject would
//! make async-nats drop the connection.

use std::future::ready;
use std::ops::RangeInclusive;

use futures_util::{Stream as Items, StreamExt, TryStreamExt, stream};
use scoring_client::Stream;
use scoring_client::jetstream::Stored;
use time::OffsetDateTime;

use super::checked_read;
use super::fault::BrokerFault;
use super::link::JetStream;

/// Even at 1 MiB a message, this many replies stay under the 64 MiB that a server lets a client
/// fall behind.
pub const IN_FLIGHT: usize = 32;

/// The messages in a range, in order. Sequences that are gone are passed over.
pub fn range(
    js: &JetStream,
    from: Stream,
    sequences: RangeInclusive<u64>,
) -> impl Items<Item = Result<Stored, BrokerFault>> {
    slots(js, from, sequences).try_filter_map(|(_, found)| ready(Ok(found)))
}

/// Each sequence in a range, with its message if the broker finds one.
pub fn slots(
    js: &JetStream,
    from: Stream,
    sequences: RangeInclusive<u64>,
) -> impl Items<Item = Result<(u64, Option<Stored>), BrokerFault>> {
    let get = move |sequence| async move { Ok((sequence, js.get(from, sequence).await?)) };
    stream::iter(sequences).map(get).buffered(IN_FLIGHT)
}

/// The first sequence in a range that was stamped at or after `time`, or one past the range's end.
/// Stamps grow with sequences, so this is a binary search.
pub async fn first_at(
    js: &JetStream,
    from: Stream,
    sequences: RangeInclusive<u64>,
    time: OffsetDateTime,
) -> Result<u64, BrokerFault> {
    let mut low = *sequences.start();
    let mut high = sequences.end() + 1;
    while low < high {
        let middle = low.midpoint(high);
        match checked_read::first_from(js, from, middle).await? {
            Some(stored) if stored.time < time => low = high.min(stored.sequence + 1),
            _ => high = middle,
        }
    }
    Ok(high)
}
