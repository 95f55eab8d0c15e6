//! Answers the API's requests.
//!
//! A request that changes a game is appended to the log, and answered once the journal has its
//! decision. Any other is answered from the replica, once that has caught up.

mod commands;
mod dispatcher;
mod endpoints;
mod guessing;
mod local;
mod lookup;
mod pages;
mod secret;

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_nats::HeaderMap;
use bytes::Bytes;
use futures_util::future::try_join_all;
use scoring_client::{
    ApiError, GameId, GameList, ListRequest, Outcome, Page, RejectionCode, Request, State,
    Transfers, TransfersRequest, to_json,
};
use scoring_referee::{Command, Game};
use tokio::time::{Instant, timeout};

pub use self::endpoints::{ApiListener, serve};
pub use self::local::{GameSnapshot, LocalApi, LocalCall};
use crate::broker::batching::Batching;
use crate::broker::fault::BrokerFault;
use crate::broker::link::JetStream;
use crate::log::Appender;
use crate::outbox::OutputStore;
use crate::replica::Replica;
use crate::setup::installed::Installed;
use crate::telemetry::metrics::Metrics;

/// How long an answer waits for a game's settlement to be stored.
const SETTLEMENT_TIMEOUT: Duration = Duration::from_secs(3);

const WATCHED_ROWS: u64 = 10;

pub struct Api<'a> {
    js: &'a JetStream,
    replica: &'a Replica,
    /// Queues messages for the log. The session polls its [`run`](Appender::run), which sends them.
    pub log: Appender,
    /// Stores the outputs that an answer has to wait for: settlements and self-contained results.
    store: OutputStore,
    metrics: &'a Metrics,
}

impl<'a> Api<'a> {
    pub fn new(
        replica: &'a Rc<Replica>,
        installed: &Installed,
        batching: &Batching,
        metrics: &'a Arc<Metrics>,
    ) -> Self {
        let mut store = OutputStore::new(&replica.js, metrics.clone());
        store.announces = !installed.republishes_results();
        Self {
            log: Appender::new(&replica.js, installed, batching),
            js: &replica.js,
            replica,
            store,
            metrics,
        }
    }

    /// Answers one parsed request. `headers` are the caller's.
    pub async fn answer(
        &self,
        request: Request,
        headers: Option<&HeaderMap>,
    ) -> Result<Bytes, ApiError> {
        // The rare steps are boxed, to keep the future of an ordinary call small.
        let command = match request {
            Request::Guess(guess) => return Ok(self.guess(&guess, headers).await?.into_body()),
            Request::GameCreate(definition) => Box::pin(self.create_command(*definition)).await?,
            Request::GameFund(request) => Command::Fund(request),
            Request::GameClose(request) => Command::Close(request.game),
            Request::GameCancel(request) => Command::Cancel(request),
            Request::GameDisqualify(request) => Command::Disqualify(request),
            Request::GameSettle(request) => Command::Settle(request),
            read => return self.read(read).await,
        };
        Ok(to_json(&Box::pin(self.command(command)).await?))
    }

    async fn read(&self, request: Request) -> Result<Bytes, ApiError> {
        let is_of_no_game = matches!(&request, Request::Result(it) if it.game.is_none());
        if !is_of_no_game {
            self.catch_up().await?;
        }
        let room = self.js.nats().max_payload();
        match request {
            Request::GameGet(request) => {
                Ok(to_json(&self.read_game(&request.game, Game::view).await?))
            }
            Request::Board(request) => {
                let board = self
                    .read_game(&request.game, |game| game.board(&request))
                    .await?;
                pages::fit(board, |board| &mut board.rows, request.page, room)
            }
            Request::History(request) => {
                let history = self
                    .read_game(&request.game, |it| it.history(&request))
                    .await?;
                pages::fit(history, |history| &mut history.guesses, request.page, room)
            }
            Request::GameList(request) => {
                let list = Box::pin(self.list(&request)).await?;
                pages::fit(list, |list| &mut list.games, request.page, room)
            }
            Request::Result(request) => match self.result(&request).await? {
                Outcome::Scored(result) => Ok(result.body()),
                other => Ok(to_json(&other)),
            },
            Request::Transfers(request) => {
                let owed = self
                    .read_game(&request.game, |it| transfers(it, &request))
                    .await??;
                pages::fit(owed, |owed| &mut owed.transfers, request.page, room)
            }
            _ => unreachable!("every other request is appended to the log"),
        }
    }

    async fn catch_up(&self) -> Result<(), ApiError> {
        self.replica.catch_up().await?;
        if self.replica.is_deciding_again().await? {
            let message = "the journal has lost decisions, which are being made again";
            return Err(ApiError::new(ApiError::UNAVAILABLE, message));
        }
        Ok(())
    }

    /// `None` if the game is still at the `known` version. It catches up with the journal only if
    /// no version is known.
    async fn snapshot(
        &self,
        id: &GameId,
        known: Option<u64>,
    ) -> Result<Option<GameSnapshot>, ApiError> {
        if known.is_none() {
            self.catch_up().await?;
        }
        let take = |game: &Game| {
            (known != Some(game.changes())).then(|| GameSnapshot {
                version: game.changes(),
                taken_at: Instant::now(),
                is_settled: game.state() == State::Settled,
                view: to_json(&game.view()),
                board: to_json(&game.board_page(None, Page::first(WATCHED_ROWS), None)),
            })
        };
        self.read_game(id, take).await
    }

    /// Reads a game. If the game has settled, this first makes sure that its settlement is stored,
    /// so that no caller sees a settlement which could still be lost.
    async fn read_game<T>(
        &self,
        id: &GameId,
        read: impl FnOnce(&Game) -> T,
    ) -> Result<T, ApiError> {
        let seen = self.replica.with_game(id, |game| game.map(read)).await?;
        if self.replica.has_unstored_settlement(id) {
            until_stored(id, Box::pin(self.store.ensure_settlement(self.replica, id))).await?;
        }
        let unknown =
            || ApiError::new(RejectionCode::UnknownGame, format!("there is no game {id}"));
        seen.ok_or_else(unknown)
    }

    /// Like [`read_game`](Self::read_game), this shows no game as settled before its settlement is
    /// stored.
    async fn list(&self, request: &ListRequest) -> Result<GameList, ApiError> {
        let list = self.replica.list(request).await?;
        let store = async |id| match self.store.ensure_settlement(self.replica, id).await {
            // One unreadable record may stay so for ever, and must not hide the other games.
            Err(fault) if fault.is_about_one_record() => Ok(true),
            stored => stored,
        };
        let ids = list.games.iter().map(|view| &view.settings.id);
        let unstored = ids.filter(|id| self.replica.has_unstored_settlement(id));
        try_join_all(unstored.map(|id| until_stored(id, store(id)))).await?;
        Ok(list)
    }
}

fn transfers(game: &Game, request: &TransfersRequest) -> Result<Transfers, ApiError> {
    let (id, page) = (game.id(), request.page.range());
    let Some((total, rest)) = game.transfer_count().zip(game.transfers_from(page.start)) else {
        let message = format!(
            "game {id} is {}, and owes nothing until it has settled",
            game.state()
        );
        return Err(ApiError::new(ApiError::NOT_FOUND, message));
    };
    Ok(Transfers::new(
        id.clone(),
        total,
        rest.take(page.len()).collect(),
    ))
}

/// Waits up to [`SETTLEMENT_TIMEOUT`] for a game's settlement to be stored. `storing` gives false if
/// a different one is stored already.
async fn until_stored(
    id: &GameId,
    storing: impl Future<Output = Result<bool, BrokerFault>>,
) -> Result<(), ApiError> {
    match timeout(SETTLEMENT_TIMEOUT, storing).await {
        Ok(Ok(true)) => Ok(()),
        Ok(Ok(false)) => Err(being_recalled(id)),
        Ok(Err(fault)) => Err(fault.into()),
        Err(_) => {
            let message = format!("the settlement of game {id} cannot be stored yet");
            Err(ApiError::new(ApiError::UNAVAILABLE, message))
        }
    }
}

/// The answer while the referee has yet to decide a [recall](Command::Recall) or a hold of the game.
fn being_recalled(id: &GameId) -> ApiError {
    let message =
        format!("game {id} is being brought into line with what is stored of it; try again");
    ApiError::new(ApiError::UNAVAILABLE, message)
}
