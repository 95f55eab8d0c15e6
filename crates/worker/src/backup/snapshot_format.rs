//! Looks inside the server's snapshots, to work around two faults of the tar format: a failed
//! snapshot ends like a good one, and the index can list messages that the snapshot lacks.
//!
//! Every snapshot is compressed with S2. Inside is either a list of messages, as 2.15 writes, or a
//! tar archive of the stream's files, as 2.9 and 2.10 do.
//!
//! A small snapshot can unpack to any size. So it is unpacked a block at a time, and whatever is
//! kept in memory has a limit.

use std::cell::Cell;
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use tokio::sync::mpsc;
use tokio::task::{JoinHandle, spawn_blocking};

use super::snapshot_consumers::{self, MAX_CONSUMER_BYTES};

/// What a snapshot starts with if it is a list of messages, and not a tar archive of files.
const LIST_OF_MESSAGES: &[u8; 7] = b"NATSARC";

const ERROR_FILE: &str = "errors.txt";
const INDEX_FILE: &str = "msgs/index.db";

/// The most that is quoted of the server's reason for giving up.
const MAX_REASON_BYTES: u64 = 4 << 10;

/// The most that a file's headers may take in an archive. The server's take three blocks.
const MAX_HEADER_BYTES: u64 = 64 << 10;

/// How far a download may get ahead of its check.
const CHUNKS_AHEAD: usize = 8;

/// Checks a snapshot while it arrives, on another thread.
pub struct SnapshotCheck {
    chunks: mpsc::Sender<Bytes>,
    verdict: JoinHandle<Result<()>>,
}

impl SnapshotCheck {
    pub fn start() -> Self {
        let (chunks, later) = mpsc::channel(CHUNKS_AHEAD);
        let current = Bytes::new();
        let verdict = spawn_blocking(|| check(ChunkReader { current, later }));
        Self { chunks, verdict }
    }

    pub async fn add(&self, chunk: Bytes) {
        // Sending fails only if the check has ended already, and `finish` then reports its result.
        let _ = self.chunks.send(chunk).await;
    }

    pub async fn finish(self) -> Result<()> {
        drop(self.chunks);
        self.verdict.await?
    }
}

struct ChunkReader {
    current: Bytes,
    later: mpsc::Receiver<Bytes>,
}

impl Read for ChunkReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.is_empty()
            && let Some(next) = self.later.blocking_recv()
        {
            self.current = next;
        }
        let length = buffer.len().min(self.current.len());
        buffer[..length].copy_from_slice(&self.current.split_to(length));
        Ok(length)
    }
}

/// Checks that a snapshot is whole. An archive that the server failed to finish ends just like any
/// other, and the only sign is a file inside it.
fn check(snapshot: impl Read) -> Result<()> {
    let error = server_error(snapshot).context("the server sent a snapshot that is not whole")?;
    match error {
        Some(reason) => bail!("the server gave up: {reason}"),
        None => Ok(()),
    }
}

/// Reads all of the snapshot, which checks the checksums of its compression too.
fn server_error(snapshot: impl Read) -> io::Result<Option<String>> {
    let mut unpacked = minlz::s2::Reader::new(snapshot);
    let mut start = [0; LIST_OF_MESSAGES.len()];
    unpacked.read_exact(&mut start)?;
    if start == *LIST_OF_MESSAGES {
        io::copy(&mut unpacked, &mut io::sink())?;
        return Ok(None);
    }
    let mut reason = None;
    for_each_file(start.chain(unpacked), |path, _, contents| {
        if path == ERROR_FILE {
            reason = Some(io::read_to_string(contents.take(MAX_REASON_BYTES))?);
        }
        Ok(())
    })?;
    Ok(reason)
}

/// Visits the path, the size and the contents of each file in a tar archive.
fn for_each_file(
    archive: impl Read,
    mut visit: impl FnMut(&Path, u64, &mut dyn Read) -> io::Result<()>,
) -> io::Result<()> {
    // tar reads an extended header into memory whatever length it declares, so limit the reads.
    let allowance = Cell::new(MAX_HEADER_BYTES);
    let mut archive = tar::Archive::new(LimitedReader {
        source: archive,
        allowance: &allowance,
    });
    // tar's error messages may quote the snapshot, which holds secrets.
    let without_quotes = |error: io::Error| io::Error::from(error.kind());
    for entry in archive.entries()? {
        let mut entry = entry.map_err(without_quotes)?;
        let (path, size) = (entry.path()?.into_owned(), entry.size());
        allowance.set(size);
        visit(&path, size, &mut entry)?;
        io::copy(&mut entry, &mut io::sink())?;
        allowance.set(MAX_HEADER_BYTES);
    }
    Ok(())
}

/// Fails once more is read than its allowance.
struct LimitedReader<'a, R> {
    source: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for LimitedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.source.read(buffer)?;
        let left = self.allowance.get().checked_sub(length as u64);
        self.allowance.set(left.ok_or(io::ErrorKind::FileTooLarge)?);
        Ok(length)
    }
}

pub fn is_archive(snapshot: impl Read) -> io::Result<bool> {
    let mut start = [0; LIST_OF_MESSAGES.len()];
    minlz::s2::Reader::new(snapshot).read_exact(&mut start)?;
    Ok(start != *LIST_OF_MESSAGES)
}

/// Copies an archive without its index, so that the server builds one from the messages.
///
/// The index is saved last, and under load it lists messages that the archive lacks. A stream that
/// is restored with it ends in a gap, and nothing would tell where its messages really stop.
///
/// Its consumers get a `max_ack_pending` of no more than `cap`.
pub fn copy_without_index(snapshot: impl Read, cap: Option<u64>, to: impl Write) -> io::Result<()> {
    let mut copy = tar::Builder::new(minlz::s2::Writer::new(to));
    for_each_file(minlz::s2::Reader::new(snapshot), |path, size, contents| {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(tar::EntryType::Regular);
        let is_consumer = path.starts_with("obs") && path.ends_with("meta.inf");
        if let Some(cap) = cap.filter(|_| is_consumer && size <= MAX_CONSUMER_BYTES) {
            let consumer = snapshot_consumers::capped(contents, cap)?;
            header.set_size(consumer.len() as u64);
            copy.append_data(&mut header, path, &consumer[..])?;
        } else if path != INDEX_FILE {
            header.set_size(size);
            copy.append_data(&mut header, path, contents)?;
        }
        Ok(())
    })?;
    copy.into_inner()?.flush()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn snapshot(files: &[(&str, &str)]) -> Vec<u8> {
        let mut packed = Vec::new();
        let mut archive = tar::Builder::new(minlz::s2::Writer::new(&mut packed));
        for (name, contents) in files {
            let mut header = tar::Header::new_gnu();
            header.set_size(contents.len() as u64);
            let added = archive.append_data(&mut header, name, contents.as_bytes());
            added.unwrap();
        }
        archive.into_inner().unwrap().flush().unwrap();
        packed
    }

    #[test]
    fn a_snapshot_that_is_cut_off_or_holds_an_error_is_refused() {
        let whole = snapshot(&[("meta.inf", "{}"), ("msgs/1.blk", "errors.txt")]);
        assert!(check(&whole[..]).is_ok());
        assert!(check(&whole[..whole.len() - 1]).is_err());

        let failed = snapshot(&[("meta.inf", "{}"), ("errors.txt", "no such block")]);
        let error = check(&failed[..]).unwrap_err();
        assert_eq!(error.to_string(), "the server gave up: no such block");
    }

    #[test]
    fn no_name_and_no_reason_is_unpacked_into_memory_beyond_its_limit() {
        let long = "x".repeat(1 << 20);
        let error = check(&snapshot(&[("errors.txt", &long)])[..]).unwrap_err();
        assert!(error.to_string().len() < 5000);

        let named = snapshot(&[(&long, "")]);
        assert!(check(&named[..]).is_err());
        assert!(copy_without_index(&named[..], None, io::sink()).is_err());
        // Contents pass through at any size, and a name may be longer than one header takes.
        assert!(check(&snapshot(&[(&long[..300], &long), ("next", "")])[..]).is_ok());
    }

    #[test]
    fn a_consumer_that_is_too_large_to_hold_passes_through() {
        // It is not JSON, so any attempt to read it would fail.
        let large = "x".repeat(MAX_CONSUMER_BYTES as usize + 1);
        let snapshot = snapshot(&[("obs/payments/meta.inf", &large)]);
        let mut copy = Vec::new();
        copy_without_index(&snapshot[..], Some(10), &mut copy).unwrap();
        let mut files = Vec::new();
        let keep = |_: &Path, _, contents: &mut dyn Read| {
            files.push(io::read_to_string(contents)?);
            Ok(())
        };
        for_each_file(minlz::s2::Reader::new(&copy[..]), keep).unwrap();
        assert!(files == [large]);
    }
}
