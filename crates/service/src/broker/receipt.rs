//! What a delivery's reply subject says about it.

use async_nats::{Client, Message, jetstream};
use time::OffsetDateTime;

/// A delivery's *receipt*: the numbers in the subject that acknowledges it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct DeliveryInfo {
    /// The message's place in its stream.
    pub sequence: u64,
    /// When the stream stored it.
    pub stamp: OffsetDateTime,
    /// How often it has been delivered, this time included.
    pub deliveries: u64,
    /// How many deliveries the consumer has made in all.
    pub serial: u64,
}

/// async-nats parses a reply subject only as a method of its JetStream message, which is costly to
/// build for every guess. So this keeps one empty message, and gives it each subject in turn.
pub struct ReceiptReader(jetstream::Message);

impl ReceiptReader {
    pub fn new(nats: &Client) -> Self {
        let message = Message {
            subject: "".into(),
            reply: None,
            payload: "".into(),
            headers: None,
            status: None,
            description: None,
            length: 0,
        };
        let context = jetstream::new(nats.clone());
        Self(jetstream::Message { message, context })
    }

    /// `None` for a message that is not a consumer's delivery.
    pub fn read(&mut self, delivery: &Message) -> Option<DeliveryInfo> {
        self.0.message.reply = Some(delivery.reply.clone()?);
        let info = self.0.info().ok()?;
        Some(DeliveryInfo {
            sequence: info.stream_sequence,
            stamp: info.published,
            deliveries: info.delivered.unsigned_abs(),
            serial: info.consumer_sequence,
        })
    }
}
