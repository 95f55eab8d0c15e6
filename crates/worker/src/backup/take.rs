//! Takes a backup, while play goes on.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indicatif::{HumanBytes, ProgressBar};
use scoring_client::Stream;
use scoring_service::broker::fault::BrokerFault;
use scoring_service::broker::inspect;
use scoring_service::broker::link::JetStream;
use scoring_service::broker::snapshot::{Download, SnapshotInfo};
use scoring_service::setup::init::EXTERNAL_CONSUMERS;
use scoring_service::setup::installed::Installed;
use scoring_service::setup::safety::Unsafe;
use scoring_service::setup::{layout, provision};
use scoring_service::{books, chores};
use tracing::warn;

use super::manifest::{self, ArchivePart, ConsumerPosition, Manifest, SavedStream};
use super::writer::{ArchiveWriter, CannotWrite, PartWriter};
use super::{snapshot_format, tail};

/// A stream is copied before the streams that it refers to, so that their copies cover every
/// reference. A checkpoint refers to a batch and to the ends of the outputs, an acknowledged batch
/// implies its outputs, and everything refers to the log.
const SNAPSHOT_ORDER: [Stream; 6] = [
    Stream::Books,
    Stream::Journal,
    Stream::Results,
    Stream::Rejected,
    Stream::Settlements,
    Stream::Guesses,
];

/// A snapshot fails if a block expires or a temporary consumer goes at the wrong moment.
const ATTEMPTS: u32 = 5;
const PAUSE: Duration = Duration::from_secs(1);

pub async fn run(
    js: &JetStream,
    mut file: ArchiveWriter,
    progress: &ProgressBar,
) -> Result<Manifest> {
    let taken_at = js.nats().now().into();
    let installed = whole_namespace(js).await?;
    let read_start = async || Ok(books::start(js).await?.at);
    let checkpoint = provision::patiently(read_start).await?;

    let streams = tokio::select! {
        streams = save_streams(js, &installed, &mut file, progress) => streams?,
        never = chores::pause::keep_up(js) => match never {},
    };
    // The chores remove this checkpoint before they trim or erase anything newer. So if it is still
    // there, the backup has all that it needs.
    let is_kept = async || {
        let found = js.get(Stream::Books, checkpoint.sequence).await;
        Ok(found.map_err(BrokerFault::from)?.is_some())
    };
    ensure!(
        checkpoint.sequence == 0 || provision::patiently(is_kept).await?,
        "the workers have removed what this backup needs, as it could not pause them; take it again"
    );
    if !whole_namespace(js).await?.is_same_as(&installed) {
        return Err(BrokerFault::Recreated).context("the namespace changed; take the backup again");
    }

    let manifest = Manifest {
        format: manifest::FORMAT,
        namespace: js.names().to_string(),
        taken_at,
        server: installed
            .stream(Stream::Guesses)
            .host_version(&js.nats().server_version()),
        streams,
        abandoned: file.take_abandoned(),
    };
    file.finish(&manifest).await?;
    Ok(manifest)
}

async fn save_streams(
    js: &JetStream,
    installed: &Installed,
    file: &mut ArchiveWriter,
    progress: &ProgressBar,
) -> Result<Vec<SavedStream>> {
    let cannot_save = |stream| format!("cannot back up {}", js.names().stream(stream));
    let sizes = installed.streams.iter().map(|info| info.state.bytes);
    progress.set_length(sizes.sum());

    let mut streams = Vec::new();
    for stream in SNAPSHOT_ORDER {
        let before = progress.position();
        let saved = save_snapshot(js, stream, file, progress).await;
        streams.push(saved.with_context(|| cannot_save(stream))?);
        progress.set_position(before + installed.stream(stream).state.bytes);
    }
    let index_of = |stream| {
        let index = SNAPSHOT_ORDER.iter().position(|&each| each == stream);
        index.expect("every stream has a snapshot")
    };

    // Read the consumers before the tail, so that the tail has every settlement that they show as
    // paid.
    for (stream, name) in EXTERNAL_CONSUMERS {
        streams[index_of(stream)].consumer = consumer_position(js, stream, name).await?;
    }
    let settlements = &mut streams[index_of(Stream::Settlements)];
    if let Some(webhook) = consumer_position(js, Stream::Settlements, layout::WEBHOOK).await? {
        settlements.consumer = Some(webhook);
    }
    let tail = save_tail(js, settlements.described.state.last_seq, file).await;
    settlements.tail = Some(tail.with_context(|| cannot_save(Stream::Settlements))?);
    Ok(streams)
}

/// Reads the streams' info, and refuses an unfinished restore. Retries only during an election or
/// while a replica is behind.
async fn whole_namespace(js: &JetStream) -> Result<Installed> {
    let read = async || match inspect::currently_installed(js).await {
        Ok(installed) => Ok(installed),
        Err(passing @ (BrokerFault::Behind { .. } | BrokerFault::NoLeader { .. })) => {
            Err(passing.into())
        }
        Err(fault) => {
            let hint = format!(
                "cannot read namespace {}; has a worker run in it, of this release?",
                js.names()
            );
            Err(anyhow::Error::new(fault).context(hint).into())
        }
    };
    let installed = provision::patiently(read).await?;
    if layout::is_being_restored(js.names(), &installed.stream(Stream::Guesses).config) {
        return Err(Unsafe::UnfinishedRestore.into());
    }
    Ok(installed)
}

async fn save_snapshot(
    js: &JetStream,
    stream: Stream,
    file: &mut ArchiveWriter,
    progress: &ProgressBar,
) -> Result<SavedStream> {
    let fill = async |part: &mut PartWriter<'_>| {
        let described = download(js, stream, part, progress).await?;
        let (before, after) = (described.state, inspect::stream(js, stream).await?.state);
        let added = after.last_seq.saturating_sub(before.last_seq);
        let removed = (before.messages + added).saturating_sub(after.messages);
        Ok((described, removed))
    };
    let name = format!("{}.snapshot", js.names().stream(stream));
    let (snapshot, (described, removed_meanwhile)) = add_with_retries(file, &name, fill).await?;
    Ok(SavedStream {
        described,
        snapshot,
        tail: None,
        consumer: None,
        removed_meanwhile,
    })
}

async fn download(
    js: &JetStream,
    stream: Stream,
    part: &mut PartWriter<'_>,
    progress: &ProgressBar,
) -> Result<SnapshotInfo> {
    // The books have only the temporary consumers through which workers read them.
    let with_consumers = stream != Stream::Books;
    let mut download = Download::start(js, stream, with_consumers).await?;
    let check = snapshot_format::SnapshotCheck::start();
    let mut received = 0;
    while let Some(chunk) = download.next().await? {
        part.write(&chunk).await?;
        received += chunk.len() as u64;
        // Chunks are compressed, so the bar lags until the stream is done.
        progress.inc(chunk.len() as u64);
        let name = js.names().stream(stream);
        progress.set_message(format!("{name} {}", HumanBytes(received)));
        check.add(chunk).await;
    }
    check.finish().await?;
    Ok(download.described)
}

async fn save_tail(js: &JetStream, after: u64, file: &mut ArchiveWriter) -> Result<ArchivePart> {
    let stream = Stream::Settlements;
    let fill = async |part: &mut PartWriter<'_>| tail::copy(js, stream, after, part).await;
    let name = format!("{}.tail.jsonl", js.names().stream(stream));
    let (part, ()) = add_with_retries(file, &name, fill).await?;
    Ok(part)
}

async fn add_with_retries<T>(
    file: &mut ArchiveWriter,
    name: &str,
    fill: impl AsyncFn(&mut PartWriter<'_>) -> Result<T>,
) -> Result<(ArchivePart, T)> {
    let mut added = file.add(name, &fill).await;
    for attempt in 2..=ATTEMPTS {
        match &added {
            Err(error) if !error.is::<CannotWrite>() => warn!("{name}: {error:#}; trying again"),
            _ => break,
        }
        tokio::time::sleep(PAUSE).await;
        added = file.add(&format!("{attempt}-{name}"), &fill).await;
    }
    added
}

async fn consumer_position(
    js: &JetStream,
    stream: Stream,
    name: &str,
) -> Result<Option<ConsumerPosition>> {
    let read = async || Ok(inspect::consumer_if_any(js, stream, name).await?);
    let info = provision::patiently(read).await?;
    // An ephemeral consumer may be missing from the snapshot, and has no position worth saving.
    let durable = info.filter(|info| !info.config.durable_name.is_empty());
    Ok(durable.map(|info| ConsumerPosition {
        name: name.to_owned(),
        done_through: info.done_through(),
    }))
}
