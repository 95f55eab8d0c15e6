//! Reads a backup's tar archive once, from its first byte to its last, and notes what is in it.
//!
//! The `tar` crate's own reader skips padding and stops at the first empty block. Damage there is
//! harmless in itself but shows that the copy is bad, so this module reads every block itself.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Read};
use std::ops::Range;

use sha2::{Digest, Sha256};

use super::manifest::{self, ArchivePart};
use super::writer::{TAR_BLOCK, piece_name};

const MAX_MANIFEST_BYTES: u64 = 16 << 20;

/// One part, as it was found.
#[derive(Default)]
pub struct ScannedPart {
    /// Where its pieces are, counted from the archive's start.
    pub pieces: Vec<Range<u64>>,
    /// Kept only for the manifest and its checksum.
    pub contents: Vec<u8>,
    hash: Sha256,
}

impl ScannedPart {
    pub fn matches(&self, part: &ArchivePart) -> bool {
        let bytes: u64 = self.pieces.iter().map(|it| it.end - it.start).sum();
        bytes == part.bytes && hex::encode(self.hash.clone().finalize()) == part.sha256
    }
}

/// The parts, by name. If the archive is not whole, the error is `InvalidData` or `UnexpectedEof`.
pub fn parts(mut archive: impl BufRead) -> io::Result<BTreeMap<String, ScannedPart>> {
    let mut parts = BTreeMap::<String, ScannedPart>::new();
    let mut current = String::new();
    let mut offset = 0;
    while let Some((name, size)) = read_header(&mut archive)? {
        let next_piece = |part: &ScannedPart| piece_name(&current, part.pieces.len() as u64);
        if parts.get(&current).map(next_piece).as_ref() != Some(&name) {
            current = name;
        }
        let part = parts.entry(current.clone()).or_default();
        let mut piece = archive.by_ref().take(size);
        if [manifest::NAME, manifest::CHECKSUM_NAME].contains(&current.as_str()) {
            let room = MAX_MANIFEST_BYTES - part.contents.len() as u64;
            piece.by_ref().take(room).read_to_end(&mut part.contents)?;
        }
        io::copy(&mut piece, &mut part.hash)?;
        if piece.limit() > 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let start = offset + TAR_BLOCK as u64;
        let end = start + size;
        part.pieces.push(start..end);
        offset = end.next_multiple_of(TAR_BLOCK as u64);
        read_zeros(&mut archive, (offset - end) as usize)?;
    }
    // A second empty block ends the archive, and only padding may follow.
    read_zeros(&mut archive, TAR_BLOCK)?;
    while !archive.fill_buf()?.is_empty() {
        read_zeros(&mut archive, 1)?;
    }
    Ok(parts)
}

/// The next entry's name and size, or `None` for an empty block.
fn read_header(archive: &mut impl Read) -> io::Result<Option<(String, u64)>> {
    let mut block = [0; TAR_BLOCK];
    archive.read_exact(&mut block)?;
    if block == [0; TAR_BLOCK] {
        return Ok(None);
    }
    let header = tar::Header::from_byte_slice(&block);
    let mut expected = header.clone();
    expected.set_cksum();
    // tar's own errors may quote the file, which by mistake may be one that holds a secret.
    match (header.cksum(), header.entry_size()) {
        (Ok(sum), Ok(size)) if sum == expected.cksum()? => {
            let name = String::from_utf8_lossy(&header.path_bytes()).into_owned();
            Ok(Some((name, size)))
        }
        _ => Err(io::ErrorKind::InvalidData.into()),
    }
}

fn read_zeros(archive: &mut impl Read, count: usize) -> io::Result<()> {
    let padding = &mut [0; TAR_BLOCK][..count];
    archive.read_exact(padding)?;
    if padding.iter().any(|&byte| byte != 0) {
        return Err(io::ErrorKind::InvalidData.into());
    }
    Ok(())
}
