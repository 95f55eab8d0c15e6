//! The answer to each request.

use std::collections::BTreeMap;

use bytes::Bytes;
use scoring_client::jetstream::JetStream;
use scoring_client::{
    ApiError, GameId, GameList, ListRequest, Outcome, Rejection, RejectionCode, Request,
    ResultRequest, Sealed, Stream, to_json,
};

use tokio::sync::Semaphore;

use super::boards::Boards;
use super::history;
use super::settlement;
use super::settler;
use crate::games::ending::{self, Cause};
use crate::games::record::Record;
use crate::model::outcome::{Decision, Origin};
use crate::pipeline::scorer::Scorer;

/// A history reads all of its game's results, so only this many may crowd the other requests.
const HISTORIES: usize = 8;

pub struct Api<'a> {
    js: &'a JetStream,
    boards: Boards,
    scorer: Scorer,
    histories: Semaphore,
}

impl<'a> Api<'a> {
    pub fn new(js: &'a JetStream) -> Self {
        Self {
            js,
            boards: Boards::new(),
            scorer: Scorer::new(js, Default::default()),
            histories: Semaphore::new(HISTORIES),
        }
    }

    pub async fn answer(&self, request: Request) -> Result<Bytes, ApiError> {
        let js = self.js;
        Ok(match request {
            Request::GameCreate(definition) => to_json(
                &self
                    .current(Record::create(js, &definition).await?)
                    .await?
                    .view(),
            ),
            Request::GameGet(request) => to_json(&self.game(&request.game).await?.view()),
            Request::GameClose(request) => {
                let record = ending::end(js, &request.game, Cause::Close)
                    .await?
                    .ok_or_else(|| unknown(&request.game))?;
                to_json(&self.current(record).await?.view())
            }
            Request::GameList(request) => to_json(&self.list(request).await?),
            Request::Result(request) => to_json(&self.result(&request).await?),
            Request::Board(request) => to_json(
                &self
                    .boards
                    .read(js, &self.game(&request.game).await?, &request)
                    .await?,
            ),
            Request::History(request) => {
                let turn = tokio::time::timeout(
                    crate::broker::connection::REQUEST_TIMEOUT,
                    self.histories.acquire(),
                )
                .await;
                let _turn = turn.map_err(|_| {
                    ApiError::new(ApiError::UNAVAILABLE, "too many histories are being read")
                })?;
                let record = self.game(&request.game).await?;
                to_json(
                    &history::read(js, &record, self.boards.end(js, &record).await?, &request)
                        .await?,
                )
            }
            _ => {
                return Err(ApiError::new(
                    RejectionCode::Malformed,
                    "there is no such endpoint",
                ));
            }
        })
    }

    async fn game(&self, id: &GameId) -> Result<Record, ApiError> {
        self.current(
            Record::load(self.js, id)
                .await?
                .ok_or_else(|| unknown(id))?,
        )
        .await
    }

    /// Takes any step that is due, so that an answer does not lag behind the settler's next round.
    async fn current(&self, mut record: Record) -> Result<Record, ApiError> {
        if record.end.is_none()
            && record
                .settings
                .ends_at
                .is_some_and(|end| end <= time::OffsetDateTime::now_utc())
        {
            record = ending::end(self.js, record.id(), Cause::Clock)
                .await?
                .unwrap_or(record);
        }
        settlement::note(self.js, &mut record).await?;
        Ok(record)
    }

    async fn list(&self, request: ListRequest) -> Result<GameList, ApiError> {
        let range = request.page.range();
        let mut first = BTreeMap::new();
        settler::bucket(self.js)
            .exhaust(self.js, |item| {
                let Ok(Some(record)) = Record::read(item.subject, item.payload, item.sequence)
                else {
                    return;
                };
                if record.is_started() && request.state.is_none_or(|state| state == record.state())
                {
                    first.insert(record.id().clone(), record.view());
                } else {
                    first.remove(record.id());
                }
                if first.len() > range.end {
                    first.pop_last();
                }
            })
            .await?;
        let mut list = GameList::default();
        list.games.extend(first.into_values().skip(range.start));
        Ok(list)
    }

    async fn result(&self, request: &ResultRequest) -> Result<Outcome, ApiError> {
        let record = match &request.game {
            Some(game) => Record::load(self.js, game).await?,
            None => None,
        };
        let outcome = match request.sequence {
            Some(sequence) => self.outcome_of_message(request, sequence).await?,
            None => {
                self.outcome_of_id(
                    request,
                    record.as_ref().map_or(Stream::Results, Record::stream),
                )
                .await?
            }
        };
        match (outcome, record) {
            (None, _) => Err(ApiError::new(
                ApiError::NOT_FOUND,
                format!("guess {} has no outcome", request.id),
            )),
            (Some(Outcome::Rejected(rejection)), _) => Err(rejection.into()),
            (Some(result), Some(record)) if record.is_sealed() => {
                Ok(if self.current(record).await?.is_sealed() {
                    Outcome::Sealed(Sealed::new(request.id.clone()))
                } else {
                    result
                })
            }
            // A game that was not there a moment ago may be blind.
            (Some(_), None) if request.game.is_some() => {
                Err(ApiError::new(ApiError::NOT_FOUND, "there is no such game"))
            }
            (Some(result), _) => Ok(result),
        }
    }

    async fn outcome_of_id(
        &self,
        request: &ResultRequest,
        results: Stream,
    ) -> Result<Option<Outcome>, ApiError> {
        let subject = |stream| {
            self.js
                .names()
                .outcome(stream, request.game.as_ref(), Some(&request.id))
        };
        let stored = match self.js.last(results, &subject(results)).await? {
            Some(result) => Some(result),
            None => {
                self.js
                    .last(Stream::Rejected, &(subject(Stream::Rejected) + ".*"))
                    .await?
            }
        };
        Ok(stored.map(|stored| stored.json()).transpose()?)
    }

    async fn outcome_of_message(
        &self,
        request: &ResultRequest,
        sequence: u64,
    ) -> Result<Option<Outcome>, ApiError> {
        let Some(guess) = self.js.get(Stream::Guesses, sequence.max(1)).await? else {
            return Ok(None);
        };
        let origin = Origin::of(&guess);
        let decision = self.scorer.decide(&guess.payload, origin).await;
        let is_theirs = match &decision {
            Decision::Score(result, _) => {
                (&result.game, &result.id) == (&request.game, &request.id)
            }
            // A broken message's ids may not have been readable.
            Decision::Reject(Rejection { game, id, .. }) => {
                (game.is_none() || *game == request.game)
                    && id.as_ref().is_none_or(|id| *id == request.id)
            }
        };
        if !is_theirs {
            return Ok(None);
        }
        Ok(self.scorer.stored_outcome(decision, origin).await?)
    }
}

fn unknown(id: &GameId) -> ApiError {
    ApiError::new(RejectionCode::UnknownGame, format!("there is no game {id}"))
}
