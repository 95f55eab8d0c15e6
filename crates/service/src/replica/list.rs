//! Makes a page of the list of games, with one get for each game that is not in memory.

use futures_util::{StreamExt, TryStreamExt, stream};
use scoring_client::{Game as View, GameId, GameList, ListRequest, State};
use scoring_referee::Game;
use tracing::warn;

use super::Replica;
use super::catalogue::ListedGames;
use crate::books;
use crate::broker::fault::BrokerFault;

const VIEWS_AT_ONCE: usize = 128;

impl Replica {
    /// A page of the list of games. It does not catch up with the journal first.
    pub async fn list(&self, request: &ListRequest) -> Result<GameList, BrokerFault> {
        let ListedGames { ids, total, as_of } = self.find(request).await?;
        let base = self.state().await?.base.clone();
        let views = stream::iter(&ids).map(|id| self.view(id));
        let views = views.buffered(VIEWS_AT_ONCE).try_collect::<Vec<_>>();
        let (views, ()) =
            tokio::try_join!(biased; views, books::check_not_behind(&self.js, &base))?;

        // A game may have changed state since `find` matched it.
        let is_wanted = |view: &View| request.state.is_none_or(|state| state == view.state);
        let mut list = GameList::default();
        list.total = total;
        list.as_of = (total > 0).then_some(as_of);
        list.games
            .extend(views.into_iter().flatten().filter(is_wanted));
        Ok(list)
    }

    /// `None` if the game cannot be read.
    async fn view(&self, id: &GameId) -> Result<Option<View>, BrokerFault> {
        let state = self.state().await?;
        let base = state.base.clone();
        let is_only_in_books = state.games.must_load(id) && !state.unbooked.changes_view_of(id);
        let unsettled = state.games.roster().unsettled.get(id);
        let known_state = unsettled.map_or(State::Settled, |game| game.state());
        drop(state);

        // If the last view is damaged, the broker may give the one before it.
        if is_only_in_books
            && let Some(view) = books::saved_view(&self.js, id, &base).await?
            && view.state == known_state
        {
            return Ok(Some(view));
        }
        match self.with_game(id, |game| game.map(Game::view)).await {
            Err(fault @ BrokerFault::BadBook(_)) => {
                warn!("a list of games lacks one: {fault}");
                Ok(None)
            }
            view => view,
        }
    }
}
