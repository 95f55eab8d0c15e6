//! The API for callers in the worker's own process, such as its HTTP server.
//!
//! They are on another thread, and outlive any session. Each session puts its queue here.

use async_nats::HeaderMap;
use bytes::Bytes;
use scoring_client::{ApiError, GameId};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Instant;

/// Only a session that is stuck lets so many wait.
const QUEUE: usize = 16_384;

/// Cheap to clone.
#[derive(Clone, Default)]
pub struct LocalApi(watch::Sender<Option<mpsc::Sender<Errand>>>);

pub struct LocalCall {
    pub endpoint: &'static str,
    pub body: Bytes,
    /// For its trace context.
    pub headers: Option<HeaderMap>,
    /// Who is known to make it.
    pub caller: Option<String>,
}

/// What a game shows to those who watch it.
#[derive(Clone)]
pub struct Snapshot {
    /// It is the same for as long as the rest is.
    pub version: u64,
    pub taken_at: Instant,
    pub is_settled: bool,
    /// Its view and the top of its board, as JSON.
    pub view: Bytes,
    pub board: Bytes,
}

type Reply<T> = oneshot::Sender<Result<T, ApiError>>;

pub(super) enum Errand {
    Call(LocalCall, Reply<Bytes>),
    Snapshot(GameId, Option<u64>, Reply<Option<Snapshot>>),
}

impl LocalApi {
    /// Answers as the same request over NATS would be.
    pub async fn call(&self, call: LocalCall) -> Result<Bytes, ApiError> {
        self.send(|reply| Errand::Call(call, reply)).await
    }

    /// A game as it is, with every decision so far.
    pub async fn snapshot(&self, game: GameId) -> Result<Snapshot, ApiError> {
        let taken = self
            .send(|reply| Errand::Snapshot(game, None, reply))
            .await?;
        Ok(taken.expect("no version was known"))
    }

    /// A game as this worker has it, unless that is still a `known` version. It asks the broker nothing.
    pub async fn snapshot_if_changed(
        &self,
        game: GameId,
        known: u64,
    ) -> Result<Option<Snapshot>, ApiError> {
        self.send(|reply| Errand::Snapshot(game, Some(known), reply))
            .await
    }

    async fn send<T>(&self, errand: impl FnOnce(Reply<T>) -> Errand) -> Result<T, ApiError> {
        let (reply, answer) = oneshot::channel();
        if let Some(queue) = &*self.0.borrow() {
            // If this fails, the reply's sender is dropped with it.
            let _ = queue.try_send(errand(reply));
        } else {
            drop(reply);
        }
        let message = "this worker is not connected to the broker, or is stopping; try again";
        let gone = |_| Err(ApiError::new(ApiError::UNAVAILABLE, message));
        answer.await.unwrap_or_else(gone)
    }

    /// Takes the errands from now on, until the receiver is dropped.
    pub(super) fn open(&self) -> mpsc::Receiver<Errand> {
        let (queue, errands) = mpsc::channel(QUEUE);
        self.0.send_replace(Some(queue));
        errands
    }
}
