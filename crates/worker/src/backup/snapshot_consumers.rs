//! Lowers the `max_ack_pending` of the consumers in a snapshot.
//!
//! A server refuses a whole snapshot if one of its consumers asks for more than the account allows.
//! The setting only paces deliveries, so a lower one loses nothing.

use std::io::{self, BufReader, Read, Write};

use serde_json::Value;

/// The magic bytes of the only known version of the list-of-messages format.
const LIST: &[u8; 8] = b"NATSARC1";

/// A larger consumer is copied unchanged, to bound memory. In a list, a consumer includes its
/// unacknowledged messages, which for the workers' consumer take a few MiB at most.
pub const MAX_CONSUMER_BYTES: u64 = 16 << 20;

/// An entry's name is a subject or a consumer's name. The server accepts none nearly this long.
const MAX_NAME_BYTES: u64 = 1 << 20;

/// A consumer's file, with a `max_ack_pending` of no more than `cap`.
pub fn capped(mut contents: impl Read, cap: u64) -> io::Result<Vec<u8>> {
    let mut file = Vec::new();
    contents.read_to_end(&mut file)?;
    let mut consumer: Value = serde_json::from_slice(&file)?;
    // A list has the settings under `config`, and an archive has them at the top.
    let config = match consumer.get_mut("config") {
        Some(config) => config,
        None => &mut consumer,
    };
    match config.get_mut("max_ack_pending") {
        Some(most) if most.as_u64().is_none_or(|most| most > cap) => *most = cap.into(),
        _ => return Ok(file),
    }
    Ok(serde_json::to_vec(&consumer)?)
}

/// Copies a snapshot in the list-of-messages format, capping its consumers. The stream's state and
/// its consumers are the first entries.
pub fn copy_list(snapshot: impl Read, cap: u64, to: impl Write) -> io::Result<()> {
    let mut from = BufReader::new(minlz::s2::Reader::new(snapshot));
    let mut to = minlz::s2::Writer::new(to);
    let start = read_bytes(&mut from, LIST.len() as u64)?;
    to.write_all(&start)?;
    let mut may_be_consumer = start == LIST;
    while may_be_consumer {
        let mut head = EntryHeader::read(&mut from)?;
        // A message has a sequence, and the entry that ends the list has no name.
        may_be_consumer = head.sequence == 0 && !head.name.is_empty();
        let is_consumer = may_be_consumer && head.name.starts_with(b"consumers/");
        let mut contents = (&mut from).take(head.header_bytes.saturating_add(head.body_bytes));
        if is_consumer && head.header_bytes == 0 && head.body_bytes <= MAX_CONSUMER_BYTES {
            let body = capped(contents, cap)?;
            head.body_bytes = body.len() as u64;
            head.write(&mut to)?;
            to.write_all(&body)?;
        } else {
            head.write(&mut to)?;
            io::copy(&mut contents, &mut to)?;
        }
    }
    io::copy(&mut from, &mut to)?;
    to.flush()
}

/// The start of an entry. Its headers and its body follow.
struct EntryHeader {
    stamp: u64,
    sequence: u64,
    name: Vec<u8>,
    header_bytes: u64,
    body_bytes: u64,
}

impl EntryHeader {
    fn read(from: &mut impl Read) -> io::Result<Self> {
        let mut numbers = [0; 5];
        for number in &mut numbers {
            *number = read_varint(from)?;
        }
        let [name_bytes, stamp, sequence, header_bytes, body_bytes] = numbers;
        if name_bytes > MAX_NAME_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        Ok(Self {
            stamp,
            sequence,
            name: read_bytes(from, name_bytes)?,
            header_bytes,
            body_bytes,
        })
    }

    fn write(&self, to: &mut impl Write) -> io::Result<()> {
        let name_bytes = self.name.len() as u64;
        for number in [
            name_bytes,
            self.stamp,
            self.sequence,
            self.header_bytes,
            self.body_bytes,
        ] {
            write_varint(to, number)?;
        }
        to.write_all(&self.name)
    }
}

fn read_bytes(from: &mut impl Read, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if from.take(length).read_to_end(&mut bytes)? as u64 != length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(bytes)
}

/// Go's varint: seven bits a byte, lowest first, with the top bit set on all but the last.
fn read_varint(from: &mut impl Read) -> io::Result<u64> {
    let mut number = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = read_bytes(from, 1)?[0];
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(number);
        }
    }
    Err(io::ErrorKind::InvalidData.into())
}

fn write_varint(to: &mut impl Write, mut number: u64) -> io::Result<()> {
    while number >= 0x80 {
        to.write_all(&[number as u8 | 0x80])?;
        number >>= 7;
    }
    to.write_all(&[number as u8])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An unpacked list with one entry, and the one that ends it.
    fn list(name: &[u8], body: &[u8]) -> Vec<u8> {
        let mut list = LIST.to_vec();
        for number in [name.len(), 0, 0, 0, body.len()] {
            write_varint(&mut list, number as u64).unwrap();
        }
        [&list, name, body, &[0; 5]].concat()
    }

    fn copied(list: &[u8]) -> io::Result<Vec<u8>> {
        let (mut packed, mut copy, mut unpacked) = (Vec::new(), Vec::new(), Vec::new());
        minlz::s2::Writer::new(&mut packed).write_all(list)?;
        copy_list(&packed[..], 10, &mut copy)?;
        minlz::s2::Reader::new(&copy[..]).read_to_end(&mut unpacked)?;
        Ok(unpacked)
    }

    #[test]
    fn a_consumer_is_capped_and_nothing_is_held_in_memory_beyond_its_limit() {
        let consumer = |body: &[u8]| list(b"consumers/payments", body);
        assert_eq!(
            copied(&consumer(br#"{"config":{"max_ack_pending":1000}}"#)).unwrap(),
            consumer(br#"{"config":{"max_ack_pending":10}}"#)
        );
        // It is not JSON, so any attempt to read it would fail.
        let large = vec![b'x'; MAX_CONSUMER_BYTES as usize + 1];
        assert!(copied(&consumer(&large)).unwrap() == consumer(&large));
        assert!(copied(&list(&large[..2 << 20], b"")).is_err());
    }
}
