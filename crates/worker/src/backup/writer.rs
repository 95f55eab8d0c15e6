//! Writes a backup from its first byte to its last, so that it can go into a pipe or onto a bucket.
//!
//! A tar entry starts with its size, and a snapshot's size is known only at its end. So a part is
//! written as a run of small entries, its pieces.

use std::fs::File;
use std::io;

use anyhow::Result;
use sha2::{Digest, Sha256};
use tokio::io::AsyncWriteExt;

use super::manifest::{self, ArchivePart, Manifest};

/// A backup holds every game's secret.
pub const OWNER_ONLY: u32 = 0o600;

/// The size of a tar entry's header, and what its contents are padded to a multiple of.
pub const TAR_BLOCK: usize = 512;

/// No chunk is acknowledged while a piece is written, and the server abandons a snapshot after a
/// few seconds without an ack. So a piece must be small enough for a slow pipe to take in that
/// time.
const PIECE_BYTES: usize = 256 << 10;

/// The destination has failed, so asking the server again would not help.
#[derive(Debug, thiserror::Error)]
#[error("cannot write the backup: {0}")]
pub struct CannotWrite(io::Error);

pub struct ArchiveWriter {
    to: tokio::fs::File,
    abandoned: Vec<ArchivePart>,
}

/// Passes bytes on to one part, and keeps their checksum.
pub struct PartWriter<'a> {
    archive: &'a mut ArchiveWriter,
    name: &'a str,
    piece: Vec<u8>,
    pieces_written: u64,
    bytes: u64,
    hash: Sha256,
}

impl ArchiveWriter {
    pub fn new(to: File) -> Self {
        Self {
            to: to.into(),
            abandoned: Vec::new(),
        }
    }

    /// Adds a part with whatever `fill` writes. If that fails, the part is abandoned: what was
    /// written cannot be taken back, so another attempt needs another name.
    pub async fn add<T>(
        &mut self,
        name: &str,
        fill: impl AsyncFnOnce(&mut PartWriter<'_>) -> Result<T>,
    ) -> Result<(ArchivePart, T)> {
        let mut writer = PartWriter {
            archive: self,
            name,
            piece: Vec::new(),
            pieces_written: 0,
            bytes: 0,
            hash: Sha256::new(),
        };
        match fill(&mut writer).await {
            Ok(filled) => Ok((writer.finish().await?, filled)),
            Err(error) if error.is::<CannotWrite>() => Err(error),
            Err(error) => {
                let part = writer.finish().await?;
                self.abandoned.push(part);
                Err(error)
            }
        }
    }

    pub fn take_abandoned(&mut self) -> Vec<ArchivePart> {
        std::mem::take(&mut self.abandoned)
    }

    /// Adds the manifest and ends the archive. Readers refuse an archive that has no manifest.
    pub async fn finish(mut self, manifest: &Manifest) -> Result<()> {
        let json = serde_json::to_vec_pretty(manifest)?;
        self.add_entry(manifest::NAME, &json).await?;
        let checksum = checksum_line(&json);
        self.add_entry(manifest::CHECKSUM_NAME, checksum.as_bytes())
            .await?;
        // Two empty blocks end an archive.
        self.write(&[0; 2 * TAR_BLOCK]).await
    }

    async fn add_entry(&mut self, name: &str, contents: &[u8]) -> Result<()> {
        let mut header = tar::Header::new_gnu();
        header.set_path(name)?;
        header.set_entry_type(tar::EntryType::Regular);
        header.set_mode(OWNER_ONLY);
        header.set_size(contents.len() as u64);
        header.set_cksum();
        let mut entry = [header.as_bytes(), contents].concat();
        entry.resize(entry.len().next_multiple_of(TAR_BLOCK), 0);
        self.write(&entry).await
    }

    async fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.to.write_all(bytes).await.map_err(CannotWrite)?;
        // Tokio writes in the background, and only a flush reports whether the write failed.
        Ok(self.to.flush().await.map_err(CannotWrite)?)
    }
}

impl PartWriter<'_> {
    pub async fn write(&mut self, bytes: &[u8]) -> Result<()> {
        if self.piece.len() >= PIECE_BYTES {
            self.write_piece().await?;
        }
        self.piece.extend_from_slice(bytes);
        self.hash.update(bytes);
        self.bytes += bytes.len() as u64;
        Ok(())
    }

    async fn write_piece(&mut self) -> Result<()> {
        let name = piece_name(self.name, self.pieces_written);
        self.archive.add_entry(&name, &self.piece).await?;
        self.pieces_written += 1;
        self.piece.clear();
        Ok(())
    }

    async fn finish(mut self) -> Result<ArchivePart> {
        self.write_piece().await?;
        Ok(ArchivePart {
            name: self.name.to_owned(),
            bytes: self.bytes,
            sha256: hex::encode(self.hash.finalize()),
        })
    }
}

/// The first piece has its part's name. The others add a number, so that they sort in their order.
pub fn piece_name(part: &str, index: u64) -> String {
    match index {
        0 => part.to_owned(),
        _ => format!("{part}.{index:08}"),
    }
}

/// The manifest's checksum, as `sha256sum` writes it.
pub fn checksum_line(manifest: &[u8]) -> String {
    let checksum = hex::encode(Sha256::digest(manifest));
    format!("{checksum}  {}\n", manifest::NAME)
}
