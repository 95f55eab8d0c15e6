//! Bounds how many HTTP connections a worker has, and for how long.
//!
//! Each takes a file descriptor, and a worker that has none left cannot reconnect to NATS. At the
//! limit, a new connection takes the place of the one that has been idle for longest. Making it
//! wait instead would let idle connections keep the probes out. A connection that has become a feed
//! counts among the feeds instead, which have a limit of their own.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use axum::http::Request;
use axum::response::Response;
use axum::serve::Listener;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until};

use super::api::Api;
use super::feeds::IsFeed;

const MAX_CONNECTIONS: usize = 1024;
const MAX_FEEDS: usize = 8192;

/// A feed whose client has stopped reading would otherwise keep its place for ever. A browser's
/// `EventSource` connects again by itself.
const LONGEST_FEED: Duration = Duration::from_secs(3600);

/// How long a client has to take its last reply and send the whole of its next request's head.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(10);

/// A worker answers well within this, unless it is stuck.
const WORKER_TIMEOUT: Duration = Duration::from_secs(45);

/// What one connection may buffer, and so also the largest head of a request.
const MAX_BUFFER_BYTES: usize = 64 * 1024;

/// Whom a connection is waiting for, and since when. The least is the first to be given up.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum WaitingFor {
    Client(Instant),
    Worker(Instant),
    News(Instant),
}

/// Changed twice for each request, so it wakes nobody. The timer looks at it when it is due.
#[derive(Clone)]
struct ConnectionState(Arc<Mutex<WaitingFor>>);

impl ConnectionState {
    fn get(&self) -> WaitingFor {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn set(&self, state: WaitingFor) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = state;
    }

    async fn until_overdue(&self) {
        loop {
            let deadline = match self.get() {
                WaitingFor::Client(since) => since + CLIENT_TIMEOUT,
                WaitingFor::Worker(since) => since + WORKER_TIMEOUT,
                WaitingFor::News(since) => since + LONGEST_FEED,
            };
            if deadline <= Instant::now() {
                return;
            }
            // No state that begins meanwhile can be overdue sooner than this.
            sleep_until(deadline.min(Instant::now() + CLIENT_TIMEOUT)).await;
        }
    }
}

struct Open {
    waiting: ConnectionState,
    task: JoinHandle<()>,
}

/// How many may be open at once.
pub struct Limits {
    pub connections: usize,
    pub feeds: usize,
}

impl Limits {
    /// Leaves at least half of the process's descriptors for everything else.
    pub fn of_this_process() -> Self {
        let wanted = 4 * MAX_FEEDS as u64;
        let descriptors = match getrlimit(Resource::RLIMIT_NOFILE) {
            // The soft limit is often only 1,024, and is there to be raised.
            Ok((soft, hard)) => {
                let raised = soft.max(hard.min(wanted));
                setrlimit(Resource::RLIMIT_NOFILE, raised, hard).map_or(soft, |()| raised)
            }
            Err(_) => wanted,
        };
        let quarter = (descriptors.min(wanted) / 4) as usize;
        Self {
            connections: quarter.min(MAX_CONNECTIONS),
            feeds: quarter,
        }
    }
}

pub struct Routes {
    pub api: Api,
    pub others: Router,
}

impl Routes {
    async fn answer(&self, peer: SocketAddr, mut request: Request<Incoming>) -> Response {
        if let Some(route) = Api::route_of(&request) {
            return self.api.answer(route, peer.ip(), request).await;
        }
        request.extensions_mut().insert(ConnectInfo(peer));
        let Ok(reply) = TowerToHyperService::new(self.others.clone())
            .call(request)
            .await;
        reply
    }
}

pub async fn serve(mut listener: TcpListener, routes: Routes, limit: usize) -> Infallible {
    let routes = Arc::new(routes);
    let mut open: Vec<Open> = Vec::new();
    loop {
        // This is axum's `accept`, which tries again after an error.
        let (socket, peer) = Listener::accept(&mut listener).await;
        // A reply is one write, and a feed's events must not wait for each other.
        let _ = socket.set_nodelay(true);
        let is_feed = |each: &Open| matches!(each.waiting.get(), WaitingFor::News(_));
        open.retain(|each| !each.task.is_finished() && !is_feed(each));
        if open.len() >= limit {
            close_idlest(&mut open).await;
        }
        let waiting = ConnectionState(Mutex::new(WaitingFor::Client(Instant::now())).into());
        let task = tokio::spawn(answer(socket, peer, routes.clone(), waiting.clone()));
        open.push(Open { waiting, task });
    }
}

/// Returns once its descriptor is free.
async fn close_idlest(open: &mut Vec<Open>) {
    let idlest = (0..open.len()).min_by_key(|&index| open[index].waiting.get());
    if let Some(index) = idlest {
        let task = open.swap_remove(index).task;
        task.abort();
        // The error says only that it was aborted.
        let _ = task.await;
    }
}

/// Answers one connection's requests, until it ends or its client takes too long.
async fn answer(
    socket: TcpStream,
    peer: SocketAddr,
    routes: Arc<Routes>,
    waiting: ConnectionState,
) {
    let handle = |request| async {
        waiting.set(WaitingFor::Worker(Instant::now()));
        let reply = routes.answer(peer, request).await;
        waiting.set(match reply.extensions().get() {
            Some(IsFeed) => WaitingFor::News(Instant::now()),
            None => WaitingFor::Client(Instant::now()),
        });
        Ok::<_, Infallible>(reply)
    };
    let connection = http1::Builder::new()
        // A reply is small, and one plain write costs less than a gathered one.
        .writev(false)
        .max_buf_size(MAX_BUFFER_BYTES)
        .serve_connection(TokioIo::new(socket), service_fn(handle));
    tokio::select! {
        biased;
        // An error is the client's: it has left, or does not speak HTTP.
        _ = connection => {}
        () = waiting.until_overdue() => {}
    }
}
