//! Checks for problems that handling guesses would not reveal: full storage, which refuses guesses
//! before a worker sees them, and settlements that nobody reads.

use std::convert::Infallible;
use std::time::Duration;

use async_nats::HeaderMap;
use async_nats::jetstream::ErrorCode;
use scoring_client::Stream;
use serde::Serialize;
use tokio::time::sleep;
use tracing::warn;

use super::metrics::Metrics;
use crate::books;
use crate::broker::fault::BrokerFault;
use crate::broker::info::{ConsumerInfo, RESULT_BYTES};
use crate::broker::link::JetStream;
use crate::broker::{account, inspect, mark, remove};
use crate::setup::alarm::Alarm;
use crate::setup::layout::{PAYMENTS, WEBHOOK};

/// The pause between checks. A dozing worker waits up to [`LONGEST_DOZE`] more.
const PAUSE: Duration = Duration::from_secs(5);
const LONGEST_DOZE: Duration = Duration::from_secs(15);

const OUT_OF_STORAGE: [ErrorCode; 2] = [
    ErrorCode::INSUFFICIENT_RESOURCES,
    ErrorCode::ACCOUNT_RESOURCES_EXCEEDED,
];

/// How the [`payer`] is doing.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Payments {
    pub missing: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub by_webhook: bool,
    /// It has acknowledged every settlement up to this sequence.
    #[serde(skip)]
    pub done_through: u64,
    /// How many settlements it has not acknowledged, and the age of the oldest.
    pub unread: u64,
    pub oldest_unread_seconds: f64,
}

/// Keeps the metrics current. A check that fails leaves its metric as it was.
pub async fn keep_looking(
    js: &JetStream,
    replicas: u8,
    metrics: &Metrics,
    alarm: &Alarm,
) -> Infallible {
    loop {
        let (account, payments, is_full) =
            tokio::join!(account::info(js), payments(js), is_storage_full(js));
        if let Some(account) = or_warn(account, "the account's storage") {
            let fill = account.storage_fill(replicas);
            metrics.account_fill.set(fill.unwrap_or(0.0));
        }
        if let Some(payments) = or_warn(payments, PAYMENTS) {
            metrics.payments_missing.set(payments.missing.into());
            metrics.oldest_unpaid.set(payments.oldest_unread_seconds);
        }
        if let Some(is_full) = or_warn(is_full, "whether there is room to write") {
            metrics.health.set_storage_full(is_full);
        }
        sleep(PAUSE).await;
        // Stay awake while an age gauge may be growing, as a dozing worker does not update those.
        if metrics.has_growing_age((js.nats().now() + LONGEST_DOZE).into()) {
            alarm.ring();
        }
        alarm.doze(LONGEST_DOZE).await;
    }
}

fn or_warn<T>(answer: Result<T, BrokerFault>, what: &str) -> Option<T> {
    answer
        .inspect_err(|fault| warn!("cannot check {what}: {fault}"))
        .ok()
}

/// The consumer through which games are paid: the webhook's, or else `payments`.
pub async fn payer(js: &JetStream) -> Result<Option<ConsumerInfo>, BrokerFault> {
    for name in [WEBHOOK, PAYMENTS] {
        if let Some(consumer) = inspect::consumer_if_any(js, Stream::Settlements, name).await? {
            return Ok(Some(consumer));
        }
    }
    Ok(None)
}

pub async fn payments(js: &JetStream) -> Result<Payments, BrokerFault> {
    let Some(consumer) = payer(js).await? else {
        return Ok(Payments {
            missing: true,
            ..Payments::default()
        });
    };
    let mut oldest = None;
    if consumer.backlog() > 0 {
        oldest = js
            .next(Stream::Settlements, ">", consumer.done_through())
            .await?;
    }
    let age = oldest.map(|settlement| js.nats().age(mark::stamp_of(&settlement)));
    Ok(Payments {
        missing: false,
        by_webhook: consumer.config.durable_name == WEBHOOK,
        done_through: consumer.done_through(),
        unread: consumer.backlog(),
        oldest_unread_seconds: age.unwrap_or_default().as_secs_f64(),
    })
}

/// Writes a message of a result's size, and removes it again. Only a real write shows whether there
/// is room: a server does not tell its accounts how full it is, and it checks a write's conditions
/// before it looks for room.
async fn is_storage_full(js: &JetStream) -> Result<bool, BrokerFault> {
    let subject = books::subject(js.names(), books::PROBES);
    let filler = vec![b'.'; RESULT_BYTES as usize].into();
    let written = js.publish(Stream::Books, subject.into(), HeaderMap::new(), filler);
    let sequence = match written.await.map_err(BrokerFault::from) {
        Ok(sequence) => sequence,
        Err(fault) if OUT_OF_STORAGE.iter().any(|&code| fault.is(code)) => return Ok(true),
        Err(fault) => return Err(fault),
    };
    // By sequence, as a purge by subject would read through all the books.
    remove::by_sequence(js, Stream::Books, sequence).await?;
    Ok(false)
}
