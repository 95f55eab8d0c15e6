//! What `--chaos` puts in front of the worker that serves HTTP. It loses replies to the API's requests.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};

use axum::serve::Listener;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;
use tracing::warn;

use super::chaos::ServiceRule;
use crate::http::HttpListener;
use crate::http::guard::is_this_host;

const BUFFER_BYTES: usize = 16 * 1024;

/// Dropping it closes every connection.
pub struct HttpProxy {
    /// For the worker to serve on, in place of the site that was asked for.
    pub behind: HttpListener,
    cut: Arc<Notify>,
    _task: AbortOnDropHandle<()>,
}

impl HttpProxy {
    pub fn open(site: &HttpListener, rule: Arc<Mutex<ServiceRule>>) -> io::Result<Self> {
        let behind = HttpListener {
            listener: std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?,
            keys: site.keys.clone(),
        };
        let (worker, has_keys) = (behind.listener.local_addr()?, !site.keys.is_empty());
        site.listener.set_nonblocking(true)?;
        let mut listener = TcpListener::from_std(site.listener.try_clone()?)?;
        let cut = Arc::new(Notify::new());
        let is_cut = cut.clone();
        let task = tokio::spawn(async move {
            let mut open = JoinSet::new();
            loop {
                tokio::select! {
                    () = is_cut.notified() => open.abort_all(),
                    Some(_) = open.join_next() => {}
                    (client, peer) = Listener::accept(&mut listener) => {
                        // The worker sees every proxied client as local, so the proxy has to refuse
                        // remote clients itself when there are no keys.
                        if has_keys || is_this_host(peer.ip()) {
                            open.spawn(forward(client, worker, rule.clone()));
                        } else {
                            warn!("{peer} is refused, as SCORING_HTTP_KEYS is not set");
                        }
                    }
                }
            }
        });
        Ok(Self {
            behind,
            cut,
            _task: AbortOnDropHandle::new(task),
        })
    }

    pub fn cut(&self) {
        self.cut.notify_one();
    }
}

/// Forwards one connection. To lose a reply, it closes the connection when the reply starts to
/// arrive.
async fn forward(
    mut client: TcpStream,
    worker: SocketAddr,
    rule: Arc<Mutex<ServiceRule>>,
) -> io::Result<()> {
    let mut worker = TcpStream::connect(worker).await?;
    client.set_nodelay(true)?;
    worker.set_nodelay(true)?;
    let (mut request, mut reply) = (vec![0; BUFFER_BYTES], vec![0; BUFFER_BYTES]);
    let mut loses_reply = false;
    loop {
        tokio::select! {
            size = client.read(&mut request) => match &request[..size?] {
                [] => return Ok(()),
                bytes => {
                    if let Some(path) = api_path(bytes) {
                        loses_reply = rule.lock().expect("no holder panics").loses_reply_to(path);
                    }
                    worker.write_all(bytes).await?;
                }
            },
            size = worker.read(&mut reply) => match &reply[..size?] {
                bytes if bytes.is_empty() || loses_reply => return Ok(()),
                bytes => client.write_all(bytes).await?,
            },
        }
    }
}

/// The path, if `bytes` start a request to the API. A client waits for each reply, so a request
/// always starts at the beginning of a read.
fn api_path(bytes: &[u8]) -> Option<&str> {
    let mut words = bytes.split(|&byte| byte == b' ');
    let (method, path) = (words.next()?, str::from_utf8(words.next()?).ok()?);
    (matches!(method, b"GET" | b"POST") && path.starts_with("/v1/")).then_some(path)
}
