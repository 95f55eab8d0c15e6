//! A stream's tail is what was stored there after its snapshot began. This copies one into a
//! backup, a message a line, and stores it again in a restore.

use std::io::BufRead;
use std::pin::pin;

use anyhow::{Result, anyhow};
use async_nats::{HeaderMap, HeaderName, HeaderValue};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::{StreamExt, TryStreamExt, stream};
use scoring_client::jetstream::Stored;
use scoring_client::{Stream, to_json};
use serde_json::json;
use time::format_description::well_known::Rfc3339;

use super::writer::PartWriter;
use scoring_service::broker::link::JetStream;
use scoring_service::broker::{checked_read, inspect, scan};
use crate::model::cut::{Cut, Fitted};
use scoring_service::broker::info::StreamInfo;
use crate::model::record::Record;

const OUTCOMES_AT_ONCE: usize = 256;

/// Copies at least all that was stored after the sequence `after` and before this call.
pub async fn copy(
    js: &JetStream,
    from: Stream,
    mut after: u64,
    to: &mut PartWriter<'_>,
) -> Result<()> {
    loop {
        let (position, mut info) = inspect::position_and_info(js, from).await?;
        let mut has_holes = false;
        let mut slots = pin!(scan::slots(js, from, after + 1..=position));
        while let Some((sequence, found)) = slots.try_next().await? {
            match found {
                Some(message) => write_line(&message, to).await?,
                None if from != Stream::Games
                    && must_have(js, from, sequence, &mut info).await? =>
                {
                    let what = format_args!("message {sequence}");
                    return Err(checked_read::unreadable(js, from, what).into());
                }
                None => has_holes = true,
            }
        }
        // An update moves a game to the end of the bucket, and leaves a hole. So a game can slip
        // past a snapshot, or past one reading here. After a reading with no holes, none has.
        if from != Stream::Games || !has_holes {
            return Ok(());
        }
        after = position;
    }
}

/// A message may have been archived since `info` was read, so that is brought up to date first.
async fn must_have(
    js: &JetStream,
    from: Stream,
    sequence: u64,
    info: &mut StreamInfo,
) -> Result<bool> {
    if info.state.must_have(sequence) {
        *info = inspect::stream(js, from).await?;
    }
    Ok(info.state.must_have(sequence))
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

fn messages(tail: impl BufRead) -> impl Iterator<Item = Result<Stored>> {
    // serde's reason may quote a secret.
    let unreadable = |_| anyhow!("the backup has a line that this release cannot read");
    tail.lines()
        .map(move |line| serde_json::from_str(&line?).map_err(unreadable))
}

/// Stores what the cut keeps of a tail, in a stream that has just been restored. Leaving messages
/// out moves the later ones, so `moved` is told each one's old and new sequence.
pub async fn replay(
    js: &JetStream,
    to: Stream,
    tail: impl BufRead,
    cut: Cut,
    mut moved: impl FnMut(u64, u64),
) -> Result<()> {
    // Older servers put some of the tail in the snapshot too.
    let restored_through = inspect::position(js, to).await?;
    let is_due = |message: &Stored| message.sequence > restored_through && cut.keeps(to, message);
    let due = messages(tail).filter(|message| message.as_ref().map_or(true, is_due));

    let store = async |message: Result<Stored>| {
        let message = message?;
        let headers = headers_of(&message);
        let subject = message.subject.into();
        let sequence = js.publish(to, subject, headers, message.payload).await?;
        anyhow::Ok((message.sequence, sequence))
    };
    // `payments` is placed by sequence, so no settlement may overtake another.
    let at_once = match to {
        Stream::Settlements => 1,
        _ => OUTCOMES_AT_ONCE,
    };
    let mut stored = pin!(stream::iter(due).map(store).buffered(at_once));
    while let Some((old, new)) = stored.try_next().await? {
        moved(old, new);
    }
    Ok(())
}

/// Like [`replay`], for the games bucket, where a later message on a subject replaces an earlier.
pub async fn replay_games(js: &JetStream, tail: impl BufRead, cut: Cut) -> Result<()> {
    for message in messages(tail) {
        let message = message?;
        let mut body = message.payload.clone();
        // Whatever is not a game goes back as it was.
        if let Ok(Some(mut record)) = Record::read(&message.subject, &body, message.sequence) {
            match cut.fit(&mut record) {
                Fitted::Unchanged => {}
                Fitted::CutShort => body = record.write(),
                Fitted::Dropped => continue,
            }
        }
        js.put(&message.subject, headers_of(&message), body).await?;
    }
    Ok(())
}

/// A message's headers, but for those that said how it was first to be stored.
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
