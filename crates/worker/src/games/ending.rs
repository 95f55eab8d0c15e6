//! Fixes the position in the guess stream where a game stops counting.

use std::time::Duration;

use async_nats::HeaderMap;
use scoring_client::jetstream::{Fault, JetStream};
use scoring_client::{EndedBy, GameId, Stream};
use time::OffsetDateTime;

use super::record::{End, Record};
use crate::{inspect, scan};

/// A cluster stamps a message before it replicates it. With no later message to go by, a deadline waits this long
/// for one that was stamped in time and is still on its way.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub enum Cause {
    Close,
    /// The deadline may have passed.
    Clock,
    /// The message at this sequence is a perfect guess.
    Solved(u64),
}

/// Ends the game, unless it has ended or the cause does not hold, and returns it as it then is.
pub async fn end(js: &JetStream, id: &GameId, cause: Cause) -> Result<Option<Record>, Fault> {
    loop {
        let Some(mut record) = Record::load(js, id).await? else { return Ok(None) };
        if record.end.is_some() {
            return Ok(Some(record));
        }
        record.end = earliest(js, &record, cause).await?;
        if record.end.is_none() || record.save(js).await? {
            return Ok(Some(record));
        }
    }
}

/// Whatever the cause, a deadline that passed while no worker was up comes first.
async fn earliest(js: &JetStream, record: &Record, cause: Cause) -> Result<Option<End>, Fault> {
    // The clock is read before the position, so that the position covers everything stamped until then.
    let now = match record.settings.ends_at {
        Some(_) => Some(broker_clock(js).await?),
        None => None,
    };
    let last = inspect::position(js, Stream::Guesses).await?;
    let mut deadline = None;
    if let (Some(ends_at), Some(now)) = (record.settings.ends_at, now) {
        let first_late = scan::first_at(js, Stream::Guesses, record.start() + 1..=last, ends_at).await?;
        let grace = if matches!(cause, Cause::Clock) { GRACE } else { Duration::ZERO };
        if first_late <= last || now - grace >= ends_at {
            deadline = Some(End { sequence: first_late - 1, by: EndedBy::Deadline });
        }
    }
    Ok(match cause {
        Cause::Clock => deadline,
        Cause::Close => deadline.or(Some(End { sequence: last, by: EndedBy::Close })),
        Cause::Solved(sequence) => {
            deadline.filter(|deadline| deadline.sequence < sequence).or(Some(End { sequence, by: EndedBy::Solved }))
        }
    })
}

/// The time on the server that stamps the guesses.
pub async fn broker_clock(js: &JetStream) -> Result<OffsetDateTime, Fault> {
    if let Some(now) = inspect::stream(js, Stream::Guesses).await?.ts {
        return Ok(now);
    }
    // 2.9 does not tell the time, but it stamps what it stores. The dot keeps this key apart from every game's.
    let key = format!("{}.broker.clock", js.names().root(Stream::Games));
    js.put(&key, HeaderMap::new(), "now".into()).await?;
    Ok(js.last(Stream::Games, &key).await?.ok_or_else(|| Fault::other("cannot read the broker's clock"))?.time)
}
