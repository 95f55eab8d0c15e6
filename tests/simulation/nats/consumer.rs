//! One pull consumer.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use async_nats::{HeaderMap, Message, Subject};
use bytes::Bytes;
use serde_json::Value;

use super::cluster::Kind;
use super::messages::{Millis, NANOS_PER_MILLI, Outgoing, clock, notice, written};
use super::stream::{Entry, Stream};
use crate::broker::link::Incoming;
use crate::broker::receipt::DeliveryInfo;

#[derive(Clone)]
pub struct Consumer {
    pub stream: String,
    name: String,
    pub config: Arc<Value>,
    /// The start of its info, which never changes.
    info_head: String,
    filter: String,
    /// `None` if it expects no acks.
    ack_wait: Option<Millis>,
    /// The stream's sequence of the newest message that it has delivered.
    delivered: u64,
    deliveries: u64,
    unacknowledged: BTreeMap<u64, Unacknowledged>,
    pulls: VecDeque<Pull>,
    /// A temporary consumer is deleted once it has had no pull for so long.
    abandoned_after: Option<Millis>,
    last_pulled: Millis,
    /// It may sit on a replica that has nothing beyond this sequence.
    pub sees_through: u64,
}

#[derive(Clone)]
struct Unacknowledged {
    deliveries: u64,
    redeliver_at: Millis,
}

#[derive(Clone)]
struct Pull {
    inbox: Subject,
    unfilled: u64,
    expires_at: Millis,
    is_told_not_to_wait: bool,
    has_had_any: bool,
}

impl Consumer {
    pub fn new(stream: &str, name: &str, config: Value, now: Millis) -> Self {
        let created = written(clock(now, 0));
        let expects_acks = config["ack_policy"] == "explicit";
        Self {
            stream: stream.to_owned(),
            name: name.to_owned(),
            info_head: format!(r#""name":"{name}","config":{config},"created":"{created}""#),
            filter: config["filter_subject"].as_str().unwrap_or(">").to_owned(),
            ack_wait: expects_acks.then(|| millis(&config["ack_wait"])),
            delivered: config["opt_start_seq"].as_u64().unwrap_or(1) - 1,
            deliveries: 0,
            unacknowledged: BTreeMap::new(),
            pulls: VecDeque::new(),
            abandoned_after: Some(millis(&config["inactive_threshold"])).filter(|&it| it > 0),
            last_pulled: now,
            sees_through: u64::MAX,
            config: Arc::new(config),
        }
    }

    /// Goes back with a stream that has lost its tail.
    pub fn wind_back(&mut self, stream: &Stream) {
        self.delivered = self.delivered.min(stream.last_stored);
    }

    /// Forgets the messages that have left its stream, from either end.
    pub fn keep_to(&mut self, stream: &Stream) {
        self.unacknowledged
            .retain(|&sequence, _| stream.get(sequence).is_some());
    }

    pub fn is_temporary(&self) -> bool {
        self.abandoned_after.is_some()
    }

    pub fn is_abandoned(&self, now: Millis) -> bool {
        let is_over = |patience| self.last_pulled + patience <= now;
        self.pulls.is_empty() && self.abandoned_after.is_some_and(is_over)
    }

    pub fn pull(&mut self, now: Millis, inbox: Subject, request: &Value) {
        self.pulls.push_back(Pull {
            inbox,
            unfilled: request["batch"].as_u64().unwrap(),
            expires_at: now + millis(&request["expires"]),
            is_told_not_to_wait: request["no_wait"] == true,
            has_had_any: false,
        });
    }

    /// An ack for a message that is not waiting for one has no effect.
    pub fn acknowledge(&mut self, now: Millis, sequence: u64, body: &[u8]) {
        let Some(options) = body.strip_prefix(b"-NAK") else {
            self.unacknowledged.remove(&sequence);
            return;
        };
        let options: Value = serde_json::from_slice(options).unwrap_or_default();
        if let Some(waiting) = self.unacknowledged.get_mut(&sequence) {
            waiting.redeliver_at = now + millis(&options["delay"]);
        }
    }

    /// Delivers what it can, to each pull in turn, and ends the pulls that have expired.
    pub fn advance(
        &mut self,
        now: Millis,
        stream: &Stream,
        kind: Kind,
        is_heard: impl Fn(&Subject) -> bool,
        out: &mut Vec<Outgoing>,
    ) {
        if self.pulls.is_empty() {
            return;
        }
        self.last_pulled = now;
        let mut deliveries = Vec::new();
        let mut notices = Vec::new();
        self.pulls.retain(|pull| is_heard(&pull.inbox));
        while !self.pulls.is_empty()
            && let Some(entry) = self.next_to_deliver(now, stream)
        {
            let mut pull = self.pulls.pop_front().unwrap();
            deliveries.push(self.deliver(now, entry, &pull.inbox));
            pull.unfilled -= 1;
            pull.has_had_any = true;
            if pull.unfilled > 0 {
                self.pulls.push_back(pull);
            } else if kind != Kind::Oldest {
                notices.push(pull.end(409, "Batch Completed"));
            }
        }
        for pull in std::mem::take(&mut self.pulls) {
            if pull.expires_at > now {
                self.pulls.push_back(pull);
            } else {
                notices.push(pull.expire(kind));
            }
        }
        // A cluster replicates each delivery before it sends it, so a notice can overtake it.
        if kind == Kind::Cluster && self.ack_wait.is_some() {
            out.append(&mut notices);
        }
        out.append(&mut deliveries);
        out.append(&mut notices);
    }

    /// When [`advance`](Self::advance) next has something to do, if no message comes first.
    pub fn next_timer(&self) -> Option<Millis> {
        let expiry = self.pulls.iter().map(|pull| pull.expires_at).min()?;
        let redeliveries = self
            .unacknowledged
            .values()
            .map(|waiting| waiting.redeliver_at);
        redeliveries.chain([expiry]).min()
    }

    /// Ends every pull that is waiting, and says why.
    pub fn end_pulls(&mut self, why: &str, out: &mut Vec<Outgoing>) {
        for pull in self.pulls.drain(..) {
            out.push(notice(pull.inbox, 409, Some(why)).into());
        }
    }

    /// Its info, with `more` fields added. A new leader that `is_loading` its state has the right
    /// ack floor, and has yet to learn what is unacknowledged.
    pub fn info(&self, stream: &Stream, is_loading: bool, more: &str) -> Bytes {
        let Self {
            info_head,
            delivered,
            deliveries,
            ..
        } = self;
        let first_waiting = self.unacknowledged.keys().next();
        let floor = first_waiting.map_or(*delivered, |waiting| waiting - 1);
        let unacknowledged = if is_loading {
            0
        } else {
            self.unacknowledged.len()
        };
        let undelivered = stream.count_from(&self.filter, delivered + 1);

        let delivered = format!(r#"{{"consumer_seq":{deliveries},"stream_seq":{delivered}}}"#);
        let floor = format!(r#"{{"consumer_seq":0,"stream_seq":{floor}}}"#);
        let progress = format!(r#""delivered":{delivered},"ack_floor":{floor}"#);
        let counts = format!(r#""num_pending":{undelivered},"num_ack_pending":{unacknowledged}"#);
        format!("{{{info_head},{progress},{counts}{more}}}").into()
    }

    /// A message whose ack is overdue comes before a new one.
    fn next_to_deliver<'a>(&self, now: Millis, stream: &'a Stream) -> Option<&'a Entry> {
        let mut unacknowledged = self.unacknowledged.iter();
        let entry = match unacknowledged.find(|(_, waiting)| waiting.redeliver_at <= now) {
            Some((&overdue, _)) => stream.get(overdue)?,
            None => stream.next(&self.filter, self.delivered + 1)?,
        };
        (entry.sequence <= self.sees_through).then_some(entry)
    }

    fn deliver(&mut self, now: Millis, entry: &Entry, inbox: &Subject) -> Outgoing {
        let sequence = entry.sequence;
        let earlier = self
            .unacknowledged
            .get(&sequence)
            .map_or(0, |waiting| waiting.deliveries);
        let deliveries = earlier + 1;
        if let Some(ack_wait) = self.ack_wait {
            let redeliver_at = now + ack_wait;
            self.unacknowledged.insert(
                sequence,
                Unacknowledged {
                    deliveries,
                    redeliver_at,
                },
            );
        }
        self.delivered = self.delivered.max(sequence);
        self.deliveries += 1;

        let Self {
            stream,
            name,
            deliveries: serial,
            ..
        } = &*self;
        let stamp = entry.time.unix_timestamp_nanos() as i64;
        let ack = format!("$JS.ACK.{stream}.{name}.{deliveries}.{sequence}.{serial}.{stamp}.0");
        let incoming = Incoming {
            message: Message {
                reply: Some(ack.into()),
                ..entry.message.clone()
            },
            receipt: Some(DeliveryInfo {
                sequence,
                stamp: entry.time,
                deliveries,
                serial: *serial,
            }),
        };
        Outgoing {
            to: inbox.clone(),
            incoming,
        }
    }
}

impl Pull {
    fn expire(self, kind: Kind) -> Outgoing {
        let is_like_any_other = kind == Kind::Oldest && self.has_had_any;
        if self.is_told_not_to_wait && !is_like_any_other {
            return notice(self.inbox, 404, Some("No Messages")).into();
        }
        self.end(408, "Request Timeout")
    }

    fn end(self, status: u16, why: &str) -> Outgoing {
        let mut headers = HeaderMap::new();
        headers.insert("Nats-Pending-Messages", self.unfilled.to_string());
        Message {
            headers: Some(headers),
            ..notice(self.inbox, status, Some(why))
        }
        .into()
    }
}

fn millis(nanos: &Value) -> Millis {
    nanos.as_u64().unwrap_or(0) / NANOS_PER_MILLI.unsigned_abs()
}
