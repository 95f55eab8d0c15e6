//! Sends pull requests to a consumer, and tells its deliveries from its notices.
//!
//! async-nats has a stream of messages that does this. But it prefetches by itself while `ack_wait`
//! runs, and it takes a guess whose header block has a status line for a notice from the server.

use async_nats::jetstream::consumer::pull::BatchConfig;
use async_nats::{HeaderMap, Message, StatusCode, Subject};
use bytes::Bytes;
use scoring_client::jetstream::Stored;
use scoring_client::{Stream, to_json};

use super::config::{ConsumerConfig, Limit};
use super::consumer;
use super::fault::BrokerFault;
use super::link::{Incoming, JetStream, Subscription};
use super::receipt::DeliveryInfo;

pub struct Puller<'a> {
    js: &'a JetStream,
    subject: Subject,
    inbox: Subject,
    replies: Subscription,
}

pub enum Pulled {
    /// The message's reply subject acknowledges it.
    Delivery(Message, DeliveryInfo),
    /// A pull is over. `unfilled` is how many messages it still had room for, if the server says.
    Ended { why: Ended, unfilled: Option<usize> },
}

#[derive(Debug, PartialEq, Eq)]
pub enum Ended {
    /// It got as many messages as it asked for.
    Filled,
    /// The next message would have taken it over its `max_bytes`.
    OutOfBytes,
    /// It has waited for as long as it was told to.
    Expired,
    /// The consumer has a new leader, which knows nothing of the pull.
    LeaderChanged,
    /// In the server's words, such as "Consumer Deleted".
    Other(String),
}

impl<'a> Puller<'a> {
    pub async fn open(
        js: &'a JetStream,
        stream: Stream,
        consumer: &str,
    ) -> Result<Self, BrokerFault> {
        let inbox = js.nats().new_inbox();
        Ok(Self {
            js,
            subject: consumer::api_subject(js, "CONSUMER.MSG.NEXT", stream, consumer),
            replies: js.nats().subscribe(inbox.clone()).await?,
            inbox,
        })
    }

    pub async fn pull(&mut self, request: &BatchConfig) -> Result<(), BrokerFault> {
        let (subject, inbox) = (self.subject.clone(), self.inbox.clone());
        self.js
            .nats()
            .publish(subject, Some(inbox), to_json(request))
            .await
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Result<Pulled, BrokerFault> {
        let Incoming { message, receipt } = self.replies.next().await?;
        match (receipt, &message.reply) {
            (Some(receipt), _) => Ok(Pulled::Delivery(message, receipt)),
            (None, Some(reply)) => Err(BrokerFault::BadAckSubject(reply.clone())),
            (None, None) => Ok(read_notice(&message)),
        }
    }
}

/// Cuts a pull down to what a consumer takes. A server may give every consumer such limits.
pub fn within_limits(consumer: &ConsumerConfig, request: BatchConfig) -> BatchConfig {
    let cut =
        |wanted: usize, limit: Limit| limit.get().map_or(wanted, |most| wanted.min(most as usize));
    let longest = consumer.max_expires.get();
    BatchConfig {
        batch: cut(request.batch, consumer.max_batch),
        max_bytes: cut(request.max_bytes, consumer.max_bytes),
        expires: request
            .expires
            .map(|wanted| wanted.min(longest.unwrap_or(wanted))),
        ..request
    }
}

fn read_notice(notice: &Message) -> Pulled {
    let why = match notice.description.as_deref() {
        _ if notice.status == Some(StatusCode::TIMEOUT) => Ended::Expired,
        Some("Batch Completed") => Ended::Filled,
        Some("Message Size Exceeds MaxBytes") => Ended::OutOfBytes,
        Some("Leadership Change") => Ended::LeaderChanged,
        Some(other) => Ended::Other(other.to_owned()),
        None => Ended::Other("no responders".to_owned()),
    };
    let unfilled = header(notice, "Nats-Pending-Messages").and_then(|count| count.parse().ok());
    Pulled::Ended { why, unfilled }
}

/// A header's first value. Its name may be in any case, as publishers differ on that.
pub fn header<'a>(message: &'a Message, name: &str) -> Option<&'a str> {
    let mut headers = message.headers.as_ref()?.iter();
    let (_, values) = headers.find(|(key, _)| name.eq_ignore_ascii_case(key.as_ref()))?;
    Some(values.first()?.as_str())
}

/// A delivery as a get would have returned it. Its body is a copy, which may be kept.
pub fn as_stored(message: &Message, receipt: DeliveryInfo) -> Stored {
    let mut stored = into_stored(message.clone(), receipt);
    stored.payload = Bytes::copy_from_slice(&message.payload);
    stored
}

/// Like [`as_stored`], for a message that is dropped soon. Its body keeps the connection's whole
/// read buffer in memory.
pub fn into_stored(message: Message, receipt: DeliveryInfo) -> Stored {
    let subject = message.subject.into_string();
    let mut stored = Stored::new(subject, receipt.sequence, receipt.stamp);
    if let Some(headers) = &message.headers {
        stored.headers = header_block(headers);
    }
    stored.payload = message.payload;
    stored
}

fn header_block(headers: &HeaderMap) -> Bytes {
    let mut block = String::with_capacity(128);
    for (name, values) in headers.iter() {
        for value in values {
            block.extend([name.as_ref(), ": ", value.as_str(), "\r\n"]);
        }
    }
    block.into()
}

/// The answer to a delivery that has the broker deliver it again after a pause.
pub fn redeliver_after(pause: std::time::Duration) -> String {
    format!(r#"-NAK {{"delay":{}}}"#, pause.as_nanos())
}
