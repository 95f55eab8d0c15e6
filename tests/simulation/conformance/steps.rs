//! What the cases have in common.

use std::time::Duration;

use async_nats::{HeaderMap, Message};
use scoring_client::{CONSUMER, Stream};
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::sleep;

use crate::broker::consumer;
use crate::broker::fault::BrokerFault;
use crate::broker::link::JetStream;
use crate::broker::pull::{Ended, Pulled, Puller};
use crate::broker::receipt::DeliveryInfo;

/// Only a hang takes this long.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// The case's time-out ends this if it never comes true.
pub async fn eventually<T>(probe: impl AsyncFn() -> Option<T>) -> T {
    loop {
        if let Some(found) = probe().await {
            return found;
        }
        sleep(Duration::from_millis(20)).await;
    }
}

pub async fn publish_guess(js: &JetStream) -> u64 {
    let subject = js.names().root(Stream::Guesses).into();
    js.publish(Stream::Guesses, subject, HeaderMap::new(), "guess".into())
        .await
        .unwrap()
}

pub async fn publish_batch(js: &JetStream, headers: HeaderMap) -> Result<u64, BrokerFault> {
    let subject = js.names().root(Stream::Journal).into();
    let published = js.publish(Stream::Journal, subject, headers, "batch".into());
    Ok(published.await?)
}

/// Removes what matches before the sequence `end`. An empty filter matches everything.
pub async fn purge(js: &JetStream, stream: Stream, filter: &str, end: u64) {
    let subject = js.api_subject("STREAM.PURGE", stream, "");
    let request = json!({"filter": filter, "seq": end});
    js.call::<IgnoredAny>(subject, &request).await.unwrap();
}

pub async fn delete_consumer(js: &JetStream) -> Result<IgnoredAny, BrokerFault> {
    let subject = consumer::api_subject(js, "CONSUMER.DELETE", Stream::Journal, CONSUMER);
    Ok(js.call(subject, &json!({})).await?)
}

pub async fn delivery(puller: &mut Puller<'_>) -> (Message, DeliveryInfo) {
    match puller.next().await.unwrap() {
        Pulled::Delivery(message, receipt) => (message, receipt),
        Pulled::Ended { why, .. } => panic!("expected a delivery, and the pull ended: {why:?}"),
    }
}

pub async fn notice(puller: &mut Puller<'_>) -> (Ended, Option<usize>) {
    match puller.next().await.unwrap() {
        Pulled::Ended { why, unfilled } => (why, unfilled),
        Pulled::Delivery(_, receipt) => panic!("expected the pull to end, and got {receipt:?}"),
    }
}
