//! Takes one guess from its payload to its stored outcome. Doing so again, at any time, changes
//! nothing.

use std::sync::Arc;

use scoring_client::jetstream::{Fault, JetStream};
use scoring_client::{Guess, Outcome, Rejection, RejectionCode, Stream};

use crate::games::ending::{self, Cause};
use crate::games::registry::Registry;
use crate::model::outcome::{self, Decision, Origin, Repeat, Write};
use crate::pipeline::store::{Store, Written};
use crate::telemetry::metrics::Metrics;

/// How a message ended.
#[derive(Debug, Clone, Copy)]
pub enum Handled {
    Scored,
    /// Its outcome was already there.
    Duplicate,
    Rejected(RejectionCode),
}

pub struct Scorer {
    js: JetStream,
    store: Store,
    games: Registry,
}

impl Scorer {
    pub fn new(js: &JetStream, metrics: Arc<Metrics>) -> Self {
        Self {
            js: js.clone(),
            store: Store::new(js.clone(), metrics),
            games: Registry::new(),
        }
    }

    /// Asks the broker only about a game that is not cached.
    pub async fn decide(&self, payload: &[u8], origin: Origin) -> Decision {
        let guess = match Guess::parse(payload) {
            Ok(guess) => guess,
            Err(rejection) => return Decision::Reject(rejection),
        };
        let game = match guess
            .game()
            .map(|id| (id, self.games.cached(id, origin.sequence)))
        {
            None => None,
            Some((_, Some(cached))) => cached,
            // Boxed, like the other rare steps, to keep the future of an ordinary guess small.
            Some((id, None)) => {
                Box::pin(self.store.persist(Stream::Games, async || {
                    self.games.find(&self.js, id, origin.sequence).await
                }))
                .await
            }
        };
        match guess.score(game.as_ref().map(|game| &game.rules)) {
            Ok(result) => Decision::Score(result.into(), game),
            Err(rejection) => Decision::Reject(rejection),
        }
    }

    /// Returns once the broker has confirmed all that the guess calls for, however long that takes.
    pub async fn carry_out(&self, decision: Decision, origin: Origin) -> Handled {
        let (result, game) = match decision {
            Decision::Score(result, game) => (result, game),
            Decision::Reject(rejection) => return Box::pin(self.reject(rejection, origin)).await,
        };
        let (names, game) = (self.js.names(), game.as_deref());
        let write = Write::result(names, &result, game);
        let ending = match self.store.create(&write, origin).await {
            Written::Now => Handled::Scored,
            Written::Earlier(stored) => {
                if let Repeat::Conflict(rejection) =
                    outcome::compare(&result, &write.body, &stored.body)
                {
                    return Box::pin(self.reject(rejection, origin)).await;
                }
                if let Some(correction) =
                    Write::correction(names, game, &result.id, stored.guess_sequence, origin)
                {
                    Box::pin(self.store.create(&correction, origin)).await;
                }
                Handled::Duplicate
            }
        };
        // Also for a duplicate: the worker that stored the result may have died before it got this
        // far.
        if let Some(game) = game.filter(|game| result.score.solved() && game.awaits_solution.get())
        {
            let end =
                async || ending::end(&self.js, &game.id, Cause::Solved(origin.sequence)).await;
            Box::pin(self.store.persist(Stream::Games, end)).await;
            game.awaits_solution.set(false);
        }
        ending
    }

    async fn reject(&self, rejection: Rejection, origin: Origin) -> Handled {
        let code = rejection.code;
        match self
            .store
            .create(
                &Write::rejection(self.js.names(), rejection, origin),
                origin,
            )
            .await
        {
            Written::Now => Handled::Rejected(code),
            Written::Earlier(_) => Handled::Duplicate,
        }
    }

    /// What is stored for this very message, if it has been handled. Writes nothing.
    pub async fn stored_outcome(
        &self,
        decision: Decision,
        origin: Origin,
    ) -> Result<Option<Outcome>, Fault> {
        let rejection = match decision {
            Decision::Reject(rejection) => rejection,
            Decision::Score(result, game) => {
                let write = Write::result(self.js.names(), &result, game.as_deref());
                let stored = self.js.last(write.stream, &write.subject).await?;
                if stored.is_some_and(|stored| {
                    outcome::compare(&result, &write.body, &stored.payload) == Repeat::Duplicate
                }) {
                    return Ok(Some(Outcome::Scored(*result)));
                }
                outcome::conflict(&result)
            }
        };
        let write = Write::rejection(self.js.names(), rejection, origin);
        self.js
            .last(write.stream, &write.subject)
            .await?
            .map(|stored| stored.json())
            .transpose()
    }
}
