//! Writes a message unless its subject already has one. This is what keeps anything from being
//! counted twice.
//!
//! `Nats-Expected-Last-Subject-Sequence: 0` makes the broker refuse a second message on a subject
//! for as long as it keeps the first. `Nats-Msg-Id` would forget after the duplicate window.

use std::cell::Cell;

use async_nats::jetstream::ErrorCode;
use async_nats::{HeaderMap, HeaderName, Request, header};
use bytes::Bytes;
use scoring_client::jetstream::batch::Outgoing;
use scoring_client::jetstream::{Requester, Stored};
use scoring_client::{SEQUENCE_HEADER, STAMP_HEADER, Stream, to_json};
use serde_json::{Value, json};
use tracing::info;

use super::checked_read;
use super::fault::Fault;
use super::link::JetStream;
use super::pull;
use crate::model::final_result::DECIDED_HEADER;
use crate::broker::mark::Mark;
use crate::model::outcome::{Source, Write};
use crate::model::{trace_parent, trace_state};
use crate::sabotage::{self, Sabotage};

pub enum Written {
    Now,
    Earlier(Earlier),
}

/// What was on the subject already.
pub struct Earlier {
    /// The guess stream sequence in its header.
    pub guess_sequence: Option<u64>,
    pub body: Bytes,
}

impl From<Stored> for Earlier {
    fn from(stored: Stored) -> Self {
        Self {
            guess_sequence: stored.guess_sequence(),
            body: stored.payload,
        }
    }
}

pub struct Writer {
    js: JetStream,
    /// Off once a direct get has failed, as when the stream or the permissions allow none.
    tries_direct_gets: Cell<bool>,
}

impl Writer {
    pub fn new(js: &JetStream) -> Self {
        Self {
            js: js.clone(),
            tries_direct_gets: Cell::new(true),
        }
    }

    /// Makes one attempt. `guess`, and the trace context of `traced`, go in the message's headers.
    pub async fn try_create(
        &self,
        write: &Write,
        guess: Mark,
        traced: Option<&Source>,
    ) -> Result<Written, Fault> {
        let Outgoing {
            subject,
            headers,
            body,
        } = conditional(write, guess, traced);
        let published = self.js.publish(write.stream, subject, headers, body);
        let refusal = match published.await {
            Ok(_) => return Ok(Written::Now),
            Err(fault) => Fault::from(fault),
        };
        // Only this code means that a message is there. Others like it mean "not known yet".
        if !refusal.is(ErrorCode::STREAM_WRONG_LAST_SEQUENCE) {
            return Err(refusal);
        }
        // Boxed, to keep the future of an ordinary write small.
        match Box::pin(self.read_earlier(write, refusal.actual_sequence())).await? {
            Some(earlier) => Ok(Written::Earlier(earlier)),
            None => Err(checked_read::unreadable(
                &self.js,
                write.stream,
                &write.subject,
            )),
        }
    }

    /// Stores a message whatever its subject has. This is only for one whose content was settled by
    /// an earlier conditional write, and whose readers take the newest.
    pub async fn supersede(&self, write: &Write, guess: Mark) -> Result<(), Fault> {
        let (subject, body) = (write.subject.clone(), write.body.clone());
        self.js
            .publish(write.stream, subject, headers(guess, None), body)
            .await?;
        Ok(())
    }

    /// What is on a write's subject, if a quick look finds it. `None` proves nothing.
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
    ) -> Result<Option<Earlier>, Fault> {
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
        let guess_sequence =
            pull::header(&reply, SEQUENCE_HEADER).and_then(|text| text.parse().ok());
        Some(Earlier {
            guess_sequence,
            body: reply.payload,
        })
    }
}

/// The message that the broker stores only if its subject has none.
pub fn conditional(write: &Write, guess: Mark, traced: Option<&Source>) -> Outgoing {
    let mut headers = headers(guess, traced);
    if write.stream == Stream::Settlements {
        headers.insert(DECIDED_HEADER, "true");
    }
    if !sabotage::is_on(Sabotage::NoUniquenessHeader) {
        headers.insert(header::NATS_EXPECTED_LAST_SUBJECT_SEQUENCE, "0");
    }
    Outgoing {
        subject: write.subject.clone(),
        headers,
        body: write.body.clone(),
    }
}

fn headers(guess: Mark, traced: Option<&Source>) -> HeaderMap {
    const SEQUENCE: HeaderName = HeaderName::from_static(SEQUENCE_HEADER);
    const STAMP: HeaderName = HeaderName::from_static(STAMP_HEADER);

    let mut headers = HeaderMap::new();
    headers.insert(SEQUENCE, guess.sequence.to_string());
    if let Some(stamp) = guess.stamp {
        headers.insert(STAMP, stamp.to_string());
    }
    if let Some(source) = traced
        && let Some(parent) = source.origin.trace
    {
        headers.insert(trace_parent::HEADER, parent.to_string());
        if let Some(state) = &source.trace_state {
            headers.insert(trace_state::HEADER, state.as_str());
        }
    }
    headers
}
