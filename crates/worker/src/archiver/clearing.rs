//! Removes the subjects of a game that is archived or forgotten.
//!
//! The server holds a stream's writes up for as long as a purge takes, and that grows with the
//! messages that it removes and with those that it goes through. So each purge is small, and is
//! followed by a rest.

use std::collections::HashSet;
use std::time::Duration;

use scoring_client::{GameId, Stream};
use tokio::time::{Instant, sleep};

use super::gathering::{self, Gathered};
use super::mending;
use scoring_service::broker::fault::Fault;
use scoring_service::broker::inspect;
use scoring_service::broker::item::Item;
use scoring_service::broker::link::JetStream;
use crate::games::{archive, bucket, housekeeping};
use crate::model::archive::{Archive, Holds, Subjects};
use crate::model::housekeeping::{Housekeeping, Purge};
use scoring_service::broker::mark::Mark;
use crate::model::record::Record;

/// The most messages that one purge removes, and the most sequences that they are spread over.
const MOST_MESSAGES: u64 = 1000;
const WIDEST_SPAN: u64 = 32_768;

/// After a purge, the streams are left alone for so many times as long as it took.
const REST: u32 = 4;
const LONGEST_REST: Duration = Duration::from_secs(1);

pub enum Removal {
    Done,
    /// The game has another archive by now, or none.
    NotNeeded,
    /// This durable consumer has yet to read some of the messages.
    AwaitsConsumer(String),
}

/// Every worker must have had its notice of `archive`, and the pause after that must be over.
/// `housekeeping` was [at rest](housekeeping::at_rest) before anything was `gathered`.
pub async fn clear(
    js: &JetStream,
    id: &GameId,
    archive: &Archive,
    housekeeping: &mut Housekeeping,
    gathered: &mut Gathered,
) -> Result<Removal, Fault> {
    let has_it = |record: &Record| {
        let now = record.archive.as_ref();
        now.is_some_and(|now| now.with(archive.subjects) == *archive)
    };
    let Some(record) = bucket::load(js, id).await?.filter(has_it) else {
        return Ok(Removal::NotNeeded);
    };
    let purges = match plan(js, &record, gathered).await {
        Err(Fault::DamagedArchive { .. }) if mending::drop_if_not_needed(js, &record).await? => {
            return Ok(Removal::NotNeeded);
        }
        planned => planned?,
    };
    if let Some(name) = consumer_behind(js, &record, &purges).await? {
        return Ok(Removal::AwaitsConsumer(name));
    }
    let going = Some(archive.with(Subjects::Going));
    let Some(record) = mending::replace(js, &record, going).await? else {
        return Ok(Removal::NotNeeded);
    };
    for purge in purges {
        let began = Instant::now();
        housekeeping::purge(js, housekeeping, purge).await?;
        sleep(LONGEST_REST.min(began.elapsed() * REST)).await;
    }
    mending::replace(js, &record, Some(archive.with(Subjects::Gone))).await?;
    Ok(Removal::Done)
}

async fn plan(
    js: &JetStream,
    record: &Record,
    gathered: &mut Gathered,
) -> Result<Vec<Purge>, Fault> {
    let mut purges = Vec::new();
    if record.is_forgotten() {
        let segments = format!("{}.>", Archive::root(js.names(), record.id()));
        let outcomes = Holds::ALL.map(|holds| record.subjects(js.names(), holds));
        for (stream, filter) in outcomes.into_iter().chain([(Stream::Boards, segments)]) {
            purges.extend(steps(js, stream, filter, gathered, |_| true).await?);
        }
        return Ok(purges);
    }
    for holds in Holds::ALL {
        // The archive is read again, so nothing goes on the word of the worker that packed it.
        let mut archived = HashSet::new();
        let note = |item: Item<'_>| archived.extend([item.subject_hash()]);
        archive::visit(js, record, holds, note).await?;
        if !archived.is_empty() {
            let (stream, filter) = record.subjects(js.names(), holds);
            let is_archived = |item: &Item<'_>| archived.contains(&item.subject_hash());
            purges.extend(steps(js, stream, filter, gathered, is_archived).await?);
        }
    }
    Ok(purges)
}

/// The purges that remove what matches `filter`, up to the first message that may not go. A guess
/// that came after the packing has its outcome there.
async fn steps(
    js: &JetStream,
    stream: Stream,
    filter: String,
    gathered: &mut Gathered,
    may_go: impl Fn(&Item<'_>) -> bool,
) -> Result<Vec<Purge>, Fault> {
    let mut purges: Vec<Purge> = Vec::new();
    let mut step_began_at = 0;
    let mut has_stopped = false;
    let mut add = |item: Item<'_>| {
        has_stopped |= !may_go(&item);
        if has_stopped {
            return;
        }
        let last = Mark {
            sequence: item.sequence,
            stamp: Some(item.stamp),
        };
        let has_room = |purge: &&mut Purge| {
            purge.messages < MOST_MESSAGES && item.sequence - step_began_at < WIDEST_SPAN
        };
        match purges.last_mut().filter(has_room) {
            Some(purge) => (purge.last, purge.messages) = (last, purge.messages + 1),
            None => {
                step_began_at = item.sequence;
                purges.push(Purge {
                    stream: stream as usize,
                    filter: filter.clone(),
                    last,
                    messages: 1,
                });
            }
        }
    };
    let position = gathering::last_sequence(js, stream, &filter).await?;
    let mut follower = gathered
        .hand_over(stream, &filter, &mut add)
        .without_payloads();
    // A purge would also take a message that this reading had passed over.
    follower.read_whole(js, position, add).await?;
    Ok(purges)
}

/// A durable consumer that would miss messages. Forgetting does not wait for one.
async fn consumer_behind(
    js: &JetStream,
    record: &Record,
    purges: &[Purge],
) -> Result<Option<String>, Fault> {
    for stream in [record.stream(), Stream::Rejected] {
        let last = purges.iter().rfind(|purge| purge.stream == stream as usize);
        let Some(last) = last.filter(|_| !record.is_forgotten()) else {
            continue;
        };
        for consumer in inspect::durable_consumers(js, stream).await? {
            if consumer.backlog() > 0 && consumer.done_through() < last.last.sequence {
                return Ok(Some(consumer.config.durable_name));
            }
        }
    }
    Ok(None)
}
