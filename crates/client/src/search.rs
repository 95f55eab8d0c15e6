//! Finds the outcomes of guesses that have been published.
//!
//! Guesses with one game and id have their outcomes on the same subjects, and so do all messages
//! with no readable id. They share one search. If each had its own, each would hear and read the
//! outcomes of all the others.

use std::pin::pin;
use std::sync::OnceLock;
use std::time::Duration;

use async_nats::{Message, Subject, Subscriber};
use futures_util::future::{join_all, select};
use futures_util::{StreamExt, stream};
use tokio::time::{Instant, sleep, timeout_at};

use crate::jetstream::{Fault, JetStream, Stored};
use crate::{
    Error, GameId, Guess, GuessId, Outcome, Rejection, RejectionCode, ResultRequest, Scored,
    Stream, call, to_json,
};

/// Live announcements come at most once and never for a duplicate, so the streams are also polled,
/// at intervals that double from the first to the last.
const FIRST_POLL: Duration = Duration::from_millis(25);
const LAST_POLL: Duration = Duration::from_secs(1);

/// How long a poll waits for the API.
const API_TIMEOUT: Duration = Duration::from_secs(2);

/// How many live rejections are looked up in their stream at once.
const CONFIRMED_AT_ONCE: usize = 256;

/// A message, as a worker will read it.
pub(crate) type Parsed<'a> = Result<Guess<'a>, Rejection>;

/// The game and the guess id in the subjects of a message's outcomes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct OutcomeKey {
    pub(crate) game: Option<GameId>,
    pub(crate) id: Option<GuessId>,
}

impl OutcomeKey {
    pub(crate) fn of(message: &Parsed<'_>) -> Self {
        let (game, id) = match message {
            Ok(guess) => (guess.game().cloned(), Some(guess.id().clone())),
            Err(rejection) => (rejection.game.clone(), rejection.id.clone()),
        };
        Self { game, id }
    }
}

/// The search for the outcomes of the guesses with one [`OutcomeKey`].
pub(crate) struct Search<'a> {
    js: &'a JetStream,
    /// The subject of their result.
    result: String,
    /// Matches the subjects of their rejections.
    rejections: String,
    live: Option<stream::Select<Subscriber, Subscriber>>,
    pending: Vec<PendingGuess<'a>>,
}

/// A stored guess that awaits its outcome.
struct PendingGuess<'a> {
    /// Its place in its batch.
    index: usize,
    guess: Parsed<'a>,
    sequence: u64,
    outcome: OnceLock<Outcome>,
}

impl<'a> Search<'a> {
    /// Subscribes to the live outcomes. Call this before publishing, or a quick outcome is missed.
    pub(crate) async fn start(js: &'a JetStream, key: &OutcomeKey) -> Result<Self, Fault> {
        let (names, game, id) = (js.names(), key.game.as_ref(), key.id.as_ref());
        let rejections = names.outcome(Stream::Rejected, game, id) + ".*";
        let live_results = subscribe(js, names.live(game, id)).await?;
        let live_rejections = subscribe(js, rejections.clone()).await?;
        Ok(Self {
            js,
            result: names.outcome(Stream::Results, game, id),
            rejections,
            live: Some(stream::select(live_results, live_rejections)),
            pending: Vec::new(),
        })
    }

    pub(crate) fn add(&mut self, index: usize, guess: Parsed<'a>, sequence: u64) {
        self.pending.push(PendingGuess {
            index,
            guess,
            sequence,
            outcome: OnceLock::new(),
        });
    }

    /// Listens and polls until every guess has its outcome, and returns each with its index. The
    /// rejections up to the sequence `rejections_after` were stored before these guesses were published.
    pub(crate) async fn outcomes(
        mut self,
        rejections_after: u64,
        deadline: Instant,
    ) -> Vec<(usize, Result<Outcome, Error>)> {
        let live = self.live.take().expect("a search runs once");
        let mut last_fault = None;
        {
            let listen = pin!(self.listen(live));
            let poll = pin!(self.poll(rejections_after, &mut last_fault));
            let _ = timeout_at(deadline, select(listen, poll)).await;
        }
        let resolve = |pending: PendingGuess<'_>| {
            let sequence = pending.sequence;
            let failure = || (last_fault.clone()).map_or(Error::Pending { sequence }, Error::from);
            (
                pending.index,
                pending.outcome.into_inner().ok_or_else(failure),
            )
        };
        self.pending.into_iter().map(resolve).collect()
    }

    fn waiting(&self) -> impl Iterator<Item = &PendingGuess<'a>> {
        self.pending
            .iter()
            .filter(|pending| pending.outcome.get().is_none())
    }

    fn is_done(&self) -> bool {
        self.waiting().next().is_none()
    }

    async fn listen(&self, live: stream::Select<Subscriber, Subscriber>) {
        let heard = live.map(|message| self.handle_live(message));
        let mut heard = heard.buffer_unordered(CONFIRMED_AT_ONCE);
        while !self.is_done() {
            if heard.next().await.is_none() {
                // The subscriptions have closed, which leaves the polls.
                return std::future::pending().await;
            }
        }
    }

    async fn handle_live(&self, message: Message) {
        match serde_json::from_slice(&message.payload) {
            Ok(Outcome::Scored(result)) => self.offer_result(&result),
            Ok(Outcome::Rejected(rejection)) if self.owner_of(&rejection).is_some() => {
                // A subscriber hears a worker's write even if the stream refuses it, so a rejection
                // counts only once it is stored. After a fault here, a poll finds it.
                if let Ok(Some(_)) = self.js.last(Stream::Rejected, &message.subject).await {
                    self.offer_rejection(rejection);
                }
            }
            _ => {}
        }
    }

    async fn poll(&self, mut searched_through: u64, last_fault: &mut Option<Fault>) {
        let mut pause = FIRST_POLL;
        while !self.is_done() {
            sleep(pause).await;
            pause = LAST_POLL.min(pause * 2);
            *last_fault = self.look_up(&mut searched_through).await.err();
        }
    }

    async fn look_up(&self, searched_through: &mut u64) -> Result<(), Fault> {
        if self.waiting().any(|pending| pending.guess.is_ok())
            && let Some(stored) = self.js.last(Stream::Results, &self.result).await?
            && let Ok(result) = stored.json()
        {
            self.offer_result(&result);
        }
        if !self.is_done() {
            self.find_rejections(searched_through).await?;
        }
        let questions = Vec::from_iter(self.waiting().map(|pending| pending.ask_workers(self.js)));
        join_all(questions).await.into_iter().collect()
    }

    /// Reads the newest rejection first, as that usually answers a single guess. The older ones are
    /// read only if a guess is still waiting.
    async fn find_rejections(&self, searched_through: &mut u64) -> Result<(), Fault> {
        let offer = |stored: &Stored| {
            if let Ok(rejection) = stored.json() {
                self.offer_rejection(rejection);
            }
        };
        let (js, filter) = (self.js, &self.rejections);
        let Some(newest) = js.last(Stream::Rejected, filter).await? else {
            return Ok(());
        };
        offer(&newest);
        while !self.is_done()
            && let Some(next) = js.next(Stream::Rejected, filter, *searched_through).await?
        {
            offer(&next);
            *searched_through = next.sequence;
        }
        Ok(())
    }

    fn offer_result(&self, result: &Scored) {
        for pending in self.waiting().filter(|pending| pending.has_result(result)) {
            pending.resolve(Outcome::Scored(result.clone()));
        }
    }

    fn offer_rejection(&self, rejection: Rejection) {
        if let Some(pending) = self.owner_of(&rejection) {
            pending.resolve(Outcome::Rejected(rejection));
        }
    }

    /// The waiting guess that a rejection answers. A recreated guess stream uses its sequences
    /// again, so the code must also be one that the message can get.
    fn owner_of(&self, rejection: &Rejection) -> Option<&PendingGuess<'a>> {
        self.waiting().find(|pending| {
            rejection.sequence == Some(pending.sequence) && pending.can_get(rejection.code)
        })
    }
}

impl PendingGuess<'_> {
    /// The first outcome that is found stands.
    fn resolve(&self, outcome: Outcome) {
        let _ = self.outcome.set(outcome);
    }

    /// The guess's game may be blind, and then only the API can tell that it was scored.
    async fn ask_workers(&self, js: &JetStream) -> Result<(), Fault> {
        let Some(guess) = self.guess.as_ref().ok().filter(|it| it.game().is_some()) else {
            return Ok(());
        };
        let request = ResultRequest {
            id: guess.id().clone(),
            game: guess.game().cloned(),
            sequence: Some(self.sequence),
        };
        match call::once(js, "result", to_json(&request), API_TIMEOUT).await {
            Ok(outcome) => self.resolve(outcome),
            Err(Error::Broker(fault @ Fault::AnsweredByStream { .. })) => return Err(fault),
            // Any other error means "not yet", and the next poll asks again.
            Err(_) => {}
        }
        Ok(())
    }

    fn has_result(&self, result: &Scored) -> bool {
        let guess = self.guess.as_ref();
        guess.is_ok_and(|guess| guess.in_any_reading(|guess| guess.has_result(result)))
    }

    fn can_get(&self, code: RejectionCode) -> bool {
        match &self.guess {
            Err(own) => code == own.code,
            // Any code is possible, as it depends on the game, which only the workers know.
            Ok(guess) if guess.game().is_some() => true,
            Ok(guess) => guess.in_any_reading(|guess| match guess.score(None) {
                Ok(_) => code == RejectionCode::IdConflict,
                Err(own) => code == own.code,
            }),
        }
    }
}

pub(crate) async fn subscribe(js: &JetStream, subject: String) -> Result<Subscriber, Fault> {
    let subject = Subject::from(subject);
    let subscribed = js.nats().subscribe(subject.clone()).await;
    subscribed.map_err(|error| Fault::Subscribe {
        subject,
        kind: error.kind(),
    })
}
