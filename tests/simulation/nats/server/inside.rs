//! What the simulation itself does to the broker, and what it may know that no client can.

use std::sync::Arc;

use super::Server;
use crate::judge::evidence::Stored;
use crate::simulation::nats::cluster::Trouble;
use crate::simulation::nats::messages::{Millis, header_block};
use crate::simulation::nats::stream::{Entry, Stream};

impl Server {
    pub fn delete_consumer(&mut self, name: &str) {
        self.end_pulls(name, "Consumer Deleted");
        self.consumers.remove(name);
    }

    /// They live in one node's memory, so nobody is told when they go with it.
    pub fn lose_temporary_consumers(&mut self) {
        self.consumers
            .retain(|_, consumer| !consumer.is_temporary());
    }

    pub fn end_pulls(&mut self, consumer: &str, why: &str) {
        if let Some(consumer) = self.consumers.get_mut(consumer) {
            consumer.end_pulls(why, &mut self.out);
        }
    }

    /// Ends the trouble. A replica that was behind catches up, and so do its consumers.
    pub fn recover(&mut self) {
        self.trouble = Trouble::None;
        for consumer in self.consumers.values_mut() {
            consumer.sees_through = u64::MAX;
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

    pub fn damage(&mut self, stream: &str, sequence: u64) {
        self.streams.get_mut(stream).unwrap().damage(sequence);
    }

    pub fn position(&self, stream: &str) -> u64 {
        self.streams[stream].last_stored
    }

    /// Includes the messages that have expired or been removed, but not those that were lost.
    pub fn contents(&self, stream: &str) -> Vec<Stored> {
        self.streams[stream].entries().map(as_evidence).collect()
    }

    /// The messages that were ever stored under a subject that starts with `root`, the lost ones too.
    pub fn history(&self, root: &str) -> Vec<Stored> {
        let is_under = |entry: &&Arc<Entry>| entry.message.subject.starts_with(root);
        let entries = self.history.iter().filter(is_under);
        entries.map(as_evidence).collect()
    }

    /// Each message that a client has removed, and when, in that order.
    pub fn removals(&self) -> Vec<(Stored, Millis)> {
        let removals = self.removals.iter();
        removals.map(|(it, at)| (as_evidence(it), *at)).collect()
    }

    pub fn has(&self, stream: &str, sequence: u64) -> bool {
        self.streams[stream].get(sequence).is_some()
    }

    pub fn last(&self, stream: &str, filter: &str) -> Option<Stored> {
        self.streams[stream].last(filter).map(as_evidence)
    }
}

fn as_evidence(entry: &Arc<Entry>) -> Stored {
    Stored {
        subject: entry.message.subject.to_string(),
        sequence: entry.sequence,
        time: entry.time,
        headers: header_block(entry.message.headers.as_ref()),
        body: entry.message.payload.to_vec(),
    }
}
