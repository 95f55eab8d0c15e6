//! Bounds how many HTTP connections a worker has, and for how long.
//!
//! Each takes a file descriptor, and a worker that has none left cannot reconnect to NATS. At the
//! limit, a new connection takes the place of the one that has been idle for longest. Making it
//! wait instead would let idle connections keep the probes out.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use axum::http::Request;
use axum::serve::Listener;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use nix::sys::resource::{Resource, getrlimit};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until};

const MAX_CONNECTIONS: usize = 256;

/// How long a client has to take its last reply and send the whole of its next request's head.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(10);

/// What one connection may buffer, and so also the largest head of a request.
const MAX_BUFFER_BYTES: usize = 64 * 1024;

/// Whom a connection is waiting for, and since when. The least is the first to be given up.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum WaitingFor {
    Client(Instant),
    Worker(Instant),
}

struct Open {
    waiting: watch::Receiver<WaitingFor>,
    task: JoinHandle<()>,
}

pub async fn serve(mut listener: TcpListener, routes: Router) -> Infallible {
    let limit = connection_limit();
    let mut open: Vec<Open> = Vec::new();
    loop {
        // This is axum's `accept`, which tries again after an error.
        let (socket, peer) = Listener::accept(&mut listener).await;
        open.retain(|each| !each.task.is_finished());
        if open.len() >= limit {
            close_idlest(&mut open).await;
        }
        let (report, waiting) = watch::channel(WaitingFor::Client(Instant::now()));
        let task = tokio::spawn(answer(socket, peer, routes.clone(), report));
        open.push(Open { waiting, task });
    }
}

/// Leaves at least three quarters of the process's descriptors for everything else.
fn connection_limit() -> usize {
    match getrlimit(Resource::RLIMIT_NOFILE) {
        Ok((descriptors, _)) => (descriptors / 4).min(MAX_CONNECTIONS as _) as usize,
        Err(_) => MAX_CONNECTIONS,
    }
}

/// Returns once its descriptor is free.
async fn close_idlest(open: &mut Vec<Open>) {
    let idlest = (0..open.len()).min_by_key(|&index| *open[index].waiting.borrow());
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
    routes: Router,
    waiting: watch::Sender<WaitingFor>,
) {
    let routes = TowerToHyperService::new(routes);
    let handle = |mut request: Request<Incoming>| {
        request.extensions_mut().insert(ConnectInfo(peer));
        waiting.send_replace(WaitingFor::Worker(Instant::now()));
        let reply = routes.call(request);
        async {
            let reply = reply.await;
            waiting.send_replace(WaitingFor::Client(Instant::now()));
            reply
        }
    };
    let connection = http1::Builder::new()
        .max_buf_size(MAX_BUFFER_BYTES)
        .serve_connection(TokioIo::new(socket), service_fn(handle));
    tokio::select! {
        biased;
        // An error is the client's: it has left, or does not speak HTTP.
        _ = connection => {}
        () = client_timeout(waiting.subscribe()) => {}
    }
}

async fn client_timeout(mut waiting: watch::Receiver<WaitingFor>) {
    loop {
        let state = *waiting.borrow_and_update();
        let overdue = async {
            match state {
                WaitingFor::Client(since) => sleep_until(since + CLIENT_TIMEOUT).await,
                WaitingFor::Worker(_) => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            Ok(()) = waiting.changed() => {}
            () = overdue => return,
        }
    }
}
