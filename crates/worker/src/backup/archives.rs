//! Puts right the archives that were being made or cleared while a backup was taken.
//!
//! A game's record is among the last things that a backup copies. So it may name an archive that
//! the backup has only part of, or say that subjects are gone which the backup still has.

use std::time::Duration;

use time::OffsetDateTime;

use crate::archiver::mending;
use scoring_service::broker::fault::Fault;
use scoring_service::broker::item::Item;
use scoring_service::broker::link::JetStream;
use crate::games::{bucket, housekeeping};
use scoring_service::broker::mark;
use crate::model::record::Record;

/// A backup's time is from another clock than a record's stamp.
const CLOCK_SKEW: Duration = Duration::from_secs(600);

pub async fn reconcile(js: &JetStream, taken_at: OffsetDateTime) -> Result<(), Fault> {
    if !housekeeping::load(js).await?.is_in_use() {
        return Ok(());
    }
    // Its messages may be all that this store has of them.
    housekeeping::update(js, |housekeeping| housekeeping.purge = None).await?;

    let since = mark::stamp_at(taken_at - CLOCK_SKEW);
    let mut recent = Vec::new();
    let gather = |item: Item<'_>| {
        let record = bucket::read(&item).ok().flatten();
        recent.extend(record.filter(|it| it.archive.is_some() && item.stamp >= since));
    };
    match bucket::follower(js).exhaust(js, gather).await {
        Err(fault) if !fault.is_about_one_record() => return Err(fault),
        _ => {}
    }
    for record in recent {
        if !mending::is_whole(js, &record).await? {
            mending::drop_if_not_needed(js, &record).await?;
        }
        let clear_again = async |record: &mut Record| {
            record.clear_again();
            Ok::<_, Fault>(())
        };
        bucket::update(js, record.id(), clear_again).await?;
    }
    Ok(())
}
