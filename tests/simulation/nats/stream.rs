//! One stream: what it has stored, and what its leader has stamped and is still replicating.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Bound;
use std::sync::{Arc, OnceLock};

use async_nats::jetstream::ErrorCode;
use async_nats::{HeaderName, Message, header};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde_json::Value;
use time::OffsetDateTime;

use super::messages::{Millis, header_block, matches, refusal, written};

#[derive(Clone)]
pub struct Stream {
    pub config: Arc<Value>,
    /// The start of its info.
    info_head: Arc<str>,
    created: OffsetDateTime,
    subjects: Vec<String>,
    max_age: Option<time::Duration>,
    messages: BTreeMap<u64, Arc<Entry>>,
    sequences_by_subject: BTreeMap<String, Vec<u64>>,
    pub last_stored: u64,
    /// What has left it for its age or on request, and when.
    removed: Vec<(Arc<Entry>, Millis)>,
    bytes: usize,
    replicating: VecDeque<Arc<Entry>>,
    /// The node that leads it.
    pub leader: usize,
}

pub struct Entry {
    pub message: Message,
    pub sequence: u64,
    /// By the clock of the node that stamped it.
    pub time: OffsetDateTime,
    /// When it is stored, unless its stream has no quorum then.
    stored_at: Millis,
    as_answer: OnceLock<Bytes>,
}

impl Entry {
    /// The answer to a get that finds this message.
    pub fn as_answer(&self) -> Bytes {
        let write = || {
            let Self {
                message, sequence, ..
            } = self;
            let subject = &message.subject;
            let headers = BASE64_STANDARD.encode(header_block(message.headers.as_ref()));
            let body = BASE64_STANDARD.encode(&message.payload);
            let time = written(self.time);
            let place = format!(r#""subject":"{subject}","seq":{sequence},"time":"{time}""#);
            format!(r#"{{"message":{{{place},"hdrs":"{headers}","data":"{body}"}}}}"#).into()
        };
        self.as_answer.get_or_init(write).clone()
    }
}

impl Stream {
    pub fn new(config: Value, created: OffsetDateTime) -> Self {
        Self {
            info_head: info_head(&config, created),
            created,
            subjects: serde_json::from_value(config["subjects"].clone()).unwrap(),
            max_age: max_age(&config),
            config: Arc::new(config),
            messages: BTreeMap::new(),
            sequences_by_subject: BTreeMap::new(),
            last_stored: 0,
            removed: Vec::new(),
            bytes: 0,
            replicating: VecDeque::new(),
            leader: 0,
        }
    }

    pub fn update(&mut self, config: Value) {
        self.info_head = info_head(&config, self.created);
        self.max_age = max_age(&config);
        self.config = Arc::new(config);
    }

    /// A restore gives a stream a new time of creation.
    pub fn recreate(&mut self, now: OffsetDateTime) {
        self.created = now;
        self.info_head = info_head(&self.config, now);
    }

    /// Drops the messages that are older than its `max_age`.
    pub fn expire(&mut self, now: Millis, clock: OffsetDateTime) {
        let Some(max_age) = self.max_age else {
            return;
        };
        let too_old = clock - max_age;
        while let Some(first) = self.messages.values().next()
            && first.time <= too_old
        {
            self.remove(first.sequence, now);
        }
    }

    /// The sequences that match `filter`, before the sequence `end`.
    pub fn before(&self, filter: &str, end: u64) -> Vec<u64> {
        let matching = self.matching(filter).flatten().copied();
        let mut sequences: Vec<u64> = matching.filter(|&sequence| sequence < end).collect();
        sequences.sort_unstable();
        sequences
    }

    pub fn remove(&mut self, sequence: u64, now: Millis) -> Arc<Entry> {
        let entry = self.messages.remove(&sequence).unwrap();
        let subject = entry.message.subject.as_str();
        let sequences = self.sequences_by_subject.get_mut(subject).unwrap();
        sequences.retain(|&other| other != sequence);
        if sequences.is_empty() {
            self.sequences_by_subject.remove(subject);
        }
        self.bytes -= entry.message.payload.len();
        self.removed.push((entry.clone(), now));
        entry
    }

    /// Changes a stored message's body, as a fault of the disk would.
    pub fn damage(&mut self, sequence: u64) {
        let entry = self.messages.get_mut(&sequence).unwrap();
        let mut body = entry.message.payload.to_vec();
        let middle = body.len() / 2;
        body[middle] ^= 0x10;
        *entry = Arc::new(Entry {
            message: Message {
                payload: body.into(),
                ..entry.message.clone()
            },
            sequence,
            time: entry.time,
            stored_at: entry.stored_at,
            as_answer: OnceLock::new(),
        });
    }

    pub fn first_sequence(&self) -> u64 {
        match self.messages.keys().next() {
            Some(&first) => first,
            None if self.last_stored == 0 => 0,
            None => self.last_stored + 1,
        }
    }

    pub fn takes(&self, subject: &str) -> bool {
        self.subjects.iter().any(|filter| matches(filter, subject))
    }

    /// The refusal for a write whose headers expect the stream to be other than it is.
    pub fn unmet_expectation(&self, write: &Message) -> Option<Bytes> {
        let expected = |name: HeaderName| {
            let value = write.headers.as_ref()?.get(name)?;
            Some(value.as_str().parse::<u64>().unwrap())
        };
        let unless_equal = |expected: u64, actual: u64| {
            let description = format!("wrong last sequence: {actual}");
            (expected != actual)
                .then(|| refusal(ErrorCode::STREAM_WRONG_LAST_SEQUENCE, &description))
        };
        if let Some(expected) = expected(header::NATS_EXPECTED_LAST_SEQUENCE) {
            return unless_equal(expected, self.last_stamped());
        }
        let expected = expected(header::NATS_EXPECTED_LAST_SUBJECT_SEQUENCE)?;
        let is_rival = |other: &Arc<Entry>| other.message.subject == write.subject;
        if self.replicating.iter().any(is_rival) {
            let not_known_yet = ErrorCode::STREAM_WRONG_LAST_SEQUENCE_CONSTANT;
            return Some(refusal(not_known_yet, "wrong last sequence"));
        }
        unless_equal(
            expected,
            self.last(&write.subject).map_or(0, |last| last.sequence),
        )
    }

    fn last_stamped(&self) -> u64 {
        self.last_stored + self.replicating.len() as u64
    }

    /// Gives a write its sequence and its time. No read shows it until it is stored.
    pub fn stamp(&mut self, message: Message, time: OffsetDateTime, stored_at: Millis) {
        let entry = Entry {
            message,
            sequence: self.last_stamped() + 1,
            time,
            stored_at,
            as_answer: OnceLock::new(),
        };
        self.replicating.push_back(Arc::new(entry));
    }

    /// When the next stamped message is due to be stored.
    pub fn next_store(&self) -> Option<Millis> {
        Some(self.replicating.front()?.stored_at)
    }

    pub fn store_next(&mut self) -> Arc<Entry> {
        let entry = self.replicating.pop_front().unwrap();
        self.last_stored = entry.sequence;
        self.insert(entry.clone());
        entry
    }

    fn insert(&mut self, entry: Arc<Entry>) {
        let subject = entry.message.subject.to_string();
        let sequences = self.sequences_by_subject.entry(subject).or_default();
        sequences.push(entry.sequence);
        self.bytes += entry.message.payload.len();
        self.messages.insert(entry.sequence, entry);
    }

    /// Undoes every write and every removal since a moment.
    pub fn go_back_to(&mut self, moment: Millis) {
        let entries = self.entries().take_while(|it| it.stored_at <= moment);
        let entries = Vec::from_iter(entries.cloned());
        self.last_stored = entries.len() as u64;
        let last = self.last_stored;
        self.removed
            .retain(|(it, at)| *at <= moment && it.sequence <= last);
        let removed = BTreeSet::from_iter(self.removed.iter().map(|(it, _)| it.sequence));

        self.messages.clear();
        self.sequences_by_subject.clear();
        self.bytes = 0;
        for entry in entries {
            if !removed.contains(&entry.sequence) {
                self.insert(entry);
            }
        }
    }

    /// A new leader knows nothing of what the old one had not replicated.
    pub fn forget_unreplicated(&mut self) {
        self.replicating.clear();
    }

    pub fn get(&self, sequence: u64) -> Option<&Arc<Entry>> {
        self.messages.get(&sequence)
    }

    pub fn last(&self, filter: &str) -> Option<&Arc<Entry>> {
        if filter == ">" {
            return self.messages.values().next_back();
        }
        let newest_of_each = self
            .matching(filter)
            .filter_map(|sequences| sequences.last());
        self.get(*newest_of_each.max()?)
    }

    /// The first message on a matching subject, from the sequence `first` on.
    pub fn next(&self, filter: &str, first: u64) -> Option<&Arc<Entry>> {
        if filter == ">" {
            return Some(self.messages.range(first..).next()?.1);
        }
        let next_of_each = self
            .matching(filter)
            .filter_map(|sequences| sequences.get(sequences.partition_point(|&it| it < first)));
        self.get(*next_of_each.min()?)
    }

    pub fn count_from(&self, filter: &str, first: u64) -> usize {
        if filter == ">" {
            return self.messages.range(first..).count();
        }
        self.matching(filter)
            .flatten()
            .filter(|&&sequence| sequence >= first)
            .count()
    }

    pub fn count_subjects(&self, filter: &str) -> usize {
        self.matching(filter).count()
    }

    /// The sequences on each subject that matches.
    fn matching(&self, filter: &str) -> impl Iterator<Item = &Vec<u64>> {
        let literal = filter.split(['*', '>']).next().unwrap_or_default();
        self.sequences_by_subject
            .range::<str, _>((Bound::Included(literal), Bound::Unbounded))
            .take_while(move |(subject, _)| subject.starts_with(literal))
            .filter(move |(subject, _)| matches(filter, subject))
            .map(|(_, sequences)| sequences)
    }

    /// Includes those that have been removed.
    pub fn entries(&self) -> impl Iterator<Item = &Arc<Entry>> {
        let removed = self.removed.iter().map(|(entry, _)| entry);
        let mut all: Vec<_> = removed.chain(self.messages.values()).collect();
        all.sort_by_key(|entry| entry.sequence);
        all.into_iter()
    }

    /// Its info, with `more` fields added. If it `lists_holes`, that has the sequences that are gone
    /// from after its first message.
    pub fn info(&self, more: &str, lists_holes: bool) -> Bytes {
        let Self {
            info_head,
            bytes,
            last_stored,
            ..
        } = self;
        let first = self.first_sequence();
        let messages = self.messages.len();
        let subjects = self.sequences_by_subject.len();
        let size = format!(r#""messages":{messages},"bytes":{bytes},"num_subjects":{subjects}"#);
        let mut ends = format!(r#""first_seq":{first},"last_seq":{last_stored}"#);
        if let Some(oldest) = self.get(first) {
            ends += &format!(r#","first_ts":"{}""#, written(oldest.time));
        }
        if let Some(last) = self.get(*last_stored) {
            ends += &format!(r#","last_ts":"{}""#, written(last.time));
        }
        if lists_holes {
            let holes = (first.max(1)..=*last_stored).filter(|&it| self.get(it).is_none());
            ends += &format!(r#","deleted":{:?}"#, Vec::from_iter(holes));
        }
        let state = format!("{{{size},{ends}}}");
        format!(r#"{{{info_head},"state":{state}{more}}}"#).into()
    }
}

fn max_age(config: &Value) -> Option<time::Duration> {
    let nanos = config["max_age"].as_i64().filter(|&nanos| nanos > 0);
    nanos.map(time::Duration::nanoseconds)
}

fn info_head(config: &Value, created: OffsetDateTime) -> Arc<str> {
    format!(r#""config":{config},"created":"{}""#, written(created)).into()
}
