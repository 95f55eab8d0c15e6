//! Publishing many guesses at once.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use async_nats::HeaderMap;
use bytes::Bytes;
use futures_util::future::join_all;
use tokio::task::unconstrained;
use tokio::time::{Instant, timeout_at};

use crate::jetstream::Fault;
use crate::jetstream::batch::{Batch, Outgoing};
use crate::search::{OutcomeKey, Search};
use crate::{Client, Error, Guess, NewGuess, Outcome, Stream, to_json};

/// A server takes up to 1,000 messages in a batch, and larger batches gain little.
const MAX_BATCH_MESSAGES: usize = 250;

/// What a batch's headers take, generously.
const HEADER_BYTES: usize = 256;

/// After this long without an answer, the guesses are sent one by one.
const BATCH_TIMEOUT: Duration = Duration::from_secs(3);

/// Publishing waits no longer than this to learn the last sequence of the rejections stream.
const POSITION_TIMEOUT: Duration = Duration::from_secs(1);

impl Client {
    /// Stores guesses, and returns each one's sequence in the guess stream. It does
    /// not wait for their outcomes.
    ///
    /// They go in atomic batches, which is several times as fast where the server syncs every
    /// write. A batch that the server does not take goes one guess at a time, so this works on any
    /// server, and one bad guess fails no other. After an error, that guess may have been stored:
    /// send it again under the same id. The guesses are stored in order, except for any that has to
    /// be retried.
    pub async fn publish_batch(&self, guesses: &[NewGuess]) -> Vec<Result<u64, Error>> {
        let payloads: Vec<Bytes> = guesses.iter().map(to_json).collect();
        self.publish_batch_bytes(&payloads).await
    }

    /// Like [`publish_batch`](Self::publish_batch), for messages that are already written.
    pub async fn publish_batch_bytes(&self, payloads: &[Bytes]) -> Vec<Result<u64, Error>> {
        let mut sequences = Vec::new();
        for batch in payloads.chunks(MAX_BATCH_MESSAGES) {
            sequences.extend(self.publish_together(batch, self.deadline()).await);
        }
        sequences
    }

    /// Like [`submit`](Self::submit) for each guess, but they are stored as by
    /// [`publish_batch`](Self::publish_batch).
    pub async fn submit_batch(&self, guesses: &[NewGuess]) -> Vec<Result<Outcome, Error>> {
        let payloads: Vec<Bytes> = guesses.iter().map(to_json).collect();
        self.submit_batch_bytes(&payloads).await
    }

    /// Like [`submit_batch`](Self::submit_batch), for messages that are already written.
    pub async fn submit_batch_bytes(&self, payloads: &[Bytes]) -> Vec<Result<Outcome, Error>> {
        self.submit_batch_in_turn(payloads, ()).await
    }

    /// Like [`submit_batch_bytes`](Self::submit_batch_bytes), and drops `turn` once the guesses are
    /// stored. If `turn` is a lock's guard, concurrent batches are stored in order, while the waits
    /// for their outcomes overlap.
    pub async fn submit_batch_in_turn<T>(
        &self,
        payloads: &[Bytes],
        turn: T,
    ) -> Vec<Result<Outcome, Error>> {
        let mut outcomes = Vec::new();
        let mut turn = Some(turn);
        let mut batches = payloads.chunks(MAX_BATCH_MESSAGES).peekable();
        while let Some(batch) = batches.next() {
            let is_last = batches.peek().is_none();
            outcomes.extend(self.submit_together(batch, turn.take_if(|_| is_last)).await);
        }
        outcomes
    }

    async fn submit_together<T>(&self, payloads: &[Bytes], turn: T) -> Vec<Result<Outcome, Error>> {
        let deadline = self.deadline();
        let mut outcomes = BTreeMap::new();
        let mut searches = HashMap::new();
        let (mut guesses, mut to_publish) = (Vec::new(), Vec::new());
        for (index, payload) in payloads.iter().enumerate() {
            let guess = Guess::parse(payload);
            match self
                .listen_for(payload, OutcomeKey::of(&guess), &mut searches)
                .await
            {
                Ok(()) => {
                    guesses.push((index, guess));
                    to_publish.push(payload.clone());
                }
                Err(error) => drop(outcomes.insert(index, Err(error))),
            }
        }
        // Knowing where the rejections end lets a search skip the older ones. That is not worth a
        // round trip for a single guess with an id, as one id seldom has many.
        let rejections_after =
            if to_publish.len() > 1 || searches.keys().any(|key| key.id.is_none()) {
                self.last_rejection(deadline).await
            } else {
                0
            };
        let sequences = self.publish_together(&to_publish, deadline).await;
        drop(turn);
        for ((index, guess), sequence) in guesses.into_iter().zip(sequences) {
            let search = searches.get_mut(&OutcomeKey::of(&guess));
            match sequence {
                Ok(sequence) => search.expect("it was started").add(index, guess, sequence),
                Err(error) => drop(outcomes.insert(index, Err(error))),
            }
        }
        let mut waits = Vec::new();
        for search in searches.into_values() {
            waits.push(self.await_outcomes(search, rejections_after, deadline));
        }
        outcomes.extend(join_all(waits).await.into_iter().flatten());
        outcomes.into_values().collect()
    }

    /// Starts a search for the payload's outcome, unless one with the same key has been started.
    async fn listen_for<'a>(
        &'a self,
        payload: &Bytes,
        key: OutcomeKey,
        searches: &mut HashMap<OutcomeKey, Search<'a>>,
    ) -> Result<(), Error> {
        self.refuse_oversize(payload)?;
        if let Entry::Vacant(place) = searches.entry(key) {
            let search = Search::start(&self.js, place.key()).await?;
            place.insert(search);
        }
        Ok(())
    }

    /// The sequence of the newest rejection, which a search can start after. Without an answer it
    /// is 0, and a search only takes longer.
    async fn last_rejection(&self, deadline: Instant) -> u64 {
        let deadline = deadline.min(Instant::now() + POSITION_TIMEOUT);
        match timeout_at(deadline, self.last(Stream::Rejected, ">")).await {
            Ok(Ok(Some(newest))) => newest.sequence,
            _ => 0,
        }
    }

    async fn publish_together(
        &self,
        payloads: &[Bytes],
        deadline: Instant,
    ) -> Vec<Result<u64, Error>> {
        let subject = self.js.names().root(Stream::Guesses);
        let as_batch = self.unless_denied(subject, async { Ok(self.try_batch(payloads).await?) });
        let stored = timeout_at(deadline.min(Instant::now() + BATCH_TIMEOUT), as_batch).await;
        // After any failure the guesses are sent one by one. If the batch was stored and only its
        // reply was lost, that makes duplicates, which are harmless.
        let stored = stored.ok().and_then(Result::ok).unwrap_or_default();

        let mut rest = Vec::new();
        for payload in &payloads[stored.len()..] {
            rest.push(self.publish(payload, deadline));
        }
        let mut sequences: Vec<_> = stored.into_iter().map(Ok).collect();
        // `unconstrained` keeps tokio from making a publish yield, which could change their order.
        sequences.extend(unconstrained(join_all(rest)).await);
        sequences
    }

    /// Tries to store the payloads as one atomic batch, and returns the sequences of those that
    /// were stored: all, none, or only the first if the server is too old for batches.
    async fn try_batch(&self, payloads: &[Bytes]) -> Result<Vec<u64>, Fault> {
        let [first, middle @ .., last] = payloads else {
            return Ok(Vec::new());
        };
        // The server closes the connection if the batch's headers take a message over
        // `max_payload`.
        let room = self.js.nats().max_payload().saturating_sub(HEADER_BYTES);
        if payloads.iter().any(|payload| payload.len() > room) {
            return Ok(Vec::new());
        }
        let message = |payload: &Bytes| Outgoing {
            subject: self.js.names().root(Stream::Guesses).into(),
            headers: HeaderMap::new(),
            body: payload.clone(),
        };
        let inbox = self.js.nats().new_inbox();
        let unique = inbox.rsplit('.').next().unwrap_or_default().to_owned();
        let mut batch = Batch::new(&self.js, Stream::Guesses, unique);
        if let Some(sequence) = batch.open(message(first)).await? {
            return Ok(vec![sequence]);
        }
        for payload in middle {
            batch.add(message(payload)).await?;
        }
        Ok(batch.commit(message(last)).await?.collect())
    }
}
