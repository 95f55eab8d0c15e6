//! Reads a guess whose get would be too large for a leaf node's link.
//!
//! Some such guesses cannot be delivered by a consumer either. But a body of that size is rejected
//! as `too_large` whatever it says, so a body of spaces stands in for it, and the log goes on.

use async_nats::Message;
use scoring_client::jetstream::Stored;
use scoring_client::{MAX_MESSAGE_BYTES, Stream};
use serde_json::json;
use time::format_description::well_known::Rfc3339;
use tracing::warn;

use super::create_consumer;
use crate::broker::config::{ConsumerConfig, DeliverPolicy};
use crate::broker::fault::BrokerFault;
use crate::broker::link::JetStream;
use crate::broker::pull::{self, Pulled, Puller};
use crate::broker::receipt::DeliveryInfo;
use crate::broker::side::SideConnection;
use crate::broker::temporary::TemporaryConsumer;
use crate::broker::{inspect, mark};

/// In a delivery of headers alone, this has the size of the body.
const SIZE_HEADER: &str = "Nats-Msg-Size";
const NO_HEADERS: &str = "NATS/1.0\r\n\r\n";

/// A stream refuses more than 64 KiB of headers. The rest is for the subjects.
const LARGEST_ENVELOPE: usize = 80 << 10;

/// The first guess from `first` on, whose whole message is known to exceed `larger_than` bytes.
///
/// A guess that cannot be had at all counts as not found. Callers check that against the stream's
/// index, and then treat it as they do a guess on a failing disk.
pub async fn read(
    js: &JetStream,
    side: &SideConnection,
    first: u64,
    larger_than: usize,
) -> Result<Option<Stored>, BrokerFault> {
    let guess = match deliver(js, side, first, true).await? {
        Some((envelope, receipt)) => with_body(js, side, &envelope, receipt).await?,
        None => unparsable(js, first, larger_than.saturating_sub(LARGEST_ENVELOPE)).await?,
    };
    if guess.is_none() {
        warn!("guess {first} cannot be read through this leaf node; run a worker on its hub");
    }
    Ok(guess)
}

async fn with_body(
    js: &JetStream,
    side: &SideConnection,
    envelope: &Message,
    receipt: DeliveryInfo,
) -> Result<Option<Stored>, BrokerFault> {
    let Some((header_bytes, body_bytes)) = sizes(envelope) else {
        return Ok(None);
    };
    if header_bytes + body_bytes > side.js.nats().max_payload() {
        // The hub accepted a message that is over the leaf's `max_payload`.
        return Ok(with_blanks(pull::as_stored(envelope, receipt), body_bytes));
    }
    let whole = deliver(js, side, receipt.sequence, false).await?;
    Ok(whole.map(|(guess, receipt)| pull::as_stored(&guess, receipt)))
}

/// Stands in for a guess whose subject or headers break any connection that they are delivered on.
async fn unparsable(
    js: &JetStream,
    sequence: u64,
    least_bytes: usize,
) -> Result<Option<Stored>, BrokerFault> {
    let Some(stamp) = find_stamp(js, sequence).await? else {
        return Ok(None);
    };
    let subject = js.names().root(Stream::Guesses).to_owned();
    let guess = Stored::new(subject, sequence, mark::time_of(stamp));
    Ok(with_blanks(guess, least_bytes))
}

/// Gives `guess` a body of spaces. `None` if a body of this size could be a valid guess, as the
/// real content would then decide the outcome.
fn with_blanks(mut guess: Stored, bytes: usize) -> Option<Stored> {
    guess.payload = vec![b' '; bytes].into();
    (bytes > MAX_MESSAGE_BYTES).then_some(guess)
}

/// Finds a message's stamp without reading the message, by a binary search for the latest start
/// time at which a consumer still delivers it.
async fn find_stamp(js: &JetStream, sequence: u64) -> Result<Option<i64>, BrokerFault> {
    let state = inspect::stream(js, Stream::Guesses).await?.state;
    let Some((first, last)) = state.first_ts.zip(state.last_ts) else {
        return Ok(None);
    };
    let (mut early_enough, mut too_late) = (mark::stamp_at(first), mark::stamp_at(last) + 1);
    while too_late - early_enough > 1 {
        let middle = early_enough.midpoint(too_late);
        if first_since(js, middle).await? <= sequence {
            early_enough = middle;
        } else {
            too_late = middle;
        }
    }
    let is_found = first_since(js, early_enough).await? == sequence;
    Ok(is_found.then_some(early_enough))
}

/// The sequence of the first message that is stamped at or after `stamp`.
async fn first_since(js: &JetStream, stamp: i64) -> Result<u64, BrokerFault> {
    let mut config = ConsumerConfig {
        deliver_policy: DeliverPolicy::ByStartTime,
        ..TemporaryConsumer::config(0, ">")
    };
    let time = mark::time_of(stamp).format(&Rfc3339).unwrap_or_default();
    config.other.insert("opt_start_time".into(), json!(time));
    let consumer = create_consumer(js, config).await?;
    consumer.delete(js, Stream::Guesses).await?;
    Ok(consumer.delivered.stream_seq + 1)
}

/// The sizes of a guess's header block and its body, from a delivery of its headers alone.
fn sizes(envelope: &Message) -> Option<(usize, usize)> {
    // The publisher may have set this header too. The server's comes last.
    let size = envelope.headers.as_ref()?.get_last(SIZE_HEADER)?.as_str();
    let added = format!("{SIZE_HEADER}: {size}\r\n").len();
    let addresses = envelope.subject.len() + envelope.reply.as_ref()?.len();
    let block = envelope.length.checked_sub(addresses + added)?;
    let header_bytes = if block > NO_HEADERS.len() { block } else { 0 };
    Some((header_bytes, size.parse().ok()?))
}

/// The first guess from `first` on, or `None` if it is gone or cannot be parsed.
async fn deliver(
    js: &JetStream,
    side: &SideConnection,
    first: u64,
    headers_only: bool,
) -> Result<Option<(Message, DeliveryInfo)>, BrokerFault> {
    const ANY_SIZE: usize = 0;

    let config = ConsumerConfig {
        headers_only,
        ..TemporaryConsumer::config(first, ">")
    };
    let consumer = create_consumer(js, config).await?;
    let mut puller = Puller::open(&side.js, Stream::Guesses, &consumer.name).await?;
    puller.pull(&consumer.request(1, ANY_SIZE)).await?;
    let pulled = side.next(&mut puller).await;
    consumer.delete(js, Stream::Guesses).await?;
    match pulled {
        Ok(Pulled::Delivery(message, receipt)) => Ok(Some((message, receipt))),
        Ok(Pulled::Ended { .. }) | Err(BrokerFault::Disconnected) => Ok(None),
        Err(fault) => Err(fault),
    }
}
