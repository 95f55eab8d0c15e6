//! Opens a backup, and checks all of it. This needs no server.

use std::collections::{BTreeMap, VecDeque};
use std::env;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use indicatif::ProgressBar;
use scoring_client::{Namespace, Stream};

use super::manifest::{self, ArchivePart, Manifest};
use super::scan::{self, ScannedPart};
use super::writer::checksum_line;

const BUFFER_BYTES: usize = 128 << 10;

/// A backup that has been checked.
pub struct VerifiedBackup {
    pub manifest: Manifest,
    pub names: Namespace,
    file: File,
    /// The backup's offset in the file. Another process may have read the start of standard input.
    start: u64,
    parts: BTreeMap<String, ScannedPart>,
}

#[derive(Debug, thiserror::Error)]
pub enum Unusable {
    #[error("cannot read it: {0}")]
    Unreadable(#[from] io::Error),
    #[error("it is damaged or is not a backup, as {0}; use another copy")]
    Damaged(String),
    #[error("it has backup format {0}; use the release that wrote it, or a later one")]
    LaterFormat(u64),
}

fn damaged(sign: impl Into<String>) -> Unusable {
    Unusable::Damaged(sign.into())
}

/// Checks a backup in one reading, and keeps only its manifest.
pub fn verify(source: File, progress: &ProgressBar) -> Result<Manifest, Unusable> {
    progress.set_length(source.metadata()?.len());
    check(source, progress).map(|(manifest, ..)| manifest)
}

impl VerifiedBackup {
    /// Checks a backup and keeps it open. A pipe can be read only once, so its contents are copied
    /// to a temporary file.
    pub fn open(mut source: File, progress: &ProgressBar) -> Result<Self, Unusable> {
        let found = source.metadata()?;
        progress.set_length(found.len());
        let (start, (manifest, names, parts), file) = if found.is_file() {
            (source.stream_position()?, check(&source, progress)?, source)
        } else {
            // The file has no name, so the secrets in it are gone once this process ends, even by a
            // crash.
            let copy = tempfile::tempfile().map_err(cannot_keep)?;
            let copying = TeeReader {
                source,
                copy: &copy,
            };
            (0, check(copying, progress)?, copy)
        };
        Ok(Self {
            manifest,
            names,
            file,
            start,
            parts,
        })
    }

    /// The contents of one of the manifest's parts.
    pub fn read(&self, part: &ArchivePart) -> io::Result<BufReader<PartReader>> {
        let pieces = self.parts[&part.name].pieces.iter();
        let in_file = |piece: &Range<u64>| self.start + piece.start..self.start + piece.end;
        let reader = PartReader {
            file: self.file.try_clone()?,
            unread: pieces.map(in_file).collect(),
        };
        Ok(BufReader::with_capacity(BUFFER_BYTES, reader))
    }
}

/// Reads a part's pieces one after another.
pub struct PartReader {
    file: File,
    unread: VecDeque<Range<u64>>,
}

impl Read for PartReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.pop_front_if(|piece| piece.is_empty()).is_some() {}
        let Some(piece) = self.unread.front_mut() else {
            return Ok(0);
        };
        let length = (piece.end - piece.start).min(buffer.len() as u64);
        self.file
            .read_exact_at(&mut buffer[..length as usize], piece.start)?;
        piece.start += length;
        Ok(length as usize)
    }
}

/// Writes all that is read from `source` to `copy`.
struct TeeReader<'a> {
    source: File,
    copy: &'a File,
}

impl Read for TeeReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.source.read(buffer)?;
        let copied = self.copy.write_all(&buffer[..length]);
        copied.map(|()| length).map_err(cannot_keep)
    }
}

fn cannot_keep(error: io::Error) -> io::Error {
    io::Error::other(format!(
        "it has to be kept until it is checked, and {} does not take it: {error}; set TMPDIR to \
         a folder with room for it, or restore from a file",
        env::temp_dir().display()
    ))
}

fn check(
    source: impl Read,
    progress: &ProgressBar,
) -> Result<(Manifest, Namespace, BTreeMap<String, ScannedPart>), Unusable> {
    progress.set_message("checking the backup");
    let buffered = BufReader::with_capacity(BUFFER_BYTES, progress.wrap_read(source));
    let parts = scan::parts(buffered).map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => damaged("it ends too soon"),
        io::ErrorKind::InvalidData => damaged("it is not one whole tar archive"),
        _ => Unusable::Unreadable(error),
    })?;
    let find = |name: &str| {
        let found = parts.get(name);
        found.ok_or_else(|| damaged(format!("it lacks {name}")))
    };
    let json = &find(manifest::NAME)?.contents;
    if find(manifest::CHECKSUM_NAME)?.contents != checksum_line(json).as_bytes() {
        return Err(damaged("its manifest fails its checksum"));
    }
    let manifest = read_manifest(json)?;
    let names = manifest.namespace.parse();
    let names: Namespace = names.map_err(|_| damaged("its namespace is not valid"))?;
    for &stream in Stream::ALL {
        let comes_with_migration =
            manifest.needs_migration() && matches!(stream, Stream::Journal | Stream::Books);
        if !comes_with_migration && manifest.stream(&names, stream).is_none() {
            return Err(damaged(format!("it lacks {}", names.stream(stream))));
        }
    }
    for part in manifest.parts().chain(&manifest.abandoned) {
        if !find(&part.name)?.matches(part) {
            return Err(damaged(format!("{} fails its checksum", part.name)));
        }
    }
    Ok((manifest, names, parts))
}

fn read_manifest(json: &[u8]) -> Result<Manifest, Unusable> {
    let loose: serde_json::Value = serde_json::from_slice(json).unwrap_or_default();
    if let Some(format) = loose["format"].as_u64()
        && format > manifest::FORMAT.into()
    {
        return Err(Unusable::LaterFormat(format));
    }
    serde_json::from_value(loose).map_err(|_| damaged("its manifest cannot be read"))
}

#[cfg(test)]
mod tests {
    use anyhow::{Result, bail};
    use serde_json::json;

    use super::*;
    use crate::backup::writer::{ArchiveWriter, PartWriter, TAR_BLOCK};

    #[tokio::test]
    async fn a_failed_attempt_is_checked_and_only_the_next_is_read_back() {
        let mut file = tempfile::tempfile().unwrap();
        let mut writer = ArchiveWriter::new(file.try_clone().unwrap());
        let contents: Vec<u8> = (0..1_000_007).map(|at| (at % 251) as u8).collect();
        let fail = async |part: &mut PartWriter<'_>| -> Result<()> {
            part.write(b"the start of a snapshot").await?;
            bail!("the server gave up")
        };
        assert!(writer.add("part", fail).await.is_err());
        let fill = async |part: &mut PartWriter<'_>| {
            for chunk in contents.chunks(100_000) {
                part.write(chunk).await?;
            }
            Ok(())
        };
        let (part, ()) = writer.add("2-part", fill).await.unwrap();

        let state = json!({"messages": 0, "bytes": 0, "first_seq": 0, "last_seq": 0});
        let saved = |&stream| {
            let config = json!({"name": Namespace::default().stream(stream)});
            json!({"config": config, "state": state, "snapshot": part})
        };
        let manifest = json!({
            "format": manifest::FORMAT, "namespace": "scoring", "taken_at": "2026-01-01T00:00:00Z", "server": "",
            "streams": Vec::from_iter(Stream::ALL.iter().map(saved)),
            "abandoned": writer.take_abandoned(),
        });
        let manifest = serde_json::from_value(manifest).unwrap();
        writer.finish(&manifest).await.unwrap();

        let open = |file: &mut File| {
            file.rewind().unwrap();
            VerifiedBackup::open(file.try_clone().unwrap(), &ProgressBar::hidden())
        };
        let mut read = Vec::new();
        let mut reader = open(&mut file).unwrap().read(&part).unwrap();
        reader.read_to_end(&mut read).unwrap();
        assert!(read == contents);

        file.write_all_at(b"T", TAR_BLOCK as u64).unwrap();
        let refusal = open(&mut file).err().unwrap().to_string();
        assert!(refusal.contains("as part fails its checksum"), "{refusal}");
    }
}
