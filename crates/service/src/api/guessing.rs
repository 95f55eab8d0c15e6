//! The answer to `guess`: a lane past the backlog.
//!
//! The guess is stored on the guess stream like any other, and then scored here, by the pipeline's
//! own [`Scorer`]. So every guarantee holds as it does for a redelivery. The pipeline gets to the
//! guess in its turn, and either finds a duplicate or finishes what a dying worker left undone.

use async_nats::HeaderMap;
use bytes::Bytes;
use scoring::fold::Fold;
use scoring_client::jetstream::{Fault as CallFault, Stored};
use scoring_client::{ApiError, Attempt, GameId, Player, RejectionCode, Scored, State, Stream};
use tokio::time::timeout;

use super::boards::Boards;
use super::{current, history};
use crate::broker::connection::REQUEST_TIMEOUT;
use crate::broker::fault::Fault;
use crate::broker::item::Item;
use crate::broker::link::JetStream;
use crate::games::live_board;
use crate::model::entry::Entry;
use crate::model::outcome::{self, Decision, Handled, Origin, Repeat, Source, Write};
use crate::model::record::Record;
use crate::model::standings::Standings;
use crate::model::{mark, trace_parent, trace_state};
use crate::pipeline::scorer::Scorer;
use crate::telemetry::metrics::Metrics;
use crate::telemetry::trace::Span;

/// A longer header is no trace context, and could make a guess too large for its stream.
const TRACE_HEADER_BYTES: usize = 1024;

pub struct Lane<'a> {
    pub js: &'a JetStream,
    pub boards: &'a Boards,
    pub scorer: &'a Scorer,
    pub metrics: &'a Metrics,
}

impl Lane<'_> {
    /// Puts a guess on the guess stream, and returns its sequence.
    pub async fn store(
        &self,
        payload: &Bytes,
        headers: Option<&HeaderMap>,
    ) -> Result<u64, ApiError> {
        let subject = format!("{}.api", self.js.names().root(Stream::Guesses));
        let headers = headers.map(trace_context).unwrap_or_default();
        let publish = self
            .js
            .publish(Stream::Guesses, subject.into(), headers, payload.clone());
        match publish.await {
            Err(fault) if fault.code() == Some(CallFault::MESSAGE_TOO_LARGE) => {
                Err(ApiError::new(RejectionCode::TooLarge, fault))
            }
            published => Ok(published?),
        }
    }

    /// Scores the guess that was stored at `sequence`.
    pub async fn play(&self, sequence: u64, payload: &Bytes) -> Result<Attempt, ApiError> {
        let guess = self.read_back(sequence, payload).await?;
        // The scorer retries for as long as an outage lasts, and a caller cannot wait for that.
        let decision = timeout(REQUEST_TIMEOUT, self.score(&guess)).await;
        let decision = decision.map_err(|_| try_again("its outcome cannot be stored yet"))??;
        let (result, game) = match decision {
            Decision::Score(result, game) => (*result, game),
            Decision::Reject(rejection) => return Err(rejection.into()),
        };

        let write = Write::result(self.js.names(), &result, game.as_deref());
        let stored = self.scorer.find(&write, Origin::of(&guess)).await?;
        let stored = stored.ok_or_else(|| try_again("its result cannot be read back"))?;
        if let Repeat::Conflict(conflict) = outcome::compare(&result, &write.body, &stored.payload)
        {
            return Err(conflict.into());
        }
        match game {
            Some(game) => self.entry_in_game(&game.id, &guess, &stored, result).await,
            None => Ok(entry_without_game(&stored, result)),
        }
    }

    /// Only the broker knows a guess's stamp.
    async fn read_back(&self, sequence: u64, payload: &Bytes) -> Result<Stored, ApiError> {
        let stored = self.js.get(Stream::Guesses, sequence).await?;
        // After a power loss, the sequence may be another guess's.
        let ours = stored.filter(|stored| stored.payload == *payload);
        ours.ok_or_else(|| try_again("it cannot be read back"))
    }

    async fn score(&self, guess: &Stored) -> Result<Decision, Fault> {
        let mut source = Source::of(guess);
        let span = Span::start(&mut source, self.js.names(), guess.payload.len());
        let decision = self.scorer.decide(&guess.payload, source.origin).await?;
        let handled = self.scorer.carry_out_for(decision.clone(), &source).await?;
        // The pipeline counts the duplicate.
        if !matches!(handled, Handled::Duplicate) {
            self.metrics
                .count(handled, self.js.nats().age(source.origin.stamp));
        }
        if let Some(span) = span {
            span.end(handled);
        }
        Ok(match (decision, handled) {
            // The game turned out to have been forgotten.
            (Decision::Score(result, _), Handled::Rejected(RejectionCode::UnknownGame)) => {
                Decision::Reject(outcome::too_late(result.game.as_ref(), &result.id))
            }
            (decision, _) => decision,
        })
    }

    async fn entry_in_game(
        &self,
        game: &GameId,
        guess: &Stored,
        stored: &Stored,
        result: Scored,
    ) -> Result<Attempt, ApiError> {
        let record = current::game(self.js, game).await?;
        // The fold goes by this record, which may have its archive before the scorer knows of it.
        let archives = self.scorer.archives();
        let archived = archives
            .find_in(&record, record.stream(), &stored.subject)
            .await?;
        let stored = archived.as_ref().unwrap_or(stored);
        let play = live_board::play(&record, &Item::of(stored));
        let play = play.ok_or_else(|| try_again("its result cannot be read back"))?;
        let (serial, place) = (play.serial, play.place);
        let pick = |record: &Record, fold: &Fold<Player>| {
            Vec::from_iter(fold.find(serial, place).map(|it| Entry::new(record, it)))
        };

        // In an open game without limits, no other guess bears on a new one. Folding it alone
        // spares a busy game's players the reading of its results.
        let is_new = stored.guess_sequence() == Some(guess.sequence);
        let entries = if is_new && record.state() == State::Open && !record.has_limits() {
            let mut alone = Standings::new(&record);
            alone.count(play);
            alone.catch_up(&record);
            pick(&record, alone.fold())
        } else {
            history::entries(self.js, self.boards, &record, pick).await?
        };
        let Some(entry) = entries.first() else {
            self.boards.forget(self.js, &record);
            return Err(try_again("its result was passed over in reading its game"));
        };
        Ok(entry.show(&record, result))
    }
}

/// Such a guess has nothing to be late for.
fn entry_without_game(stored: &Stored, result: Scored) -> Attempt {
    let guess = Item::of(stored).guess.unwrap_or_default();
    let mut entry = Attempt::new(result, guess.sequence, true);
    entry.at = guess.stamp.map(mark::time_of);
    entry.is_final = true;
    entry
}

/// Only these of a caller's headers go on the stream. Others could instruct the broker, and would
/// do so with the worker's rights.
fn trace_context(headers: &HeaderMap) -> HeaderMap {
    let mut kept = HeaderMap::new();
    for wanted in [trace_parent::HEADER, trace_state::HEADER] {
        let named = headers
            .iter()
            .filter(|(name, _)| name.to_string().eq_ignore_ascii_case(wanted));
        let values: Vec<_> = named.flat_map(|(_, values)| values).collect();
        let bytes: usize = values
            .iter()
            .map(|value| wanted.len() + value.as_str().len())
            .sum();
        if bytes <= TRACE_HEADER_BYTES {
            for value in values {
                kept.append(wanted, value.clone());
            }
        }
    }
    kept
}

fn try_again(trouble: &str) -> ApiError {
    let message = format!("the guess was taken, but {trouble}; send it again under the same id");
    ApiError::new(ApiError::UNAVAILABLE, message)
}
