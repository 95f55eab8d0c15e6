//! Locks the old workers out of a store, and updates the streams that both formats use.
//!
//! The subjects of the old-only streams are renamed, so even a worker that was frozen can change no
//! game. A running worker notices, and exits.

use std::time::Duration;

use anyhow::anyhow;
use async_nats::jetstream::ErrorCode;
use scoring_client::{CONSUMER, Stream};
use scoring_service::broker::config::StreamConfig;
use scoring_service::broker::fault::{BrokerFault, SessionError, absent_on};
use scoring_service::broker::link::JetStream;
use scoring_service::broker::version::Version;
use scoring_service::broker::{consumer, host, inspect};
use scoring_service::setup::layout;
use serde::de::IgnoredAny;
use serde_json::json;

use super::old_streams;

/// The prefix that locking adds to each subject of an old stream.
const LOCKED: &str = "_MIGRATED.";

/// Earlier servers refuse any change to a stream's `republish`.
const FIRST_TO_CHANGE_REPUBLISH: Version = Version(2, 10, 0);

/// Refuses a store that lacks a stream, as nothing shows what that stream held.
pub async fn check_streams(js: &JetStream) -> Result<(), SessionError> {
    let shared = [
        Stream::Guesses,
        Stream::Results,
        Stream::Rejected,
        Stream::Settlements,
    ];
    let shared = shared.map(|stream| (js.clone(), stream));
    let old = old_streams(js).map(|js| (js, Stream::Other));
    for (js, stream) in shared.iter().chain(&old) {
        let info = inspect::stream(js, *stream).await;
        if absent_on(ErrorCode::STREAM_NOT_FOUND, info)?.is_none() {
            let name = js.names().stream(*stream);
            let remedy = "run the older release's `worker init` first";
            return Err(anyhow!("cannot migrate the store, as {name} is missing; {remedy}").into());
        }
    }
    Ok(())
}

/// Updates the old streams even if they are locked already, so that a user who lacks the permission
/// fails here.
pub async fn lock(js: &JetStream) -> Result<(), BrokerFault> {
    rename_old_subjects(js, LOCKED).await
}

pub async fn unlock(js: &JetStream) -> Result<(), BrokerFault> {
    rename_old_subjects(js, "").await
}

async fn rename_old_subjects(js: &JetStream, prefix: &str) -> Result<(), BrokerFault> {
    for js in &old_streams(js) {
        let mut config = inspect::stream(js, Stream::Other).await?.config;
        for subject in &mut config.subjects {
            let original = subject.strip_prefix(LOCKED).unwrap_or(subject);
            *subject = format!("{prefix}{original}");
        }
        update(js, Stream::Other, &config).await?;
    }
    Ok(())
}

/// The old consumer's `ack_wait`, which the new consumer inherits.
pub async fn old_ack_wait(js: &JetStream) -> Result<Option<Duration>, BrokerFault> {
    match inspect::named_consumer(js, Stream::Guesses, CONSUMER).await {
        Ok(info) => Ok(info.config.ack_wait.get()),
        Err(fault) if fault.is(ErrorCode::CONSUMER_NOT_FOUND) => Ok(None),
        Err(fault) => Err(fault),
    }
}

/// Stops the delivery of guesses to the old workers. The consumer's acks are not needed, as a
/// stored outcome is better proof that a guess is done.
pub async fn delete_old_consumer(js: &JetStream) -> Result<(), BrokerFault> {
    let subject = consumer::api_subject(js, "CONSUMER.DELETE", Stream::Guesses, CONSUMER);
    let deleted = js.call::<IgnoredAny>(subject, &json!({})).await;
    absent_on(
        ErrorCode::CONSUMER_NOT_FOUND,
        deleted.map_err(BrokerFault::from),
    )?;
    Ok(())
}

/// Adds the commands' subject to the log. Also removes `republish` from the results stream where
/// the server allows that, as the workers announce results themselves.
pub async fn update_shared_streams(js: &JetStream) -> Result<(), BrokerFault> {
    let mut log = inspect::stream(js, Stream::Guesses).await?.config;
    let commands = layout::commands(js.names());
    if !log.subjects.contains(&commands) {
        log.subjects.push(commands);
        update(js, Stream::Guesses, &log).await?;
    }

    let mut results = inspect::stream(js, Stream::Results).await?.config;
    let server = Version::read(&host::version(js, Stream::Results).await?);
    if server >= FIRST_TO_CHANGE_REPUBLISH && results.republish.take().is_some() {
        update(js, Stream::Results, &results).await?;
    }
    Ok(())
}

async fn update(js: &JetStream, stream: Stream, config: &StreamConfig) -> Result<(), BrokerFault> {
    let subject = js.api_subject("STREAM.UPDATE", stream, "");
    js.call::<IgnoredAny>(subject, config).await?;
    Ok(())
}
