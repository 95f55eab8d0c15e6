//! The answer to `result`.
//!
//! A game's outcomes are in its book. A guess that named no game, or an unknown one, has its
//! outcome only in the results or rejections stream.

use scoring_client::jetstream::Stored;
use scoring_client::{
    ApiError, Attempt, Guess, Outcome, Rejection, ResultRequest, Scored, Sealed, Stream,
};
use scoring_referee::Game;

use super::Api;
use crate::broker::fault::BrokerFault;
use crate::broker::mark;
use crate::broker::origin::Origin;
use crate::log;

impl Api<'_> {
    pub(super) async fn result(&self, request: &ResultRequest) -> Result<Outcome, ApiError> {
        let mut message = None;
        if let Some(sequence) = request.sequence {
            message = Box::pin(self.js.get(Stream::Guesses, sequence)).await?;
            message.take_if(|it| log::is_command(self.js.names(), &it.subject));
        }
        let (mut outcome, mut is_forgotten) = (None, false);
        if let Some(id) = &request.game {
            let look = |game: Option<&Game>| {
                is_forgotten = game.is_some_and(Game::is_forgotten);
                outcome = game.and_then(|game| in_book(game, request, message.as_ref()));
            };
            self.replica.with_game(id, look).await?;
        }
        if outcome.is_none() {
            outcome = match (request.sequence, &message) {
                (None, _) if is_forgotten => None,
                (None, _) => Box::pin(self.stored_under_id(request)).await?,
                (Some(_), Some(message)) => {
                    Box::pin(self.stored_for_message(request, message)).await?
                }
                (Some(_), None) => None,
            };
        }
        let problem = match outcome {
            Some(Outcome::Rejected(rejection)) => return Err(rejection.into()),
            Some(result) => return Ok(result),
            None if is_forgotten => "the game's results have been removed".to_owned(),
            None => format!("guess {} has no outcome", request.id),
        };
        Err(ApiError::new(ApiError::NOT_FOUND, problem))
    }

    /// The id's result, or else its latest rejection.
    async fn stored_under_id(
        &self,
        request: &ResultRequest,
    ) -> Result<Option<Outcome>, BrokerFault> {
        if let Some(result) = self.self_contained_result(request).await? {
            return Ok(Some(Outcome::Scored(result)));
        }
        let (game, id) = (request.game.as_ref(), Some(&request.id));
        let rejections = self.js.names().outcome(Stream::Rejected, game, id) + ".*";
        self.rejection_on(&rejections).await
    }

    async fn stored_for_message(
        &self,
        request: &ResultRequest,
        message: &Stored,
    ) -> Result<Option<Outcome>, BrokerFault> {
        let guess = Guess::parse(&message.payload);
        if let Ok(guess) = &guess
            && let Ok(own) = guess.score(None)
            && self.self_contained_result(request).await?.as_ref() == Some(&own)
        {
            return Ok(Some(Outcome::Scored(own)));
        }
        // A broken message's ids may not have been readable.
        let copy = Origin::of(message).token();
        for game in [request.game.as_ref(), None] {
            for id in [Some(&request.id), None] {
                let root = self.js.names().outcome(Stream::Rejected, game, id);
                let found = self.rejection_on(&format!("{root}.{copy}")).await?;
                if found.is_some() {
                    return Ok(found);
                }
            }
        }
        Ok(None)
    }

    async fn self_contained_result(
        &self,
        request: &ResultRequest,
    ) -> Result<Option<Scored>, BrokerFault> {
        if request.game.is_some() {
            return Ok(None);
        }
        let subject = self
            .js
            .names()
            .outcome(Stream::Results, None, Some(&request.id));
        let stored = self.js.last(Stream::Results, &subject).await?;
        Ok(stored.map(|stored| stored.json()).transpose()?)
    }

    async fn rejection_on(&self, subject: &str) -> Result<Option<Outcome>, BrokerFault> {
        let stored = self.js.last(Stream::Rejected, subject).await?;
        let rejection = stored.map(|stored| stored.json::<Rejection>());
        Ok(rejection.transpose()?.map(Outcome::Rejected))
    }
}

/// Looks for the outcome in the game itself. `message` is the one that the request's sequence
/// names, if the log still has it.
fn in_book(game: &Game, request: &ResultRequest, message: Option<&Stored>) -> Option<Outcome> {
    let id = &request.id;
    let shown = |entry: Attempt| match entry.result {
        Some(result) => Outcome::Scored(result),
        None => Outcome::Sealed(Sealed::new(entry.id)),
    };
    let rejected = |(_, rejection): &(_, Rejection)| Outcome::Rejected(rejection.clone());
    let Some(sequence) = request.sequence else {
        let latest_rejection = || game.rejections(Some(id)).last().map(rejected);
        return game.entry(id).map(shown).or_else(latest_rejection);
    };

    // A broken message's id may not have been readable.
    let mut rejections = game
        .rejections(Some(id))
        .iter()
        .chain(game.rejections(None));
    let at = message.map(mark::position_of);
    let is_its_own = |(rejected, _): &&(scoring_referee::StreamPosition, _)| {
        let is_another = |at| rejected.known_stamp().is_some() && at != *rejected;
        rejected.sequence == sequence && !at.is_some_and(is_another)
    };
    if let Some(rejection) = rejections.find(is_its_own) {
        return Some(rejected(rejection));
    }
    let entry = match message.zip(at) {
        Some((message, at)) => {
            let guess = Guess::parse(&message.payload).ok()?;
            let is_theirs = guess.id() == id && guess.game() == Some(game.id());
            game.entry_for(&guess, at).filter(|_| is_theirs)
        }
        None => game.entry(id).filter(|entry| entry.sequence == sequence),
    };
    entry.map(shown)
}
