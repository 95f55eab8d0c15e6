//! The broker: it takes messages and the time, and gives back messages. It has no I/O of its own.

mod api;
mod batches;
pub mod disk;
mod inside;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_nats::jetstream::ErrorCode;
use async_nats::{Message, Subject};
use bytes::Bytes;
use fastrand::Rng;

use self::batches::Batches;
use self::disk::Disk;
use super::cluster::{Kind, Nodes, Trouble};
use super::consumer::Consumer;
use super::messages::{Millis, Outgoing, message, refusal};
use super::stream::{Entry, Stream};

/// The longest that a healthy cluster takes to replicate a message.
const REPLICATION: Millis = 2;

pub struct Server {
    pub nodes: Nodes,
    pub trouble: Trouble,
    streams: BTreeMap<String, Stream>,
    consumers: BTreeMap<String, Consumer>,
    /// Every message that any stream has stored, even if it was lost afterwards.
    history: Vec<Arc<Entry>>,
    /// Every message that a client has purged or deleted, and when.
    removals: Vec<(Arc<Entry>, Millis)>,
    /// For each ack that has arrived, its batch, and where the results ended then.
    pub acks: Vec<(u64, u64)>,
    batches: Batches,
    disk: Disk,
    random: Rng,
    now: Millis,
    out: Vec<Outgoing>,
}

impl Server {
    pub fn new(nodes: Nodes, random: Rng) -> Self {
        Self {
            nodes,
            trouble: Trouble::None,
            streams: BTreeMap::new(),
            consumers: BTreeMap::new(),
            history: Vec::new(),
            removals: Vec::new(),
            acks: Vec::new(),
            batches: Batches::default(),
            disk: Disk::default(),
            random,
            now: 0,
            out: Vec::new(),
        }
    }

    /// Returns whether the message was for JetStream at all.
    pub fn receive(&mut self, now: Millis, request: &Message) -> bool {
        self.now = now;
        self.expire();
        if let Some(operation) = request.subject.strip_prefix("$JS.API.") {
            return self.call(operation, request);
        }
        if let Some(ack) = request.subject.strip_prefix("$JS.ACK.") {
            let tokens: Vec<_> = ack.split('.').collect();
            if let Some(consumer) = self.consumers.get_mut(tokens[1]) {
                consumer.acknowledge(now, tokens[3].parse().unwrap(), &request.payload);
            }
            if request.payload.is_empty() {
                let results_end = self.position("SCORING_RESULTS");
                self.acks.push((tokens[3].parse().unwrap(), results_end));
            }
            self.disk.note_consumer(now, &self.consumers);
            return true;
        }
        let mut streams = self.streams.iter();
        let Some((name, _)) = streams.find(|(_, stream)| stream.takes(&request.subject)) else {
            return false;
        };
        self.write(&name.clone(), request);
        true
    }

    /// Does what is due, and returns all that there is to send. `is_heard` says whether anybody
    /// listens on a subject.
    pub fn advance(&mut self, now: Millis, is_heard: impl Fn(&Subject) -> bool) -> Vec<Outgoing> {
        self.now = now;
        self.expire();
        self.store_what_is_replicated();
        for consumer in self.consumers.values_mut() {
            consumer.advance(
                now,
                &self.streams[&consumer.stream],
                self.nodes.kind,
                &is_heard,
                &mut self.out,
            );
        }
        std::mem::take(&mut self.out)
    }

    pub fn next_timer(&self) -> Option<Millis> {
        let replicating = self
            .streams
            .iter()
            .filter(|(name, _)| has_quorum(&self.trouble, name));
        let stores = replicating.filter_map(|(_, stream)| stream.next_store());
        stores
            .chain(self.consumers.values().filter_map(Consumer::next_timer))
            .min()
    }

    fn expire(&mut self) {
        for (name, stream) in &mut self.streams {
            let first = stream.first_sequence();
            stream.expire(self.now, self.nodes.clock(stream.leader, self.now));
            if stream.first_sequence() != first {
                tell_consumers(&mut self.consumers, name, stream);
            }
        }
        let now = self.now;
        self.consumers.retain(|_, it| !it.is_abandoned(now));
    }

    fn remove(&mut self, name: &str, sequences: &[u64]) {
        let stream = self.streams.get_mut(name).unwrap();
        for &sequence in sequences {
            self.removals
                .push((stream.remove(sequence, self.now), self.now));
        }
        tell_consumers(&mut self.consumers, name, stream);
    }

    fn reply(&mut self, request: &Message, body: Bytes) {
        if let Some(inbox) = &request.reply {
            self.out.push(message(inbox.clone(), body).into());
        }
    }

    fn write(&mut self, name: &str, write: &Message) {
        match &self.trouble {
            Trouble::Full { stream } if stream == name => {
                let full = refusal(ErrorCode::STREAM_STORE_FAILED, "maximum bytes exceeded");
                return self.reply(write, full);
            }
            // Both leaders get the write. The old one can store nothing, but it can refuse.
            Trouble::Deposed { stream, copy, .. } if stream == name && self.random.bool() => {
                if let Some(refusal) = copy.unmet_expectation(write) {
                    self.reply(write, refusal);
                }
            }
            _ => {}
        }
        let stream = self.streams.get_mut(name).unwrap();
        let taken = match self.nodes.kind {
            Kind::Oldest => Ok(vec![write.clone()]),
            _ => self
                .batches
                .take(write, stream.config["allow_atomic"] == true),
        };
        let writes = match taken {
            Ok(writes) => writes,
            Err(answer) => return self.reply(write, answer),
        };
        if let Some(refusal) = writes.iter().find_map(|it| stream.unmet_expectation(it)) {
            return self.reply(write, refusal);
        }
        let replication = match self.nodes.kind {
            Kind::Cluster => self.random.u64(..=REPLICATION),
            Kind::Oldest | Kind::Single => 0,
        };
        let time = self.nodes.clock(stream.leader, self.now);
        for write in writes {
            stream.stamp(write, time, self.now + replication);
        }
        self.store_what_is_replicated();
    }

    fn store_what_is_replicated(&mut self) {
        for (name, stream) in &mut self.streams {
            while stream.next_store().is_some_and(|due| due <= self.now)
                && has_quorum(&self.trouble, name)
            {
                let entry = stream.store_next();
                if let Some(inbox) = &entry.message.reply {
                    let more = batches::confirmation_fields(&entry.message);
                    let more = more
                        .filter(|_| self.nodes.kind != Kind::Oldest)
                        .unwrap_or_default();
                    let confirmation =
                        format!(r#"{{"stream":"{name}","seq":{}{more}}}"#, entry.sequence);
                    self.out
                        .push(message(inbox.clone(), confirmation.into()).into());
                }
                // The workers may be on the node that is out of touch, and then hear nothing.
                let is_out_of_touch = matches!(
                    &self.trouble,
                    Trouble::Behind { stream, .. } | Trouble::Deposed { stream, .. } if *stream == *name
                );
                if let Some(to) = stream.config["republish"]["dest"].as_str()
                    && !is_out_of_touch
                {
                    self.out.push(republished(name, &entry, to).into());
                }
                self.history.push(entry);
            }
        }
    }
}

/// Has a stream's consumers forget the messages that have left it.
fn tell_consumers(consumers: &mut BTreeMap<String, Consumer>, name: &str, stream: &Stream) {
    let its_own = consumers.values_mut().filter(|it| it.stream == name);
    its_own.for_each(|consumer| consumer.keep_to(stream));
}

/// The live copy of a stored message. `to` has no wildcard.
fn republished(stream: &str, entry: &Entry, to: &str) -> Message {
    let mut headers = entry.message.headers.clone().unwrap_or_default();
    headers.insert("Nats-Stream", stream);
    headers.insert("Nats-Subject", entry.message.subject.as_str());
    headers.insert("Nats-Sequence", entry.sequence.to_string());
    Message {
        headers: Some(headers),
        ..message(to.into(), entry.message.payload.clone())
    }
}

fn has_quorum(trouble: &Trouble, name: &str) -> bool {
    !matches!(trouble, Trouble::NoQuorum { stream, .. } if stream == name)
}
