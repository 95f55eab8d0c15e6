//! The client's calls to the workers' API.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};

use crate::call::ask;
use crate::jetstream::Fault;
use crate::{
    ApiError, Board, BoardRequest, Client, Error, Game, GameId, GameList, GameRequest, History,
    HistoryRequest, ListRequest, NewGame, Page, Player, Settlement, State, Stream,
};

const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// How long one worker gets before another is asked. Rebuilding a very large board takes several
/// seconds.
const ATTEMPT: Duration = Duration::from_secs(10);

/// How long to go on when no worker listens at all. One that is restarting is back within this.
const NOBODY: Duration = Duration::from_secs(3);

impl Client {
    /// Registers a game. A guess that is published after this returns always finds it.
    pub async fn create_game(&self, game: &NewGame) -> Result<Game, Error> {
        self.call("game.create", game).await
    }

    /// A game's public view.
    pub async fn game(&self, game: &GameId) -> Result<Game, Error> {
        self.call("game.get", &GameRequest { game: game.clone() })
            .await
    }

    /// Ends a game. Guesses that were confirmed before this call count, however late they are
    /// scored.
    pub async fn close_game(&self, game: &GameId) -> Result<Game, Error> {
        self.call("game.close", &GameRequest { game: game.clone() })
            .await
    }

    /// Games in order of id.
    pub async fn games(&self, state: Option<State>, page: Page) -> Result<Vec<Game>, Error> {
        self.call("game.list", &ListRequest { state, page })
            .await
            .map(|list: GameList| list.games)
    }

    /// Part of a game's board.
    pub async fn board(&self, game: &GameId, page: Page) -> Result<Board, Error> {
        self.call(
            "board",
            &BoardRequest {
                game: game.clone(),
                around: None,
                page,
            },
        )
        .await
    }

    /// Up to `limit` rows with a player's in the middle, or none if the player is not on the board.
    pub async fn board_around(
        &self,
        game: &GameId,
        player: &Player,
        limit: u64,
    ) -> Result<Board, Error> {
        self.call(
            "board",
            &BoardRequest {
                game: game.clone(),
                around: Some(player.clone()),
                page: Page::first(limit),
            },
        )
        .await
    }

    /// A player's guesses in a game, in stream order.
    pub async fn history(
        &self,
        game: &GameId,
        player: &Player,
        page: Page,
    ) -> Result<History, Error> {
        self.call(
            "history",
            &HistoryRequest {
                game: game.clone(),
                player: player.clone(),
                page,
            },
        )
        .await
    }

    /// A game's settlement, if it has settled. To pay, read the settlements stream through a
    /// durable consumer.
    pub async fn settlement(&self, game: &GameId) -> Result<Option<Settlement>, Error> {
        let stored = self
            .js
            .last(Stream::Settlements, &self.js.names().settled(game))
            .await?;
        Ok(stored.map(|stored| stored.json()).transpose()?)
    }

    /// Every request is safe to repeat, so trouble is retried until the client's time-out.
    pub(crate) async fn call<T: DeserializeOwned>(
        &self,
        endpoint: &str,
        body: &impl Serialize,
    ) -> Result<T, Error> {
        let started = Instant::now();
        loop {
            let answer = ask(
                &self.js,
                endpoint,
                body,
                ATTEMPT.min(self.timeout.saturating_sub(started.elapsed())),
            )
            .await;
            let patience = match &answer {
                Err(Error::NoWorker) => NOBODY.min(self.timeout),
                Err(Error::Broker(Fault::Request { .. })) => self.timeout,
                Err(Error::Api(error)) if error.code == ApiError::UNAVAILABLE => self.timeout,
                _ => return answer,
            };
            if started.elapsed() + 2 * RETRY_PAUSE > patience {
                return answer;
            }
            sleep(RETRY_PAUSE).await;
        }
    }
}
