//! Checks games' archives, and mends those that are damaged.

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use scoring_client::Stream;
use scoring_client::jetstream::Stored;

use super::context::{AT_ONCE, Audit};
use super::findings::Kind;
use super::outcomes;
use super::verdict;
use crate::archiver::mending;
use crate::games::{archive, housekeeping};
use crate::model::archive::{Address, Archive, Holds};
use scoring_service::broker::mark;
use crate::model::record::Record;
use crate::model::segment::Row;

/// Judges what no guess has claimed of a game's archive, and so reads all of it.
pub async fn check(audit: &Audit<'_>, record: &Record) -> Result<()> {
    let claimed = audit.claims.take(record);
    let since = audit.scope.since.map_or(i64::MIN, mark::stamp_at);
    for volume in record.volumes() {
        let (stream, _) = record.subjects(audit.js.names(), volume.holds);
        // A correction shows in the game's board, which is checked next.
        let needs_judging = |row: &&Row| match volume.holds {
            Holds::Results => row.stamp >= since && !claimed.has(row),
            Holds::Rejections => row.stamp >= since,
            Holds::Corrections => false,
        };
        let judge = async |stored: Stored| {
            let verdict = verdict::judge(audit, stream, &stored).await?;
            outcomes::report(audit, &stored, verdict)
        };
        let mut segments = archive::segments(audit.js, record.id(), volume);
        while let Some(rows) = segments.try_next().await? {
            let left = rows.iter().filter(needs_judging);
            let messages = left.map(|row| row.as_stored(Address::default()));
            let checks = stream::iter(messages).map(judge);
            checks.buffer_unordered(AT_ONCE).try_collect::<()>().await?;
        }
    }
    Ok(())
}

/// Gives each damaged archive's game a new one. This comes first in a repair, which then finds the
/// guesses that have no outcome any more.
pub async fn mend_all(audit: &Audit<'_>) -> Result<()> {
    let js = audit.js;
    if !housekeeping::load(js).await?.is_in_use() {
        return Ok(());
    }
    let mend = async |stored: Stored| {
        let Ok(Some(record)) = Record::read(&stored.subject, &stored.payload, stored.sequence)
        else {
            return Ok(());
        };
        if mending::is_whole(js, &record).await? {
            return Ok(());
        }
        if !mending::drop_if_not_needed(js, &record).await? {
            mending::salvage(js, &record).await?;
        }
        let subject = Archive::root(js.names(), record.id());
        let detail = "the archive was damaged, and all that could be read of it has been kept";
        audit.found(Kind::Repaired, &subject, None, detail)
    };
    audit.each(Stream::Games, 1, mend).await
}
