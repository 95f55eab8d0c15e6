//! Sends a game's view and board as server-sent events, whenever they change.
//!
//! Each game that is watched has one task, which looks at the worker's own copy of it. So a further
//! feed costs the worker a socket, and the broker nothing.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::Extension;
use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use scoring_client::{ApiError, GameId};
use scoring_service::api::{GameSnapshot, LocalApi};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::{sleep, timeout};

/// No feed sends more often than this.
const PAUSE: Duration = Duration::from_millis(250);

/// A comment after so much silence keeps proxies from closing a feed, and finds a client that is gone.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

/// Marks a reply that goes on for as long as its game does.
#[derive(Clone, Copy)]
pub struct IsFeed;

type Watched = HashMap<GameId, watch::Sender<Option<GameSnapshot>>>;

#[derive(Clone)]
pub struct Feeds {
    worker: LocalApi,
    watched: Arc<Mutex<Watched>>,
    places: Arc<Semaphore>,
}

struct Feed {
    news: watch::Receiver<Option<GameSnapshot>>,
    sent: GameSnapshot,
    _place: OwnedSemaphorePermit,
}

impl Feeds {
    pub fn new(worker: &LocalApi, most: usize) -> Self {
        Self {
            worker: worker.clone(),
            watched: Arc::default(),
            places: Semaphore::new(most).into(),
        }
    }

    pub async fn open(&self, game: GameId) -> Result<Response, ApiError> {
        let Ok(_place) = self.places.clone().try_acquire_owned() else {
            let message = "this worker has as many feeds as it takes; try again";
            return Err(ApiError::new(ApiError::UNAVAILABLE, message));
        };
        let sent = self.worker.snapshot(game.clone()).await?;
        let first = events(None, &sent);
        let news = self.subscribe(game, sent.version);
        let later = stream::unfold(Feed { news, sent, _place }, |mut feed| async {
            Some((feed.next().await?, feed))
        });
        let chunks = stream::iter([first]).chain(later).map(Ok::<_, Infallible>);
        let headers = [
            (header::CONTENT_TYPE, "text/event-stream"),
            (header::CACHE_CONTROL, "no-store"),
            // The connection no longer counts among the ordinary ones, so it must not serve as one.
            (header::CONNECTION, "close"),
            // nginx would otherwise gather the events.
            (header::HeaderName::from_static("x-accel-buffering"), "no"),
        ];
        Ok((headers, Extension(IsFeed), Body::from_stream(chunks)).into_response())
    }

    fn watched(&self) -> MutexGuard<'_, Watched> {
        self.watched.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn subscribe(&self, game: GameId, version: u64) -> watch::Receiver<Option<GameSnapshot>> {
        let mut watched = self.watched();
        let news = watched.entry(game.clone()).or_insert_with(|| {
            let news = watch::Sender::new(None);
            tokio::spawn(self.clone().keep_looking(game, version, news.clone()));
            news
        });
        let mut news = news.subscribe();
        // The game may have changed since the feed's own first look.
        news.mark_changed();
        news
    }

    /// Ends when the game's last feed has.
    async fn keep_looking(
        self,
        game: GameId,
        version: u64,
        news: watch::Sender<Option<GameSnapshot>>,
    ) {
        // After an error the worker may have loaded its games afresh, and versions do not compare.
        let mut known = Some(version);
        loop {
            sleep(PAUSE).await;
            {
                let mut watched = self.watched();
                if news.is_closed() {
                    watched.remove(&game);
                    return;
                }
            }
            let looked = match known {
                Some(known) => self.worker.snapshot_if_changed(game.clone(), known).await,
                None => self.worker.snapshot(game.clone()).await.map(Some),
            };
            match looked {
                Ok(None) => {}
                Ok(Some(snapshot)) => {
                    known = Some(snapshot.version);
                    news.send_replace(Some(snapshot));
                }
                Err(_) => known = None,
            }
        }
    }
}

impl Feed {
    /// The next text to send, or `None` once the settled game has been sent.
    async fn next(&mut self) -> Option<Bytes> {
        if self.sent.is_settled {
            return None;
        }
        sleep(PAUSE).await;
        let next_events = async {
            loop {
                self.news.changed().await.ok()?;
                let newest = self.news.borrow_and_update().clone();
                if let Some(newer) = newest.filter(|it| it.taken_at > self.sent.taken_at) {
                    let text = events(Some(&self.sent), &newer);
                    self.sent = newer;
                    if !text.is_empty() {
                        return Some(text);
                    }
                }
            }
        };
        timeout(KEEP_ALIVE, next_events)
            .await
            .unwrap_or(Some(":\n\n".into()))
    }
}

/// An event for each part that differs from what was `sent`. Compact JSON has no line break.
fn events(sent: Option<&GameSnapshot>, now: &GameSnapshot) -> Bytes {
    let mut text = Vec::new();
    for (name, before, json) in [
        ("game", sent.map(|it| &it.view), &now.view),
        ("board", sent.map(|it| &it.board), &now.board),
    ] {
        if before != Some(json) {
            text.extend([b"event: ", name.as_bytes(), b"\ndata: ", json, b"\n\n"].concat());
        }
    }
    text.into()
}
