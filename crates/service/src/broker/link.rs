//! The one seam between a worker and the world: messages, the time of day, and secure randomness.
//!
//! Outside tests a [`Link`] has a single variant, so each method compiles to the call inside it.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use async_nats::{Message, Request, RequestErrorKind, Subject, Subscriber};
use bytes::Bytes;
use futures_util::StreamExt;
use rand::CryptoRng;
use rand::rand_core::UnwrapErr;
use rand::rngs::SysRng;
use scoring_client::jetstream::Requester;
use scoring_client::jetstream::batch::{Outgoing, Poster};

use super::denials::{self, DENIALS};
use super::fault::BrokerFault;
use super::receipt::{DeliveryInfo, ReceiptReader};

const QUEUE: &str = "workers";

/// A namespace's streams, over a link.
pub type JetStream = scoring_client::jetstream::JetStream<Link>;

/// One connection. Cheap to clone.
#[derive(Clone)]
pub enum Link {
    Nats(async_nats::Client),
    #[cfg(test)]
    Simulated(std::sync::Arc<dyn Simulated>),
}

/// What a simulated broker has to provide. Each method serves the [`Link`]'s of the same name.
#[cfg(test)]
pub trait Simulated: Send + Sync {
    fn round_trip(
        &self,
        subject: Subject,
        request: Request,
    ) -> futures_util::future::BoxFuture<'_, Result<Message, RequestErrorKind>>;
    fn publish(&self, message: Message);
    /// Of the subscribers that are `in_queue`, only one gets each message.
    fn subscribe(
        &self,
        subject: Subject,
        in_queue: bool,
    ) -> futures_util::stream::BoxStream<'static, Incoming>;
    fn flush(&self) -> tokio::time::Sleep;
    fn new_inbox(&self) -> Subject;
    fn max_payload(&self) -> usize;
    fn server_version(&self) -> String;
    fn now(&self) -> SystemTime;
    fn secure_random(&self) -> Box<dyn CryptoRng>;
}

impl Requester for Link {
    async fn round_trip(
        &self,
        subject: Subject,
        request: Request,
    ) -> Result<Message, RequestErrorKind> {
        match self {
            Self::Nats(nats) => {
                // Boxed, as it is large and would be part of nearly every future in a worker.
                let reply = Box::pin(nats.round_trip(subject.clone(), request));
                let reply = DENIALS.unless_denied(nats, &subject, reply).await;
                reply.unwrap_or_else(|denial| Ok(denials::as_refusal(subject, &denial)))
            }
            #[cfg(test)]
            Self::Simulated(simulated) => simulated.round_trip(subject, request).await,
        }
    }
}

impl Poster for Link {
    async fn post(&self, message: Outgoing) -> Result<(), RequestErrorKind> {
        match self {
            Self::Nats(nats) => nats.post(message).await,
            #[cfg(test)]
            Self::Simulated(simulated) => {
                simulated.publish(simulated_message(message, None));
                Ok(())
            }
        }
    }
}

#[cfg(test)]
fn simulated_message(message: Outgoing, reply: Option<Subject>) -> Message {
    Message {
        length: message.body.len(),
        subject: message.subject,
        reply,
        payload: message.body,
        headers: Some(message.headers),
        status: None,
        description: None,
    }
}

impl Link {
    /// Like [`post`](Poster::post), but any answer goes to `reply`.
    pub async fn post_with_reply(
        &self,
        message: Outgoing,
        reply: Subject,
    ) -> Result<(), BrokerFault> {
        match self {
            Self::Nats(nats) => {
                let Outgoing {
                    subject,
                    headers,
                    body,
                } = message;
                nats.publish_with_reply_and_headers(subject, reply, headers, body)
                    .await?;
            }
            #[cfg(test)]
            Self::Simulated(simulated) => {
                simulated.publish(simulated_message(message, Some(reply)))
            }
        }
        Ok(())
    }

    /// Queues a message. Nothing confirms that it was sent.
    pub async fn publish(
        &self,
        subject: Subject,
        reply: Option<Subject>,
        payload: Bytes,
    ) -> Result<(), BrokerFault> {
        match (self, reply) {
            (Self::Nats(nats), None) => nats.publish(subject, payload).await?,
            (Self::Nats(nats), Some(reply)) => {
                nats.publish_with_reply(subject, reply, payload).await?
            }
            #[cfg(test)]
            (Self::Simulated(simulated), reply) => simulated.publish(Message {
                length: payload.len(),
                subject,
                reply,
                payload,
                headers: None,
                status: None,
                description: None,
            }),
        }
        Ok(())
    }

    pub async fn subscribe(&self, subject: Subject) -> Result<Subscription, BrokerFault> {
        Ok(match self {
            Self::Nats(nats) => Subscription::Nats(
                nats.subscribe(subject).await?,
                Box::new(ReceiptReader::new(nats)),
            ),
            #[cfg(test)]
            Self::Simulated(simulated) => {
                Subscription::Simulated(simulated.subscribe(subject, false))
            }
        })
    }

    /// Subscribes in the workers' queue group, so that only one of them gets each message.
    pub async fn subscribe_in_queue(&self, subject: Subject) -> Result<Subscription, BrokerFault> {
        Ok(match self {
            Self::Nats(nats) => Subscription::Nats(
                nats.queue_subscribe(subject, QUEUE.to_owned()).await?,
                Box::new(ReceiptReader::new(nats)),
            ),
            #[cfg(test)]
            Self::Simulated(simulated) => {
                Subscription::Simulated(simulated.subscribe(subject, true))
            }
        })
    }

    /// Waits until what is queued has been written to the socket.
    pub async fn flush(&self) -> Result<(), BrokerFault> {
        match self {
            Self::Nats(nats) => nats.flush().await.map_err(|_| BrokerFault::Disconnected),
            #[cfg(test)]
            Self::Simulated(simulated) => {
                simulated.flush().await;
                Ok(())
            }
        }
    }

    /// A subject for replies, which nobody else uses.
    pub fn new_inbox(&self) -> Subject {
        match self {
            Self::Nats(nats) => nats.new_inbox().into(),
            #[cfg(test)]
            Self::Simulated(simulated) => simulated.new_inbox(),
        }
    }

    /// The largest message that the server takes.
    pub fn max_payload(&self) -> usize {
        match self {
            Self::Nats(nats) => nats.max_payload(),
            #[cfg(test)]
            Self::Simulated(simulated) => simulated.max_payload(),
        }
    }

    pub fn server_version(&self) -> String {
        match self {
            Self::Nats(nats) => nats.server_info().version,
            #[cfg(test)]
            Self::Simulated(simulated) => simulated.server_version(),
        }
    }

    /// The time on this machine. It may be wrong, so it never decides when a game ends.
    pub fn now(&self) -> SystemTime {
        match self {
            Self::Nats(_) => SystemTime::now(),
            #[cfg(test)]
            Self::Simulated(simulated) => simulated.now(),
        }
    }

    /// How long ago the broker stamped something, by this machine's clock.
    pub fn age(&self, stamp: i64) -> Duration {
        let stamped = UNIX_EPOCH + Duration::from_nanos(stamp.max(0).unsigned_abs());
        self.now().duration_since(stamped).unwrap_or_default()
    }

    /// The system's secure generator, for secrets and nonces.
    pub fn secure_random(&self) -> Box<dyn CryptoRng> {
        match self {
            Self::Nats(_) => Box::new(UnwrapErr(SysRng)),
            #[cfg(test)]
            Self::Simulated(simulated) => simulated.secure_random(),
        }
    }
}

/// Dropping it unsubscribes.
pub enum Subscription {
    Nats(Subscriber, Box<ReceiptReader>),
    #[cfg(test)]
    Simulated(futures_util::stream::BoxStream<'static, Incoming>),
}

#[derive(Clone)]
pub struct Incoming {
    pub message: Message,
    /// Present if a JetStream consumer delivered the message.
    pub receipt: Option<DeliveryInfo>,
}

impl Subscription {
    /// Safe to cancel.
    pub async fn next(&mut self) -> Result<Incoming, BrokerFault> {
        let incoming = match self {
            Self::Nats(messages, receipts) => messages.next().await.map(|message| Incoming {
                receipt: receipts.read(&message),
                message,
            }),
            #[cfg(test)]
            Self::Simulated(messages) => messages.next().await,
        };
        incoming.ok_or(BrokerFault::SubscriptionEnded)
    }
}
