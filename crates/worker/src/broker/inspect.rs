//! What the broker says about a stream or the consumer.

use std::ops::RangeInclusive;
use std::time::Duration;

use scoring_client::jetstream::{Fault, JetStream};
use scoring_client::{CONSUMER, Stream};
use serde::Deserialize;
use serde_json::{Value, json};
use time::OffsetDateTime;

use crate::model::outcome::Origin;
use crate::telemetry::metrics::age;

/// Followers wait four seconds for their leader before they elect another.
const QUORUM_LIFE: Duration = Duration::from_secs(3);

#[derive(Clone, Deserialize)]
pub struct StreamInfo {
    /// Left as JSON, so that settings this release does not know are neither lost nor overlooked.
    pub config: Value,
    #[serde(with = "time::serde::rfc3339")]
    pub created: OffsetDateTime,
    pub state: StreamState,
    cluster: Option<Cluster>,
    /// The answering server's clock, from 2.10 on.
    #[serde(default, with = "time::serde::rfc3339::option")]
    pub ts: Option<OffsetDateTime>,
    /// How many subjects match the request's filter.
    #[serde(default)]
    pub total: u64,
}

impl StreamInfo {
    fn limit(&self, key: &str) -> Option<u64> {
        self.config[key].as_u64().filter(|&limit| limit > 0)
    }

    /// How much of its tighter limit is used, or 0 if it has none.
    pub fn fill(&self) -> f64 {
        let used = |key, amount: u64| {
            self.limit(key)
                .map_or(0.0, |limit| amount as f64 / limit as f64)
        };
        used("max_msgs", self.state.messages).max(used("max_bytes", self.state.bytes))
    }

    pub fn has_begun_to_expire(&self) -> bool {
        let is_old =
            |max_age| self.created + max_age <= self.ts.unwrap_or_else(OffsetDateTime::now_utc);
        self.state.first_seq > 1 && crate::model::layout::max_age(&self.config).is_some_and(is_old)
    }

    /// Whether an ordinary result would be refused.
    pub fn is_full(&self) -> bool {
        self.fill() >= 1.0
            || self
                .limit("max_bytes")
                .is_some_and(|limit| self.state.bytes + 1024 > limit)
    }
}

#[derive(Clone, Deserialize)]
struct Cluster {
    #[serde(default)]
    leader: String,
    /// Every member but the one that answers.
    #[serde(default)]
    replicas: Vec<Replica>,
}

#[derive(Clone, Deserialize)]
struct Replica {
    name: String,
    /// Nanoseconds since it was heard from, or 0 for never.
    #[serde(default)]
    active: u64,
}

impl Cluster {
    /// A leader that was cut off goes on answering for up to twenty seconds, also once it can be
    /// reached again.
    fn is_from_a_leader_that_may_be_deposed(&self) -> bool {
        let heard = self
            .replicas
            .iter()
            .filter(|replica| (1..QUORUM_LIFE.as_nanos() as u64).contains(&replica.active));
        self.replicas
            .iter()
            .all(|replica| replica.name != self.leader)
            && heard.count() < self.replicas.len().div_ceil(2)
    }
}

#[derive(Clone, Deserialize)]
pub struct StreamState {
    pub messages: u64,
    pub bytes: u64,
    pub first_seq: u64,
    pub last_seq: u64,
    #[serde(default)]
    pub num_subjects: u64,
}

impl StreamState {
    pub fn sequences(&self) -> RangeInclusive<u64> {
        self.first_seq.max(1)..=self.last_seq
    }

    /// Whether there must be a message at this sequence. Once any is deleted from the middle, there
    /// is no telling.
    pub fn must_have(&self, sequence: u64) -> bool {
        self.sequences().contains(&sequence) && self.messages == self.last_seq + 1 - self.first_seq
    }
}

#[derive(Clone, Deserialize)]
pub struct ConsumerInfo {
    pub config: Value,
    pub created: String,
    pub delivered: Progress,
    pub ack_floor: Progress,
    /// Not yet delivered.
    pub num_pending: u64,
    /// Delivered, and not yet acknowledged.
    pub num_ack_pending: u64,
    #[serde(default)]
    pub paused: bool,
    cluster: Option<Cluster>,
}

impl ConsumerInfo {
    /// Every guess up to this sequence is acknowledged, and so has its outcome.
    pub fn done_through(&self) -> u64 {
        // A new leader says that nothing is pending until it has loaded its state, so there only
        // the floor counts.
        let is_replicated = self
            .cluster
            .as_ref()
            .is_some_and(|cluster| !cluster.replicas.is_empty());
        if self.num_ack_pending == 0 && !is_replicated {
            self.delivered.stream_seq
        } else {
            self.ack_floor.stream_seq
        }
    }

    pub fn has_leader(&self) -> bool {
        self.cluster
            .as_ref()
            .is_some_and(|cluster| !cluster.leader.is_empty())
    }

    pub fn backlog(&self) -> u64 {
        self.num_pending + self.num_ack_pending
    }
}

#[derive(Clone, Copy, Deserialize)]
pub struct Progress {
    pub consumer_seq: u64,
    pub stream_seq: u64,
}

/// On a cluster the state may be a replica's, and behind. What must be exact goes by [`position`].
pub async fn stream(js: &JetStream, stream: Stream) -> Result<StreamInfo, Fault> {
    stream_with(js, stream, json!({})).await
}

pub async fn stream_with(
    js: &JetStream,
    stream: Stream,
    request: Value,
) -> Result<StreamInfo, Fault> {
    let info: StreamInfo = js
        .call(js.api_subject("STREAM.INFO", stream, ""), &request)
        .await?;
    // During an election any replica may answer.
    let is_unled = |cluster: &Cluster| {
        cluster.leader.is_empty() || cluster.is_from_a_leader_that_may_be_deposed()
    };
    if info.config["num_replicas"] != 1 && info.cluster.as_ref().is_none_or(is_unled) {
        return Err(Fault::Other(format!(
            "{} has no leader",
            js.names().stream(stream)
        )));
    }
    Ok(info)
}

/// A sequence that no message confirmed before this call lies beyond, and that every later message
/// does.
///
/// It takes two answers. A node that has just restarted answers an info request however far behind
/// it is, but not a get. A deposed leader answers both, but only the info gives it away.
pub async fn position(js: &JetStream, of: Stream) -> Result<u64, Fault> {
    let (last, info) = tokio::try_join!(js.last(of, ">"), stream(js, of))?;
    Ok(last
        .map_or(0, |last| last.sequence)
        .max(info.state.last_seq))
}

/// Like [`stream`], but a fault if the answer is behind.
pub async fn current(js: &JetStream, of: Stream) -> Result<StreamInfo, Fault> {
    let (position, info) = (position(js, of).await?, stream(js, of).await?);
    if info.state.last_seq < position {
        return Err(Fault::Other(format!(
            "a replica that is behind answered for {}",
            js.names().stream(of)
        )));
    }
    Ok(info)
}

/// The sequence that a refused conditional write should have expected.
pub fn actual_sequence(refusal: &Fault) -> Option<u64> {
    let Fault::Refused {
        code: Fault::WRONG_LAST_SEQUENCE,
        description,
        ..
    } = refusal
    else {
        return None;
    };
    description.rsplit(' ').next()?.parse().ok()
}

pub async fn consumer(js: &JetStream) -> Result<ConsumerInfo, Fault> {
    js.call(
        js.api_subject("CONSUMER.INFO", Stream::Guesses, &format!(".{CONSUMER}")),
        &json!({}),
    )
    .await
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
    let oldest = js.next(Stream::Guesses, ">", sequence).await?;
    Ok(oldest.map_or(Duration::ZERO, |guess| age(Origin::of(&guess).stamp)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leader_that_has_not_heard_from_a_quorum_is_not_believed() {
        let is_doubted = |replicas: &[(&str, u64)]| {
            let replicas = replicas.iter().map(|&(name, millis)| Replica {
                name: name.into(),
                active: millis * 1_000_000,
            });
            Cluster {
                leader: "n0".into(),
                replicas: replicas.collect(),
            }
            .is_from_a_leader_that_may_be_deposed()
        };
        assert!(
            is_doubted(&[("n1", 5000), ("n2", 4100)]) && is_doubted(&[("n1", 5000), ("n2", 0)])
        );
        assert!(is_doubted(&[
            ("n1", 10),
            ("n2", 5000),
            ("n3", 5000),
            ("n4", 5000)
        ]));
        assert!(
            !is_doubted(&[("n1", 900), ("n2", 60_000)]) && !is_doubted(&[("n0", 5000), ("n2", 0)])
        );
    }

    #[test]
    fn a_leader_that_has_not_loaded_its_pending_guesses_does_not_pass_them_for_done() {
        let done_through = |cluster: Value| {
            let info = json!({
                "config": {}, "created": "", "num_pending": 0, "num_ack_pending": 0, "cluster": cluster,
                "delivered": {"consumer_seq": 9, "stream_seq": 9}, "ack_floor": {"consumer_seq": 4, "stream_seq": 4},
            });
            serde_json::from_value::<ConsumerInfo>(info)
                .unwrap()
                .done_through()
        };
        assert_eq!(
            done_through(json!({"leader": "n0", "replicas": [{"name": "n1"}, {"name": "n2"}]})),
            4
        );
        assert_eq!(done_through(Value::Null), 9);
    }
}
