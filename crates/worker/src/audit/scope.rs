//! Which part of a store an audit looks at.

use anyhow::Result;
use scoring_client::{ApiError, Error, GameId, Stream};
use scoring_service::broker::bulk::{EVERYTHING, StreamRange};
use scoring_service::broker::link::JetStream;
use scoring_service::broker::scan;
use scoring_service::replay::records::SettledGame;
use time::OffsetDateTime;

use super::snapshot::StoreSnapshot;

/// Filters for an audit. `None` matches everything.
#[derive(Default)]
pub struct AuditScope {
    pub game: Option<GameId>,
    /// Only what the broker stored at or after this.
    pub since: Option<OffsetDateTime>,
}

impl AuditScope {
    /// Fails if the scope names a game that does not exist.
    pub(super) fn check(&self, snapshot: &StoreSnapshot) -> Result<()> {
        let Some(game) = self
            .game
            .as_ref()
            .filter(|it| snapshot.created(it).is_none())
        else {
            return Ok(());
        };
        let message = format!("there is no game {game}; `worker game list` shows the games");
        Err(Error::Api(ApiError::new(ApiError::NOT_FOUND, message)).into())
    }

    /// The sequences and subjects of `stream` that are in scope.
    pub(super) async fn part(
        &self,
        js: &JetStream,
        snapshot: &StoreSnapshot,
        stream: Stream,
    ) -> Result<StreamRange> {
        let kept = snapshot.installed.stream(stream).state.sequences();
        let (mut first, last) = kept.into_inner();
        if let Some(created) = self.game.as_ref().and_then(|game| snapshot.created(game))
            && stream == Stream::Guesses
        {
            first = first.max(created.sequence);
        }
        if let Some(since) = self.since
            && first <= last
        {
            first = scan::first_at(js, stream, first..=last, since).await?;
        }
        let filter = match (&self.game, stream) {
            // A guess's subject does not say which game it is for.
            (None, _) | (_, Stream::Guesses) => EVERYTHING.to_owned(),
            (Some(game), Stream::Settlements) => js.names().settled(game),
            (Some(game), _) => format!("{}.{game}.>", js.names().root(stream)),
        };
        Ok(StreamRange {
            stream,
            sequences: first..=last,
            filter,
        })
    }

    pub(super) fn includes_game(&self, game: &GameId) -> bool {
        self.game.as_ref().is_none_or(|only| only == game)
    }

    pub(super) fn settled_games<'a>(
        &self,
        snapshot: &'a StoreSnapshot,
    ) -> impl Iterator<Item = (&'a GameId, &'a SettledGame)> {
        let is_recent = |game: &SettledGame| Some(game.settled.stamp) >= self.since;
        let all = snapshot.settled.iter();
        all.filter(move |(id, game)| self.includes_game(id) && is_recent(game))
    }
}
