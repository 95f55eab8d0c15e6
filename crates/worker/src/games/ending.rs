//! Ends a game: fetches what [`ending::decide`] asks for, and stores its verdict.

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use scoring_client::{EndedBy, GameId, Stream};
use tokio::time::sleep;

use super::bucket::{self, GAMES_AT_ONCE};
use scoring_service::broker::fault::Fault;
use scoring_service::broker::link::JetStream;
use scoring_service::broker::{checked_read, inspect, scan};
use crate::model::ending::{self, Cause, Facts, FirstLate, Question, Verdict};
use scoring_service::broker::mark::Mark;
use crate::model::record::Record;

/// Ends the game, unless it has ended or the cause does not hold. Returns it as it then is, or
/// `None` if there is no such game.
pub async fn end(js: &JetStream, id: &GameId, cause: Cause) -> Result<Option<Record>, Fault> {
    bucket::update(js, id, async |record| set_end(js, record, cause).await).await
}

/// Like [`end`], for a record that the caller stores.
pub async fn set_end(js: &JetStream, record: &mut Record, cause: Cause) -> Result<(), Fault> {
    // Its time may be up without anybody knowing yet. Every guess that was stamped in time must
    // then count, and the end can later be moved only back.
    if cause == Cause::Close && record.end.is_none() && record.awaits_clock() {
        wait_for_stamped_guesses(js).await?;
    }
    Inquiry::default().set_end(js, record, cause).await
}

/// Returns once the guesses that have been stamped so far are replicated too.
async fn wait_for_stamped_guesses(js: &JetStream) -> Result<(), Fault> {
    const TRIES: u32 = 10;
    const PAUSE: Duration = Duration::from_millis(50);

    let stamped = inspect::last_stamped(js).await?;
    for _ in 0..TRIES {
        if inspect::position(js, Stream::Guesses).await? >= stamped {
            return Ok(());
        }
        sleep(PAUSE).await;
    }
    Err(Fault::StillReplicating)
}

/// Ends games that have one deadline, with one search for where it falls. A game that somebody else
/// changes meanwhile is left as it is.
pub async fn end_together(js: &JetStream, records: &mut [Record]) -> Result<(), Fault> {
    // The search for the earliest start covers the others.
    records.sort_by_key(Record::start);
    let mut inquiry = Inquiry::default();
    let mut ended = Vec::new();
    for record in records.iter_mut().filter(|record| record.end.is_none()) {
        let has_started_late = |late: &mut FirstLate| late.sequence <= record.start();
        inquiry.facts.first_late.take_if(has_started_late);
        inquiry.set_end(js, record, Cause::Clock).await?;
        if record.end.is_some() {
            ended.push(record);
        }
    }
    let saves = stream::iter(ended).map(async |record| bucket::save(js, record).await.map(drop));
    saves.buffer_unordered(GAMES_AT_ONCE).try_collect().await
}

/// For a game whose clock was found only after its end: moves that end to where the time was up, if
/// that came first.
pub async fn end_sooner_if_time_was_up(js: &JetStream, record: &mut Record) -> Result<(), Fault> {
    let times = record.course.ended_at.zip(record.deadline());
    if times.is_some_and(|(ended_at, deadline)| ended_at < deadline) {
        return Ok(());
    }
    let mut by_the_clock = record.without_end();
    set_end(js, &mut by_the_clock, Cause::Close).await?;
    if let (Some(new), Some(old)) = (by_the_clock.end_place(), record.end_place())
        && new.by == EndedBy::Deadline
        && new.sequence <= old.sequence
    {
        *record = by_the_clock;
    }
    Ok(())
}

/// The broker's answers so far. They must all be newer than the records that they are used for.
#[derive(Default)]
struct Inquiry {
    facts: Facts,
    last_guess: Option<Mark>,
}

impl Inquiry {
    async fn set_end(
        &mut self,
        js: &JetStream,
        record: &mut Record,
        cause: Cause,
    ) -> Result<(), Fault> {
        let end = loop {
            match ending::decide(record, cause, &self.facts) {
                Ok(Verdict::EndAt(end)) => break end,
                Ok(Verdict::EndInDoubtAt(end)) => {
                    let cause = "guesses that may have been in time are gone, and are not counted";
                    record.rulings.doubt(cause, false);
                    break end;
                }
                Ok(Verdict::NoChange) => return Ok(()),
                Ok(Verdict::AskAgainLater) => return Err(Fault::StillReplicating),
                Err(question) => self.ask(js, question).await?,
            }
        };
        if record.awaits_clock() {
            // Asked after the position, so that every guess up to the end was stamped by then.
            record.course.ended_at = Some(inspect::broker_clock(js).await?);
        }
        record.end = Some(end);
        record.seen_at_end = self.last_guess;
        Ok(())
    }

    async fn ask(&mut self, js: &JetStream, question: Question) -> Result<(), Fault> {
        let facts = &mut self.facts;
        match question {
            Question::LastStored => {
                let last_guess = inspect::tail(js, Stream::Guesses).await?.end;
                facts.last_stored = Some(last_guess.sequence);
                self.last_guess = Some(last_guess);
            }
            Question::BrokerClock => {
                facts.broker_clock = Some(inspect::broker_clock(js).await?);
            }
            Question::FirstLate { among, ends_at } => {
                let last = *among.end();
                let sequence = scan::first_at(js, Stream::Guesses, among, ends_at).await?;
                let is_gone = sequence <= last && is_gone(js, sequence).await?;
                facts.first_late = Some(FirstLate { sequence, is_gone });
            }
            Question::LastStamped => {
                facts.last_stamped = Some(inspect::last_stamped(js).await?);
            }
            Question::LastStoredAgain => {
                facts.last_stored_again = Some(inspect::position(js, Stream::Guesses).await?);
            }
        }
        Ok(())
    }
}

async fn is_gone(js: &JetStream, sequence: u64) -> Result<bool, Fault> {
    let found = checked_read::first_from(js, Stream::Guesses, sequence).await?;
    Ok(found.is_none_or(|found| found.sequence != sequence))
}
