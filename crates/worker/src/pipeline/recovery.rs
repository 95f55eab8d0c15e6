//! Picks up what a lost connection left unacknowledged, without waiting for `ack_wait`.
//!
//! This is also the way past a guess with a header or subject that async-nats cannot parse.
//! Delivering one breaks the connection before the worker sees it, every time. But it is pending by
//! then, so the next session reads it here by sequence, scores it and acknowledges it. A whole
//! pull's worth of them costs one reconnection.
//!
//! The broker does not say which guesses are pending, only the range. Some in it are done or with
//! other workers, and handling those again is as harmless as any redelivery.

use futures_util::{Stream as Items, TryStreamExt, stream};
use scoring_client::jetstream::{Fault, JetStream, Stored};
use scoring_client::{CONSUMER, Stream};
use tracing::warn;

use super::WINDOW;
use super::intake::Delivery;
use crate::broker::inspect;
use crate::broker::scan;
use crate::model::outcome::Origin;

/// How far back to look when the ack floor is no guide.
const RECENT: u64 = 4 * WINDOW as u64;

/// The guesses up to the sequence `delivered` that may still be pending.
pub fn pending(js: &JetStream, delivered: u64) -> impl Items<Item = Result<Delivery, Fault>> {
    // Asking for the ack floor again after each stretch skips the long runs that others have
    // finished.
    let stretches = stream::try_unfold(
        (0, 0),
        move |(previous_first, read): (u64, u64)| async move {
            if read >= delivered {
                return Ok(None);
            }
            let (consumer, guesses) =
                tokio::try_join!(inspect::consumer(js), inspect::stream(js, Stream::Guesses))?;
            // A guess that cannot be stored pins the floor. Then only the latest are read, and
            // `ack_wait` does the rest.
            let is_pinned = consumer.done_through() < previous_first;
            let done = if is_pinned {
                delivered.saturating_sub(RECENT)
            } else {
                consumer.done_through()
            };
            let first = guesses.state.first_seq.max(read.max(done) + 1);
            let last = delivered.min(first + WINDOW as u64 - 1);
            Ok::<_, Fault>(Some((
                scan::range(js, Stream::Guesses, first..=last),
                (first, last),
            )))
        },
    );
    stretches
        .try_flatten()
        .map_ok(|stored| delivery(js, stored))
}

fn delivery(js: &JetStream, stored: Stored) -> Delivery {
    if str::from_utf8(&stored.headers).is_err()
        || stored.subject.contains(char::REPLACEMENT_CHARACTER)
    {
        warn!(
            sequence = stored.sequence,
            "a guess's header or subject is not UTF-8, which costs a reconnection"
        );
    }
    // Of an ack subject's numbers, the broker goes by the stream sequence alone.
    let ack = format!(
        "$JS.ACK.{}.{CONSUMER}.1.{}.1.0.0",
        js.names().stream(Stream::Guesses),
        stored.sequence
    );
    Delivery {
        origin: Origin::of(&stored),
        payload: stored.payload,
        ack: ack.into(),
        is_repeat: false,
    }
}
