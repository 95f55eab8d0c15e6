//! Takes one guess from its payload to its stored outcome. Doing so again, at any time, changes
//! nothing.
//!
//! The rare steps are boxed. That keeps the future of an ordinary guess small, and a worker holds a
//! thousand of those.

use std::rc::Rc;
use std::sync::Arc;

use scoring_client::jetstream::Stored;
use scoring_client::{GameId, Guess, Outcome, Reading, Rejection, Scored, Stream};

use super::batcher::Batcher;
use super::store::Store;
use scoring_service::broker::checked_read;
use scoring_service::broker::fault::Fault;
use scoring_service::broker::link::JetStream;
use scoring_service::broker::write_once::Written;
use crate::games::archive;
use crate::games::course::Flagger;
use crate::games::fence::Behind;
use crate::games::registry::Cached;
use crate::games::{bucket, ending};
use crate::model::ending::Cause;
use crate::model::maybe_rejected::MaybeRejected;
use crate::model::outcome::{self, Correction, Decision, Handled, Origin, Repeat, Source, Write};
use crate::model::precedent::{self, History, Precedent};
use crate::model::record::Record;
use crate::model::registered::{Duty, Registered};
use scoring_service::telemetry::metrics::Metrics;

pub struct Scorer {
    js: JetStream,
    store: Store,
    flagger: Flagger,
    maybe_rejected: MaybeRejected,
}

impl Scorer {
    pub fn new(js: &JetStream, metrics: Arc<Metrics>) -> Self {
        Self {
            js: js.clone(),
            store: Store::new(js, metrics),
            flagger: Flagger::default(),
            maybe_rejected: MaybeRejected::default(),
        }
    }

    /// Keeps to the conflicts that these guesses were given. If the result that one lost to is
    /// gone, the id is still its rival's, which is about to be scored again.
    pub fn keeping_conflicts_of(self, maybe_rejected: MaybeRejected) -> Self {
        Self {
            maybe_rejected,
            ..self
        }
    }

    /// Lets these make the first attempt at each result in their streams. Somebody must run them.
    pub(super) fn with_batchers(mut self, batchers: &[Rc<Batcher>]) -> Self {
        self.store.batchers = batchers.to_vec();
        self
    }

    /// What a message deserves, which is what an earlier release made of it if that is stored. It
    /// is a fault only if its game's record cannot be read.
    pub async fn decide(&self, payload: &[u8], origin: Origin) -> Result<Decision, Fault> {
        self.decide_knowing(payload, &origin, History::Unknown)
            .await
    }

    /// For an ordinary guess, the broker is asked only about a game that is not cached.
    pub async fn decide_knowing(
        &self,
        payload: &[u8],
        origin: &Origin,
        history: History,
    ) -> Result<Decision, Fault> {
        match self.read(payload, origin, Reading::Current).await? {
            (current, false) => Ok(current),
            (current, true) => {
                Box::pin(self.heed_precedent(current, payload, *origin, history)).await
            }
        }
    }

    /// What one reading makes of a message, and whether another might make something else of it.
    pub async fn read(
        &self,
        payload: &[u8],
        origin: &Origin,
        reading: Reading,
    ) -> Result<(Decision, bool), Fault> {
        let guess = match Guess::parse_as(payload, reading) {
            Ok(guess) => guess,
            Err(rejection) => return Ok((Decision::Reject(rejection), true)),
        };
        let game = match guess.game() {
            Some(id) => self.game(id, origin.sequence).await?,
            None => None,
        };
        if let Some(game) = &game {
            if !game.had_started_at(origin.stamp) {
                return Ok((Decision::Reject(outcome::too_early(&guess)), false));
            }
            if game.was_forgotten_before(origin.sequence) {
                let rejection = outcome::too_late(guess.game(), guess.id());
                return Ok((Decision::Reject(rejection), false));
            }
        }
        let rules = game.as_ref().map(|game| game.rules(reading));
        let (outcome, mut may_differ) = guess.score_with_note(rules);
        may_differ |= game.as_ref().is_some_and(|game| game.depends_on_reading());
        let decision = match outcome {
            Ok(result) => Decision::Score(result.into(), game),
            Err(rejection) => Decision::Reject(rejection),
        };
        Ok((decision, may_differ))
    }

    /// Chooses between the readings of a message, as [`precedent`] describes.
    async fn heed_precedent(
        &self,
        current: Decision,
        payload: &[u8],
        origin: Origin,
        history: History,
    ) -> Result<Decision, Fault> {
        let current = match current {
            Decision::Reject(ours) if precedent::may_have_other_ids(&ours, history) => {
                Decision::Reject(self.under_stored_ids(ours, origin).await?)
            }
            other => other,
        };
        let (earlier, _) = self.read(payload, &origin, Reading::Verbatim).await?;
        if !precedent::is_worth_a_look(&earlier, &current, history) {
            return Ok(current);
        }
        let for_earlier = self.precedent(&earlier, origin).await?;
        let stands =
            for_earlier > Precedent::None && for_earlier > self.precedent(&current, origin).await?;
        Ok(if stands { earlier } else { current })
    }

    async fn under_stored_ids(&self, ours: Rejection, origin: Origin) -> Result<Rejection, Fault> {
        // Its own subject comes first, as a filter makes the broker search the stream.
        let write = Write::rejection(self.js.names(), ours.clone(), origin);
        if self.stored(&write, origin).await?.is_some() {
            return Ok(ours);
        }
        let filter = origin.any_rejection(self.js.names());
        let look = async || Ok(self.js.next(Stream::Rejected, &filter, 0).await?);
        let stored = self.store.until_done(Stream::Rejected, look).await?;
        Ok(precedent::with_stored_ids(ours, stored.as_ref()))
    }

    async fn precedent(&self, decision: &Decision, origin: Origin) -> Result<Precedent, Fault> {
        let names = self.js.names();
        match decision {
            Decision::Score(result, game) => {
                let write = Write::result(names, result, game.as_deref());
                let conflict = Write::rejection(names, outcome::conflict(result), origin);
                let stored = self.stored(&write, origin).await?;
                let conflict = self.stored(&conflict, origin).await?;
                Ok(Precedent::of_result(
                    result,
                    origin,
                    stored.as_ref(),
                    conflict.as_ref(),
                ))
            }
            Decision::Reject(rejection) => {
                let write = Write::rejection(names, rejection.clone(), origin);
                let stored = self.stored(&write, origin).await?;
                Ok(Precedent::of_rejection(rejection, stored.as_ref()))
            }
        }
    }

    /// Returns once the broker has confirmed all that the guess calls for, however long that takes.
    /// It is a fault only if a stored message that the guess needs cannot be read.
    pub async fn carry_out(&self, decision: Decision, origin: Origin) -> Result<Handled, Fault> {
        self.carry_out_for(decision, &origin.into()).await
    }

    /// Like [`carry_out`](Self::carry_out), for a guess whose `tracestate` is at hand.
    pub async fn carry_out_for(
        &self,
        decision: Decision,
        source: &Source,
    ) -> Result<Handled, Fault> {
        let origin = &source.origin;
        let (result, game) = match decision {
            Decision::Score(result, game) => (result, game),
            Decision::Reject(rejection) => return Box::pin(self.reject(rejection, source)).await,
        };
        let names = self.js.names();
        let write = Write::result(names, &result, game.as_deref());
        if self.maybe_rejected.includes(origin.sequence)
            && Box::pin(self.would_take_rivals_id(&result, &write, *origin)).await?
        {
            return Ok(Handled::Duplicate);
        }
        let handled = match self.store.create(&write, source).await? {
            None => {
                let rejection = outcome::too_late(result.game.as_ref(), &result.id);
                return Box::pin(self.reject(rejection, source)).await;
            }
            Some(Written::Now) => Handled::Scored,
            Some(Written::Earlier(stored)) => {
                if let Repeat::Conflict(rejection) =
                    outcome::compare(&result, &write.body, &stored.body)
                {
                    return Box::pin(self.reject(rejection, source)).await;
                }
                if let Some(correction) =
                    Correction::needed(names, &result, stored.guess_sequence, *origin)
                {
                    Box::pin(self.store.create(&correction, source)).await?;
                }
                Handled::Duplicate
            }
        };
        // A duplicate does this too: the worker that stored the result may have died before it got
        // this far.
        if let Some(game) = game
            && let Some(duty) = game.duty(&result, origin.stamp)
        {
            match duty {
                Duty::End => Box::pin(self.end_as_solved(&game, &result, *origin)).await?,
                Duty::Flag => Box::pin(self.flag(&game, &result, *origin)).await?,
            }
        }
        Ok(handled)
    }

    /// What is stored for this very message, if it has been handled. Writes nothing.
    pub async fn stored_outcome(
        &self,
        decision: Decision,
        origin: Origin,
    ) -> Result<Option<Outcome>, Fault> {
        let names = self.js.names();
        let rejection = match decision {
            Decision::Reject(rejection) => rejection,
            Decision::Score(result, game) => {
                let write = Write::result(names, &result, game.as_deref());
                if let Some(stored) = self.find(&write, origin).await?
                    && outcome::compare(&result, &write.body, &stored.payload) == Repeat::Duplicate
                {
                    return Ok(Some(Outcome::Scored(*result)));
                }
                outcome::conflict(&result)
            }
        };
        let write = Write::rejection(names, rejection, origin);
        match self.find(&write, origin).await? {
            Some(stored) => Ok(Some(stored.json()?)),
            None => Ok(None),
        }
    }

    /// What is on the subject of a write for this message, or is archived from there.
    pub async fn find(&self, write: &Write, origin: Origin) -> Result<Option<Stored>, Fault> {
        self.store.find(write, origin.sequence).await
    }

    /// Whether this message has been given a conflict. If not, it may be given its id, so the
    /// stream's index must agree. Makes one attempt.
    pub async fn has_conflict(&self, result: &Scored, origin: Origin) -> Result<bool, Fault> {
        let conflict = Write::rejection(self.js.names(), outcome::conflict(result), origin);
        if self.find(&conflict, origin).await?.is_some() {
            return Ok(true);
        }
        checked_read::is_indexed(&self.js, Stream::Rejected, &conflict.subject).await
    }

    /// What is archived from an outcome's subject. `sequence` is that of its guess.
    pub async fn find_archived(
        &self,
        stream: Stream,
        subject: &str,
        sequence: u64,
    ) -> Result<Option<Stored>, Fault> {
        Ok(
            match self.store.fence.look(stream, subject, sequence).await? {
                Behind::Archived(stored) => Some(stored),
                Behind::Nothing | Behind::Forgotten => None,
            },
        )
    }

    /// Whether the game that the message at `sequence` names has been forgotten. It then need have
    /// no outcome.
    pub async fn is_forgotten(&self, game: Option<&GameId>, sequence: u64) -> Result<bool, Fault> {
        let Some(id) = game else {
            return Ok(false);
        };
        let game = self.store.fence.game(id, sequence).await?;
        Ok(game.is_some_and(|game| game.forgotten_through().is_some()))
    }

    pub fn archives(&self) -> &archive::Reader {
        &self.store.fence.archives
    }

    /// The game, if it existed when the message at `sequence` was stored.
    async fn game(&self, id: &GameId, sequence: u64) -> Result<Option<Rc<Registered>>, Fault> {
        let game = match self.store.fence.games().cached(id, sequence) {
            Cached::Game(game) => Some(game),
            Cached::NoGame => None,
            Cached::Miss => {
                let find = async || self.store.fence.games().find(&self.js, id, sequence).await;
                Box::pin(self.store.until_done(Stream::Games, find)).await?
            }
        };
        Ok(game.filter(|game| game.existed_at(sequence)))
    }

    /// Whether the guess has been given a conflict, and the result that it lost to is gone.
    async fn would_take_rivals_id(
        &self,
        result: &Scored,
        write: &Write,
        origin: Origin,
    ) -> Result<bool, Fault> {
        if self.stored(write, origin).await?.is_some() {
            return Ok(false);
        }
        let look = async || self.has_conflict(result, origin).await;
        self.store.until_done(Stream::Rejected, look).await
    }

    /// Like [`find`](Self::find), but it waits out an outage.
    async fn stored(&self, write: &Write, origin: Origin) -> Result<Option<Stored>, Fault> {
        let look = async || self.find(write, origin).await;
        self.store.until_done(write.stream, look).await
    }

    async fn reject(&self, rejection: Rejection, source: &Source) -> Result<Handled, Fault> {
        let code = rejection.code;
        let write = Write::rejection(self.js.names(), rejection, source.origin);
        Ok(match self.store.create(&write, source).await? {
            Some(Written::Now) => Handled::Rejected(code),
            Some(Written::Earlier(_)) | None => Handled::Duplicate,
        })
    }

    async fn end_as_solved(
        &self,
        game: &Registered,
        result: &Scored,
        origin: Origin,
    ) -> Result<(), Fault> {
        let end_it = async |record: &mut Record| {
            if result
                .player
                .as_ref()
                .is_some_and(|player| record.is_disqualified(player))
            {
                return Ok(());
            }
            ending::set_end(&self.js, record, Cause::Solved(origin.sequence)).await
        };
        let update = async || bucket::update(&self.js, &game.id, &end_it).await;
        let record = self.store.until_done(Stream::Games, update).await?;
        game.heed(record.as_ref());
        Ok(())
    }

    async fn flag(&self, game: &Registered, result: &Scored, origin: Origin) -> Result<(), Fault> {
        let flag = async || self.flagger.flag(&self.js, game, origin.sequence).await;
        self.store.until_done(Stream::Games, flag).await?;
        game.note_flagged(result);
        Ok(())
    }
}
