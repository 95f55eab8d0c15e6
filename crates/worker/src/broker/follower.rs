//! Reads the messages on some subjects of a stream, in order and with none missing, from where it
//! last stopped.
//!
//! Nothing stays open between calls, so an open game costs no consumer. A few messages are read
//! from the leader one by one, and a long run through a temporary consumer. That may sit on a
//! replica which is behind, so the last word is always the leader's.

use async_nats::Subject;
use futures_util::StreamExt;
use scoring_client::jetstream::{Fault, JetStream};
use scoring_client::{SEQUENCE_HEADER, Stream, to_json};
use serde::Deserialize;
use serde_json::json;
use tokio::time::timeout;
use tracing::warn;

use crate::broker::ack_subject;
use crate::broker::checked_read;
use crate::broker::connection::REQUEST_TIMEOUT;
use crate::broker::inspect;

/// After this many single reads, a consumer is worth what it costs to set up.
const SINGLE_READS: u32 = 32;
const BATCH: u64 = 8192;
const BATCH_BYTES: u64 = 8 << 20;

/// Up to this many messages are counted by listing their subjects, and more by a consumer.
const FEW: u64 = 10_000;

pub struct Item<'a> {
    pub subject: &'a str,
    pub sequence: u64,
    /// When it was stored, in nanoseconds since 1970.
    pub stamp: i64,
    /// The `Scoring-Sequence` header.
    pub guess_sequence: Option<u64>,
    pub payload: &'a [u8],
}

pub struct Follower {
    stream: Stream,
    filter: String,
    /// Everything up to this sequence has been read.
    cursor: u64,
    visited: u64,
    /// Whether the stream's index has agreed that the first reading missed nothing.
    is_checked: bool,
}

#[derive(Deserialize)]
struct Temporary {
    name: String,
    num_pending: u64,
}

impl Follower {
    pub fn new(stream: Stream, filter: String) -> Self {
        Self {
            stream,
            filter,
            cursor: 0,
            visited: 0,
            is_checked: false,
        }
    }

    /// Visits at least everything that was stored before this call. After a fault, it goes on where
    /// it was.
    pub async fn catch_up(
        &mut self,
        js: &JetStream,
        visit: impl FnMut(Item<'_>),
    ) -> Result<(), Fault> {
        let last = inspect::position(js, self.stream).await?;
        self.read_checked(js, last, visit).await?;
        // This saves the server searching the same stretch again. The bucket has no such stretches.
        if self.stream != Stream::Games {
            self.cursor = self.cursor.max(last);
        }
        Ok(())
    }

    /// Goes on until there is no more. Only that shows every key of a bucket, as an update moves
    /// its key to the end.
    pub async fn exhaust(
        &mut self,
        js: &JetStream,
        visit: impl FnMut(Item<'_>),
    ) -> Result<(), Fault> {
        self.read_checked(js, u64::MAX, visit).await
    }

    /// The broker passes over what it cannot read, so the first reading must come to as many as its
    /// index has.
    async fn read_checked(
        &mut self,
        js: &JetStream,
        last: u64,
        mut visit: impl FnMut(Item<'_>),
    ) -> Result<(), Fault> {
        self.read(js, last, u64::MAX, &mut visit).await?;
        if !self.is_checked {
            let indexed = self.count(js).await?;
            // Some may have been stored since.
            self.read(js, u64::MAX, indexed, &mut visit).await?;
            if self.visited < indexed {
                return Err(checked_read::unreadable(js, self.stream, &self.filter));
            }
            self.is_checked = true;
        }
        Ok(())
    }

    async fn count(&self, js: &JetStream) -> Result<u64, Fault> {
        if self.visited < FEW {
            return checked_read::subjects(js, self.stream, &self.filter).await;
        }
        let consumer = self.create_consumer(js, 1).await?;
        self.delete_consumer(js, &consumer)
            .await
            .map(|()| consumer.num_pending)
    }

    /// Stops at the sequence `last`, once `enough` have been visited in all, or when there is no
    /// more.
    async fn read(
        &mut self,
        js: &JetStream,
        last: u64,
        enough: u64,
        visit: &mut impl FnMut(Item<'_>),
    ) -> Result<(), Fault> {
        let (mut singles, mut patience) = (0, SINGLE_READS);
        while self.cursor < last && self.visited < enough {
            let Some(stored) = js.next(self.stream, &self.filter, self.cursor).await? else {
                break;
            };
            visit(Item {
                subject: &stored.subject,
                sequence: stored.sequence,
                stamp: stored.time.unix_timestamp_nanos() as i64,
                guess_sequence: stored.answers(),
                payload: &stored.payload,
            });
            (self.cursor, self.visited) = (stored.sequence, self.visited + 1);
            singles += 1;
            if singles == patience {
                singles = 0;
                if let Err(fault) = self.in_bulk(js, last, visit).await {
                    warn!("reading {} one message at a time: {fault}", self.filter);
                    patience = patience.saturating_mul(4);
                }
            }
        }
        Ok(())
    }

    async fn in_bulk(
        &mut self,
        js: &JetStream,
        last: u64,
        visit: &mut impl FnMut(Item<'_>),
    ) -> Result<(), Fault> {
        let consumer = self.create_consumer(js, self.cursor + 1).await?;
        let pull = js.api_subject(
            "CONSUMER.MSG.NEXT",
            self.stream,
            &format!(".{}", consumer.name),
        );
        let drained = self.drain(js, pull, last, visit).await;
        self.delete_consumer(js, &consumer).await.and(drained)
    }

    async fn create_consumer(&self, js: &JetStream, first: u64) -> Result<Temporary, Fault> {
        let config = json!({
            "deliver_policy": "by_start_sequence",
            "opt_start_seq": first,
            "filter_subject": self.filter,
            "ack_policy": "none",
            "mem_storage": true,
            "num_replicas": 1,
            // If this worker dies first, the server removes it.
            "inactive_threshold": 2 * REQUEST_TIMEOUT.as_nanos() as u64,
        });
        let request = json!({"stream_name": js.names().stream(self.stream), "config": config});
        js.call(js.api_subject("CONSUMER.CREATE", self.stream, ""), &request)
            .await
    }

    async fn delete_consumer(&self, js: &JetStream, consumer: &Temporary) -> Result<(), Fault> {
        let delete = js.api_subject(
            "CONSUMER.DELETE",
            self.stream,
            &format!(".{}", consumer.name),
        );
        js.nats()
            .publish_with_reply(delete, js.nats().new_inbox(), "".into())
            .await
            .map_err(Fault::other)
    }

    async fn drain(
        &mut self,
        js: &JetStream,
        pull: Subject,
        last: u64,
        visit: &mut impl FnMut(Item<'_>),
    ) -> Result<(), Fault> {
        let inbox = Subject::from(js.nats().new_inbox());
        let mut messages = js
            .nats()
            .subscribe(inbox.clone())
            .await
            .map_err(Fault::other)?;
        let (mut serial, mut awaited) = (0, 0);
        while self.cursor < last {
            // The next batch is asked for early, so that the server and this thread work at the
            // same time.
            if awaited <= BATCH / 2 {
                let request =
                    to_json(&json!({"batch": BATCH, "max_bytes": BATCH_BYTES, "no_wait": true}));
                js.nats()
                    .publish_with_reply(pull.clone(), inbox.clone(), request)
                    .await
                    .map_err(Fault::other)?;
                awaited += BATCH;
            }
            let message = timeout(REQUEST_TIMEOUT, messages.next())
                .await
                .ok()
                .flatten();
            let message = message.ok_or_else(|| Fault::other("the consumer fell silent"))?;
            let Some(receipt) = message.reply.as_deref().and_then(ack_subject::read) else {
                match message.description.as_deref() {
                    Some("Batch Completed") => {}
                    Some("Message Size Exceeds MaxBytes") => awaited = 0,
                    _ => break,
                }
                continue;
            };
            serial += 1;
            if receipt.serial != serial || receipt.origin.sequence <= self.cursor {
                return Err(Fault::other("the consumer skipped or repeated a message"));
            }
            let header = message
                .headers
                .as_ref()
                .and_then(|headers| headers.get(SEQUENCE_HEADER));
            let (sequence, guess_sequence) = (
                receipt.origin.sequence,
                header.and_then(|value| value.as_str().parse().ok()),
            );
            visit(Item {
                subject: &message.subject,
                sequence,
                stamp: receipt.origin.stamp,
                guess_sequence,
                payload: &message.payload,
            });
            (self.cursor, self.visited) = (sequence, self.visited + 1);
            awaited -= 1;
        }
        Ok(())
    }
}
