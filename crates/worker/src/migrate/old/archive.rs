//! Where release 0.1.1 moved a settled game's results, rejections and corrections.
//!
//! An archive is a list of volumes, and a volume a number of segments. A segment is a list of rows
//! in MessagePack, in one Zstandard frame with a checksum. It is stored in parts, in the boards
//! stream.

use bytes::Bytes;
use scoring_client::{GameId, Stream};
use scoring_service::broker::checked_read;
use scoring_service::broker::fault::BrokerFault;
use scoring_service::broker::link::JetStream;
use scoring_service::broker::mark::MessageRef;
use serde::Deserialize;

use super::OldStream;
use super::output::OldOutput;

/// Every part of a segment but the last has this size.
const PART_BYTES: usize = 32 << 10;

/// The most that a segment can unpack to: a whole volume, and one message of the largest size.
const MAX_UNPACKED_BYTES: u64 = 84 << 20;

#[derive(Default, Deserialize)]
pub struct Archive {
    pub volumes: Vec<Volume>,
    /// If the game was forgotten, the guess stream's position at the time. It then has no volumes.
    pub forgotten_through: Option<u64>,
}

#[derive(Deserialize)]
pub struct Volume {
    name: String,
    segments: u16,
}

#[derive(Deserialize)]
struct ArchivedMessage {
    subject: String,
    stamp: i64,
    guess: Option<MessageRef>,
    body: Bytes,
}

impl Archive {
    /// Visits its messages in no order. Returns false if a segment is missing or damaged.
    pub async fn read(
        &self,
        js: &JetStream,
        game: &GameId,
        mut visit: impl FnMut(OldOutput),
    ) -> Result<bool, BrokerFault> {
        let mut is_whole = true;
        for Volume { name, segments } in &self.volumes {
            let boards = OldStream::Boards.on(js);
            let root = boards.names().root(Stream::Other);
            for number in 0..*segments {
                let subject = format!("{root}.{game}.archive.{name}.{number}");
                let rows = unpack(&fetch(&boards, &subject).await?);
                is_whole &= rows.is_some();
                for row in rows.into_iter().flatten() {
                    visit(OldOutput::new(row.subject, row.stamp, row.guess, row.body));
                }
            }
        }
        Ok(is_whole)
    }
}

/// Joins a segment's parts, up to the first that is short or missing.
async fn fetch(boards: &JetStream, segment: &str) -> Result<Vec<u8>, BrokerFault> {
    let mut packed = Vec::new();
    for part in 0.. {
        let subject = format!("{segment}.{part}");
        let stored = checked_read::last(boards, Stream::Other, &subject).await?;
        let part = stored.map(|stored| stored.payload).unwrap_or_default();
        packed.extend_from_slice(&part);
        if part.len() < PART_BYTES {
            break;
        }
    }
    Ok(packed)
}

fn unpack(segment: &[u8]) -> Option<Vec<ArchivedMessage>> {
    let stated = zstd::zstd_safe::get_frame_content_size(segment).ok()??;
    if stated > MAX_UNPACKED_BYTES {
        return None;
    }
    // This fails rather than unpack more than was stated.
    let plain = zstd::bulk::decompress(segment, stated as usize).ok()?;
    rmp_serde::from_slice(&plain).ok()
}
