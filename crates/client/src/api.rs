//! The client's calls to the workers' API.

use crate::{
    Board, BoardRequest, CancelRequest, Client, DisqualifyRequest, Error, FundId, FundRequest,
    Game, GameId, GameList, GameRequest, History, HistoryOrder, HistoryRequest, ListRequest,
    NewGame, Page, Player, SettleRequest, Settlement, State, Stream, Transfers, TransfersRequest,
};

impl Client {
    /// Registers a game. A guess that is published after this returns always finds it.
    pub async fn create_game(&self, game: &NewGame) -> Result<Game, Error> {
        self.call("game.create", game).await
    }

    /// Adds to a game's pool, once per `id`. Success means that the amount is in the settlement,
    /// and `game_ended` that it is not.
    pub async fn fund(&self, game: &GameId, id: &FundId, amount: u64) -> Result<Game, Error> {
        let request = FundRequest {
            game: game.clone(),
            id: id.clone(),
            amount,
        };
        self.call("game.fund", &request).await
    }

    /// A game's public view.
    pub async fn game(&self, game: &GameId) -> Result<Game, Error> {
        let request = GameRequest { game: game.clone() };
        self.call("game.get", &request).await
    }

    /// Ends a game. Guesses that were confirmed before this call count, however late they are
    /// scored.
    pub async fn close_game(&self, game: &GameId) -> Result<Game, Error> {
        let request = GameRequest { game: game.clone() };
        self.call("game.close", &request).await
    }

    /// Lets a game that is held for review pay. Any other hold gives `game_held`.
    pub async fn settle_game(&self, game: &GameId) -> Result<Game, Error> {
        let request = SettleRequest {
            game: game.clone(),
            force: false,
            by: self.ruling_by.clone(),
        };
        self.call("game.settle", &request).await
    }

    /// Lifts any hold. Unless that was for review, the game settles on what there is, and its
    /// settlement is marked `incomplete`.
    pub async fn force_settle_game(&self, game: &GameId) -> Result<Game, Error> {
        let request = SettleRequest {
            game: game.clone(),
            force: true,
            by: self.ruling_by.clone(),
        };
        self.call("game.settle", &request).await
    }

    /// Ends a game with no winner, and refunds its fees. Success means that its one settlement is void.
    pub async fn cancel_game(&self, game: &GameId, reason: Option<&str>) -> Result<Game, Error> {
        let request = CancelRequest {
            game: game.clone(),
            reason: reason.map(str::to_owned),
            by: self.ruling_by.clone(),
        };
        self.call("game.cancel", &request).await
    }

    /// Takes a player off a game's board. Success means that they are not paid.
    pub async fn disqualify(
        &self,
        game: &GameId,
        player: &Player,
        reason: Option<&str>,
    ) -> Result<Game, Error> {
        let request = DisqualifyRequest {
            game: game.clone(),
            player: player.clone(),
            reason: reason.map(str::to_owned),
            by: self.ruling_by.clone(),
        };
        self.call("game.disqualify", &request).await
    }

    /// Games in order of id.
    pub async fn games(&self, state: Option<State>, page: Page) -> Result<Vec<Game>, Error> {
        let request = ListRequest {
            state,
            page,
            ..ListRequest::default()
        };
        Ok(self.list_games(&request).await?.games)
    }

    /// The games that match a request, and how many there are in all.
    pub async fn list_games(&self, request: &ListRequest) -> Result<GameList, Error> {
        self.call("game.list", request).await
    }

    /// Part of a game's board.
    pub async fn board(&self, game: &GameId, page: Page) -> Result<Board, Error> {
        self.read_board(&BoardRequest::new(game.clone(), page))
            .await
    }

    /// The part of a board that a request names. To page through a game in play, give each later
    /// request the first reply's `as_of`.
    pub async fn read_board(&self, request: &BoardRequest) -> Result<Board, Error> {
        self.call("board", request).await
    }

    /// Up to `limit` rows with a player's in the middle, or none if the player is not on the board.
    pub async fn board_around(
        &self,
        game: &GameId,
        player: &Player,
        limit: u64,
    ) -> Result<Board, Error> {
        let mut request = BoardRequest::new(game.clone(), Page::first(limit));
        request.around = Some(player.clone());
        self.read_board(&request).await
    }

    /// A player's guesses in a game, in stream order.
    pub async fn history(
        &self,
        game: &GameId,
        player: &Player,
        page: Page,
    ) -> Result<History, Error> {
        self.history_in_order(game, player, HistoryOrder::Oldest, page)
            .await
    }

    /// A player's guesses in a game, from either end.
    pub async fn history_in_order(
        &self,
        game: &GameId,
        player: &Player,
        order: HistoryOrder,
        page: Page,
    ) -> Result<History, Error> {
        let request = HistoryRequest::new(game.clone(), Some(player.clone()), order, page);
        self.read_history(&request).await
    }

    /// The guesses of all of a game's players, from either end. Together their feedback can give
    /// the secret away.
    pub async fn game_history(
        &self,
        game: &GameId,
        order: HistoryOrder,
        page: Page,
    ) -> Result<History, Error> {
        self.read_history(&HistoryRequest::new(game.clone(), None, order, page))
            .await
    }

    /// The part of a history that a request names. To page through it from its newest end, give each
    /// later request the first reply's `as_of`.
    pub async fn read_history(&self, request: &HistoryRequest) -> Result<History, Error> {
        self.call("history", request).await
    }

    /// Part of all that a settled game owes. Before it has settled, the error is `not_found`.
    pub async fn transfers(&self, game: &GameId, page: Page) -> Result<Transfers, Error> {
        let game = game.clone();
        self.call("transfers", &TransfersRequest { game, page })
            .await
    }

    /// A game's settlement, if it has settled. To pay, use [`owed`](Self::owed).
    pub async fn settlement(&self, game: &GameId) -> Result<Option<Settlement>, Error> {
        let subject = self.js.names().settled(game);
        match self.last(Stream::Settlements, &subject).await? {
            Some(stored) => Ok(Some(stored.json()?)),
            None => Ok(None),
        }
    }
}
