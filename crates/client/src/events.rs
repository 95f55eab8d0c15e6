//! Live news of games.

use futures_util::{Stream, StreamExt};

use crate::{Client, Error, Game, GameId};

impl Client {
    /// A game's view, or every game's, each time that it is created, ends, is held or settles.
    ///
    /// An event comes at most once, and only to those who are listening. So subscribe first, then
    /// ask for the [`game`](Self::game), and never pay from an event.
    pub async fn events(
        &self,
        game: Option<&GameId>,
    ) -> Result<impl Stream<Item = Game> + Unpin + use<>, Error> {
        let messages = self.subscribe(self.js.names().events(game)).await?;
        let view = |message: async_nats::Message| {
            std::future::ready(serde_json::from_slice(&message.payload).ok())
        };
        Ok(messages.filter_map(view))
    }
}
