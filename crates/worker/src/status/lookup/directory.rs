//! Every game, newest first, with as much as it takes to pick some out.
//!
//! `game.list` cannot stand in for this, as it knows neither holds nor parts of ids.

use std::cmp::Reverse;
use std::collections::HashMap;

use scoring_client::{GameId, State};
use tokio::sync::Mutex;

use scoring_service::broker::fault::Fault;
use scoring_service::broker::follower::Follower;
use scoring_service::broker::item::Item;
use scoring_service::broker::link::JetStream;
use crate::games::bucket;
use crate::model::record::Record;

#[derive(Clone)]
pub struct Listed {
    pub id: GameId,
    pub state: State,
    pub is_held: bool,
    /// Its start, and then its first revision.
    age: (u64, Option<u64>),
}

impl Listed {
    fn of(record: &Record) -> Self {
        Self {
            id: record.id().clone(),
            state: record.state(),
            is_held: record.held().is_some(),
            age: (record.start(), record.created),
        }
    }
}

pub struct Directory(Mutex<Index>);

struct Index {
    bucket: Follower,
    /// These go by subject, which is all that a deleted or unreadable record has.
    games: HashMap<String, Listed>,
}

impl Directory {
    pub fn new(js: &JetStream) -> Self {
        Self(Mutex::new(Index {
            bucket: bucket::follower(js),
            games: HashMap::new(),
        }))
    }

    pub async fn newest_first(&self, js: &JetStream) -> Result<Vec<Listed>, Fault> {
        let Index { bucket, games } = &mut *self.0.lock().await;
        let note = |item: Item<'_>| {
            games.remove(item.subject);
            if let Ok(Some(record)) = bucket::read(&item)
                && record.is_started()
            {
                games.insert(item.subject.to_owned(), Listed::of(&record));
            }
        };
        match bucket.exhaust(js, note).await {
            // The page has a warning about that record, and the other games can still be listed.
            Err(fault) if fault.is_about_one_record() => {}
            read => read?,
        }
        let mut all: Vec<Listed> = games.values().cloned().collect();
        all.sort_unstable_by(|a, b| (Reverse(a.age), &a.id).cmp(&(Reverse(b.age), &b.id)));
        Ok(all)
    }
}
