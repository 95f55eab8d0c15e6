//! Asks the broker about streams and consumers, and refuses the answers that cannot be believed.

use std::time::Duration;

use async_nats::{HeaderMap, header};
use futures_util::future::try_join_all;
use scoring_client::{CONSUMER, Stream};
use serde::{Deserialize, Serialize};
use serde_json::json;
use time::OffsetDateTime;

use super::consumer;
use super::fault::Fault;
use super::link::JetStream;
use crate::model::checkpoint::{Tail, Tails};
use crate::broker::info::{ConsumerInfo, StreamInfo};
use crate::setup::installed::Installed;
use crate::broker::mark::{self, Mark};
use crate::sabotage::{self, Sabotage};

/// On a cluster the state may be a replica's, and behind. What must be exact goes by [`position`].
pub async fn stream(js: &JetStream, stream: Stream) -> Result<StreamInfo, Fault> {
    stream_info(js, stream, &json!({})).await
}

/// An info whose `matching_subjects` says how many subjects that match a filter have a message. The
/// server sorts them, so this is for a few.
pub async fn count_subjects(
    js: &JetStream,
    stream: Stream,
    filter: &str,
) -> Result<StreamInfo, Fault> {
    // With an offset past the last subject, the answer has their number and none of their names.
    let request = json!({"subjects_filter": filter, "offset": i32::MAX});
    stream_info(js, stream, &request).await
}

async fn stream_info(
    js: &JetStream,
    stream: Stream,
    request: &impl Serialize,
) -> Result<StreamInfo, Fault> {
    let subject = js.api_subject("STREAM.INFO", stream, "");
    let info: StreamInfo = js.call(subject, request).await?;
    if !info.has_leader() {
        let name = js.names().stream(stream).to_owned();
        return Err(Fault::NoLeader { name });
    }
    Ok(info)
}

/// Where a stream ends. Every message that was confirmed before this call is at or before this
/// sequence, and every message that is sent afterwards lies beyond it.
pub async fn position(js: &JetStream, stream: Stream) -> Result<u64, Fault> {
    Ok(position_and_info(js, stream).await?.0)
}

pub async fn position_and_info(js: &JetStream, of: Stream) -> Result<(u64, StreamInfo), Fault> {
    let Tail { end, info } = ask_for_tail(js, of).await?;
    Ok((end.sequence, info))
}

/// The message at a stream's [`position`]. It lacks a stamp only if it has been removed, or cannot
/// be read.
pub async fn tail(js: &JetStream, of: Stream) -> Result<Tail, Fault> {
    let Tail { mut end, info } = ask_for_tail(js, of).await?;
    // Once a stream has a hole, its info does not show whether the last message is still there.
    if end.stamp.is_none()
        && info.state.messages > 0
        && let Some(last) = js.get(of, end.sequence).await?
    {
        end = Mark::of(&last);
    }
    Ok(Tail { end, info })
}

/// This takes two answers. A node that has just restarted answers an info request however far
/// behind it is, but not a get. A deposed leader answers both, and only its info gives it away.
async fn ask_for_tail(js: &JetStream, of: Stream) -> Result<Tail, Fault> {
    let get_last = async { Ok(js.last(of, ">").await?) };
    let (last, info) = tokio::try_join!(get_last, stream(js, of))?;
    let state = &info.state;
    let last = last.filter(|_| !sabotage::is_on(Sabotage::BelieveStreamInfo));
    let end = match last {
        Some(last) if last.sequence >= state.last_seq => Mark::of(&last),
        // The last message has been deleted, cannot be read, or came between the two answers.
        _ => {
            let stamp = state.last_ts.filter(|_| state.must_have(state.last_seq));
            Mark {
                sequence: state.last_seq,
                stamp: stamp.map(|stamp| stamp.unix_timestamp_nanos() as i64),
            }
        }
    };
    Ok(Tail { end, info })
}

/// Like [`tail`], but a fault if its info is behind.
async fn current_tail(js: &JetStream, of: Stream) -> Result<Tail, Fault> {
    let Tail { end, mut info } = tail(js, of).await?;
    // A message may have been stored between the two answers. A second info must include it.
    if info.state.last_seq < end.sequence {
        info = stream(js, of).await?;
    }
    if info.state.last_seq < end.sequence {
        let stream = js.names().stream(of).to_owned();
        return Err(Fault::Behind { stream });
    }
    Ok(Tail { end, info })
}

/// Where every stream ends. The bucket is read first and the guesses last, so that the tails take
/// in every settlement that a record names, and every guess that anything names.
pub async fn tails(js: &JetStream) -> Result<Tails, Fault> {
    let games = current_tail(js, Stream::Games).await?;
    let is_outcome = |each: &&Stream| !matches!(each, Stream::Guesses | Stream::Games);
    let outcomes = Stream::ALL.iter().filter(is_outcome);
    let mut tails = try_join_all(outcomes.map(|&each| current_tail(js, each))).await?;
    tails.insert(
        Stream::Guesses as usize,
        current_tail(js, Stream::Guesses).await?,
    );
    tails.insert(Stream::Games as usize, games);
    Ok(Tails::new(tails))
}

/// The last sequence that the guess stream has given out.
///
/// A leader stamps a message and then replicates it, which takes for as long as it lacks a quorum.
/// No read shows such a message, but a conditional write counts it. So this sends a write that
/// cannot succeed, and reads the refusal.
pub async fn last_stamped(js: &JetStream) -> Result<u64, Fault> {
    const NEVER_REACHED: &str = "999999999999999999";

    let mut headers = HeaderMap::new();
    headers.insert(header::NATS_EXPECTED_LAST_SEQUENCE, NEVER_REACHED);
    let subject = format!("{}.probe", js.names().root(Stream::Guesses));
    let answer = js
        .publish(Stream::Guesses, subject.into(), headers, "".into())
        .await;
    answer
        .map_err(Fault::from)
        .or_else(|refusal| refusal.actual_sequence().ok_or(refusal))
}

/// The time on the server that stamps the guesses.
pub async fn broker_clock(js: &JetStream) -> Result<OffsetDateTime, Fault> {
    let info = stream(js, Stream::Guesses).await?;
    if !info.has_leaders_clock() && !sabotage::is_on(Sabotage::BelieveFollowersClock) {
        return Err(Fault::NoClock);
    }
    if let Some(now) = info.clock {
        return Ok(now);
    }
    // 2.9 does not tell the time, but it stamps what it stores. No game's key has a dot in it.
    let key = format!("{}.broker.clock", js.names().root(Stream::Games));
    js.put(&key, HeaderMap::new(), "now".into()).await?;
    let stored = js.last(Stream::Games, &key).await?;
    Ok(stored.ok_or(Fault::NoClock)?.time)
}

/// The consumer that the workers share.
pub async fn consumer(js: &JetStream) -> Result<ConsumerInfo, Fault> {
    named_consumer(js, Stream::Guesses, CONSUMER).await
}

pub async fn named_consumer(
    js: &JetStream,
    stream: Stream,
    name: &str,
) -> Result<ConsumerInfo, Fault> {
    let subject = consumer::api_subject(js, "CONSUMER.INFO", stream, name);
    Ok(js.call(subject, &json!({})).await?)
}

pub async fn durable_consumers(js: &JetStream, of: Stream) -> Result<Vec<ConsumerInfo>, Fault> {
    #[derive(Deserialize)]
    struct Page {
        total: usize,
        consumers: Option<Vec<ConsumerInfo>>,
    }

    let mut all = Vec::new();
    loop {
        let subject = js.api_subject("CONSUMER.LIST", of, "");
        let page: Page = js.call(subject, &json!({"offset": all.len()})).await?;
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
pub async fn installed(js: &JetStream) -> Result<Installed, Fault> {
    let streams = try_join_all(Stream::ALL.iter().map(|&each| stream(js, each)));
    let (streams, consumer) = tokio::try_join!(streams, consumer(js))?;
    Ok(Installed { streams, consumer })
}

/// Like [`installed`], but a fault if a node that is behind has answered. The consumer is read
/// first, so the streams include the outcome of every guess that it shows as done.
pub async fn currently_installed(js: &JetStream) -> Result<Installed, Fault> {
    let consumer = consumer(js).await?;
    let tails = try_join_all(Stream::ALL.iter().map(|&each| current_tail(js, each))).await?;
    let streams = tails.into_iter().map(|tail| tail.info).collect();
    let installed = Installed { streams, consumer };
    let is_replicated = installed.stream(Stream::Guesses).config.num_replicas > 1;
    if is_replicated && !installed.consumer.has_leader() {
        let name = format!("consumer {CONSUMER}");
        return Err(Fault::NoLeader { name });
    }
    Ok(installed)
}

/// The age of the oldest guess that is not yet acknowledged.
pub async fn oldest_waiting(js: &JetStream, consumer: &ConsumerInfo) -> Result<Duration, Fault> {
    if consumer.backlog() == 0 {
        return Ok(Duration::ZERO);
    }
    age_after(js, consumer.done_through()).await
}

/// The age of the first guess after a sequence, or zero if there is none.
pub async fn age_after(js: &JetStream, sequence: u64) -> Result<Duration, Fault> {
    Ok(match js.next(Stream::Guesses, ">", sequence).await? {
        Some(guess) => js.nats().age(mark::stamp_of(&guess)),
        None => Duration::ZERO,
    })
}
