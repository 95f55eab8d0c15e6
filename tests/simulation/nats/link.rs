//! The simulated side of the worker's seam, and the world that it leads into.

use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Poll;
use std::time::{Duration, SystemTime};

use async_nats::{Message, Request, RequestErrorKind, StatusCode, Subject};
use fastrand::Rng;
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use rand::rngs::StdRng;
use rand::{CryptoRng, SeedableRng};
use scoring_client::Namespace;
use tokio::time::{Sleep, sleep, timeout, timeout_at};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::cluster::Nodes;
use super::messages::{clock, message};
use super::network::{LATENCY, Network};
use super::server::Server;
use crate::broker::connection::REQUEST_TIMEOUT;
use crate::broker::fault::BrokerFault;
use crate::broker::link::{Incoming, JetStream, Link, Simulated};
use crate::broker::side::{Dial, Dialer, SideConnection};
use crate::simulation::trace::Trace;

/// A broker, the machines around it and the network between them. Cheap to clone.
#[derive(Clone)]
pub struct World(Arc<Mutex<Network>>);

impl World {
    /// Must be called on a runtime with one thread and a paused clock.
    pub fn start(nodes: Nodes, mut random: Rng, trace: Trace) -> Self {
        let server = Server::new(nodes, random.fork());
        let world = Self(Arc::new(Mutex::new(Network::new(server, random, trace))));
        tokio::spawn(world.clone().carry_messages());
        world
    }

    pub fn lock(&self) -> MutexGuard<'_, Network> {
        self.0.lock().expect("the simulated broker has panicked")
    }

    /// Changes the world, and lets the server act on the change.
    pub fn change<T>(&self, change: impl FnOnce(&mut Network) -> T) -> T {
        let mut network = self.lock();
        network.activity.notify_one();
        change(&mut network)
    }

    /// Returns a connection, and a token that is cancelled when it breaks.
    pub fn connect(&self, machine: usize) -> (JetStream, CancellationToken) {
        let (connection, broken) = self.lock().connect(machine);
        let link = Connection {
            world: self.clone(),
            machine,
            connection,
            inboxes: AtomicU64::new(0),
            _closes_when_dropped: broken.clone().drop_guard(),
        };
        let link = Link::Simulated(Arc::new(link));
        (JetStream::over(link, Namespace::default(), None), broken)
    }

    /// How a process on `machine` makes further connections.
    pub fn dialer(&self, machine: usize) -> Dialer {
        Arc::new(Route(self.clone(), machine))
    }

    /// Runs a task of the process on `machine`. It stands still while that is frozen.
    pub async fn run_on<T>(&self, machine: usize, task: impl Future<Output = T>) -> T {
        let mut task = pin!(task);
        std::future::poll_fn(|context| {
            if let Some(frozen) = &mut self.lock().machines[machine].frozen {
                frozen.tasks.push(context.waker().clone());
                return Poll::Pending;
            }
            task.as_mut().poll(context)
        })
        .await
    }

    async fn carry_messages(self) {
        let activity = self.lock().activity.clone();
        loop {
            let next = self.lock().advance();
            match next {
                Some(next) => drop(timeout_at(next, activity.notified()).await),
                None => activity.notified().await,
            }
        }
    }
}

/// From a machine to the broker.
struct Route(World, usize);

impl Dial for Route {
    fn open(&self) -> BoxFuture<'_, Result<SideConnection, BrokerFault>> {
        Box::pin(async {
            // A handshake takes two round trips.
            sleep(Duration::from_millis(4 * LATENCY)).await;
            let (js, lost) = self.0.connect(self.1);
            if lost.is_cancelled() {
                return Err(BrokerFault::Disconnected);
            }
            Ok(SideConnection { js, lost })
        })
    }
}

struct Connection {
    world: World,
    machine: usize,
    connection: usize,
    inboxes: AtomicU64,
    _closes_when_dropped: DropGuard,
}

impl Simulated for Connection {
    fn round_trip(
        &self,
        subject: Subject,
        request: Request,
    ) -> BoxFuture<'_, Result<Message, RequestErrorKind>> {
        Box::pin(async move {
            let inbox = self.new_inbox();
            let mut replies = self.world.lock().open_inbox(self.connection, inbox.clone());
            self.publish(Message {
                reply: Some(inbox.clone()),
                headers: request.headers,
                ..message(subject, request.payload.unwrap_or_default())
            });
            let patience = request.timeout.flatten().unwrap_or(REQUEST_TIMEOUT);
            let reply = timeout(patience, replies.recv()).await;
            self.world.lock().close_inbox(&inbox);

            let reply = reply
                .ok()
                .flatten()
                .ok_or(RequestErrorKind::TimedOut)?
                .message;
            if reply.status == Some(StatusCode::NO_RESPONDERS) {
                return Err(RequestErrorKind::NoResponders);
            }
            Ok(reply)
        })
    }

    fn publish(&self, message: Message) {
        self.world.lock().publish(self.connection, message);
    }

    fn subscribe(&self, subject: Subject, in_queue: bool) -> BoxStream<'static, Incoming> {
        let mut messages = self
            .world
            .lock()
            .subscribe(self.connection, subject, in_queue);
        Box::pin(stream::poll_fn(move |context| messages.poll_recv(context)))
    }

    fn flush(&self) -> Sleep {
        sleep(Duration::from_millis(LATENCY + 1))
    }

    fn new_inbox(&self) -> Subject {
        let number = self.inboxes.fetch_add(1, Ordering::Relaxed);
        format!("_INBOX.{}.{number}", self.connection).into()
    }

    fn max_payload(&self) -> usize {
        1 << 20
    }

    fn server_version(&self) -> String {
        self.world.lock().server.nodes.kind.version().to_owned()
    }

    fn now(&self) -> SystemTime {
        let network = self.world.lock();
        clock(network.now(), network.machines[self.machine].clock_skew).into()
    }

    fn secure_random(&self) -> Box<dyn CryptoRng> {
        Box::new(StdRng::seed_from_u64(self.world.lock().random.u64(..)))
    }
}
