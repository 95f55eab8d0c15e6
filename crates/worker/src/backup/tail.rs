//! A stream's tail is what was stored there after its snapshot began. This copies one into a
//! backup, a message a line, and stores it again in a restore.

use std::io::BufRead;
use std::pin::pin;

use anyhow::{Result, anyhow};
use async_nats::{HeaderMap, HeaderName, HeaderValue};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::TryStreamExt;
use scoring_client::jetstream::Stored;
use scoring_client::{Stream, to_json};
use scoring_service::broker::link::JetStream;
use scoring_service::broker::{checked_read, inspect, scan};
use serde_json::json;
use time::format_description::well_known::Rfc3339;

use super::writer::PartWriter;

/// Copies at least all that was stored after the sequence `after` and before this call.
pub async fn copy(js: &JetStream, from: Stream, after: u64, to: &mut PartWriter<'_>) -> Result<()> {
    let (position, info) = inspect::position_and_info(js, from).await?;
    let mut slots = pin!(scan::slots(js, from, after + 1..=position));
    while let Some((sequence, found)) = slots.try_next().await? {
        match found {
            Some(message) => write_line(&message, to).await?,
            None if info.state.must_have(sequence) => {
                let what = format_args!("message {sequence}");
                return Err(checked_read::unreadable(js, from, what).into());
            }
            None => {}
        }
    }
    Ok(())
}

/// Writes a message as the broker does in its answer to a get, which is how [`Stored`] reads it.
async fn write_line(message: &Stored, to: &mut PartWriter<'_>) -> Result<()> {
    let line = json!({
        "subject": message.subject,
        "seq": message.sequence,
        "time": message.time.format(&Rfc3339)?,
        "hdrs": BASE64_STANDARD.encode(&message.headers),
        "data": BASE64_STANDARD.encode(&message.payload),
    });
    to.write(&to_json(&line)).await?;
    to.write(b"\n").await
}

pub fn messages(tail: impl BufRead) -> impl Iterator<Item = Result<Stored>> {
    // serde's reason may quote a secret.
    let unreadable = |_| anyhow!("the backup has a line that this release cannot read");
    tail.lines()
        .map(move |line| serde_json::from_str(&line?).map_err(unreadable))
}

/// Stores a message again, and returns its new sequence.
pub async fn store(js: &JetStream, to: Stream, message: Stored) -> Result<u64> {
    let headers = headers_of(&message);
    let subject = match js.domain() {
        // A leaf node passes a bucket's subjects on only under their domain's prefix.
        Some(domain) if message.subject.starts_with("$KV.") => {
            format!("$JS.{domain}.API.{}", message.subject)
        }
        _ => message.subject,
    };
    let stored = js.publish(to, subject.into(), headers, message.payload);
    Ok(stored.await?)
}

/// A message's headers, without the conditions and batch headers of its original write.
fn headers_of(message: &Stored) -> HeaderMap {
    let mut headers = HeaderMap::new();
    let block = String::from_utf8_lossy(&message.headers);
    for (name, value) in block.lines().filter_map(|line| line.split_once(':')) {
        if !name.starts_with("Nats-Expected-")
            && !name.starts_with("Nats-Batch-")
            && let Ok(name) = name.parse::<HeaderName>()
            && let Ok(value) = value.trim().parse::<HeaderValue>()
        {
            headers.append(name, value);
        }
    }
    headers
}
