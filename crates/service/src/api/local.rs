//! The API for callers in the worker's own process, such as its HTTP server.
//!
//! The callers are on another thread, and outlive any session. So each new session registers its
//! own queue here.

use async_nats::HeaderMap;
use bytes::Bytes;
use scoring_client::{ApiError, GameId};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Instant;

/// The queue fills up only if a session is stuck.
const QUEUE: usize = 16_384;

/// Cheap to clone.
#[derive(Clone, Default)]
pub struct LocalApi(watch::Sender<Option<mpsc::Sender<LocalRequest>>>);

pub struct LocalCall {
    pub endpoint: &'static str,
    pub body: Bytes,
    /// Only the trace context is used.
    pub headers: Option<HeaderMap>,
    /// The authenticated caller, if there is one.
    pub caller: Option<String>,
}

/// What a game shows to those who watch it.
#[derive(Clone)]
pub struct GameSnapshot {
    /// Changes whenever the game does.
    pub version: u64,
    pub taken_at: Instant,
    pub is_settled: bool,
    /// The game's view and the top of its board, as JSON.
    pub view: Bytes,
    pub board: Bytes,
}

type ReplySender<T> = oneshot::Sender<Result<T, ApiError>>;

pub(super) enum LocalRequest {
    Call(LocalCall, ReplySender<Bytes>),
    Snapshot(GameId, Option<u64>, ReplySender<Option<GameSnapshot>>),
}

impl LocalApi {
    /// Gives the same answer as the request would get over NATS.
    pub async fn call(&self, call: LocalCall) -> Result<Bytes, ApiError> {
        self.send(|reply| LocalRequest::Call(call, reply)).await
    }

    /// A game as it is, with every decision so far.
    pub async fn snapshot(&self, game: GameId) -> Result<GameSnapshot, ApiError> {
        let taken = self
            .send(|reply| LocalRequest::Snapshot(game, None, reply))
            .await?;
        Ok(taken.expect("no version was known"))
    }

    /// This worker's copy of a game, or `None` if that is still at the `known` version. It does not
    /// catch up with the journal first.
    pub async fn snapshot_if_changed(
        &self,
        game: GameId,
        known: u64,
    ) -> Result<Option<GameSnapshot>, ApiError> {
        self.send(|reply| LocalRequest::Snapshot(game, Some(known), reply))
            .await
    }

    async fn send<T>(
        &self,
        request: impl FnOnce(ReplySender<T>) -> LocalRequest,
    ) -> Result<T, ApiError> {
        let (reply, answer) = oneshot::channel();
        if let Some(queue) = &*self.0.borrow() {
            // If the queue is full or closed, `reply` is dropped, which gives the error below.
            let _ = queue.try_send(request(reply));
        } else {
            drop(reply);
        }
        let message = "this worker is not connected to the broker, or is stopping; try again";
        let gone = |_| Err(ApiError::new(ApiError::UNAVAILABLE, message));
        answer.await.unwrap_or_else(gone)
    }

    /// Routes all requests to the returned receiver from now on.
    pub(super) fn open(&self) -> mpsc::Receiver<LocalRequest> {
        let (queue, requests) = mpsc::channel(QUEUE);
        self.0.send_replace(Some(queue));
        requests
    }
}
