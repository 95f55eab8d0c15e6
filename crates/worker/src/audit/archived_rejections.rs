//! Puts the archived rejections back among the others, for a listing.

use std::collections::{BTreeMap, HashSet};

use futures_util::{Stream as Items, StreamExt, TryStreamExt, stream};
use scoring_client::GameId;
use scoring_client::jetstream::Stored;

use scoring_service::broker::fault::Fault;
use scoring_service::broker::item::Item;
use scoring_service::broker::link::JetStream;
use crate::games::{archive, bucket, housekeeping};
use crate::model::archive::{Address, Holds, Subjects, Volume, game_in};
use scoring_service::broker::mark;
use crate::model::record::Record;
use crate::model::segment::Row;

/// The archived rejections that have yet to be listed. A volume is read only when its time comes.
#[derive(Default)]
pub struct Archived {
    /// The one with the oldest rejection comes last.
    unread: Vec<(GameId, Volume)>,
    /// By their stamps and subjects.
    read: BTreeMap<(i64, String), Row>,
    /// Their rejections are as good as gone.
    forgotten: HashSet<GameId>,
}

impl Archived {
    /// Of one game, or of all.
    pub async fn find(js: &JetStream, game: Option<&GameId>) -> Result<Self, Fault> {
        let mut archived = Self::default();
        if !housekeeping::load(js).await?.is_in_use() {
            return Ok(archived);
        }
        match game {
            Some(game) => archived.add(bucket::load(js, game).await?),
            None => {
                let add = |item: Item<'_>| archived.add(bucket::read(&item).ok().flatten());
                bucket::follower(js).exhaust(js, add).await?;
            }
        }
        let unread = &mut archived.unread;
        unread.sort_by_key(|(_, it)| std::cmp::Reverse((*it.stamps.start(), it.name.clone())));
        // A record that changed during the reading was met twice.
        unread.dedup();
        Ok(archived)
    }

    fn add(&mut self, record: Option<Record>) {
        let Some(record) = record else {
            return;
        };
        let of_rejections = record
            .volumes()
            .iter()
            .filter(|it| it.holds == Holds::Rejections);
        self.unread
            .extend(of_rejections.map(|it| (record.id().clone(), it.clone())));
        if record.is_forgotten()
            && !record
                .archive
                .as_ref()
                .is_some_and(|it| it.subjects == Subjects::Gone)
        {
            self.forgotten.insert(record.id().clone());
        }
    }

    /// These and the `live` ones, oldest first. One that is in both comes once.
    pub fn merge_with(
        self,
        js: &JetStream,
        live: impl Items<Item = Result<Stored, Fault>>,
    ) -> impl Items<Item = Result<Stored, Fault>> {
        let start = (self, Box::pin(live.fuse()), None);
        stream::try_unfold(start, async |(mut archived, mut live, mut waiting)| {
            while waiting.is_none()
                && let Some(stored) = live.try_next().await?
            {
                let is_forgotten = |game| archived.forgotten.contains(&game);
                waiting = Some(stored).filter(|it| !game_in(&it.subject).is_some_and(is_forgotten));
            }
            let next = archived.next(js, &mut waiting).await?;
            Ok(next.map(|stored| (stored, (archived, live, waiting))))
        })
    }

    /// Takes the older of its own first rejection and the `live` one.
    async fn next(
        &mut self,
        js: &JetStream,
        live: &mut Option<Stored>,
    ) -> Result<Option<Stored>, Fault> {
        let live_stamp = live.as_ref().map_or(i64::MAX, mark::stamp_of);
        loop {
            let oldest_read = self.read.keys().next().map_or(i64::MAX, |key| key.0);
            let oldest = oldest_read.min(live_stamp);
            let is_due = |(_, volume): &mut (GameId, Volume)| *volume.stamps.start() <= oldest;
            let Some((game, volume)) = self.unread.pop_if(is_due) else {
                break;
            };
            let mut segments = archive::segments(js, &game, &volume);
            while let Some(rows) = segments.try_next().await? {
                let keyed = |row: Row| ((row.stamp, row.subject.clone()), row);
                self.read.extend(rows.into_iter().map(keyed));
            }
        }
        if let Some(first) = self.read.first_entry().filter(|it| it.key().0 < live_stamp) {
            return Ok(Some(first.remove().as_stored(Address::default())));
        }
        if let Some(live) = live {
            self.read.remove(&(live_stamp, live.subject.clone()));
        }
        Ok(live.take())
    }
}
