//! Sends one of a backup's snapshots to the server.

use std::io::{self, BufWriter, Write};

use anyhow::Result;
use bytes::Bytes;
use indicatif::ProgressBar;
use tokio::sync::mpsc;

use super::plan::Target;
use super::reader::VerifiedBackup;
use super::{snapshot_consumers, snapshot_format};
use scoring_service::broker::snapshot::{self, Upload};

/// How far reading the file may get ahead of the server.
const CHUNKS_AHEAD: usize = 8;

/// Uploads the target's snapshot, lowering each consumer's `max_ack_pending` to at most `cap`.
pub async fn run(
    backup: &VerifiedBackup,
    target: &Target<'_>,
    cap: Option<u64>,
    progress: &ProgressBar,
) -> Result<()> {
    let (js, part) = (&target.js, &target.saved.snapshot);
    let is_archive = snapshot_format::is_archive(backup.read(part)?)?;
    let mut snapshot = progress.wrap_read(backup.read(part)?);

    let (sender, mut chunks) = mpsc::channel(CHUNKS_AHEAD);
    let most_bytes = snapshot::chunk_bytes(js);
    // Each chunk takes a round trip, so buffer small writes into full chunks.
    let mut to = BufWriter::with_capacity(most_bytes, ChunkSender { sender, most_bytes });
    let reading = tokio::task::spawn_blocking(move || {
        if is_archive {
            snapshot_format::copy_without_index(snapshot, cap, &mut to)?;
        } else if let Some(cap) = cap {
            snapshot_consumers::copy_list(snapshot, cap, &mut to)?;
        } else {
            io::copy(&mut snapshot, &mut to)?;
        }
        to.flush()
    });

    let upload = Upload::start(js, target.stream, &target.described).await?;
    while let Some(chunk) = chunks.recv().await {
        upload.send(chunk).await?;
    }
    // The channel also closes on a read error. Check for that first, or the server would accept a
    // truncated snapshot.
    reading.await??;
    upload.finish().await
}

/// Hands what one thread writes to the one that uploads.
struct ChunkSender {
    sender: mpsc::Sender<Bytes>,
    most_bytes: usize,
}

impl Write for ChunkSender {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let chunk = &bytes[..bytes.len().min(self.most_bytes)];
        // An empty chunk would end the upload.
        if !chunk.is_empty() {
            let sent = self.sender.blocking_send(Bytes::copy_from_slice(chunk));
            sent.map_err(|_| io::ErrorKind::BrokenPipe)?;
        }
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
