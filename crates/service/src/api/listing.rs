//! The answer to `game.list`.
//!
//! A [`Catalogue`] follows the bucket and says which games are on a page. Only those are read.

use scoring_client::{ApiError, GameId, GameList, ListRequest, Stream};
use tokio::sync::Mutex;
use tracing::warn;

use super::pages::Pager;
use crate::broker::checked_read;
use crate::broker::fault::Fault;
use crate::broker::follower::Follower;
use crate::broker::item::Item;
use crate::broker::link::JetStream;
use crate::games::bucket;
use crate::model::catalogue::{Catalogue, Found};

pub struct Lister(Mutex<Index>);

struct Index {
    follower: Follower,
    catalogue: Catalogue,
}

impl Lister {
    /// It reads nothing until the first list is asked for.
    pub fn new(js: &JetStream) -> Self {
        Self(Mutex::new(Index::new(js)))
    }

    pub async fn list(
        &self,
        js: &JetStream,
        pager: &Pager,
        request: &ListRequest,
    ) -> Result<GameList, ApiError> {
        let Found { ids, total } = self.0.lock().await.find(js, request).await?;
        let ids = ids.iter().filter_map(|id| id.parse().ok()).collect();
        let view = async |id: GameId| {
            let key = js.names().game(&id);
            let stored = match checked_read::last(js, Stream::Games, &key).await {
                Err(fault) if fault.is_about_one_record() => {
                    warn!("a list of games lacks one: {fault}");
                    return Ok(None);
                }
                stored => stored?,
            };
            let record = stored.and_then(|stored| bucket::read(&Item::of(&stored)).ok()?);
            let Some(record) = record else {
                // A purge leaves nothing for the follower to see.
                self.0.lock().await.catalogue.remove(id.as_str());
                return Ok(None);
            };
            // It may have moved on just now.
            let is_wanted = request.state.is_none_or(|state| state == record.state());
            Ok(is_wanted.then(|| record.view()))
        };
        let mut list = GameList::default();
        list.games = pager.fill(js, request.page, ids, view).await?;
        list.total = total as u64;
        Ok(list)
    }
}

impl Index {
    fn new(js: &JetStream) -> Self {
        Self {
            follower: bucket::follower(js),
            catalogue: Catalogue::default(),
        }
    }

    async fn find(&mut self, js: &JetStream, request: &ListRequest) -> Result<Found, Fault> {
        let note = |item: Item<'_>| match bucket::read(&item) {
            Ok(Some(record)) => self.catalogue.note(&record),
            _ => self.catalogue.remove(&bucket::id_in_key(item.subject)),
        };
        match self.follower.exhaust(js, note).await {
            // The other games can still be listed, and the next list tries for that one again.
            Err(fault) if fault.is_about_one_record() => {
                warn!("a list of games lacks one: {fault}");
                self.follower = bucket::follower(js);
            }
            read => read?,
        }
        Ok(self.catalogue.find(request))
    }
}
