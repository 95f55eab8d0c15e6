//! The answer to `guess`.

use async_nats::HeaderMap;
use scoring_client::{ApiError, Attempt, GuessRequest, Scored};
use scoring_referee::stored::JournalEntry;
use scoring_referee::{Change, Event, Input, StreamPosition, id_conflict};
use tokio::time::timeout;

use super::Api;
use crate::broker::connection::REQUEST_TIMEOUT;
use crate::broker::{mark, trace_parent, trace_state};
use crate::telemetry::metrics::Handled;

/// A longer header is no trace context, and could make a guess too large for its stream.
const TRACE_HEADER_BYTES: usize = 1024;

impl Api<'_> {
    /// Appends a guess to the log, waits for its decision, and returns it as its game's history
    /// shows it. This does not wait for the outbox to store the result of a guess in a game.
    pub(super) async fn guess(
        &self,
        guess: &GuessRequest,
        headers: Option<&HeaderMap>,
    ) -> Result<Attempt, ApiError> {
        let headers = headers.map(trace_context).unwrap_or_default();
        let entry = self.submit(&Input::Guess(&guess.payload), headers).await?;
        let outcome = entry.decision.events.iter().find(|it| it.is_outcome());
        if let Some(rejection) = outcome.and_then(Event::rejection) {
            return Err(rejection.clone().into());
        }
        let (game, id) = match outcome {
            Some(Event::Changed(game, Change::Guessed(turn))) => (game, &turn.id),
            Some(Event::Repeated(game, id)) => (game, id),
            Some(Event::SelfContained(result)) => {
                return Box::pin(self.store_self_contained(&entry, result)).await;
            }
            _ => return Err(try_again("it has no outcome yet")),
        };
        let shown = self.replica.with_game(game, |game| game?.entry(id)).await?;
        shown.ok_or_else(|| try_again("its game has changed"))
    }

    /// Stores a self-contained guess's result before answering. The referee does not remember such
    /// guesses, so only the conditional write shows whether the id is already taken.
    async fn store_self_contained(
        &self,
        entry: &JournalEntry,
        result: &Scored,
    ) -> Result<Attempt, ApiError> {
        // The store retries for as long as an outage lasts, and a caller cannot wait for that.
        let store = async {
            self.replica.outputs_redone.cancelled().await;
            self.store.store_outputs(entry).await
        };
        let stored = timeout(REQUEST_TIMEOUT, store).await;
        let Ok(Ok(Some(done))) = stored else {
            return Err(try_again("its outcome cannot be stored yet"));
        };
        let at = entry.decision.at;
        // The outbox handles this entry too, and counts it in the metrics if it is a duplicate.
        if !matches!(done.handled, Handled::Duplicate) {
            let age = self.js.nats().age(mark::stamp_at(at.stamp));
            self.metrics.count(done.handled, age);
        }
        if done.is_conflict {
            return Err(id_conflict(&result.id).into());
        }
        let first = done.first_copy.map_or(at, StreamPosition::from);
        let mut shown = Attempt::new(result.clone(), first.sequence, true);
        shown.at = first.known_stamp();
        shown.is_final = true;
        Ok(shown)
    }
}

/// Keeps only the trace context of a caller's headers. Other headers could instruct the broker, and
/// would do so with the worker's rights.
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
