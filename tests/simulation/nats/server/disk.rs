//! What is left on a server's disk after a power loss.
//!
//! Each stream and each consumer has files of its own, so each can go back by a different amount.

use std::collections::BTreeMap;

use scoring_client::{CONSUMER, Namespace, Stream};

use super::Server;
use crate::simulation::nats::cluster::Kind;
use crate::simulation::nats::consumer::Consumer;
use crate::simulation::nats::messages::Millis;

/// What can go back by itself.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Files {
    Stream(Stream),
    /// The one that the workers share.
    Consumer,
}

#[derive(Default)]
pub(super) struct Disk {
    /// The workers' consumer as it was after each ack.
    consumers: Vec<(Millis, Consumer)>,
}

impl Disk {
    pub fn note_consumer(&mut self, now: Millis, consumers: &BTreeMap<String, Consumer>) {
        let copy = consumers.get(CONSUMER).map(|it| (now, it.clone()));
        self.consumers.extend(copy);
    }
}

impl Server {
    /// Starts again with some files as they were at earlier moments, and with nothing that was only
    /// in memory.
    pub fn restart_with(&mut self, earlier: &[(Files, Millis)]) {
        for &(files, moment) in earlier {
            match files {
                Files::Stream(stream) => {
                    let stream = self.streams.get_mut(Namespace::default().stream(stream));
                    stream.unwrap().go_back_to(moment);
                }
                Files::Consumer => {
                    self.disk.consumers.retain(|(at, _)| *at <= moment);
                    self.consumers.remove(CONSUMER);
                    let then = self.disk.consumers.last().cloned();
                    self.consumers
                        .extend(then.map(|(_, it)| (CONSUMER.to_owned(), it)));
                }
            }
        }
        for stream in self.streams.values_mut() {
            stream.forget_unreplicated();
        }
        self.lose_temporary_consumers();
        for consumer in self.consumers.values_mut() {
            let stream = &self.streams[&consumer.stream];
            consumer.end_pulls("Server Shutdown", &mut Vec::new());
            consumer.keep_to(stream);
            // An old server leaves a consumer beyond the end of its stream.
            if self.nodes.kind != Kind::Oldest {
                consumer.wind_back(stream);
            }
        }
        self.disk.note_consumer(self.now, &self.consumers);
        self.batches = Default::default();
        self.out.clear();
    }

    /// Makes every stream look as it does after a restore.
    pub fn recreate_streams(&mut self) {
        for stream in self.streams.values_mut() {
            stream.recreate(self.nodes.clock(0, self.now));
        }
    }
}
