//! Writes a message unless its subject already has one. This is what keeps anything from being
//! counted twice.
//!
//! `Nats-Expected-Last-Subject-Sequence: 0` makes the broker refuse a second message on a subject
//! for as long as it keeps the first. `Nats-Msg-Id` would forget after the duplicate window.

use std::cell::Cell;

use async_nats::jetstream::ErrorCode;
use async_nats::{HeaderMap, HeaderName, HeaderValue, Request, Subject, header};
use bytes::Bytes;
use scoring_client::jetstream::batch::Outgoing;
use scoring_client::jetstream::{Requester, Stored};
use scoring_client::{
    Namespace, Rejection, SEQUENCE_HEADER, STAMP_HEADER, Scored, Settlement, Stream, to_json,
};
use serde_json::{Value, json};
use tracing::info;

use super::fault::BrokerFault;
use super::link::JetStream;
use super::mark::MessageRef;
use super::origin::{Origin, OutcomeSource};
use super::{checked_read, pull, trace_parent, trace_state};
use crate::sabotage::{self, Sabotage};

/// A message to store, unless its subject already has one.
pub struct Write {
    pub stream: Stream,
    pub subject: Subject,
    pub body: Bytes,
}

impl Write {
    pub fn result(names: &Namespace, result: &Scored) -> Self {
        let subject = names.outcome(Stream::Results, result.game.as_ref(), Some(&result.id));
        Self {
            stream: Stream::Results,
            subject: subject.into(),
            body: result.body(),
        }
    }

    pub fn rejection(names: &Namespace, mut rejection: Rejection, origin: Origin) -> Self {
        rejection.sequence = Some(origin.sequence);
        let (game, id) = (rejection.game.as_ref(), rejection.id.as_ref());
        let root = names.outcome(Stream::Rejected, game, id);
        Self {
            stream: Stream::Rejected,
            subject: format!("{root}.{}", origin.token()).into(),
            body: to_json(&rejection),
        }
    }

    pub fn settlement(names: &Namespace, settlement: &Settlement) -> Self {
        Self {
            stream: Stream::Settlements,
            subject: names.settled(&settlement.game).into(),
            body: to_json(settlement),
        }
    }
}

pub enum WriteResult {
    /// This write was stored.
    Now,
    /// The subject had a message already, which stands.
    Earlier(Earlier),
}

/// What was on the subject already.
pub struct Earlier {
    /// The message of the log that it answers.
    pub guess: Option<MessageRef>,
    pub body: Bytes,
}

impl From<Stored> for Earlier {
    fn from(stored: Stored) -> Self {
        Self {
            guess: MessageRef::in_headers(|name| stored.header(name)),
            body: stored.payload,
        }
    }
}

pub struct OutcomeWriter {
    js: JetStream,
    /// Off once a direct get has failed, as when the stream or the permissions allow none.
    tries_direct_gets: Cell<bool>,
}

impl OutcomeWriter {
    pub fn new(js: &JetStream) -> Self {
        Self {
            js: js.clone(),
            tries_direct_gets: Cell::new(true),
        }
    }

    /// Makes one attempt.
    pub async fn try_create(
        &self,
        write: &Write,
        source: &OutcomeSource,
    ) -> Result<WriteResult, BrokerFault> {
        let Outgoing {
            subject,
            headers,
            body,
        } = conditional(write, source);
        let published = self.js.publish(write.stream, subject, headers, body);
        match published.await {
            Ok(_) => Ok(WriteResult::Now),
            Err(fault) => self.explain(write, fault.into()).await,
        }
    }

    /// Finds the earlier message that a write was refused for. Any other fault is returned as it
    /// is.
    pub async fn explain(
        &self,
        write: &Write,
        refusal: BrokerFault,
    ) -> Result<WriteResult, BrokerFault> {
        // Only this code proves that the subject has a message. Similar codes mean "not known yet".
        if !refusal.is(ErrorCode::STREAM_WRONG_LAST_SEQUENCE) {
            return Err(refusal);
        }
        match self.read_earlier(write, refusal.actual_sequence()).await? {
            Some(earlier) => Ok(WriteResult::Earlier(earlier)),
            None => Err(checked_read::unreadable(
                &self.js,
                write.stream,
                &write.subject,
            )),
        }
    }

    /// The message on a write's subject, from one unchecked read. `None` does not prove that there
    /// is none.
    pub async fn glance(&self, write: &Write) -> Option<Earlier> {
        if self.can_get_directly(write) {
            let query = json!({"last_by_subj": write.subject.as_str()});
            return self.get_directly(write, &query).await;
        }
        let stored = self.js.last(write.stream, &write.subject).await;
        stored.ok()?.map(Earlier::from)
    }

    /// `sequence` is where the refusal said that the earlier message is.
    async fn read_earlier(
        &self,
        write: &Write,
        sequence: Option<u64>,
    ) -> Result<Option<Earlier>, BrokerFault> {
        if let Some(sequence) = sequence
            && self.can_get_directly(write)
            && let Some(earlier) = self.get_directly(write, &json!({"seq": sequence})).await
        {
            return Ok(Some(earlier));
        }
        let stored = self.js.last(write.stream, &write.subject).await?;
        Ok(stored.map(Earlier::from))
    }

    fn can_get_directly(&self, write: &Write) -> bool {
        write.stream == Stream::Results && self.tries_direct_gets.get()
    }

    /// A direct get is the cheapest read, and only the results stream allows it. A replica may
    /// answer. If that has the message it is as good as the leader, since a result never changes.
    async fn get_directly(&self, write: &Write, query: &Value) -> Option<Earlier> {
        let subject = self.js.api_subject("DIRECT.GET", write.stream, "");
        let request = Request::new().payload(to_json(query));
        let reply = match self.js.nats().round_trip(subject, request).await {
            Ok(reply) => reply,
            Err(error) => {
                if self.tries_direct_gets.replace(false) {
                    info!("reading duplicates from the leader, as a direct get failed: {error}");
                }
                return None;
            }
        };
        if pull::header(&reply, "Nats-Subject")? != write.subject.as_str() {
            return None;
        }
        Some(Earlier {
            guess: MessageRef::in_headers(|name| pull::header(&reply, name)),
            body: reply.payload,
        })
    }
}

/// The message that the broker stores only if its subject has none.
pub fn conditional(write: &Write, source: &OutcomeSource) -> Outgoing {
    let mut headers = headers(source);
    if !sabotage::is_on(Sabotage::NoUniquenessHeader) {
        headers.insert(header::NATS_EXPECTED_LAST_SUBJECT_SEQUENCE, "0");
    }
    Outgoing {
        subject: write.subject.clone(),
        headers,
        body: write.body.clone(),
    }
}

/// An outcome's headers, which name the message that it answers.
pub fn headers(source: &OutcomeSource) -> HeaderMap {
    const SEQUENCE: HeaderName = HeaderName::from_static(SEQUENCE_HEADER);
    const STAMP: HeaderName = HeaderName::from_static(STAMP_HEADER);

    let mut headers = HeaderMap::new();
    headers.insert(SEQUENCE, HeaderValue::from(source.origin.sequence));
    headers.insert(STAMP, HeaderValue::from(source.origin.stamp));
    if let Some(parent) = source.origin.trace {
        headers.insert(trace_parent::HEADER, parent.to_string());
        if let Some(state) = &source.trace_state {
            headers.insert(trace_state::HEADER, state.as_str());
        }
    }
    headers
}
