//! A TCP proxy that understands the NATS protocol well enough to misbehave at an exact moment.
//!
//! The proxy provides the faults, and a [`Rule`] says when to inject them. `worker dev --chaos` has
//! one rule, and the chaos suite another. Neither the server nor the workers need a hook for it.

mod frame;
mod traffic;

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use scoring_client::Namespace;
use tokio::io::{AsyncWriteExt, BufReader, BufWriter};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};
use tokio_util::sync::CancellationToken;

pub use self::frame::Frame;
use self::traffic::FrameClassifier;
pub use self::traffic::{AckSubject, FrameKind};

const BUFFER_BYTES: usize = 1 << 16;

/// Where the answer to an extra copy goes. Nobody listens there.
const UNHEARD: &str = "_INBOX.unheard";

/// What becomes of a frame.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum FrameAction {
    /// The frame is forwarded.
    Pass,
    /// The frame is dropped.
    Lose,
    /// A published message arrives twice. Its sender hears only the answer to the second copy.
    Twice,
    /// The frame is delayed, and so are all frames behind it.
    Delay(Duration),
    /// An ack is turned into a `-NAK`, so that the message is redelivered at once.
    Refuse,
    /// The connection stays open, and carries nothing more in this direction.
    Hang,
}

/// Decides the fate of every frame, in both directions.
pub trait Rule: Send + 'static {
    /// Chooses a frame's fate, and may also change the frame.
    fn judge(&mut self, kind: FrameKind, frame: &mut Frame) -> FrameAction;
}

/// A listening proxy. Dropping it closes every connection.
pub struct Proxy {
    address: SocketAddr,
    connections: Arc<Mutex<Connections>>,
    task: JoinHandle<()>,
}

#[derive(Default)]
struct Connections {
    accepted: usize,
    /// Each connection holds a clone of this for as long as it is open.
    open: Arc<()>,
    /// Cancelling this closes the open connections.
    cut: CancellationToken,
}

impl Proxy {
    /// Forwards each connection to the next of `servers`. Without `names` it does not look into the
    /// traffic, which suits a route between two servers.
    pub async fn open<R: Rule>(
        address: SocketAddr,
        servers: Vec<SocketAddr>,
        names: Option<Namespace>,
        rule: Arc<Mutex<R>>,
    ) -> io::Result<Self> {
        let listener = TcpListener::bind(address).await?;
        let address = listener.local_addr()?;
        let connections = Arc::<Mutex<Connections>>::default();
        let shared = connections.clone();
        let task = tokio::spawn(async move {
            let mut open = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                let mut connections = shared.lock().expect("no holder panics");
                connections.accepted += 1;
                // Adding the port makes different proxies start at different servers.
                let turn = connections.accepted + usize::from(address.port());
                let tap = ProxiedConnection {
                    rule: rule.clone(),
                    traffic: names.clone().map(FrameClassifier::new).map(Mutex::new),
                };
                let carry = tap.carry(client, servers[turn % servers.len()]);
                let carry = connections.cut.clone().run_until_cancelled_owned(carry);
                let token = connections.open.clone();
                open.spawn(async move { (carry.await, drop(token)) });
                while open.try_join_next().is_some() {}
            }
        });
        Ok(Self {
            address,
            connections,
            task,
        })
    }

    /// Where clients connect.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// How many connections it has accepted.
    pub fn connections(&self) -> usize {
        self.connections.lock().expect("no holder panics").accepted
    }

    /// Whether no connection is open, and so all that was sent has been judged.
    pub fn is_idle(&self) -> bool {
        let connections = self.connections.lock().expect("no holder panics");
        Arc::strong_count(&connections.open) == 1
    }

    /// Closes the connections that are open. What was on its way is lost.
    pub fn cut(&self) {
        let mut connections = self.connections.lock().expect("no holder panics");
        std::mem::take(&mut connections.cut).cancel();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// One connection.
struct ProxiedConnection<R> {
    rule: Arc<Mutex<R>>,
    traffic: Option<Mutex<FrameClassifier>>,
}

impl<R: Rule> ProxiedConnection<R> {
    async fn carry(self, client: TcpStream, server: SocketAddr) -> io::Result<()> {
        let server = TcpStream::connect(server).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let (from_client, to_client) = client.into_split();
        let (from_server, to_server) = server.into_split();
        tokio::select! {
            ended = self.pump(from_client, to_server) => ended,
            ended = self.pump(from_server, to_client) => ended,
        }
    }

    async fn pump(&self, from: OwnedReadHalf, to: OwnedWriteHalf) -> io::Result<()> {
        let mut from = BufReader::with_capacity(BUFFER_BYTES, from);
        let mut to = BufWriter::with_capacity(BUFFER_BYTES, to);
        while let Some((kind, mut frame)) = self.next(&mut from).await? {
            let fate = self.judge(kind, &mut frame);
            carry_out(fate, &frame, &mut to).await?;
            if from.buffer().is_empty() {
                to.flush().await?;
            }
        }
        to.flush().await
    }

    async fn next(
        &self,
        from: &mut BufReader<OwnedReadHalf>,
    ) -> io::Result<Option<(FrameKind, Frame)>> {
        let Some(traffic) = &self.traffic else {
            let frame = Frame::read_any(from).await?;
            return Ok(frame.map(|frame| (FrameKind::Other, frame)));
        };
        let frame = Frame::read(from).await?;
        let mut traffic = traffic.lock().expect("no holder panics");
        Ok(frame.map(|frame| (traffic.kind_of(&frame), frame)))
    }

    fn judge(&self, kind: FrameKind, frame: &mut Frame) -> FrameAction {
        let mut rule = self.rule.lock().expect("no holder panics");
        rule.judge(kind, frame)
    }
}

async fn carry_out(
    fate: FrameAction,
    frame: &Frame,
    to: &mut BufWriter<OwnedWriteHalf>,
) -> io::Result<()> {
    match fate {
        FrameAction::Pass => to.write_all(&frame.bytes).await,
        FrameAction::Lose => Ok(()),
        FrameAction::Twice => {
            let extra_copy = frame.republished(UNHEARD, frame.payload());
            to.write_all(&extra_copy).await?;
            to.write_all(&frame.bytes).await
        }
        FrameAction::Delay(delay) => {
            to.flush().await?;
            tokio::time::sleep(delay).await;
            to.write_all(&frame.bytes).await
        }
        FrameAction::Refuse => {
            let refusal = frame.republished(&frame.reply, b"-NAK");
            to.write_all(&refusal).await
        }
        FrameAction::Hang => {
            to.flush().await?;
            std::future::pending().await
        }
    }
}
