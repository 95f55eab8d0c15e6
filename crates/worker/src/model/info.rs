//! What the broker says about a stream or a consumer, and how far that can be believed.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde::Deserialize;
use time::OffsetDateTime;

use super::config::{ConsumerConfig, Limit, StreamConfig};
use crate::sabotage::{self, Sabotage};

/// Followers wait four seconds for their leader before they elect another. So a leader that has
/// heard from a majority within this time is still the leader.
const QUORUM_LIFE: Duration = Duration::from_secs(3);

/// The room that an ordinary result takes in a stream, generously.
const RESULT_BYTES: u64 = 1024;

#[derive(Clone, Deserialize)]
pub struct StreamInfo {
    pub config: StreamConfig,
    #[serde(with = "time::serde::rfc3339")]
    pub created: OffsetDateTime,
    pub state: StreamState,
    cluster: Option<Cluster>,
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
        let is_led = |cluster: &Cluster| !cluster.leader.is_empty() && !cluster.may_be_deposed();
        self.config.num_replicas == 1 || self.cluster.as_ref().is_some_and(is_led)
    }

    /// Whether [`clock`](Self::clock) is the one that stamps the stream's messages. A follower that
    /// has just restarted also answers, with a clock of its own.
    pub fn has_leaders_clock(&self) -> bool {
        self.cluster
            .as_ref()
            .is_none_or(Cluster::is_answered_by_leader)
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

    /// Whether messages may have been dropped for their age. `own_clock` is for servers that do not
    /// tell the time.
    pub fn has_begun_to_expire(&self, own_clock: OffsetDateTime) -> bool {
        let now = self.clock.unwrap_or(own_clock);
        let is_older_than = |max_age| self.created + max_age <= now;
        self.state.first_seq > 1 && self.config.max_age.get().is_some_and(is_older_than)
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

    /// Whether there must be a message at this sequence. Once any message has been deleted from the
    /// middle of the stream, that is known of none.
    pub fn must_have(&self, sequence: u64) -> bool {
        self.sequences().contains(&sequence) && self.messages == self.last_seq + 1 - self.first_seq
    }
}

#[derive(Clone, Deserialize)]
pub struct ConsumerInfo {
    pub config: ConsumerConfig,
    pub created: String,
    pub delivered: Progress,
    pub ack_floor: Progress,
    /// Not yet delivered.
    pub num_pending: u64,
    /// Delivered, and not yet acknowledged.
    pub num_ack_pending: u64,
    #[serde(default)]
    pub paused: bool,
    #[serde(default)]
    cluster: Cluster,
}

impl ConsumerInfo {
    /// Every guess up to this sequence is acknowledged, and so has its outcome.
    pub fn done_through(&self) -> u64 {
        // With nothing pending, all that was delivered is done, even where the floor lags. But a
        // cluster's new leader says that nothing is pending until it has loaded its state.
        let is_believed =
            self.cluster.replicas.is_empty() || sabotage::is_on(Sabotage::BelieveNothingPending);
        if self.num_ack_pending == 0 && is_believed {
            self.delivered.stream_seq
        } else {
            self.ack_floor.stream_seq
        }
    }

    pub fn has_leader(&self) -> bool {
        !self.cluster.leader.is_empty()
    }

    /// How many guesses are not yet acknowledged.
    pub fn backlog(&self) -> u64 {
        self.num_pending + self.num_ack_pending
    }
}

#[derive(Clone, Copy, Deserialize)]
pub struct Progress {
    pub consumer_seq: u64,
    pub stream_seq: u64,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Cluster {
    leader: String,
    /// Every member but the one that answers.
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
    fn is_answered_by_leader(&self) -> bool {
        self.replicas
            .iter()
            .all(|replica| replica.name != self.leader)
    }

    /// Whether the answer is from a leader that the others may have replaced by now.
    fn may_be_deposed(&self) -> bool {
        if sabotage::is_on(Sabotage::BelieveDeposedLeader) {
            return false;
        }
        let recently = 1..QUORUM_LIFE.as_nanos() as u64;
        let in_touch = self
            .replicas
            .iter()
            .filter(|replica| recently.contains(&replica.active));
        // The leader counts too, so half of the others make a majority.
        self.is_answered_by_leader() && in_touch.count() < self.replicas.len().div_ceil(2)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::config::Period;
    use crate::model::examples::{consumer_info, second, stream_info};

    /// Node `n0` leads. `others` are names, and milliseconds since each was heard from.
    fn replicated(others: &[(&str, u64)]) -> StreamInfo {
        let replica = |&(name, millis): &(&str, u64)| Replica {
            name: name.into(),
            active: millis * 1_000_000,
        };
        let mut info = stream_info(1..=5);
        info.config.num_replicas = others.len() as u8 + 1;
        info.cluster = Some(Cluster {
            leader: "n0".into(),
            replicas: others.iter().map(replica).collect(),
        });
        info
    }

    #[test]
    fn a_leader_that_has_not_heard_from_a_majority_is_not_believed() {
        assert!(replicated(&[("n1", 2999), ("n2", 60_000)]).has_leader());
        assert!(!replicated(&[("n1", 3000), ("n2", 4100)]).has_leader());
        assert!(!replicated(&[("n1", 5000), ("n2", 0)]).has_leader());
        assert!(!replicated(&[("n1", 10), ("n2", 5000), ("n3", 5000), ("n4", 5000)]).has_leader());
    }

    #[test]
    fn a_follower_may_vouch_for_its_leader_and_one_server_needs_none() {
        assert!(replicated(&[("n0", 5000), ("n2", 0)]).has_leader());
        assert!(stream_info(1..=5).has_leader());
    }

    #[test]
    fn only_the_leaders_clock_stamps_messages() {
        assert!(stream_info(1..=5).has_leaders_clock());
        assert!(replicated(&[("n1", 10), ("n2", 10)]).has_leaders_clock());
        assert!(!replicated(&[("n0", 10), ("n2", 10)]).has_leaders_clock());
    }

    #[test]
    fn during_an_election_there_is_no_leader() {
        let mut info = replicated(&[("n1", 10), ("n2", 10)]);
        info.cluster.as_mut().unwrap().leader.clear();
        assert!(!info.has_leader());
    }

    #[test]
    fn a_stream_is_as_full_as_its_tighter_limit() {
        let limited = |max_msgs, max_bytes| {
            let mut info = stream_info(1..=5);
            info.state.bytes = 3072;
            info.config.max_msgs = Limit::of(max_msgs);
            info.config.max_bytes = Limit::of(max_bytes);
            (info.fill(), info.is_full())
        };
        assert_eq!(limited(0, 0), (0.0, false));
        assert_eq!(limited(10, 4096), (0.75, false));
        assert_eq!(limited(5, 4096), (1.0, true));
        assert!(limited(0, 4095).1, "there is no room for a result");
    }

    #[test]
    fn expiry_begins_once_the_stream_is_older_than_its_limit_and_has_lost_a_message() {
        let mut info = stream_info(2..=5);
        assert!(!info.has_begun_to_expire(second(99)));
        info.config.max_age = Period::of(Duration::from_secs(60));
        assert!(!info.has_begun_to_expire(second(59)));
        assert!(info.has_begun_to_expire(second(60)));
        info.clock = Some(second(59));
        assert!(
            !info.has_begun_to_expire(second(99)),
            "the server's clock counts"
        );
        info.clock = Some(second(99));
        info.state.first_seq = 1;
        assert!(!info.has_begun_to_expire(second(99)));
    }

    #[test]
    fn only_a_stream_with_no_gaps_must_have_a_message() {
        let mut state = stream_info(3..=5).state;
        let must_have = [2, 3, 5, 6].map(|sequence| state.must_have(sequence));
        assert_eq!(must_have, [false, true, true, false]);
        state.messages -= 1;
        assert!(!state.must_have(3));
    }

    #[test]
    fn a_clusters_word_that_nothing_is_pending_is_not_believed() {
        let cluster = json!({"leader": "n0", "replicas": [{"name": "n1"}, {"name": "n2"}]});
        let done_through = |num_ack_pending, cluster: &Value| {
            let mut info = consumer_info();
            info.delivered.stream_seq = 9;
            info.ack_floor.stream_seq = 4;
            info.num_ack_pending = num_ack_pending;
            info.cluster = serde_json::from_value(cluster.clone()).unwrap();
            info.done_through()
        };
        assert_eq!(done_through(0, &json!({})), 9);
        assert_eq!(done_through(2, &json!({})), 4);
        assert_eq!(done_through(0, &cluster), 4);
    }

    #[test]
    fn a_consumer_tells_its_backlog_and_its_leader() {
        let mut info = consumer_info();
        info.num_pending = 5;
        info.num_ack_pending = 2;
        assert_eq!(info.backlog(), 7);
        assert!(!info.has_leader());
        info.cluster.leader = "n0".into();
        assert!(info.has_leader());
    }
}
