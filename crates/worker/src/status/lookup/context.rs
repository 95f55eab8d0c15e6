//! What look-ups share: a connection, and a replica of their own.
//!
//! Sharing the worker's replica would let a search evict the games in play from its cache.

use std::convert::Infallible;
use std::rc::Rc;

use anyhow::Result;
use scoring_client::{GameId, ListOrder, ListRequest, Page, State};
use scoring_referee::Game;
use scoring_service::broker::connection::Connection;
use scoring_service::broker::fault::BrokerFault;
use scoring_service::broker::link::JetStream;
use scoring_service::broker::side::Dialer;
use scoring_service::journal;
use scoring_service::replica::Replica;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::status::monitor::{Monitor, UNPAID_AFTER};
use crate::status::snapshot::Status;

/// The replica's cache size. Games that are being read may take it over this.
const CACHE_BYTES: usize = 32 << 20;

#[derive(Debug, thiserror::Error)]
#[error("there is no game {0}")]
pub struct NotFound(GameId);

pub struct Context {
    pub js: JetStream,
    pub dialer: Dialer,
    pub replica: Rc<Replica>,
    readings: Mutex<Readings>,
}

struct Readings {
    monitor: Monitor,
    /// The latest status or error, and when it was finished.
    latest: Option<(Instant, Result<Status, String>)>,
}

impl Context {
    pub async fn open(connection: &Connection) -> Result<Self> {
        let js = connection.open().await?;
        let replica = Replica::open(&js).await?;
        replica.cache_bytes.set(CACHE_BYTES);
        let readings = Readings {
            monitor: Monitor::with_replica(&replica, UNPAID_AFTER),
            latest: None,
        };
        Ok(Self {
            js,
            dialer: connection.dialer(),
            replica,
            readings: Mutex::new(readings),
        })
    }

    /// Follows the journal, and keeps the memory bounded.
    pub async fn keep_up(&self) -> Result<Infallible, BrokerFault> {
        let subject = journal::live_subject(self.js.names());
        let live = self.js.nats().subscribe(subject.into()).await?;
        tokio::select! {
            ended = self.replica.follow(live, || {}) => ended,
            ended = self.replica.bound_memory() => ended,
        }
    }

    /// Returns a status that was finished after this call began. Concurrent callers share one, so
    /// the broker is asked once a second however many browsers are open.
    pub async fn status(&self) -> Result<Status> {
        let began = Instant::now();
        let Readings { monitor, latest } = &mut *self.readings.lock().await;
        let (_, status) = match latest {
            Some(reading) if reading.0 > began => reading,
            _ => {
                let status = monitor.next().await.map_err(|fault| fault.to_string());
                latest.insert((Instant::now(), status))
            }
        };
        status.clone().map_err(anyhow::Error::msg)
    }

    /// Lets `read` look at a game, if there is one. A game holds its secret, so what goes into an
    /// answer must come by way of [`shown`](super::shown).
    pub async fn find_game<T>(
        &self,
        id: &GameId,
        read: impl FnOnce(&Game) -> T,
    ) -> Result<Option<T>, BrokerFault> {
        self.replica.with_game(id, |game| game.map(read)).await
    }

    /// Like [`find_game`](Self::find_game), but fails with [`NotFound`] if there is no such game.
    pub async fn game<T>(&self, id: &GameId, read: impl FnOnce(&Game) -> T) -> Result<T> {
        let found = self.find_game(id, read).await?;
        Ok(found.ok_or_else(|| NotFound(id.clone()))?)
    }

    /// Every game, or every game in one state.
    pub async fn newest_first(&self, state: Option<State>) -> Result<Vec<GameId>, BrokerFault> {
        let mut request = ListRequest::default();
        request.state = state;
        request.order = Some(ListOrder::Newest);
        let mut all = Vec::new();
        loop {
            request.page = Page {
                limit: Some(u64::MAX),
                offset: Some(all.len() as u64),
            };
            let page = self.replica.find(&request).await?;
            all.extend(page.ids);
            request.as_of = Some(page.as_of);
            if all.len() as u64 >= page.total {
                return Ok(all);
            }
        }
    }
}
