//! Picks up what a lost connection left unacknowledged, without waiting for `ack_wait`.
//!
//! This is also the way past a guess with a header or subject that async-nats cannot parse.
//! Delivering one breaks the connection before the worker sees it, every time. But it is pending by
//! then, so the next session reads it here by sequence, scores it and acknowledges it. A whole
//! pull's worth of them costs one reconnection.
//!
//! The broker does not say which guesses are pending, only the range. Some in it are done or with
//! other workers, and handling those again is as harmless as any redelivery.

use std::ops::RangeInclusive;
use std::time::Duration;

use futures_util::{Stream as Items, TryStreamExt, stream};
use scoring_client::jetstream::Stored;
use scoring_client::{CONSUMER, Stream};
use tracing::warn;

use super::pulls::{Delivery, WINDOW};
use scoring_service::broker::fault::Fault;
use scoring_service::broker::link::JetStream;
use scoring_service::broker::{inspect, scan};
use crate::model::outcome::Source;

/// How many guesses are read before the ack floor is looked at again.
const STRETCH: u64 = WINDOW as u64;

/// How far back to look when the ack floor is no guide.
const RECENT: u64 = 4 * STRETCH;

/// A consumer acts on a pull in its own time. A guess that this is too short for comes again after
/// `ack_wait`.
const TIME_TO_DELIVER: Duration = Duration::from_millis(100);

/// The guesses that may be pending once the consumer has acted on a pull that was just sent.
pub fn just_delivered(js: &JetStream) -> impl Items<Item = Result<Delivery, Fault>> {
    let read = async move {
        tokio::time::sleep(TIME_TO_DELIVER).await;
        let delivered = inspect::consumer(js).await?.delivered.stream_seq;
        Ok::<_, Fault>(pending(js, delivered))
    };
    stream::once(read).try_flatten()
}

/// The guesses up to the sequence `delivered` that may still be pending.
pub fn pending(js: &JetStream, delivered: u64) -> impl Items<Item = Result<Delivery, Fault>> {
    let stretches = stream::try_unfold(0..=0, move |previous| async move {
        let stretch = next_stretch(js, previous, delivered).await?;
        let read = |stretch: RangeInclusive<u64>| {
            (scan::range(js, Stream::Guesses, stretch.clone()), stretch)
        };
        Ok::<_, Fault>(stretch.map(read))
    });
    stretches
        .try_flatten()
        .map_ok(|stored| delivery(js, stored))
}

/// Asks for the ack floor each time, to skip the long runs that other workers have finished.
async fn next_stretch(
    js: &JetStream,
    previous: RangeInclusive<u64>,
    delivered: u64,
) -> Result<Option<RangeInclusive<u64>>, Fault> {
    if *previous.end() >= delivered {
        return Ok(None);
    }
    let (consumer, guesses) =
        tokio::try_join!(inspect::consumer(js), inspect::stream(js, Stream::Guesses))?;
    let mut skip_through = consumer.done_through();
    // The floor has not even reached the previous stretch, so a guess that cannot be stored is
    // holding it down. Then only the latest guesses are read, and `ack_wait` brings back the rest.
    if skip_through < *previous.start() {
        skip_through = delivered.saturating_sub(RECENT);
    }
    let first = guesses
        .state
        .first_seq
        .max(skip_through + 1)
        .max(previous.end() + 1);
    let last = delivered.min(first + STRETCH - 1);
    Ok(Some(first..=last))
}

fn delivery(js: &JetStream, stored: Stored) -> Delivery {
    let sequence = stored.sequence;
    if str::from_utf8(&stored.headers).is_err()
        || stored.subject.contains(char::REPLACEMENT_CHARACTER)
    {
        warn!(
            sequence,
            "a guess's header or subject is not UTF-8, which costs a reconnection"
        );
    }
    // Of an ack subject's numbers, the broker goes by the stream sequence alone.
    let stream = js.names().stream(Stream::Guesses);
    let ack = format!("$JS.ACK.{stream}.{CONSUMER}.1.{sequence}.1.0.0");
    Delivery {
        source: Source::of(&stored),
        payload: stored.payload,
        ack: ack.into(),
        is_repeat: false,
    }
}
