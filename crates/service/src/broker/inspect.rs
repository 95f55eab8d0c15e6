//! Asks the broker about streams and consumers, and refuses the answers that cannot be believed.

use std::time::Duration;

use async_nats::jetstream::ErrorCode;
use futures_util::future::try_join_all;
use scoring_client::{CONSUMER, Stream};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::consumer;
use super::fault::{BrokerFault, absent_on};
use super::info::{ConsumerInfo, StreamInfo};
use super::link::JetStream;
use super::mark::{self, MessageRef};
use crate::sabotage::{self, Sabotage};
use crate::setup::installed::Installed;

/// A stream's info. On a cluster a lagging replica may answer, so use [`position`] for the exact
/// end.
pub async fn stream(js: &JetStream, stream: Stream) -> Result<StreamInfo, BrokerFault> {
    stream_info(js, stream, &json!({})).await
}

/// An info whose `matching_subjects` says how many subjects that match a filter have a message. The
/// server sorts them, so this is for a few.
pub async fn count_subjects(
    js: &JetStream,
    stream: Stream,
    filter: &str,
) -> Result<StreamInfo, BrokerFault> {
    // With an offset past the last subject, the answer has their number and none of their names.
    let request = json!({"subjects_filter": filter, "offset": i32::MAX});
    stream_info(js, stream, &request).await
}

async fn stream_info(
    js: &JetStream,
    stream: Stream,
    request: &impl Serialize,
) -> Result<StreamInfo, BrokerFault> {
    let subject = js.api_subject("STREAM.INFO", stream, "");
    let info: StreamInfo = js.call(subject, request).await?;
    if !info.has_leader() {
        let name = js.names().stream(stream).to_owned();
        return Err(BrokerFault::NoLeader { name });
    }
    Ok(info)
}

/// Where a stream ends. Every message that was confirmed before this call is at or before this
/// sequence, and every message that is sent afterwards lies beyond it.
pub async fn position(js: &JetStream, stream: Stream) -> Result<u64, BrokerFault> {
    Ok(position_and_info(js, stream).await?.0)
}

pub async fn position_and_info(
    js: &JetStream,
    of: Stream,
) -> Result<(u64, StreamInfo), BrokerFault> {
    let (end, info) = ask_for_tail(js, of).await?;
    Ok((end.sequence, info))
}

/// The message at a stream's [`position`]. It lacks a stamp only if it has been removed, or cannot
/// be read.
pub async fn tail(js: &JetStream, of: Stream) -> Result<(MessageRef, StreamInfo), BrokerFault> {
    let (mut end, info) = ask_for_tail(js, of).await?;
    // Once a stream has a hole, its info does not show whether the last message is still there.
    if end.stamp.is_none()
        && info.state.messages > 0
        && let Some(last) = js.get(of, end.sequence).await?
    {
        end = MessageRef::of(&last);
    }
    Ok((end, info))
}

/// Finds the stream's end from both a get and an info. A node that has just restarted answers an
/// info request however far behind it is, but not a get. A deposed leader answers both, and only
/// its info shows that it is deposed.
async fn ask_for_tail(js: &JetStream, of: Stream) -> Result<(MessageRef, StreamInfo), BrokerFault> {
    let get_last = async { Ok(js.last(of, ">").await?) };
    let (last, info) = tokio::try_join!(get_last, stream(js, of))?;
    let state = &info.state;
    let last = last.filter(|_| !sabotage::is_on(Sabotage::BelieveStreamInfo));
    let end = match last {
        Some(last) if last.sequence >= state.last_seq => MessageRef::of(&last),
        // The last message has been deleted, cannot be read, or came between the two answers.
        _ => {
            let stamp = state.last_ts.filter(|_| state.must_have(state.last_seq));
            MessageRef {
                sequence: state.last_seq,
                stamp: stamp.map(|stamp| stamp.unix_timestamp_nanos() as i64),
            }
        }
    };
    Ok((end, info))
}

/// A stream's info, or a fault if a replica that is behind gave it.
async fn current_info(js: &JetStream, of: Stream) -> Result<StreamInfo, BrokerFault> {
    let (position, mut info) = position_and_info(js, of).await?;
    // A message may have been stored between the two answers. A second info must include it.
    if info.state.last_seq < position {
        info = stream(js, of).await?;
    }
    if info.state.last_seq < position {
        let stream = js.names().stream(of).to_owned();
        return Err(BrokerFault::Behind { stream });
    }
    Ok(info)
}

/// The consumer that the workers share.
pub async fn consumer(js: &JetStream) -> Result<ConsumerInfo, BrokerFault> {
    named_consumer(js, Stream::Journal, CONSUMER).await
}

pub async fn named_consumer(
    js: &JetStream,
    stream: Stream,
    name: &str,
) -> Result<ConsumerInfo, BrokerFault> {
    let subject = consumer::api_subject(js, "CONSUMER.INFO", stream, name);
    Ok(js.call(subject, &json!({})).await?)
}

/// Like [`named_consumer`], but one that does not exist is `None`.
pub async fn consumer_if_any(
    js: &JetStream,
    stream: Stream,
    name: &str,
) -> Result<Option<ConsumerInfo>, BrokerFault> {
    let asked = named_consumer(js, stream, name).await;
    absent_on(ErrorCode::CONSUMER_NOT_FOUND, asked)
}

pub async fn durable_consumers(
    js: &JetStream,
    of: Stream,
) -> Result<Vec<ConsumerInfo>, BrokerFault> {
    #[derive(Deserialize)]
    struct ConsumerPage {
        total: usize,
        consumers: Option<Vec<ConsumerInfo>>,
    }

    let mut all = Vec::new();
    loop {
        let subject = js.api_subject("CONSUMER.LIST", of, "");
        let page: ConsumerPage = js.call(subject, &json!({"offset": all.len()})).await?;
        let more = page.consumers.unwrap_or_default();
        let is_last = more.is_empty() || all.len() + more.len() >= page.total;
        all.extend(more);
        if is_last {
            all.retain(|info| !info.config.durable_name.is_empty());
            return Ok(all);
        }
    }
}

/// Every stream, and the workers' consumer.
pub async fn installed(js: &JetStream) -> Result<Installed, BrokerFault> {
    let streams = try_join_all(Stream::ALL.iter().map(|&each| stream(js, each)));
    let (streams, consumer) = tokio::try_join!(streams, consumer(js))?;
    Ok(Installed { streams, consumer })
}

/// Like [`installed`], but a fault if a node that is behind has answered. The consumer is read
/// first, so the streams include the outcomes of every batch that it shows as done.
pub async fn currently_installed(js: &JetStream) -> Result<Installed, BrokerFault> {
    let consumer = consumer(js).await?;
    let streams = try_join_all(Stream::ALL.iter().map(|&each| current_info(js, each))).await?;
    let installed = Installed { streams, consumer };
    let is_replicated = installed.stream(Stream::Journal).config.num_replicas > 1;
    if is_replicated && !installed.consumer.has_leader() {
        let name = format!("consumer {CONSUMER}");
        return Err(BrokerFault::NoLeader { name });
    }
    Ok(installed)
}

/// The age of the log's first message after a sequence, or zero if there is none.
pub async fn age_after(js: &JetStream, sequence: u64) -> Result<Duration, BrokerFault> {
    Ok(match js.next(Stream::Guesses, ">", sequence).await? {
        Some(guess) => js.nats().age(mark::stamp_of(&guess)),
        None => Duration::ZERO,
    })
}
