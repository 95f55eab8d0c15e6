//! Packs messages into the segments of a [`Volume`], and unpacks them.
//!
//! A segment is a list of [`Row`]s in MessagePack, compressed as one Zstandard frame with a
//! checksum.

use std::io::Write;

use bytes::Bytes;
use scoring_client::jetstream::Stored;
use scoring_client::{SEQUENCE_HEADER, STAMP_HEADER};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::archive::{Address, Holds, Volume};
use super::mark::{self, Mark};

/// What a volume holds before compression. That much is in memory while it is packed.
pub const VOLUME_BYTES: usize = 16 << 20;

/// What a look-up has to unpack, on average. Smaller segments would compress less well, and each
/// is a subject in the broker's memory.
const SEGMENT_BYTES: usize = 128 << 10;

/// What a row takes besides its subject and its body, roughly.
const ROW_OVERHEAD: usize = 32;

/// The most that a segment may unpack to. All of a volume's rows can fall into one segment, where
/// they take up to a quarter more than [`Row::size`] says. The row that fills a volume can be as
/// large as any message, which is 64 MiB at most.
const MAX_UNPACKED_BYTES: u64 = VOLUME_BYTES as u64 * 5 / 4 + (64 << 20);

/// The most rows that a volume can have. An empty row takes far more in memory than in a segment.
const MAX_ROWS: usize = VOLUME_BYTES / ROW_OVERHEAD;

/// What a MessagePack list of more than 65,535 items starts with. Its length follows.
const LONG_LIST: u8 = 0xdd;

/// One archived message. Of its headers, only those that name its guess are kept.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub subject: String,
    /// When it was stored, in nanoseconds since 1970.
    pub stamp: i64,
    pub guess: Option<Mark>,
    pub body: Bytes,
}

impl Row {
    pub fn size(&self) -> usize {
        ROW_OVERHEAD + self.subject.len() + self.body.len()
    }

    /// The message as a get would have returned it, with its address for a sequence.
    pub fn as_stored(&self, address: Address) -> Stored {
        let time = mark::time_of(self.stamp);
        let mut stored = Stored::new(self.subject.clone(), address.number(), time);
        let mut headers = String::new();
        if let Some(Mark { sequence, stamp }) = self.guess {
            headers += &format!("{SEQUENCE_HEADER}: {sequence}\r\n");
            headers.extend(stamp.map(|stamp| format!("{STAMP_HEADER}: {stamp}\r\n")));
        }
        stored.headers = headers.into();
        stored.payload = self.body.clone();
        stored
    }
}

/// A volume that is ready to be stored.
pub struct Packed {
    pub volume: Volume,
    pub segments: Vec<Bytes>,
}

/// Makes a volume of `rows`, one segment at a time. The same rows always make the same volume.
pub struct Packer {
    volume: Volume,
    /// The rows of the segments that are still to be packed, the next one last.
    unpacked: Vec<Vec<Row>>,
    segments: Vec<Bytes>,
}

impl Packer {
    /// `rows` are in the order of their stream.
    pub fn new(holds: Holds, rows: Vec<Row>) -> Self {
        let bytes: usize = rows.iter().map(Row::size).sum();
        let segments = bytes.div_ceil(SEGMENT_BYTES).max(1) as u16;
        let guesses = || rows.iter().filter_map(|row| Some(row.guess?.sequence));
        let stamps = || rows.iter().map(|row| row.stamp);
        let volume = Volume {
            holds,
            name: String::new(),
            segments,
            messages: rows.len() as u64,
            guesses: guesses().min().unwrap_or(0)..=guesses().max().unwrap_or(0),
            stamps: stamps().min().unwrap_or(0)..=stamps().max().unwrap_or(0),
        };
        let mut unpacked = vec![Vec::new(); segments.into()];
        for row in rows {
            unpacked[usize::from(holds.segment_of(&row.subject, segments))].push(row);
        }
        unpacked.reverse();
        Self {
            volume,
            unpacked,
            segments: Vec::new(),
        }
    }

    /// Returns false if there was no segment left to pack.
    pub fn pack_next(&mut self) -> bool {
        let Some(rows) = self.unpacked.pop() else {
            return false;
        };
        let segment = pack(&rows).expect("packing in memory cannot fail");
        // The subjects are removed on the strength of this, so the codecs are not taken on trust.
        assert!(unpack(&segment) == Some(rows), "a segment must unpack");
        self.segments.push(segment);
        true
    }

    pub fn finish(mut self) -> Packed {
        while self.pack_next() {}
        let mut hash = Sha256::new();
        for segment in &self.segments {
            hash.update(segment);
        }
        self.volume.name = hex::encode(&hash.finalize()[..16]);
        Packed {
            volume: self.volume,
            segments: self.segments,
        }
    }
}

fn pack(rows: &[Row]) -> anyhow::Result<Bytes> {
    let plain = rmp_serde::to_vec(rows)?;
    let mut encoder = zstd::Encoder::new(Vec::new(), zstd::DEFAULT_COMPRESSION_LEVEL)?;
    encoder.include_checksum(true)?;
    encoder.set_pledged_src_size(Some(plain.len() as u64))?;
    encoder.write_all(&plain)?;
    Ok(encoder.finish()?.into())
}

/// `None` if the segment is damaged, or holds more than any volume can.
pub fn unpack(segment: &[u8]) -> Option<Vec<Row>> {
    let stated = zstd::zstd_safe::get_frame_content_size(segment).ok()??;
    if stated > MAX_UNPACKED_BYTES {
        return None;
    }
    // This fails rather than unpack more than was stated.
    let plain = zstd::bulk::decompress(segment, stated as usize).ok()?;
    if let [LONG_LIST, rest @ ..] = &plain[..]
        && u32::from_be_bytes(*rest.first_chunk()?) as usize > MAX_ROWS
    {
        return None;
    }
    rmp_serde::from_slice(&plain).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(count: u64) -> Vec<Row> {
        let row = |number: u64| Row {
            subject: format!("scoring.results.G.g{number}"),
            stamp: 1000 + number as i64,
            guess: Some(Mark {
                sequence: 10 + number,
                stamp: number.is_multiple_of(2).then_some(7),
            }),
            body: format!("{number:500}").into(),
        };
        (0..count).map(row).collect()
    }

    #[test]
    fn every_row_is_in_the_segment_that_its_subject_leads_to() {
        let Packed { volume, segments } = Packer::new(Holds::Results, rows(1000)).finish();
        assert_eq!((volume.segments, volume.messages), (5, 1000));
        assert_eq!((volume.guesses, volume.stamps), (10..=1009, 1000..=1999));
        let unpacked: Vec<_> = segments.iter().map(|it| unpack(it).unwrap()).collect();
        for row in rows(1000) {
            let segment = Holds::Results.segment_of(&row.subject, volume.segments);
            assert!(unpacked[usize::from(segment)].contains(&row));
        }
    }

    #[test]
    fn a_name_goes_by_the_content() {
        let name = |count| {
            Packer::new(Holds::Results, rows(count))
                .finish()
                .volume
                .name
        };
        assert_eq!(name(3), name(3));
        assert_ne!(name(3), name(4));
    }

    #[test]
    fn no_flipped_bit_and_no_cut_changes_a_row_unnoticed() {
        let segment = pack(&rows(5)).unwrap();
        for bit in 0..segment.len() * 8 {
            let mut damaged = segment.to_vec();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(unpack(&damaged).is_none_or(|read| read == rows(5)));
            assert_eq!(unpack(&segment[..bit / 8]), None);
        }
    }

    fn row_of(body_bytes: usize) -> Row {
        Row {
            subject: "s.rejected.G.g.1-1".to_owned(),
            stamp: i64::MAX,
            guess: Some(Mark {
                sequence: u64::MAX,
                stamp: Some(i64::MAX),
            }),
            body: vec![b' '; body_bytes].into(),
        }
    }

    #[test]
    fn the_fullest_segment_that_a_volume_can_have_unpacks() {
        let small = row_of(0);
        let mut rows = vec![small.clone(); (VOLUME_BYTES - 1) / small.size()];
        rows.push(row_of(64 << 20));
        assert!(unpack(&pack(&rows).unwrap()) == Some(rows));
    }

    #[test]
    fn a_small_segment_cannot_unpack_to_more_than_that() {
        let large = [row_of(MAX_UNPACKED_BYTES as usize)];
        let segment = pack(&large).unwrap();
        assert!(segment.len() < 32 << 10);
        assert!(unpack(&segment).is_none());

        // Neither by keeping its size to itself, nor by hiding behind a frame that is small.
        let unstated = zstd::encode_all(&rmp_serde::to_vec(&large).unwrap()[..], 1).unwrap();
        assert!(unpack(&unstated).is_none());
        assert!(unpack(&[pack(&rows(1)).unwrap(), segment].concat()).is_none());

        let empty = Row {
            subject: String::new(),
            stamp: 0,
            guess: None,
            body: Bytes::new(),
        };
        assert!(unpack(&pack(&vec![empty; MAX_ROWS + 1]).unwrap()).is_none());
    }

    #[test]
    fn an_unpacked_message_names_its_guess_as_before() {
        let address = Address::from_number(u64::MAX).unwrap();
        for row in rows(2) {
            let stored = row.as_stored(address);
            assert_eq!(Mark::in_headers(|name| stored.header(name)), row.guess);
            assert_eq!(mark::stamp_of(&stored), row.stamp);
        }
    }
}
