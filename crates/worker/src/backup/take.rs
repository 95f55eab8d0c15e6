//! Takes a backup, while play goes on.

use std::time::Duration;

use anyhow::{Context, Result};
use async_nats::jetstream::ErrorCode;
use indicatif::{HumanBytes, ProgressBar};
use scoring_client::Stream;
use tracing::warn;

use super::manifest::{self, ConsumerPosition, Manifest, Part, SavedStream};
use super::writer::{CannotWrite, PartWriter, Writer};
use super::{snapshot_format, tail};
use scoring_service::broker::fault::{Fault, absent_on};
use scoring_service::broker::inspect;
use scoring_service::broker::link::JetStream;
use scoring_service::broker::snapshot::{Described, Download};
use crate::games::housekeeping;
use scoring_service::setup::installed::Installed;
use scoring_service::setup::layout;
use scoring_service::setup::safety::Unsafe;
use crate::proof::losses;
use scoring_service::setup::init::FOR_OUTSIDERS;
use scoring_service::setup::provision;

/// Effects come before their causes, so that no snapshot names anything which a later one lacks.
const SNAPSHOT_ORDER: [Stream; 7] = [
    Stream::Settlements,
    Stream::Boards,
    Stream::Results,
    Stream::Sealed,
    Stream::Rejected,
    Stream::Games,
    Stream::Guesses,
];

/// Effects before causes again. The games come as soon after the settlements as they can, because
/// one that settles in between has to be held.
const TAIL_ORDER: [Stream; 6] = [
    Stream::Settlements,
    Stream::Boards,
    Stream::Games,
    Stream::Results,
    Stream::Sealed,
    Stream::Rejected,
];

/// A snapshot fails if a block expires or a temporary consumer goes at the wrong moment.
const ATTEMPTS: u32 = 5;
const PAUSE: Duration = Duration::from_secs(1);

pub async fn run(js: &JetStream, mut file: Writer, progress: &ProgressBar) -> Result<Manifest> {
    let taken_at = js.nats().now().into();
    let installed = whole_namespace(js).await?;
    // If no worker has run since a power loss, the signs of it would not survive a restore.
    let hold_games = async || Ok(losses::before_session(js).await?);
    provision::patiently(hold_games).await?;
    let sizes = installed.streams.iter().map(|info| info.state.bytes);
    progress.set_length(sizes.sum());

    let mut streams = Vec::new();
    for stream in SNAPSHOT_ORDER {
        let name = js.names().stream(stream);
        let before = progress.position();
        let saved = save_snapshot(js, stream, &mut file, progress).await;
        streams.push(saved.with_context(|| format!("cannot back up {name}"))?);
        progress.set_position(before + installed.stream(stream).state.bytes);
    }
    let index_of = |stream| {
        let index = SNAPSHOT_ORDER.iter().position(|&each| each == stream);
        index.expect("every stream has a snapshot")
    };

    // An ack is the last effect of all, so these are read before the tails.
    for (stream, name) in FOR_OUTSIDERS {
        streams[index_of(stream)].consumer = consumer_position(js, stream, name).await?;
    }
    progress.set_message("what was stored meanwhile");
    for stream in TAIL_ORDER {
        let name = js.names().stream(stream);
        let saved = &mut streams[index_of(stream)];
        let tail = save_tail(js, stream, saved.described.state.last_seq, &mut file).await;
        saved.tail = Some(tail.with_context(|| format!("cannot back up {name}"))?);
    }
    if !whole_namespace(js).await?.is_same_as(&installed) {
        return Err(Fault::Recreated).context("the namespace changed; take the backup again");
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

/// Waits out an election or a replica that is behind, and nothing else.
async fn whole_namespace(js: &JetStream) -> Result<Installed> {
    let read = async || match inspect::currently_installed(js).await {
        Ok(installed) => Ok(installed),
        Err(passing @ (Fault::Behind { .. } | Fault::NoLeader { .. })) => Err(passing.into()),
        Err(fault) => {
            let hint = format!(
                "cannot read namespace {}; has a worker run in it?",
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
    file: &mut Writer,
    progress: &ProgressBar,
) -> Result<SavedStream> {
    let fill = async |part: &mut PartWriter<'_>| {
        let before = housekeeping::load_unchecked(js).await?;
        let described = download(js, stream, part, progress).await?;
        let mut after = housekeeping::load_unchecked(js).await?;
        after.count_purge();
        Ok((described, after.cleared.since(&before.cleared, stream)))
    };
    let name = format!("{}.snapshot", js.names().stream(stream));
    let (snapshot, (described, archived_meanwhile)) = add_with_retries(file, &name, fill).await?;
    Ok(SavedStream {
        described,
        snapshot,
        tail: None,
        consumer: None,
        archived_meanwhile,
    })
}

async fn download(
    js: &JetStream,
    stream: Stream,
    part: &mut PartWriter<'_>,
    progress: &ProgressBar,
) -> Result<Described> {
    // These two have only the temporary consumers through which workers read them.
    let with_consumers = !matches!(stream, Stream::Games | Stream::Boards);
    let mut download = Download::start(js, stream, with_consumers).await?;
    let check = snapshot_format::Check::start();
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

async fn save_tail(js: &JetStream, stream: Stream, after: u64, file: &mut Writer) -> Result<Part> {
    let fill = async |part: &mut PartWriter<'_>| tail::copy(js, stream, after, part).await;
    let name = format!("{}.tail.jsonl", js.names().stream(stream));
    let (part, ()) = add_with_retries(file, &name, fill).await?;
    Ok(part)
}

async fn add_with_retries<T>(
    file: &mut Writer,
    name: &str,
    fill: impl AsyncFn(&mut PartWriter<'_>) -> Result<T>,
) -> Result<(Part, T)> {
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
    let read = async || {
        let info = inspect::named_consumer(js, stream, name).await;
        Ok(absent_on(ErrorCode::CONSUMER_NOT_FOUND, info)?)
    };
    let info = provision::patiently(read).await?;
    // One that is not durable may be gone from the snapshot, and has no place to keep.
    let durable = info.filter(|info| !info.config.durable_name.is_empty());
    Ok(durable.map(|info| ConsumerPosition {
        name: name.to_owned(),
        done_through: info.done_through(),
    }))
}
