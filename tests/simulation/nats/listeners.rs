//! Who listens on which subject.

use std::collections::HashMap;

use async_nats::Subject;
use tokio::sync::mpsc;

use super::messages::matches;
use crate::broker::link::Incoming;

#[derive(Clone)]
pub struct Listener {
    pub connection: usize,
    /// Of the listeners in a queue, only one gets each message.
    pub in_queue: bool,
    pub mailbox: mpsc::UnboundedSender<Incoming>,
}

#[derive(Default)]
pub struct Listeners {
    /// This is only looked up, so its order cannot change a run.
    by_filter: HashMap<String, Vec<Listener>>,
    /// The filters that match more than one subject.
    wildcards: Vec<Subject>,
}

impl Listeners {
    pub fn add(&mut self, filter: Subject, listener: Listener) {
        self.by_filter
            .entry(filter.to_string())
            .or_default()
            .push(listener);
        if filter.contains(['*', '>']) && !self.wildcards.contains(&filter) {
            self.wildcards.push(filter);
        }
    }

    pub fn remove(&mut self, filter: &Subject) {
        self.by_filter.remove(filter.as_str());
    }

    /// Includes those that have left, or whose connection has broken.
    pub fn on<'a>(&'a self, subject: &'a Subject) -> impl Iterator<Item = &'a Listener> {
        let wildcards = self
            .wildcards
            .iter()
            .filter(|filter| matches(filter, subject));
        let filters = wildcards.chain([subject]);
        filters
            .filter_map(|filter| self.by_filter.get(filter.as_str()))
            .flatten()
    }
}
