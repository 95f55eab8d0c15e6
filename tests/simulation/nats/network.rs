//! Carries messages between the machines and the server, and loses, repeats or delays some.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_nats::{Message, StatusCode, Subject};
use fastrand::Rng;
use tokio::sync::{Notify, mpsc};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::listeners::{Listener, Listeners};
use super::machine::{Fate, Frozen, Machine};
use super::messages::{Millis, Outgoing, notice};
use super::server::Server;
use super::server::disk::Files;
use super::tampering::{Mishap, Tampering, Traffic};
use crate::broker::link::Incoming;
use crate::simulation::trace::{Trace, describe};

/// The longest that a message takes each way when nothing is wrong.
pub const LATENCY: Millis = 2;

pub struct Network {
    pub server: Server,
    pub machines: Vec<Machine>,
    pub tampering: Option<Tampering>,
    /// How many messages have been lost, repeated or delayed.
    pub tampered: u64,
    /// When all that has been sent so far will have arrived.
    pub calm_at: Millis,
    /// What clients have published that no stream stores and that asks for no reply.
    pub announced: Vec<Message>,
    pub power_losses: u32,
    /// No power loss takes what was stored by this time.
    pub synced_at: Millis,
    pub trace: Trace,
    pub random: Rng,
    /// Tells the task that calls [`advance`](Self::advance) that there is something new.
    pub activity: Arc<Notify>,
    began: Instant,
    connections: Vec<Connection>,
    listeners: Listeners,
    /// By when they arrive, and then by when they were sent.
    in_transit: BTreeMap<(Millis, u64), Packet>,
    sent: u64,
}

struct Connection {
    machine: usize,
    broken: CancellationToken,
    /// When the last message arrives, each way. A connection keeps its order unless tampered with.
    last_arrival_at_server: Millis,
    last_arrival_at_client: Millis,
}

#[derive(Clone)]
enum Packet {
    Subscribe {
        subject: Subject,
        listener: Listener,
    },
    ToServer {
        connection: usize,
        message: Message,
    },
    ToClient {
        listener: Listener,
        incoming: Incoming,
    },
}

impl Network {
    pub fn new(server: Server, random: Rng, trace: Trace) -> Self {
        Self {
            server,
            machines: Vec::new(),
            tampering: None,
            tampered: 0,
            calm_at: 0,
            power_losses: 0,
            synced_at: 0,
            announced: Vec::new(),
            trace,
            random,
            activity: Arc::default(),
            began: Instant::now(),
            connections: Vec::new(),
            listeners: Listeners::default(),
            in_transit: BTreeMap::new(),
            sent: 0,
        }
    }

    pub fn now(&self) -> Millis {
        self.began.elapsed().as_millis() as Millis
    }

    pub fn note(&mut self, event: impl FnOnce() -> String) {
        let began = self.began;
        self.trace
            .note(|| format!("{:>6} {}", began.elapsed().as_millis(), event()));
    }

    fn note_on(&mut self, machine: usize, event: impl FnOnce() -> String) {
        let (began, name) = (self.began, &self.machines[machine].name);
        self.trace
            .note(|| format!("{:>6} {name} {}", began.elapsed().as_millis(), event()));
    }

    pub fn add_machine(&mut self, name: String) -> usize {
        self.machines.push(Machine {
            name,
            ..Machine::default()
        });
        self.machines.len() - 1
    }

    /// Returns the connection's number, and a token that is cancelled when it breaks.
    pub fn connect(&mut self, machine: usize) -> (usize, CancellationToken) {
        let broken = self.machines[machine].killed.child_token();
        if self.machines[machine].is_cut_off {
            broken.cancel();
        }
        self.connections.push(Connection {
            machine,
            broken: broken.clone(),
            last_arrival_at_server: 0,
            last_arrival_at_client: 0,
        });
        (self.connections.len() - 1, broken)
    }

    pub fn break_connections(&mut self, machine: usize) {
        for connection in &self.connections {
            if connection.machine == machine {
                connection.broken.cancel();
            }
        }
    }

    /// Breaks any one of those that are up.
    pub fn break_one_connection(&mut self, machine: usize) {
        let is_up = |it: &&Connection| it.machine == machine && !it.broken.is_cancelled();
        let up = Vec::from_iter(self.connections.iter().filter(is_up));
        if let Some(connection) = self.random.choice(up) {
            connection.broken.cancel();
        }
    }

    /// Nothing that was sent before a power loss arrives after it.
    pub fn lose_power(&mut self, earlier: &[(Files, Millis)]) {
        self.in_transit.clear();
        self.server.restart_with(earlier);
        self.power_losses += 1;
        self.synced_at = self.now();
    }

    pub fn thaw(&mut self, machine: usize) {
        let Frozen { unsent, tasks } = self.machines[machine].frozen.take().unwrap_or_default();
        for (connection, message) in unsent {
            self.publish(connection, message);
        }
        for task in tasks {
            task.wake();
        }
    }

    /// The subscription begins once it reaches the server, in order with what else was sent.
    pub fn subscribe(
        &mut self,
        connection: usize,
        subject: Subject,
        in_queue: bool,
    ) -> mpsc::UnboundedReceiver<Incoming> {
        let (mailbox, messages) = mpsc::unbounded_channel();
        let listener = Listener {
            connection,
            in_queue,
            mailbox,
        };
        let packet = Packet::Subscribe { subject, listener };
        let arrival = self.arrival_in_order(&packet);
        self.schedule(arrival, packet);
        self.activity.notify_one();
        messages
    }

    /// Listens for one request's reply. A real client has a subscription for that already.
    pub fn open_inbox(
        &mut self,
        connection: usize,
        inbox: Subject,
    ) -> mpsc::UnboundedReceiver<Incoming> {
        let (mailbox, messages) = mpsc::unbounded_channel();
        self.listeners.add(
            inbox,
            Listener {
                connection,
                in_queue: false,
                mailbox,
            },
        );
        messages
    }

    /// Any other subscription just ends when its receiver is dropped.
    pub fn close_inbox(&mut self, inbox: &Subject) {
        self.listeners.remove(inbox);
    }

    pub fn publish(&mut self, connection: usize, message: Message) {
        if !self.survives_step(connection, Some(&message.subject)) {
            return;
        }
        let machine = self.connections[connection].machine;
        if let Some(frozen) = &mut self.machines[machine].frozen {
            return frozen.unsent.push((connection, message));
        }
        self.send(
            Traffic::to_server(&message),
            Packet::ToServer {
                connection,
                message,
            },
        );
        self.activity.notify_one();
    }

    /// Hands over every message that has arrived, and returns when there is more to do.
    pub fn advance(&mut self) -> Option<Instant> {
        let now = self.now();
        loop {
            while let Some(next) = self
                .in_transit
                .first_entry()
                .filter(|next| next.key().0 <= now)
            {
                match next.remove() {
                    Packet::Subscribe { subject, listener } => {
                        self.listeners.add(subject, listener)
                    }
                    Packet::ToServer {
                        connection,
                        message,
                    } => self.arrive_at_server(now, connection, message),
                    Packet::ToClient { listener, incoming } => {
                        self.arrive_at_client(&listener, incoming)
                    }
                }
            }
            let is_heard = |inbox: &Subject| {
                self.listeners
                    .on(inbox)
                    .any(|listener| is_live(listener, &self.connections))
            };
            for outgoing in self.server.advance(now, is_heard) {
                self.route(outgoing);
            }
            let next_arrival = self.in_transit.keys().next().map(|&(arrival, _)| arrival);
            let next = next_arrival
                .into_iter()
                .chain(self.server.next_timer())
                .min()?;
            if next > now {
                return Some(self.began + Duration::from_millis(next));
            }
        }
    }

    /// Springs the machine's trap if its time has come. Returns whether the connection is still up.
    fn survives_step(&mut self, connection: usize, sends_to: Option<&str>) -> bool {
        let Connection {
            machine,
            ref broken,
            ..
        } = self.connections[connection];
        if broken.is_cancelled() {
            return false;
        }
        let Some(fate) = self.machines[machine].step(sends_to) else {
            return true;
        };
        self.note_on(machine, || format!("is {fate:?}"));
        match fate {
            Fate::Killed => self.machines[machine].killed.cancel(),
            Fate::Frozen => self.machines[machine].frozen = Some(Frozen::default()),
        }
        matches!(fate, Fate::Frozen)
    }

    fn arrive_at_server(&mut self, now: Millis, connection: usize, message: Message) {
        // What was still on its way when its connection broke may or may not have got through.
        let Connection {
            machine,
            ref broken,
            ..
        } = self.connections[connection];
        if broken.is_cancelled() && self.random.bool() {
            return;
        }
        self.note_on(machine, || format!("sent {}", describe(&message)));
        let is_for_jetstream = self.server.receive(now, &message);
        let reply = message.reply.clone();
        if !is_for_jetstream && reply.is_none() && !message.subject.starts_with("_INBOX.") {
            self.announced.push(message.clone());
        }
        let has_subscriber = self.route(message.into());
        if let Some(inbox) = reply.filter(|_| !is_for_jetstream && !has_subscriber) {
            self.route(notice(inbox, StatusCode::NO_RESPONDERS.as_u16(), None).into());
        }
    }

    fn arrive_at_client(&mut self, listener: &Listener, incoming: Incoming) {
        if self.survives_step(listener.connection, None) {
            let machine = self.connections[listener.connection].machine;
            self.note_on(machine, || format!("got {}", describe(&incoming.message)));
            // This fails if the subscriber has left meanwhile, and the message is then lost.
            let _ = listener.mailbox.send(incoming);
        }
    }

    /// Sends a message on to each of its subscribers, or to one of those in a queue. Returns
    /// whether it has any.
    fn route(&mut self, Outgoing { to, incoming }: Outgoing) -> bool {
        let (queue, mut receivers): (Vec<_>, Vec<_>) = self
            .listeners
            .on(&to)
            .filter(|listener| is_live(listener, &self.connections))
            .cloned()
            .partition(|listener| listener.in_queue);
        receivers.extend(self.random.choice(queue));

        let traffic = Traffic::to_client(&incoming);
        let is_heard = !receivers.is_empty();
        for listener in receivers {
            self.send(
                traffic,
                Packet::ToClient {
                    listener,
                    incoming: incoming.clone(),
                },
            );
        }
        is_heard
    }

    fn arrival_in_order(&mut self, packet: &Packet) -> Millis {
        let unhindered = self.now() + self.random.u64(..=LATENCY);
        let last_arrival = match packet {
            Packet::Subscribe {
                listener: Listener { connection, .. },
                ..
            }
            | Packet::ToServer { connection, .. } => {
                &mut self.connections[*connection].last_arrival_at_server
            }
            Packet::ToClient { listener, .. } => {
                &mut self.connections[listener.connection].last_arrival_at_client
            }
        };
        *last_arrival = unhindered.max(*last_arrival);
        *last_arrival
    }

    fn send(&mut self, traffic: Traffic, packet: Packet) {
        let arrival = self.arrival_in_order(&packet);
        let is_hit = |tampering: &Tampering| {
            tampering.traffic == traffic && self.random.u8(..100) < tampering.percent
        };
        let Some(Tampering { mishap, .. }) = self.tampering.filter(is_hit) else {
            return self.schedule(arrival, packet);
        };
        self.tampered += 1;
        self.note(|| format!("{mishap:?}: {}", packet.describe()));
        match mishap {
            Mishap::Lost => {}
            Mishap::Repeated => {
                let echo = self.random.u64(..1000);
                self.schedule(arrival, packet.clone());
                self.schedule(arrival + echo, packet);
            }
            Mishap::Delayed(longest) => {
                let delay = self.random.u64(1..=longest);
                self.schedule(arrival + delay, packet);
            }
        }
    }

    fn schedule(&mut self, arrival: Millis, packet: Packet) {
        self.sent += 1;
        self.calm_at = self.calm_at.max(arrival);
        self.in_transit.insert((arrival, self.sent), packet);
    }
}

fn is_live(listener: &Listener, connections: &[Connection]) -> bool {
    !listener.mailbox.is_closed() && !connections[listener.connection].broken.is_cancelled()
}

impl Packet {
    fn describe(&self) -> String {
        match self {
            Self::Subscribe { subject, .. } => format!("a subscription to {subject}"),
            Self::ToServer { message, .. } => describe(message),
            Self::ToClient { incoming, .. } => describe(&incoming.message),
        }
    }
}
