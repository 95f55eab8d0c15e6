//! Keeps workers and publishers out of a namespace until its restore has finished.
//!
//! A worker creates any missing stream, so it would run on a half-restored namespace. The guess
//! stream is therefore restored first, under subjects that mark it as unfinished, and gets its real
//! subjects as the very last step. That mark also tells a second attempt that the streams were left
//! by a failed restore, and that nobody has played there.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use async_nats::jetstream::ErrorCode;
use scoring_client::Stream;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::sleep;
use tracing::warn;

use scoring_service::broker::config::StreamConfig;
use scoring_service::broker::fault::{BrokerFault, SessionError, absent_on};
use scoring_service::broker::link::JetStream;
use scoring_service::broker::{account, host, inspect};
use scoring_service::setup::{layout, leftovers, provision, replicas};

use crate::migrate;

/// A server abandons an upload after five seconds of silence, and then cleans up by the stream's
/// name. A new upload must wait until then, or that cleanup would hit it.
const UPLOAD_GIVEN_UP_AFTER: Duration = Duration::from_secs(6);

pub struct Gate<'a> {
    js: &'a JetStream,
    /// The guess stream's subjects during the restore, which mark it as unfinished.
    pub subjects_while_shut: Vec<String>,
    subjects_once_open: Vec<String>,
}

impl<'a> Gate<'a> {
    pub fn new(js: &'a JetStream, mut subjects_once_open: Vec<String>) -> Self {
        // An earlier release's guess stream had no commands.
        let commands = layout::commands(js.names());
        if !subjects_once_open.contains(&commands) {
            subjects_once_open.push(commands);
        }
        let attempt = format!("{:016x}", fastrand::u64(..));
        Self {
            js,
            subjects_while_shut: layout::subjects_while_restoring(js.names(), &attempt),
            subjects_once_open,
        }
    }

    /// Lets workers and publishers in.
    pub async fn open(self) -> Result<()> {
        let js = self.js;
        let open = async || {
            let mut config = inspect::stream(js, Stream::Guesses).await?.config;
            if config.subjects == self.subjects_once_open {
                // The answer to an earlier try was lost.
                return Ok(());
            }
            if config.subjects != self.subjects_while_shut {
                return Err(anyhow!("another restore has taken over; let that finish").into());
            }
            config.subjects = self.subjects_once_open.clone();
            let subject = js.api_subject("STREAM.UPDATE", Stream::Guesses, "");
            let updated = js.call::<IgnoredAny>(subject, &config).await;
            updated.map_err(|fault| provision::classify(fault.into()))?;
            Ok(())
        };
        provision::patiently(open).await
    }
}

/// Returns once the servers have none of the namespace's streams. It deletes them only if they are
/// those of an unfinished restore.
pub async fn ensure_namespace_absent(js: &JetStream) -> Result<()> {
    let mut existing = Vec::new();
    for (js, stream) in every_stream(js) {
        if provision::patiently(async || exists(&js, stream).await).await? {
            existing.push(js.names().stream(stream).to_owned());
        }
    }
    let Some(first) = existing.first() else {
        return leftovers::refuse_any(js).await;
    };
    if !is_unfinished(js).await? {
        bail!(
            "refused: namespace {} exists here, as {first} does; stop its workers, and restore to \
             servers that lack it",
            js.names()
        );
    }
    warn!("an earlier restore did not finish; starting it over");
    sleep(UPLOAD_GIVEN_UP_AFTER).await;
    // The guess stream goes last, so that the mark outlasts another interruption.
    for (js, stream) in every_stream(js).into_iter().rev() {
        delete(&js, stream).await?;
    }
    Ok(())
}

/// The namespace's streams, and then those of older formats, each with the handle that addresses
/// it.
pub fn every_stream(js: &JetStream) -> Vec<(JetStream, Stream)> {
    let current = Stream::ALL.iter().map(|&stream| (js.clone(), stream));
    let old = migrate::old_streams(js).map(|js| (js, Stream::Other));
    current.chain(old).collect()
}

/// Looks in the list of names, which also has a stream that has no leader to give its info.
async fn exists(js: &JetStream, stream: Stream) -> Result<bool, SessionError> {
    let names = account::stream_names(js, None).await;
    let names = names.map_err(provision::classify)?;
    Ok(names.iter().any(|name| name == js.names().stream(stream)))
}

/// The version of the server that will host the streams. Behind a leaf node only an existing stream
/// reveals that, so this creates an empty one and deletes it again.
pub async fn host_version(js: &JetStream, guesses: &StreamConfig) -> Result<String> {
    if !host::is_behind_leaf(js) {
        return Ok(js.nats().server_version());
    }
    let config = trial_config(js, guesses);
    let version = provision::patiently(async || {
        let subject = js.api_subject("STREAM.CREATE", Stream::Guesses, "");
        let created = js.call::<IgnoredAny>(subject, &config).await;
        created.map_err(|fault| provision::classify(fault.into()))?;
        Ok(host::version(js, Stream::Guesses).await?)
    })
    .await?;
    delete(js, Stream::Guesses).await?;
    Ok(version)
}

/// How many replicas, up to the default, the cluster has servers for. Finds out by creating an
/// empty stream and deleting it again.
pub async fn placeable_replicas(js: &JetStream, guesses: &StreamConfig) -> Result<u8> {
    let mut config = trial_config(js, guesses);
    let create = async || {
        let streams = &mut [(Stream::Guesses, &mut config)];
        let created = replicas::create_first(js, streams).await;
        created.map_err(provision::classify)
    };
    provision::patiently(create).await?;
    delete(js, Stream::Guesses).await?;
    Ok(config.num_replicas)
}

/// An empty guess stream that is marked as unfinished, so that the next restore deletes it if this
/// one is interrupted.
fn trial_config(js: &JetStream, guesses: &StreamConfig) -> StreamConfig {
    StreamConfig {
        subjects: Gate::new(js, Vec::new()).subjects_while_shut,
        max_bytes: guesses.max_bytes,
        ..layout::stream_config(js.names(), Stream::Guesses, guesses.num_replicas)
    }
}

async fn is_unfinished(js: &JetStream) -> Result<bool> {
    // Asked by subject, as a stream whose upload broke off may have no leader to give its info.
    let stores = async |subject: &str| {
        let storing = streams_storing(js, subject).await?;
        anyhow::Ok(storing.contains(&Stream::Guesses))
    };
    // A stream with a wildcard subject matches every mark, so also try a mark that no attempt uses.
    let any_mark = layout::restoring_subject(js.names(), "*");
    let unused_mark = layout::restoring_subject(js.names(), "never");
    Ok(stores(&any_mark).await? && !stores(&unused_mark).await?)
}

/// Deletes a stream if it is there, and only while the restore is unfinished.
pub async fn delete(js: &JetStream, stream: Stream) -> Result<()> {
    let delete = async || {
        if !exists(js, stream).await? {
            return Ok(());
        }
        // Check on every try: the earlier restore may only have been slow, and have finished by
        // now.
        if !is_unfinished(js).await? {
            return Err(anyhow!("refused: another restore has finished meanwhile").into());
        }
        let subject = js.api_subject("STREAM.DELETE", stream, "");
        let answer = js.call::<IgnoredAny>(subject, &json!({})).await;
        absent_on(
            ErrorCode::STREAM_NOT_FOUND,
            answer.map_err(BrokerFault::from),
        )?;
        Ok(())
    };
    provision::patiently(delete).await
}

async fn streams_storing(js: &JetStream, subject: &str) -> Result<Vec<Stream>> {
    let list = async || {
        let listed = account::streams(js, Some(subject)).await;
        listed.map_err(provision::classify)
    };
    provision::patiently(list).await
}
