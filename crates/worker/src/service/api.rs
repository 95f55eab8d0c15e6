//! Sends each request to what answers it.

use std::sync::Arc;

use bytes::Bytes;
use scoring_client::{ApiError, Game, History, Request, to_json};

use super::boards::Boards;
use super::guessing::Lane;
use super::history::Histories;
use super::listing::Lister;
use super::pages::Pager;
use super::{changes, current, lookup};
use scoring_service::broker::link::JetStream;
use crate::model::record::Record;
use crate::model::standings::Standings;
use crate::pipeline::scorer::Scorer;
use scoring_service::telemetry::metrics::Metrics;

pub struct Api<'a> {
    js: &'a JetStream,
    metrics: &'a Metrics,
    boards: Boards,
    lister: Lister,
    pager: Pager,
    scorer: Scorer,
}

impl<'a> Api<'a> {
    pub fn new(js: &'a JetStream, metrics: &'a Metrics) -> Self {
        Self {
            js,
            metrics,
            boards: Boards::new(),
            lister: Lister::new(js),
            pager: Pager::new(),
            // Its retries say nothing of the pipeline's health, so it gets metrics of its own.
            scorer: Scorer::new(js, Arc::default()),
        }
    }

    /// What answers `guess`.
    pub fn lane(&self) -> Lane<'_> {
        Lane {
            js: self.js,
            boards: &self.boards,
            scorer: &self.scorer,
            metrics: self.metrics,
        }
    }

    /// Answers any other request.
    pub async fn answer(&self, request: &Request) -> Result<Bytes, ApiError> {
        let Self {
            js,
            boards,
            pager,
            scorer,
            ..
        } = self;
        let histories = Histories {
            js,
            boards,
            pager,
            archives: scorer.archives(),
        };
        let record = match request {
            Request::GameCreate(definition) => changes::create(js, definition).await?,
            Request::GameGet(request) => current::game(js, &request.game).await?,
            Request::GameClose(request) => changes::close(js, &request.game).await?,
            Request::GameSettle(request) => changes::settle(js, request).await?,
            Request::GameCancel(request) => changes::cancel(js, request).await?,
            Request::GameDisqualify(request) => changes::disqualify(js, request).await?,
            Request::GameFund(request) => changes::fund(js, boards, request).await?,
            Request::GameList(request) => {
                return Ok(to_json(&self.lister.list(js, pager, request).await?));
            }
            Request::Result(request) => {
                return Ok(to_json(&lookup::result(js, scorer, request).await?));
            }
            Request::Board(request) => {
                let record = current::game(js, &request.game).await?;
                return Ok(to_json(&boards.read(js, &record, request).await?));
            }
            Request::History(request) => {
                let (guesses, total) = histories.read(request).await?;
                return Ok(to_json(&History::new(request, guesses, total)));
            }
            Request::Guess(_) => unreachable!("the lane answers a guess"),
        };
        Ok(to_json(&self.view(&record).await?))
    }

    /// The settler stores a game's clock a moment after it has started. Whoever has just started it
    /// must see it sooner, so until then it is read from the fold.
    async fn view(&self, record: &Record) -> Result<Game, ApiError> {
        let mut view = record.view();
        if record.awaits_clock() && record.course.next_look().is_some() && !record.is_decided() {
            let clock = |record: &Record, standings: &Standings| standings.closes_at(record);
            view.closes_at = self.boards.with_standings(self.js, record, clock).await?;
        }
        Ok(view)
    }
}
