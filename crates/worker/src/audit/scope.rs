//! Which part of a store an audit looks at.

use anyhow::Result;
use scoring_client::{ApiError, Error, GameId, Guess, Stream};
use time::OffsetDateTime;

use scoring_service::broker::bulk::{EVERYTHING, Part};
use scoring_service::broker::fault::Fault;
use scoring_service::broker::link::JetStream;
use scoring_service::broker::scan;
use crate::games::bucket;
use scoring_service::broker::info::StreamState;

/// A field that is empty rules nothing out.
#[derive(Default)]
pub struct Scope {
    pub game: Option<GameId>,
    /// Only what the broker stored at or after this.
    pub since: Option<OffsetDateTime>,
}

impl Scope {
    /// What has to be read of a stream that is in this `state`.
    pub async fn part(&self, js: &JetStream, stream: Stream, state: &StreamState) -> Result<Part> {
        let (mut first, last) = state.sequences().into_inner();
        if let Some(game) = &self.game
            && stream == Stream::Guesses
        {
            first = first.max(start_of(js, game).await? + 1);
        }
        if let Some(since) = self.since
            && first <= last
        {
            first = scan::first_at(js, stream, first..=last, since).await?;
        }
        Ok(Part {
            stream,
            sequences: first..=last,
            filter: self.filter(js, stream),
        })
    }

    fn filter(&self, js: &JetStream, stream: Stream) -> String {
        let names = js.names();
        match (&self.game, stream) {
            (None, _) | (_, Stream::Guesses) => EVERYTHING.to_owned(),
            (Some(game), Stream::Games) => names.game(game),
            (Some(game), Stream::Settlements) => names.settled(game),
            (Some(game), _) => format!("{}.{game}.>", names.root(stream)),
        }
    }

    /// A guess's subject does not say which game it is for, so the broker cannot sort these out.
    pub fn takes_guess(&self, payload: &[u8]) -> bool {
        let Some(game) = &self.game else {
            return true;
        };
        match Guess::parse(payload) {
            Ok(guess) => guess.game() == Some(game),
            Err(rejection) => rejection.game.as_ref() == Some(game),
        }
    }
}

/// The last position in the guess stream before a game.
async fn start_of(js: &JetStream, game: &GameId) -> Result<u64> {
    match bucket::load(js, game).await {
        Ok(Some(record)) => Ok(record.start()),
        Ok(None) => {
            let message = format!("there is no game {game}; `worker game list` shows the games");
            Err(Error::Api(ApiError::new(ApiError::NOT_FOUND, message)).into())
        }
        // The passes will report this record.
        Err(Fault::NotAGame(_) | Fault::Unreadable { .. }) => Ok(0),
        Err(fault) => Err(fault.into()),
    }
}
