//! The key-value bucket that holds one record per game.

use std::collections::BTreeMap;
use std::time::Duration;

use async_nats::jetstream::ErrorCode;
use async_nats::{HeaderMap, header};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use scoring_client::{ApiError, Definition, Game, GameId, Settings, Stream, to_json};
use tokio::time::sleep;
use tracing::warn;

use super::settlement;
use scoring_service::broker::fault::{Fault, absent_on};
use scoring_service::broker::follower::Follower;
use scoring_service::broker::item::Item;
use scoring_service::broker::link::JetStream;
use scoring_service::broker::{checked_read, inspect};
use crate::model::record::{Record, terms};

/// How many games a job that has many works on at once.
pub const GAMES_AT_ONCE: usize = 32;

const READING_TRIES: u32 = 10;
const READING_PAUSE: Duration = Duration::from_millis(500);

/// Registers a game, or finds that the same one is registered.
pub async fn create(js: &JetStream, definition: &Definition) -> Result<Record, ApiError> {
    let id = &definition.settings.id;
    refuse_beyond_horizon(js, &definition.settings).await?;
    let mut record = Record::new(definition, &mut js.nats().secure_random());
    // If the id is taken this stores nothing, and what is loaded next is the earlier game.
    save(js, &mut record).await?;
    match load(js, id).await? {
        Some(stored) if stored.is_defined_by(definition) => Ok(stored),
        _ => {
            let message = format!("the id {id} belongs to a different game");
            Err(ApiError::new(ApiError::GAME_EXISTS, message))
        }
    }
}

async fn refuse_beyond_horizon(js: &JetStream, settings: &Settings) -> Result<(), ApiError> {
    if settings.ends_at.is_none() && settings.starts_at.is_none() && settings.duration.is_none() {
        return Ok(());
    }
    match inspect::stream(js, Stream::Guesses)
        .await?
        .config
        .max_age
        .get()
    {
        Some(horizon) => terms::check_horizon(settings, horizon, js.nats().now().into()),
        None => Ok(()),
    }
}

/// Reads a game, and gives it its start if it has none.
///
/// The start is read from the guess stream only after the record exists. So any guess for which a
/// worker found no game was stored before the start, and every later reader rejects it too.
pub async fn load(js: &JetStream, id: &GameId) -> Result<Option<Record>, Fault> {
    let key = js.names().game(id);
    loop {
        let Some(stored) = checked_read::last(js, Stream::Games, &key).await? else {
            return Ok(None);
        };
        let Some(mut record) = Record::read(&key, &stored.payload, stored.sequence)? else {
            return Ok(None);
        };
        if record.is_started() {
            return Ok(Some(record));
        }
        let last_guess = inspect::tail(js, Stream::Guesses).await?.end;
        record.start_at(last_guess.sequence);
        record.seen_at_start = Some(last_guess);
        record.created = Some(record.revision);
        if save(js, &mut record).await? == Saved::Yes {
            return Ok(Some(record));
        }
    }
}

/// Changes a game, and starts again from the stored record whenever somebody else was faster.
/// Returns the game as it then is, or `None` if there is no such game.
pub async fn update<E: From<Fault>>(
    js: &JetStream,
    id: &GameId,
    change: impl AsyncFn(&mut Record) -> Result<(), E>,
) -> Result<Option<Record>, E> {
    while let Some(mut record) = load(js, id).await? {
        let before = record.write();
        change(&mut record).await?;
        if record.write() == before || save(js, &mut record).await? == Saved::Yes {
            return Ok(Some(record));
        }
    }
    Ok(None)
}

#[derive(PartialEq)]
pub enum Saved {
    Yes,
    /// The stored record has changed since this one was read, and stays as it is.
    Outdated,
}

/// Only one writer can store a change, so only one announces it.
pub async fn save(js: &JetStream, record: &mut Record) -> Result<Saved, Fault> {
    let key = js.names().game(record.id());
    let Some(revision) = put_if_unchanged(js, &key, record.revision, record.write()).await? else {
        return Ok(Saved::Outdated);
    };
    if let Some(news) = record.mark_stored(revision) {
        announce(js, &news).await;
    }
    Ok(Saved::Yes)
}

/// An event comes at most once, so nothing is retried and nothing fails with it.
async fn announce(js: &JetStream, game: &Game) {
    let id = &game.settings.id;
    let subject = js.names().events(Some(id)).into();
    if let Err(fault) = js.nats().publish(subject, None, to_json(game)).await {
        warn!(game = %id, "no event was sent: {fault}");
    }
}

/// Returns the key's new revision, or `None` if it is no longer at `revision`.
pub async fn put_if_unchanged(
    js: &JetStream,
    key: &str,
    revision: u64,
    value: Bytes,
) -> Result<Option<u64>, Fault> {
    let mut headers = HeaderMap::new();
    headers.insert(
        header::NATS_EXPECTED_LAST_SUBJECT_SEQUENCE,
        revision.to_string(),
    );
    let stored = js.put(key, headers, value).await;
    absent_on(
        ErrorCode::STREAM_WRONG_LAST_SEQUENCE,
        stored.map_err(Fault::from),
    )
}

/// Marks this copy of a game as settled if its settlement is stored, whatever the record said. So
/// nobody who has seen a settlement is then told otherwise, even if the bucket has gone back.
pub async fn heed_settlement(js: &JetStream, record: &mut Record) -> Result<(), Fault> {
    if !record.settled
        && let Some(stored) = settlement::read(js, record.id()).await?
    {
        record.mark_settled(&stored);
    }
    Ok(())
}

/// Like [`heed_settlement`], and stores the mark.
pub async fn mark_if_settled(js: &JetStream, record: &mut Record) -> Result<(), Fault> {
    let was_settled = record.settled;
    heed_settlement(js, record).await?;
    if record.settled && !was_settled {
        // If the record is outdated, the settler sees the newer one and marks that.
        save(js, record).await?;
    }
    Ok(())
}

/// Offers every game that has started to `change`, with the time at which its record was stored. A
/// game that is changed by somebody else meanwhile is offered again.
pub async fn update_all(js: &JetStream, change: impl Fn(&mut Record, i64)) -> Result<(), Fault> {
    let mut touched = BTreeMap::new();
    let mut note = |item: Item<'_>| {
        let Ok(Some(mut record)) = read(&item) else {
            return;
        };
        let before = record.write();
        change(&mut record, item.stamp);
        if record.is_started() && record.write() != before {
            touched.insert(record.id().clone(), item.stamp);
        }
    };
    // A passing disk error must not leave a game out, and a record that stays unreadable must not
    // keep the others waiting for ever.
    for tries_left in (0..READING_TRIES).rev() {
        match follower(js).exhaust(js, &mut note).await {
            Err(fault) if fault.is_about_one_record() => warn!(tries_left, "{fault}"),
            read => {
                read?;
                break;
            }
        }
        sleep(READING_PAUSE).await;
    }

    let update_one = async |(id, stored_at): (GameId, i64)| {
        let change_it = async |record: &mut Record| {
            heed_settlement(js, record).await?;
            change(record, stored_at);
            Ok::<_, Fault>(())
        };
        update(js, &id, change_it).await.map(drop)
    };
    let updates = stream::iter(touched).map(update_one);
    updates.buffer_unordered(GAMES_AT_ONCE).try_collect().await
}

/// The filter for the games' keys. The bucket's other keys have a dot in them.
pub fn every_game(js: &JetStream) -> String {
    format!("{}.*", js.names().root(Stream::Games))
}

/// The id of the game that a key belongs to. A key has `=` where its id has `:`.
pub fn id_in_key(key: &str) -> String {
    key.rsplit('.').next().unwrap_or(key).replace('=', ":")
}

/// Follows every game's record.
pub fn follower(js: &JetStream) -> Follower {
    Follower::new(Stream::Games, every_game(js))
}

/// The record in what a [`follower`] has read, or `None` if the game's key was deleted.
pub fn read(item: &Item<'_>) -> Result<Option<Record>, Fault> {
    Ok(Record::read(item.subject, item.payload, item.sequence)?)
}

/// The longest that any unsettled game has gone unchanged, which for an open one is its age.
pub async fn oldest_unsettled(js: &JetStream) -> Result<Duration, Fault> {
    let mut oldest = Duration::ZERO;
    let visit = |item: Item<'_>| {
        if let Ok(Some(Record { settled: false, .. })) = read(&item) {
            oldest = oldest.max(js.nats().age(item.stamp));
        }
    };
    follower(js).exhaust(js, visit).await?;
    Ok(oldest)
}
