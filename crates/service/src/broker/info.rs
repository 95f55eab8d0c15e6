//! What the broker says about a stream or a consumer, and how far that can be believed.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde::Deserialize;
use time::OffsetDateTime;

use super::config::{ConsumerConfig, Limit, StreamConfig};
use super::version::Version;
use crate::sabotage::{self, Sabotage};

/// Followers wait four seconds for their leader before they elect another. So a leader that has
/// heard from a majority within this time is still the leader.
const QUORUM_VALID_FOR: Duration = Duration::from_secs(3);

/// A replica that has been silent for this long is gone, and not merely busy.
const LOST_AFTER: Duration = Duration::from_secs(10);

/// The room that an ordinary result takes in a stream, generously.
pub const RESULT_BYTES: u64 = 1024;

#[derive(Clone, Deserialize)]
pub struct StreamInfo {
    pub config: StreamConfig,
    #[serde(with = "time::serde::rfc3339")]
    pub created: OffsetDateTime,
    pub state: StreamState,
    cluster: Option<ClusterInfo>,
    /// The answering server's clock. Servers before 2.10 leave it out.
    #[serde(default, rename = "ts", with = "time::serde::rfc3339::option")]
    pub clock: Option<OffsetDateTime>,
    /// How many subjects match the request's filter.
    #[serde(default, rename = "total")]
    pub matching_subjects: u64,
}

impl StreamInfo {
    /// Whether the stream has a leader, as far as this answer can show. During an election any
    /// replica answers, and a leader that was cut off goes on answering for up to twenty seconds.
    pub fn has_leader(&self) -> bool {
        let is_led =
            |cluster: &ClusterInfo| !cluster.leader.is_empty() && !cluster.may_be_deposed();
        self.config.num_replicas == 1 || self.cluster.as_ref().is_some_and(is_led)
    }

    /// Whether [`clock`](Self::clock) is the one that stamps the stream's messages. A follower that
    /// has just restarted also answers, with a clock of its own.
    pub fn is_from_leader(&self) -> bool {
        self.cluster
            .as_ref()
            .is_none_or(ClusterInfo::is_answered_by_leader)
    }

    /// The version of the server that answered. `connected` is that of the one at the other end of
    /// the connection, which may be a leaf node.
    pub fn host_version(&self, connected: &str) -> String {
        let metadata = self.config.other.get("metadata");
        if let Some(version) = metadata.and_then(|metadata| metadata["_nats.ver"].as_str()) {
            return version.to_owned();
        }
        // From 2.11 on the metadata has the version. Before that, only 2.10 includes its clock.
        let series = if self.clock.is_some() { 10 } else { 9 };
        match Version::read(connected) {
            Version(2, minor, _) if minor == series || minor < 9 => connected.to_owned(),
            _ => format!("2.{series}.x"),
        }
    }

    /// Whether it is on a cluster, though it may have one replica. A leaf node that is alone gives
    /// its own name as its cluster's.
    pub fn is_on_a_cluster(&self) -> bool {
        let is_real = |it: &ClusterInfo| !it.name.is_empty() && it.name != it.leader;
        self.config.num_replicas > 1 || self.cluster.as_ref().is_some_and(is_real)
    }

    pub fn lost_replicas(&self) -> u8 {
        let lost = |cluster: &ClusterInfo| cluster.lost_replicas(self.config.num_replicas);
        self.cluster.as_ref().map_or(0, lost)
    }

    /// How much of its tighter limit is used, or 0 if it has none.
    pub fn fill(&self) -> f64 {
        let share = |used: u64, limit: Limit| match limit.get() {
            Some(limit) => used as f64 / limit as f64,
            None => 0.0,
        };
        let messages = share(self.state.messages, self.config.max_msgs);
        let bytes = share(self.state.bytes, self.config.max_bytes);
        messages.max(bytes)
    }

    /// Whether an ordinary result would be refused.
    pub fn is_full(&self) -> bool {
        let has_no_room = |limit| self.state.bytes + RESULT_BYTES > limit;
        self.fill() >= 1.0 || self.config.max_bytes.get().is_some_and(has_no_room)
    }

    /// Whether messages may have been dropped for their age. The stream's own age would say more,
    /// but `created` is new after a restore.
    pub fn has_begun_to_expire(&self) -> bool {
        self.state.first_seq > 1 && self.config.max_age.is_set()
    }
}

#[derive(Clone, Deserialize)]
pub struct StreamState {
    pub messages: u64,
    pub bytes: u64,
    pub first_seq: u64,
    pub last_seq: u64,
    /// The stamps of the first and the last message. They mean nothing if the stream is empty.
    #[serde(default, with = "time::serde::rfc3339::option")]
    pub first_ts: Option<OffsetDateTime>,
    #[serde(default, with = "time::serde::rfc3339::option")]
    pub last_ts: Option<OffsetDateTime>,
    #[serde(default)]
    pub num_subjects: u64,
}

impl StreamState {
    pub fn sequences(&self) -> RangeInclusive<u64> {
        self.first_seq.max(1)..=self.last_seq
    }

    /// When the oldest message that is kept was stored.
    pub fn kept_since(&self) -> Option<OffsetDateTime> {
        self.first_ts.filter(|_| self.messages > 0)
    }

    /// Whether there must be a message at this sequence. Always false once a message has been
    /// deleted from the middle of the stream, as the state does not say which one.
    pub fn must_have(&self, sequence: u64) -> bool {
        self.sequences().contains(&sequence) && self.messages == self.last_seq + 1 - self.first_seq
    }
}

#[derive(Clone, Deserialize)]
pub struct ConsumerInfo {
    pub config: ConsumerConfig,
    pub created: String,
    pub delivered: SequencePair,
    pub ack_floor: SequencePair,
    /// Not yet delivered.
    pub num_pending: u64,
    /// Delivered, and not yet acknowledged.
    pub num_ack_pending: u64,
    #[serde(default)]
    pub paused: bool,
    #[serde(default)]
    cluster: ClusterInfo,
}

impl ConsumerInfo {
    /// Every message up to this sequence is acknowledged.
    pub fn done_through(&self) -> u64 {
        // With nothing pending, all that was delivered is done, even where the floor lags. But a
        // cluster's new leader says that nothing is pending until it has loaded its state.
        let done = if self.num_ack_pending == 0 && self.cluster.replicas.is_empty() {
            self.delivered.stream_seq
        } else {
            self.ack_floor.stream_seq
        };
        done.max(self.config.opt_start_seq.saturating_sub(1))
    }

    pub fn has_leader(&self) -> bool {
        !self.cluster.leader.is_empty()
    }

    /// Unless it says otherwise, a consumer has as many replicas as its stream.
    pub fn lost_replicas(&self, of_its_stream: u8) -> u8 {
        self.cluster.lost_replicas(match self.config.num_replicas {
            0 => of_its_stream,
            own => own,
        })
    }

    /// How many messages are not yet acknowledged.
    pub fn backlog(&self) -> u64 {
        self.num_pending + self.num_ack_pending
    }
}

#[derive(Clone, Copy, Default, Deserialize)]
pub struct SequencePair {
    pub consumer_seq: u64,
    pub stream_seq: u64,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct ClusterInfo {
    name: String,
    leader: String,
    /// Every member but the one that answers.
    replicas: Vec<PeerInfo>,
}

#[derive(Clone, Deserialize)]
struct PeerInfo {
    name: String,
    /// Nanoseconds since it was heard from, or 0 for never.
    #[serde(default)]
    active: u64,
    #[serde(default)]
    offline: bool,
}

impl ClusterInfo {
    fn is_answered_by_leader(&self) -> bool {
        self.replicas
            .iter()
            .all(|replica| replica.name != self.leader)
    }

    /// How many of the `wanted` members are gone. Only a leader hears from the others, so any other
    /// answer shows none.
    fn lost_replicas(&self, wanted: u8) -> u8 {
        if self.leader.is_empty() || !self.is_answered_by_leader() {
            return 0;
        }
        let lately = 1..LOST_AFTER.as_nanos() as u64;
        let is_there = |replica: &&PeerInfo| !replica.offline && lately.contains(&replica.active);
        let with_the_leader = 1 + self.replicas.iter().filter(is_there).count();
        wanted.saturating_sub(with_the_leader as u8)
    }

    /// Whether the answer is from a leader that the others may have replaced by now.
    fn may_be_deposed(&self) -> bool {
        if sabotage::is_on(Sabotage::BelieveDeposedLeader) {
            return false;
        }
        let recently = 1..QUORUM_VALID_FOR.as_nanos() as u64;
        let in_touch = self
            .replicas
            .iter()
            .filter(|replica| recently.contains(&replica.active));
        // The leader counts too, so half of the others make a majority.
        self.is_answered_by_leader() && in_touch.count() < self.replicas.len().div_ceil(2)
    }
}

#[cfg(test)]
mod tests;
