//! Stores a record of any size, as one message or several.
//!
//! Each message has a prefix, and then a chunk of the record. The prefix is a byte for the format, a
//! byte that is 1 if the message is the record's last, the sequence of the record's previous message
//! (eight bytes, 0 for none), and the CRC-32C of those ten bytes. A record counts once its last
//! message is stored, and has that message's sequence.
//!
//! A record has a checksum of its own, but that does not cover the prefixes. Damage to one could
//! otherwise make its record look unfinished, and readers pass over such a record in silence.

use async_nats::{HeaderMap, header};
use bytes::{Buf, BufMut, Bytes};
use crc::{CRC_32_ISCSI, Crc};
use scoring_client::Stream;
use scoring_client::jetstream::Stored;
use scoring_referee::stored::{self, FORMAT, NewerFormat};
use serde::de::DeserializeOwned;

use super::fault::BrokerFault;
use super::link::JetStream;
use super::{checked_read, host};

const CHECKED_BYTES: usize = 10;
const PREFIX_BYTES: usize = CHECKED_BYTES + size_of::<u32>();

static CRC_32C: Crc<u32> = Crc::<u32>::new(&CRC_32_ISCSI);

/// A larger message would hold up whatever is behind it on its connection.
const MAX_CHUNK_BYTES: usize = 128 << 10;

/// What is left free for the prefix and the headers.
const SPARE_BYTES: usize = 1 << 10;

#[cfg(test)]
thread_local! {
    /// Lets the simulation cut even its small records into several messages.
    pub static SIMULATED_SHARE: std::cell::Cell<usize> = const { std::cell::Cell::new(usize::MAX) };
}

/// A record's last message.
pub struct AppendedRecord {
    pub sequence: u64,
    pub payload: Bytes,
}

/// Where a record goes.
pub struct RecordDestination<'a> {
    pub stream: Stream,
    pub subject: &'a str,
    /// If given, the record is stored only if the stream ends at this sequence.
    pub after: Option<u64>,
}

/// Writes one message at a time. `headers` go on the last.
pub async fn append(
    js: &JetStream,
    to: RecordDestination<'_>,
    record: &[u8],
    mut headers: HeaderMap,
) -> Result<AppendedRecord, BrokerFault> {
    let chunk_bytes = MAX_CHUNK_BYTES.min(host::largest_readable(js).saturating_sub(SPARE_BYTES));
    #[cfg(test)]
    let chunk_bytes = chunk_bytes.min(SIMULATED_SHARE.get());
    let mut rest = record;
    let mut previous = None;
    loop {
        let (now, later) = rest.split_at(rest.len().min(chunk_bytes.max(1)));
        let is_last = later.is_empty();
        let payload = RecordChunk::write(is_last, previous.unwrap_or(0), now);

        let mut own_headers = HeaderMap::new();
        if is_last {
            own_headers = std::mem::take(&mut headers);
        }
        if let Some(after) = to.after {
            let expected = previous.unwrap_or(after).to_string();
            own_headers.insert(header::NATS_EXPECTED_LAST_SEQUENCE, expected);
        }
        let published = js.publish(to.stream, to.subject.into(), own_headers, payload.clone());
        let sequence = published.await?;
        if is_last {
            return Ok(AppendedRecord { sequence, payload });
        }
        (rest, previous) = (later, Some(sequence));
    }
}

/// The record that a message ends, or `None` if the message is not its record's last.
pub async fn complete<T: DeserializeOwned>(
    js: &JetStream,
    from: Stream,
    last: &Stored,
) -> Result<Option<T>, BrokerFault> {
    complete_with(js, from, last, &[]).await
}

/// Like [`complete`], but it does not fetch the record's earlier messages that are `at_hand`.
pub async fn complete_with<T: DeserializeOwned>(
    js: &JetStream,
    from: Stream,
    last: &Stored,
    at_hand: &[Stored],
) -> Result<Option<T>, BrokerFault> {
    let damaged = || BrokerFault::Damaged {
        stream: js.names().stream(from).to_owned(),
        sequence: last.sequence,
    };
    let mut chunk = RecordChunk::read(last)?.ok_or_else(damaged)?;
    if !chunk.is_last {
        return Ok(None);
    }
    let mut chunks = vec![chunk.data];
    while chunk.previous != 0 {
        let earlier = match at_hand.iter().find(|it| it.sequence == chunk.previous) {
            Some(earlier) => Some(earlier.clone()),
            None => checked_read::first_from(js, from, chunk.previous).await?,
        };
        let earlier = earlier.filter(|earlier| earlier.sequence == chunk.previous);
        chunk = RecordChunk::read(&earlier.ok_or_else(damaged)?)?.ok_or_else(damaged)?;
        chunks.push(chunk.data);
    }
    chunks.reverse();
    stored::unpack(&chunks.concat())
        .map(Some)
        .ok_or_else(damaged)
}

/// Where the record begins that has a message at `sequence`.
pub async fn first_message(
    js: &JetStream,
    from: Stream,
    mut sequence: u64,
) -> Result<u64, BrokerFault> {
    while let Some(message) = js.get(from, sequence).await?
        && let Some(RecordChunk {
            previous: previous @ 1..,
            ..
        }) = RecordChunk::read(&message)?
    {
        sequence = previous;
    }
    Ok(sequence)
}

/// One message of a record.
struct RecordChunk {
    is_last: bool,
    previous: u64,
    data: Bytes,
}

impl RecordChunk {
    /// The body of a message.
    fn write(is_last: bool, previous: u64, data: &[u8]) -> Bytes {
        let mut payload = Vec::with_capacity(PREFIX_BYTES + data.len());
        payload.put_u8(FORMAT);
        payload.put_u8(is_last.into());
        payload.put_u64(previous);
        payload.put_u32(CRC_32C.checksum(&payload));
        payload.put_slice(data);
        payload.into()
    }

    /// `None` if the message is malformed.
    fn read(message: &Stored) -> Result<Option<Self>, NewerFormat> {
        let mut data = message.payload.clone();
        if data.len() < PREFIX_BYTES {
            return Ok(None);
        }
        let checksum = CRC_32C.checksum(&data[..CHECKED_BYTES]);
        let (format, is_last, previous) = (data.get_u8(), data.get_u8(), data.get_u64());
        if data.get_u32() != checksum || is_last > 1 || previous >= message.sequence {
            return Ok(None);
        }
        NewerFormat::refuse(format)?;
        Ok(Some(Self {
            is_last: is_last == 1,
            previous,
            data,
        }))
    }
}

#[cfg(test)]
mod tests {
    use time::OffsetDateTime;

    use super::*;

    #[test]
    fn any_flipped_bit_of_a_prefix_shows_as_damage() {
        let read = |payload: Bytes| {
            let mut message = Stored::new(String::new(), 28, OffsetDateTime::UNIX_EPOCH);
            message.payload = payload;
            let chunk = RecordChunk::read(&message).unwrap();
            chunk.map(|it| (it.is_last, it.previous, it.data))
        };
        let sound = RecordChunk::write(true, 25, b"data");
        assert_eq!(read(sound.clone()), Some((true, 25, "data".into())));
        for bit in 0..8 * PREFIX_BYTES {
            let mut damaged = sound.to_vec();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(read(damaged.into()), None, "bit {bit}");
        }
    }
}
