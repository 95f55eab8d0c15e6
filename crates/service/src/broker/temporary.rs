//! A consumer that serves one reading, and is then deleted.

use std::time::Duration;

use async_nats::jetstream::consumer::pull::BatchConfig;
use scoring_client::Stream;
use serde::Deserialize;

use super::config::{AckPolicy, ConsumerConfig, DeliverPolicy, Period};
use super::consumer::{self, CreateConsumer};
use super::fault::BrokerFault;
use super::info::SequencePair;
use super::link::JetStream;
use super::pull;

/// If this process dies before it has deleted the consumer, the server does after this long.
const ABANDONED_AFTER: Duration = Duration::from_secs(6);

#[derive(Deserialize)]
pub struct TemporaryConsumer {
    pub name: String,
    /// The consumer's first delivery comes after this position.
    #[serde(default)]
    pub delivered: SequencePair,
    /// As the server made it, which may have added limits of its own.
    config: ConsumerConfig,
}

impl TemporaryConsumer {
    /// The settings for reading from the sequence `first` on. `filter` may be `>`.
    pub fn config(first: u64, filter: &str) -> ConsumerConfig {
        ConsumerConfig {
            deliver_policy: DeliverPolicy::ByStartSequence,
            opt_start_seq: first,
            filter_subject: if filter == ">" { "" } else { filter }.to_owned(),
            ack_policy: AckPolicy::None,
            mem_storage: true,
            num_replicas: 1,
            inactive_threshold: Period::of(ABANDONED_AFTER),
            ..ConsumerConfig::default()
        }
    }

    pub async fn create(
        js: &JetStream,
        on: Stream,
        config: ConsumerConfig,
    ) -> Result<Self, BrokerFault> {
        let request = CreateConsumer::temporary(js, on, config);
        Ok(js.call(request.subject.clone(), &request).await?)
    }

    /// A pull for what is there now, up to these limits or the consumer's own.
    pub fn request(&self, batch: usize, max_bytes: usize) -> BatchConfig {
        let request = BatchConfig {
            batch,
            max_bytes,
            no_wait: true,
            ..BatchConfig::default()
        };
        pull::within_limits(&self.config, request)
    }

    /// Does not wait for the answer. The reply subject is there because the server ignores a
    /// request without one.
    pub async fn delete(&self, js: &JetStream, from: Stream) -> Result<(), BrokerFault> {
        let subject = consumer::api_subject(js, "CONSUMER.DELETE", from, &self.name);
        let unheard = js.nats().new_inbox();
        js.nats().publish(subject, Some(unheard), "".into()).await
    }
}
