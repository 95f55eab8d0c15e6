//! Ends a game: fetches what [`ending::decide`] asks for, and stores its verdict.

use scoring_client::{GameId, Stream};

use super::bucket::{self, Saved};
use crate::broker::fault::Fault;
use crate::broker::link::JetStream;
use crate::broker::{inspect, scan};
use crate::model::ending::{self, Cause, Facts, Question, Verdict};
use crate::model::record::Record;

/// Ends the game, unless it has ended or the cause does not hold. Returns it as it then is, or
/// `None` if there is no such game.
pub async fn end(js: &JetStream, id: &GameId, cause: Cause) -> Result<Option<Record>, Fault> {
    while let Some(mut record) = bucket::load(js, id).await? {
        match verdict(js, &record, cause).await? {
            Verdict::EndAt(end) => record.end = Some(end),
            Verdict::NoChange => return Ok(Some(record)),
            Verdict::AskAgainLater => return Err(Fault::StillReplicating),
        }
        // Otherwise somebody else has ended it first, and the next round loads their end.
        if bucket::save(js, &mut record).await? == Saved::Yes {
            return Ok(Some(record));
        }
    }
    Ok(None)
}

async fn verdict(js: &JetStream, record: &Record, cause: Cause) -> Result<Verdict, Fault> {
    let mut facts = Facts::default();
    loop {
        match ending::decide(record, cause, &facts) {
            Ok(verdict) => return Ok(verdict),
            Err(Question::LastStored) => {
                facts.last_stored = Some(inspect::position(js, Stream::Guesses).await?);
            }
            Err(Question::BrokerClock) => {
                facts.broker_clock = Some(inspect::broker_clock(js).await?);
            }
            Err(Question::FirstLate { among, ends_at }) => {
                facts.first_late = Some(scan::first_at(js, Stream::Guesses, among, ends_at).await?);
            }
            Err(Question::LastStamped) => {
                facts.last_stamped = Some(inspect::last_stamped(js).await?);
            }
            Err(Question::LastStoredAgain) => {
                facts.last_stored_again = Some(inspect::position(js, Stream::Guesses).await?);
            }
        }
    }
}
