//! Pulls guesses from the shared consumer, never more than there is room for.
//!
//! async-nats's own message stream prefetches by itself while `ack_wait` runs, and takes a guess
//! whose header block has a status line for a message from the server.

use std::pin::Pin;
use std::time::Duration;

use async_nats::{HeaderMap, Message, StatusCode, Subject, Subscriber};
use bytes::Bytes;
use futures_util::StreamExt;
use scoring_client::jetstream::{Fault, JetStream};
use scoring_client::{CONSUMER, Stream, to_json};
use serde_json::json;
use tokio::time::{Instant, Sleep, sleep};

use crate::broker::ack_subject;
use crate::model::outcome::Origin;
use crate::telemetry::trace::{self, TraceParent};

/// The least that is worth a pull. A pull delivers each guess as it arrives, so this delays
/// nothing.
const SMALLEST_PULL: usize = super::WINDOW / 4;

/// The most bytes that one pull delivers, unless the server allows a single message to be larger.
const PULL_BYTES: usize = 4 << 20;

/// How long a pull waits. Its expiry notice is the heartbeat, and it is how long an idle worker
/// takes to stop.
const PULL_EXPIRY: Duration = Duration::from_secs(1);

/// After this much silence the pulls are taken for lost, as they are when the consumer's leader
/// dies.
const SILENCE: Duration = Duration::from_secs(2);

/// A guess in hand.
pub struct Delivery {
    pub origin: Origin,
    pub payload: Bytes,
    pub ack: Subject,
    /// Whether the broker says that it has delivered this before.
    pub is_repeat: bool,
}

pub struct Intake<'a> {
    js: &'a JetStream,
    pull: Subject,
    inbox: Subject,
    messages: Subscriber,
    /// Guesses asked for and not yet delivered.
    awaited: usize,
    heard: bool,
    watchdog: Pin<Box<Sleep>>,
}

impl<'a> Intake<'a> {
    pub async fn open(js: &'a JetStream) -> Result<Self, Fault> {
        let inbox = Subject::from(js.nats().new_inbox());
        Ok(Self {
            pull: js.api_subject(
                "CONSUMER.MSG.NEXT",
                Stream::Guesses,
                &format!(".{CONSUMER}"),
            ),
            messages: js
                .nats()
                .subscribe(inbox.clone())
                .await
                .map_err(Fault::other)?,
            watchdog: Box::pin(sleep(SILENCE)),
            awaited: 0,
            heard: false,
            inbox,
            js,
        })
    }

    /// Tops the pulls up to `room` guesses.
    pub async fn ask(&mut self, room: usize) -> Result<(), Fault> {
        let batch = room.saturating_sub(self.awaited);
        if batch >= SMALLEST_PULL || (batch > 0 && self.is_idle()) {
            let max_bytes = PULL_BYTES.max(2 * self.js.nats().max_payload());
            let pull = json!({"batch": batch, "max_bytes": max_bytes, "expires": PULL_EXPIRY.as_nanos() as u64});
            let sent = self.js.nats().publish_with_reply(
                self.pull.clone(),
                self.inbox.clone(),
                to_json(&pull),
            );
            sent.await.map_err(Fault::other)?;
            self.awaited += batch;
            self.watchdog.as_mut().reset(Instant::now() + SILENCE);
        }
        Ok(())
    }

    /// Whether the consumer has answered lately, if only to say that it has nothing.
    pub fn has_heard(&self) -> bool {
        self.heard
    }

    pub fn is_idle(&self) -> bool {
        self.awaited == 0
    }

    /// The next guess, or `None` when it is time to [`ask`](Self::ask) again. Safe to cancel.
    pub async fn next(&mut self) -> Result<Option<Delivery>, Fault> {
        let message = tokio::select! {
            biased;
            message = self.messages.next() => message.ok_or_else(|| Fault::other("the subscription ended"))?,
            () = &mut self.watchdog => {
                if !std::mem::take(&mut self.heard) {
                    self.awaited = 0;
                }
                self.watchdog.as_mut().reset(Instant::now() + SILENCE);
                return Ok(None);
            }
        };
        self.heard = true;
        let Some(ack) = message.reply else {
            return self.notice(&message).map(|()| None);
        };
        self.awaited = self.awaited.saturating_sub(1);
        let receipt = ack_subject::read(&ack)
            .ok_or_else(|| Fault::Other(format!("cannot read the ack subject {ack}")))?;
        let mut headers = message.headers.iter().flat_map(HeaderMap::iter);
        let trace = headers
            .find(|(name, _)| AsRef::<str>::as_ref(name).eq_ignore_ascii_case(trace::HEADER));
        let trace = trace.and_then(|(_, values)| TraceParent::parse(values.first()?.as_str()));
        let origin = Origin {
            trace,
            ..receipt.origin
        };
        Ok(Some(Delivery {
            origin,
            payload: message.payload,
            ack,
            is_repeat: receipt.deliveries > 1,
        }))
    }

    /// The server says that a pull is over.
    fn notice(&mut self, message: &Message) -> Result<(), Fault> {
        let description = message.description.as_deref().unwrap_or("no responders");
        let routine = [
            "Batch Completed",
            "Message Size Exceeds MaxBytes",
            "Leadership Change",
        ];
        if message.status != Some(StatusCode::TIMEOUT) && !routine.contains(&description) {
            return Err(Fault::Other(format!(
                "a pull from consumer {CONSUMER} failed: {description}"
            )));
        }
        let unfilled = message
            .headers
            .as_ref()
            .and_then(|headers| headers.get("Nats-Pending-Messages"));
        let unfilled = unfilled.and_then(|count| count.as_str().parse().ok());
        self.awaited = unfilled.map_or(0, |unfilled| self.awaited.saturating_sub(unfilled));
        Ok(())
    }
}
