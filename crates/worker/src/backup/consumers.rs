//! Moves restored consumers to the right position. A snapshot has each consumer as it was at some
//! moment while its stream was being copied, which may be too early or too late.

use std::time::Duration;

use anyhow::Result;
use async_nats::jetstream::consumer::pull::BatchConfig;
use bytes::Bytes;
use scoring_client::Stream;
use tokio::time::{Instant, sleep, timeout};
use tracing::warn;

use scoring_service::broker::config::ConsumerConfig;
use scoring_service::broker::connection::REQUEST_TIMEOUT;
use scoring_service::broker::consumer;
use scoring_service::broker::fault::BrokerFault;
use scoring_service::broker::info::ConsumerInfo;
use scoring_service::broker::inspect;
use scoring_service::broker::link::JetStream;
use scoring_service::broker::pull::{self, Pulled, Puller};
use scoring_service::setup::provision;

const BATCH: u64 = 512;
const PAUSE: Duration = Duration::from_millis(10);

/// [`advance`] gives up after this long without progress. It cannot move a paused consumer or a
/// push consumer.
const STUCK_AFTER: Duration = Duration::from_secs(10);

/// Recreates a consumer that is beyond the end of its stream, as it would skip the new messages
/// that take those sequences. This happens because older servers save a consumer after the
/// messages.
pub async fn restart_if_ahead(js: &JetStream, stream: Stream, name: &str) -> Result<()> {
    let info = info(js, stream, name).await?;
    if info.delivered.stream_seq <= inspect::position(js, stream).await? {
        return Ok(());
    }
    Ok(consumer::restart(js, stream, info.config).await?)
}

/// Acknowledges every message up to the sequence `target`. No other way to advance a consumer works
/// on every server and leaves the consumer's settings unchanged.
pub async fn advance(js: &JetStream, stream: Stream, name: &str, target: u64) -> Result<()> {
    let mut done = 0;
    let mut deadline = Instant::now() + STUCK_AFTER;
    loop {
        let info = info(js, stream, name).await?;
        // The first messages may have expired since the backup.
        let oldest = inspect::stream(js, stream).await?.state.first_seq;
        if info.done_through() >= target || oldest > target {
            return Ok(());
        }
        if info.done_through() > done {
            done = info.done_through();
            deadline = Instant::now() + STUCK_AFTER;
        } else if Instant::now() > deadline {
            warn!("consumer {name} cannot be moved on, and will get some messages again");
            return Ok(());
        }

        // Pending messages went to a client that is gone, and would not be redelivered before
        // `ack_wait`. Acknowledge them by sequence.
        let delivered = info.delivered.stream_seq.min(target);
        if info.num_ack_pending > 0 {
            for sequence in oldest.max(done + 1)..=delivered {
                acknowledge(js, stream, name, sequence).await?;
            }
        }
        if delivered < target {
            pull_and_acknowledge(js, stream, &info.config, target - delivered, target).await?;
        }
        sleep(PAUSE).await;
    }
}

/// Pulls up to `most` messages, and acknowledges those up to `target`.
async fn pull_and_acknowledge(
    js: &JetStream,
    from: Stream,
    consumer: &ConsumerConfig,
    most: u64,
    target: u64,
) -> Result<()> {
    let name = &consumer.durable_name;
    let request = BatchConfig {
        batch: most.min(BATCH) as usize,
        no_wait: true,
        ..BatchConfig::default()
    };
    let request = pull::within_limits(consumer, request);
    let mut puller = Puller::open(js, from, name).await?;
    puller.pull(&request).await?;
    for _ in 0..request.batch {
        let Ok(Ok(Pulled::Delivery(_, receipt))) = timeout(REQUEST_TIMEOUT, puller.next()).await
        else {
            break;
        };
        // A message beyond `target` is not acknowledged, so it is redelivered after `ack_wait`.
        if receipt.sequence <= target {
            acknowledge(js, from, name, receipt.sequence).await?;
        }
    }
    Ok(())
}

async fn acknowledge(
    js: &JetStream,
    of: Stream,
    name: &str,
    sequence: u64,
) -> Result<(), BrokerFault> {
    // The broker reads only the stream sequence from an ack subject, so the other numbers are
    // dummies.
    let stream = js.names().stream(of);
    let subject = format!("$JS.ACK.{stream}.{name}.1.{sequence}.1.0.0");
    js.nats().publish(subject.into(), None, Bytes::new()).await
}

/// Retries until the consumer is ready: a cluster confirms a restored stream before it sets up the
/// stream's consumers.
async fn info(js: &JetStream, stream: Stream, name: &str) -> Result<ConsumerInfo> {
    let read = async || {
        let replicas = inspect::stream(js, stream).await?.config.num_replicas;
        let info = inspect::named_consumer(js, stream, name).await?;
        if replicas > 1 && !info.has_leader() {
            let name = format!("consumer {name}");
            return Err(BrokerFault::NoLeader { name }.into());
        }
        Ok(info)
    };
    provision::patiently(read).await
}
