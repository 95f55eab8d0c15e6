//! The broker: it takes messages and the time, and gives back messages. It has no I/O of its own.

mod api;
mod batches;
pub mod disk;

use std::collections::{BTreeMap, BTreeSet};

use async_nats::jetstream::ErrorCode;
use async_nats::{Message, Subject};
use bytes::Bytes;
use fastrand::Rng;

use self::batches::Batches;
use super::cluster::{Kind, Nodes, Trouble};
use super::consumer::Consumer;
use super::messages::{Millis, Outgoing, header_block, message, refusal};
use super::stream::{Entry, Stream};
use crate::judge::evidence::Stored;

/// The longest that a healthy cluster takes to replicate a message.
const REPLICATION: Millis = 2;

pub struct Server {
    pub nodes: Nodes,
    pub trouble: Trouble,
    streams: BTreeMap<String, Stream>,
    consumers: BTreeMap<String, Consumer>,
    /// Every settlement that has been stored, even if it was lost afterwards.
    pub sent_to_payments: Vec<Stored>,
    /// The subjects that have had two different results, one after the other.
    pub rewritten: BTreeSet<String>,
    first_results: BTreeMap<String, Bytes>,
    batches: Batches,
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
            sent_to_payments: Vec::new(),
            rewritten: BTreeSet::new(),
            first_results: BTreeMap::new(),
            batches: Batches::default(),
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
            stream.expire(self.nodes.clock(stream.leader, self.now));
            if stream.first_sequence() != first {
                let its_own = self
                    .consumers
                    .values_mut()
                    .filter(|consumer| consumer.stream == *name);
                its_own.for_each(|consumer| consumer.keep_to(stream));
            }
        }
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
                if name.ends_with("_SETTLEMENTS") {
                    self.sent_to_payments.push(as_evidence(&entry));
                }
                if name.ends_with("_RESULTS") || name.ends_with("_SEALED") {
                    let Message {
                        subject, payload, ..
                    } = &entry.message;
                    let first = self
                        .first_results
                        .entry(subject.to_string())
                        .or_insert_with(|| payload.clone());
                    if first != payload {
                        self.rewritten.insert(subject.to_string());
                    }
                }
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
                let republish = &stream.config["republish"];
                if let (Some(from), Some(to)) =
                    (republish["src"].as_str(), republish["dest"].as_str())
                {
                    let subject = entry.message.subject.replacen(
                        from.trim_end_matches('>'),
                        to.trim_end_matches('>'),
                        1,
                    );
                    self.out
                        .push(message(subject.into(), entry.message.payload.clone()).into());
                }
            }
        }
    }
}

/// What the simulation itself does to the broker, and what it may know that no client can.
impl Server {
    pub fn delete_consumer(&mut self, name: &str) {
        self.end_pulls(name, "Consumer Deleted");
        self.consumers.remove(name);
    }

    pub fn end_pulls(&mut self, consumer: &str, why: &str) {
        if let Some(consumer) = self.consumers.get_mut(consumer) {
            consumer.end_pulls(why, &mut self.out);
        }
    }

    /// The stream as a node that stops following it now will have it.
    pub fn copy(&self, name: &str) -> Stream {
        self.streams[name].clone()
    }

    pub fn elect_new_leader(&mut self, name: &str) {
        let stream = self.streams.get_mut(name).unwrap();
        stream.forget_unreplicated();
        stream.leader = (stream.leader + 1) % 3;
    }

    pub fn position(&self, stream: &str) -> u64 {
        self.streams[stream].last_stored
    }

    /// Whether the consumer exists, and every message on its stream is acknowledged.
    pub fn is_drained(&self, consumer: &str) -> bool {
        let consumer = self.consumers.get(consumer);
        consumer.is_some_and(|consumer| consumer.is_done_with(&self.streams[&consumer.stream]))
    }

    pub fn contents(&self, stream: &str) -> Vec<Stored> {
        self.streams[stream]
            .entries()
            .map(|entry| as_evidence(entry))
            .collect()
    }

    pub fn has(&self, stream: &str, sequence: u64) -> bool {
        self.streams[stream].get(sequence).is_some()
    }

    /// The first sequence that has not expired.
    pub fn first_kept(&self, stream: &str) -> u64 {
        self.streams[stream].first_sequence()
    }

    pub fn last(&self, stream: &str, subject: &str) -> Option<Stored> {
        self.streams[stream]
            .last(subject)
            .map(|entry| as_evidence(entry))
    }
}

fn as_evidence(entry: &Entry) -> Stored {
    Stored {
        subject: entry.message.subject.to_string(),
        sequence: entry.sequence,
        time: entry.time,
        headers: header_block(entry.message.headers.as_ref()),
        body: entry.message.payload.to_vec(),
    }
}

fn has_quorum(trouble: &Trouble, name: &str) -> bool {
    !matches!(trouble, Trouble::NoQuorum { stream, .. } if stream == name)
}
