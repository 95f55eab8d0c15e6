//! Publishing many guesses at once.

use std::time::Duration;

use async_nats::HeaderMap;
use bytes::Bytes;
use futures_util::future::join_all;
use tokio::task::unconstrained;
use tokio::time::{Instant, timeout_at};

use crate::jetstream::Fault;
use crate::jetstream::batch::{Batch, Outgoing};
use crate::{Client, Error, NewGuess, Outcome, Stream, to_json};

/// A server takes up to 1,000 messages in a batch, and larger batches gain little.
const BATCH: usize = 250;

/// What a batch's headers take, generously.
const HEADER_BYTES: usize = 256;

/// After this long without an answer, the guesses are sent one by one.
const BATCH_TIMEOUT: Duration = Duration::from_secs(3);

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
        let mut listeners = Vec::new();
        let mut to_publish = Vec::new();
        for payload in payloads {
            let listener = self.listen_for(payload).await;
            to_publish.extend(listener.is_ok().then(|| payload.clone()));
            listeners.push(listener);
        }
        let mut sequences = self
            .publish_together(&to_publish, deadline)
            .await
            .into_iter();
        drop(turn);
        let mut outcomes = Vec::new();
        for listener in listeners {
            let published = listener.and_then(|listener| {
                let sequence = sequences.next().expect("each listener's guess was sent")?;
                Ok((listener, sequence))
            });
            outcomes.push(async move {
                let (listener, sequence) = published?;
                self.await_outcome(listener, sequence, deadline).await
            });
        }
        join_all(outcomes).await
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
