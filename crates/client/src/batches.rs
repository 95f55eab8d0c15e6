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
use crate::sent::{Key, Search};
use crate::{Client, Error, Guess, NewGuess, Outcome, Stream, to_json};

/// A server takes up to 1,000 messages in a batch, and larger batches gain little.
const BATCH: usize = 250;

/// What a batch's headers take, generously.
const HEADER_BYTES: usize = 256;

/// After this long without an answer, the guesses are sent one by one.
const BATCH_TIMEOUT: Duration = Duration::from_secs(3);

/// Publishing waits no longer than this to learn where the rejections end.
const POSITION_TIMEOUT: Duration = Duration::from_secs(1);

impl Client {
    /// Stores guesses, and returns each one's sequence in the guess stream. It does
    /// not wait for their outcomes.
    ///
    /// They go in atomic batches, which is several times as fast where the server syncs every
    /// write. A batch that the server does not take goes one guess at a time, so this works on any
    /// server, and one bad guess fails no other. After an error, that guess may have been stored:
    /// send it again under the same id. They are stored in their order, but for one that has to be
    /// retried.
    pub async fn publish_batch(&self, guesses: &[NewGuess]) -> Vec<Result<u64, Error>> {
        let payloads: Vec<Bytes> = guesses.iter().map(to_json).collect();
        self.publish_batch_bytes(&payloads).await
    }

    /// Like [`publish_batch`](Self::publish_batch), for messages that are already written.
    pub async fn publish_batch_bytes(&self, payloads: &[Bytes]) -> Vec<Result<u64, Error>> {
        let mut sequences = Vec::new();
        for batch in payloads.chunks(BATCH) {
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
    /// stored. With a lock's guard for that, batches are stored in order, while the waits for their
    /// outcomes overlap.
    pub async fn submit_batch_in_turn<T>(
        &self,
        payloads: &[Bytes],
        turn: T,
    ) -> Vec<Result<Outcome, Error>> {
        let mut outcomes = Vec::new();
        let mut turn = Some(turn);
        let mut batches = payloads.chunks(BATCH).peekable();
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
                .listen_for(payload, Key::of(&guess), &mut searches)
                .await
            {
                Ok(()) => {
                    guesses.push((index, guess));
                    to_publish.push(payload.clone());
                }
                Err(error) => drop(outcomes.insert(index, Err(error))),
            }
        }
        // An id seldom has many rejections to go through, so a lone guess saves the round trip.
        let older = if to_publish.len() > 1 || searches.keys().any(|key| key.id.is_none()) {
            self.last_rejection(deadline).await
        } else {
            0
        };
        let sequences = self.publish_together(&to_publish, deadline).await;
        drop(turn);
        for ((index, guess), sequence) in guesses.into_iter().zip(sequences) {
            let search = searches.get_mut(&Key::of(&guess));
            match sequence {
                Ok(sequence) => search.expect("it was started").add(index, guess, sequence),
                Err(error) => drop(outcomes.insert(index, Err(error))),
            }
        }
        let mut waits = Vec::new();
        for search in searches.into_values() {
            waits.push(self.await_outcomes(search, older, deadline));
        }
        outcomes.extend(join_all(waits).await.into_iter().flatten());
        outcomes.into_values().collect()
    }

    /// Sees to it that a search is under way for the payload's outcome.
    async fn listen_for<'a>(
        &'a self,
        payload: &Bytes,
        key: Key,
        searches: &mut HashMap<Key, Search<'a>>,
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
        // If it was stored and only its answer was lost, each guess gets a harmless copy.
        let stored = stored.ok().and_then(Result::ok).unwrap_or_default();

        let mut rest = Vec::new();
        for payload in &payloads[stored.len()..] {
            rest.push(self.publish(payload, deadline));
        }
        let mut sequences: Vec<_> = stored.into_iter().map(Ok).collect();
        // They are sent in order, unless the runtime makes one of them yield first.
        sequences.extend(unconstrained(join_all(rest)).await);
        sequences
    }

    /// The sequences of the first so many payloads, which have been stored.
    async fn try_batch(&self, payloads: &[Bytes]) -> Result<Vec<u64>, Fault> {
        let [first, middle @ .., last] = payloads else {
            return Ok(Vec::new());
        };
        // A message that only the batch's headers make too large would cost the connection.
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
