//! Loads and saves the [`Housekeeping`] key, and makes the removals that it keeps count of.
//!
//! A purge is written into the key before it is made, and counted afterwards. So whoever finds one
//! there can finish it, and the count stays exact wherever a worker dies.

use std::time::Duration;

use scoring_client::{Stream, to_json};
use tokio::time::sleep;

use super::bucket;
use scoring_service::broker::fault::Fault;
use scoring_service::broker::link::JetStream;
use scoring_service::broker::{checked_read, inspect, remove};
use crate::model::checkpoint::Tails;
use crate::model::housekeeping::{Housekeeping, Purge};

/// How often the streams are read before a moment between two purges is given up on.
const TRIES: u32 = 16;

/// An archiver needs about this long to finish its own purge.
const PURGE_TIME: Duration = Duration::from_millis(10);

/// No game's key has a dot in it.
fn key(js: &JetStream) -> String {
    format!("{}.broker.archive", js.names().root(Stream::Games))
}

pub async fn load(js: &JetStream) -> Result<Housekeeping, Fault> {
    let stored = checked_read::last(js, Stream::Games, &key(js)).await?;
    Ok(stored.map_or_else(Housekeeping::default, |stored| {
        Housekeeping::read(&stored.payload, stored.sequence)
    }))
}

/// Like [`load`], where it is safe to take a key that the broker cannot read for absent. This is
/// half the calls for a namespace that does not archive.
pub async fn load_unchecked(js: &JetStream) -> Result<Housekeeping, Fault> {
    let stored = js.last(Stream::Games, &key(js)).await?;
    Ok(stored.map_or_else(Housekeeping::default, |stored| {
        Housekeeping::read(&stored.payload, stored.sequence)
    }))
}

/// Returns false if the stored key has changed since this was read, and stays as it is.
async fn save(js: &JetStream, housekeeping: &mut Housekeeping) -> Result<bool, Fault> {
    let (revision, body) = (housekeeping.revision, to_json(housekeeping));
    let stored = bucket::put_if_unchanged(js, &key(js), revision, body).await?;
    housekeeping.revision = stored.unwrap_or(revision);
    Ok(stored.is_some())
}

/// Changes the key, and starts again from the stored one whenever somebody else was faster.
pub async fn update(
    js: &JetStream,
    change: impl Fn(&mut Housekeeping),
) -> Result<Housekeeping, Fault> {
    loop {
        let before = load(js).await?;
        let mut after = before.clone();
        change(&mut after);
        if after == before || save(js, &mut after).await? {
            return Ok(after);
        }
    }
}

/// Has every worker read its games' records again.
pub async fn give_notice(js: &JetStream) -> Result<Housekeeping, Fault> {
    update(js, |housekeeping| housekeeping.notices += 1).await
}

/// The key with no purge under way, so that its counts are exact.
pub async fn at_rest(js: &JetStream) -> Result<Housekeeping, Fault> {
    let mut housekeeping = load(js).await?;
    while housekeeping.purge.is_some() {
        finish_purge(js, &mut housekeeping).await?;
    }
    Ok(housekeeping)
}

/// Makes a purge. `housekeeping` was [at rest](at_rest) before its messages were counted. It is a
/// fault if anybody else has purged since, as they may have taken some of those.
pub async fn purge(
    js: &JetStream,
    housekeeping: &mut Housekeeping,
    purge: Purge,
) -> Result<(), Fault> {
    let mut expected = housekeeping.clone();
    expected.purge = Some(purge.clone());
    expected.count_purge();

    let cleared_before = housekeeping.cleared.clone();
    housekeeping.purge = Some(purge.clone());
    while !save(js, housekeeping).await? {
        *housekeeping = load(js).await?;
        if housekeeping.purge.is_some() || housekeeping.cleared != cleared_before {
            return Err(Fault::Overtaken);
        }
        housekeeping.purge = Some(purge.clone());
    }
    while housekeeping.purge.as_ref() == Some(&purge) {
        finish_purge(js, housekeeping).await?;
    }
    if housekeeping.purge.is_some() || housekeeping.cleared != expected.cleared {
        return Err(Fault::Overtaken);
    }
    Ok(())
}

/// Makes the purge that is in the key, and leaves `housekeeping` as the key is afterwards. One that
/// the broker refuses is called off, or it would hold the proof up for ever.
async fn finish_purge(js: &JetStream, housekeeping: &mut Housekeeping) -> Result<(), Fault> {
    let Some(purge) = &housekeeping.purge else {
        return Ok(());
    };
    let stream = Stream::ALL[purge.stream % Stream::ALL.len()];
    let removed = remove::through(js, stream, &purge.filter, purge.last).await;
    match &removed {
        Ok(()) => housekeeping.count_purge(),
        Err(fault) if fault.is_refusal_to_purge() => housekeeping.purge = None,
        Err(_) => return removed,
    }
    if !save(js, housekeeping).await? {
        *housekeeping = load(js).await?;
    }
    removed
}

/// Where every stream ends, with exactly how much archiving had removed by then.
pub async fn tails(js: &JetStream) -> Result<Tails, Fault> {
    for tries in 1..=TRIES {
        let mut before = load_unchecked(js).await?;
        if before.purge.is_some() {
            sleep(PURGE_TIME * tries).await;
            if load(js).await?.revision == before.revision {
                finish_purge(js, &mut before).await?;
            }
            continue;
        }
        let mut tails = inspect::tails(js).await?;
        // The first purge comes long after the key is made.
        if !before.is_in_use() || load(js).await?.revision == before.revision {
            tails.cleared = before.cleared;
            return Ok(tails);
        }
    }
    Err(Fault::Overtaken)
}
