//! Fixes the position in the guess stream where a game stops counting.

use async_nats::{HeaderMap, header};
use scoring_client::jetstream::{Fault, JetStream};
use scoring_client::{EndedBy, GameId, Stream};
use time::OffsetDateTime;

use super::record::{End, Record};
use crate::broker::inspect;
use crate::broker::scan;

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
        let Some(mut record) = Record::load(js, id).await? else {
            return Ok(None);
        };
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
    let last = inspect::position(js, Stream::Guesses).await?;
    // The clock is read second, so if the deadline has not come, everything up to `last` is in
    // time.
    let mut deadline = None;
    if let Some(ends_at) = record.settings.ends_at
        && broker_clock(js).await? >= ends_at
    {
        let first_late =
            scan::first_at(js, Stream::Guesses, record.start() + 1..=last, ends_at).await?;
        // With no late message stored, more that are in time may be on their way. None can precede
        // a stored solution.
        let is_solved = matches!(cause, Cause::Solved(sequence) if sequence <= last);
        if first_late <= last || is_solved || last_stamped(js).await? <= last {
            deadline = Some(End {
                sequence: first_late - 1,
                by: EndedBy::Deadline,
            });
        } else if matches!(cause, Cause::Close) {
            return Err(Fault::other(
                "guesses from around the deadline are still being stored",
            ));
        }
    }
    Ok(match cause {
        Cause::Clock => deadline,
        Cause::Close => deadline.or(Some(End {
            sequence: last,
            by: EndedBy::Close,
        })),
        Cause::Solved(sequence) => {
            deadline
                .filter(|deadline| deadline.sequence < sequence)
                .or(Some(End {
                    sequence,
                    by: EndedBy::Solved,
                }))
        }
    })
}

/// The last sequence that the guess stream has given out.
///
/// A leader stamps a message and then replicates it, which takes for as long as it lacks a quorum.
/// No read shows such a message, but a conditional write counts it. So this sends one that cannot
/// succeed, and reads the refusal.
async fn last_stamped(js: &JetStream) -> Result<u64, Fault> {
    let mut headers = HeaderMap::new();
    headers.insert(header::NATS_EXPECTED_LAST_SEQUENCE, "999999999999999999");
    let subject = format!("{}.probe", js.names().root(Stream::Guesses));
    let refused = js
        .publish(Stream::Guesses, subject.into(), headers, "".into())
        .await;
    refused.or_else(|fault| inspect::actual_sequence(&fault).ok_or(fault))
}

/// The time on the server that stamps the guesses.
pub async fn broker_clock(js: &JetStream) -> Result<OffsetDateTime, Fault> {
    if let Some(now) = inspect::stream(js, Stream::Guesses).await?.ts {
        return Ok(now);
    }
    // 2.9 does not tell the time, but it stamps what it stores. The dot keeps this key apart from
    // every game's.
    let key = format!("{}.broker.clock", js.names().root(Stream::Games));
    js.put(&key, HeaderMap::new(), "now".into()).await?;
    Ok(js
        .last(Stream::Games, &key)
        .await?
        .ok_or_else(|| Fault::other("cannot read the broker's clock"))?
        .time)
}
