//! Deals with an archive that has lost a segment, or has one that fails its checksum.

use futures_util::StreamExt;
use tracing::warn;

use scoring_service::broker::fault::Fault;
use scoring_service::broker::link::JetStream;
use crate::games::{archive, bucket, housekeeping, ledger};
use crate::model::archive::{Archive, Holds, Subjects};
use crate::model::record::Record;

/// Whether every segment of a game's archive can be read.
pub async fn is_whole(js: &JetStream, record: &Record) -> Result<bool, Fault> {
    for holds in Holds::ALL {
        match archive::visit(js, record, holds, |_| {}).await {
            Err(Fault::DamagedArchive { .. }) => return Ok(false),
            read => read?,
        }
    }
    Ok(true)
}

/// Takes a damaged archive out of its game's record, if none of its subjects has been removed. The
/// game is then packed again. Says whether it did.
pub async fn drop_if_not_needed(js: &JetStream, record: &Record) -> Result<bool, Fault> {
    let archive = record.archive.as_ref();
    if archive.is_none_or(|archive| archive.subjects != Subjects::Kept) {
        return Ok(false);
    }
    warn!(game = %record.id(), "the archive is damaged, and the game will be packed again");
    start_over(js, record, None).await?;
    Ok(true)
}

/// Gives a game an archive of all that can still be read of the one that it has.
pub async fn salvage(js: &JetStream, record: &Record) -> Result<(), Fault> {
    let mut volumes = Vec::new();
    for volume in record.volumes() {
        let mut rows = Vec::new();
        let mut segments = archive::segments(js, record.id(), volume);
        while let Some(segment) = segments.next().await {
            match segment {
                Ok(read) => rows.extend(read),
                Err(Fault::DamagedArchive { .. }) => {}
                Err(fault) => return Err(fault),
            }
        }
        rows.sort_by_key(|row| row.stamp);
        if rows.len() as u64 == volume.messages {
            volumes.push(volume.clone());
        } else if !rows.is_empty() {
            volumes.push(archive::store(js, record.id(), volume.holds, rows).await?);
        }
    }
    start_over(js, record, Some(Archive::of(volumes).with(Subjects::Going))).await
}

/// The workers have cached the damaged archive, and the proof has passed over its guesses.
async fn start_over(js: &JetStream, record: &Record, with: Option<Archive>) -> Result<(), Fault> {
    replace(js, record, with).await?;
    housekeeping::give_notice(js).await?;
    ledger::forget_checkpoints(js).await
}

/// Puts another archive in the place of the one in `record`, and returns the game as it then is.
/// `None` if it has a third by now.
pub async fn replace(
    js: &JetStream,
    record: &Record,
    with: Option<Archive>,
) -> Result<Option<Record>, Fault> {
    let change = async |now: &mut Record| {
        if now.archive == record.archive {
            now.archive.clone_from(&with);
        }
        Ok::<_, Fault>(())
    };
    let now = bucket::update(js, record.id(), change).await?;
    Ok(now.filter(|now| now.archive == with))
}
