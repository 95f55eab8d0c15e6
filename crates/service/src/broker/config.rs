//! The settings of a stream and of a consumer, under the broker's names for them.
//!
//! async-nats has such types too, but they drop the settings that they do not know. `worker init`
//! sends a whole configuration back, so it would reset those. These keep them, in `other`.
//! Likewise each enum keeps a value that it does not know, so that it can be refused by name.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StreamConfig {
    pub name: String,
    pub subjects: Vec<String>,
    pub storage: StorageType,
    pub retention: RetentionPolicy,
    pub discard: DiscardPolicy,
    pub num_replicas: u8,
    #[serde(skip_serializing_if = "is_unset")]
    pub max_age: Period,
    #[serde(skip_serializing_if = "is_unset")]
    pub duplicate_window: Period,
    #[serde(skip_serializing_if = "is_unset")]
    pub max_bytes: Limit,
    #[serde(skip_serializing_if = "is_unset")]
    pub max_msgs: Limit,
    #[serde(skip_serializing_if = "is_unset")]
    pub max_msgs_per_subject: Limit,
    #[serde(skip_serializing_if = "is_unset")]
    pub max_msg_size: Limit,
    #[serde(skip_serializing_if = "is_unset")]
    pub first_seq: Option<u64>,
    #[serde(skip_serializing_if = "is_unset")]
    pub republish: Option<Republish>,
    #[serde(skip_serializing_if = "is_unset")]
    pub persist_mode: PersistenceMode,
    #[serde(skip_serializing_if = "is_unset")]
    pub allow_direct: bool,
    #[serde(skip_serializing_if = "is_unset")]
    pub allow_atomic: bool,
    #[serde(skip_serializing_if = "is_unset")]
    pub allow_rollup_hdrs: bool,
    #[serde(skip_serializing_if = "is_unset")]
    pub allow_msg_ttl: bool,
    #[serde(skip_serializing_if = "is_unset")]
    pub allow_msg_counter: bool,
    #[serde(skip_serializing_if = "is_unset")]
    pub deny_delete: bool,
    #[serde(skip_serializing_if = "is_unset")]
    pub deny_purge: bool,
    #[serde(skip_serializing_if = "is_unset")]
    pub no_ack: bool,
    #[serde(skip_serializing_if = "is_unset")]
    pub sealed: bool,
    /// Only whether there is one matters here, so it is not read any further.
    #[serde(skip_serializing_if = "is_unset")]
    pub mirror: Option<Value>,
    /// Only whether there is one, and its `src` and `dest`, matter here.
    #[serde(skip_serializing_if = "is_unset")]
    pub subject_transform: Option<Value>,
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StorageType {
    #[default]
    File,
    #[serde(untagged)]
    Other(String),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RetentionPolicy {
    #[default]
    Limits,
    #[serde(untagged)]
    Other(String),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DiscardPolicy {
    #[default]
    Old,
    New,
    #[serde(untagged)]
    Other(String),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PersistenceMode {
    #[default]
    Default,
    #[serde(untagged)]
    Other(String),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Republish {
    pub src: String,
    pub dest: String,
    #[serde(skip_serializing_if = "is_unset")]
    pub headers_only: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ConsumerConfig {
    #[serde(skip_serializing_if = "is_unset")]
    pub durable_name: String,
    pub deliver_policy: DeliverPolicy,
    pub ack_policy: AckPolicy,
    #[serde(skip_serializing_if = "is_unset")]
    pub opt_start_seq: u64,
    #[serde(skip_serializing_if = "is_unset")]
    pub filter_subject: String,
    #[serde(skip_serializing_if = "is_unset")]
    pub filter_subjects: Vec<String>,
    #[serde(skip_serializing_if = "is_unset")]
    pub deliver_subject: String,
    #[serde(skip_serializing_if = "is_unset")]
    pub priority_groups: Vec<String>,
    #[serde(skip_serializing_if = "is_unset")]
    pub ack_wait: Period,
    #[serde(skip_serializing_if = "is_unset")]
    pub inactive_threshold: Period,
    #[serde(skip_serializing_if = "is_unset")]
    pub max_expires: Period,
    #[serde(skip_serializing_if = "is_unset")]
    pub max_deliver: Limit,
    #[serde(skip_serializing_if = "is_unset")]
    pub max_ack_pending: Limit,
    #[serde(skip_serializing_if = "is_unset")]
    pub max_waiting: Limit,
    #[serde(skip_serializing_if = "is_unset")]
    pub max_batch: Limit,
    #[serde(skip_serializing_if = "is_unset")]
    pub max_bytes: Limit,
    #[serde(skip_serializing_if = "is_unset")]
    pub headers_only: bool,
    #[serde(skip_serializing_if = "is_unset")]
    pub mem_storage: bool,
    /// Zero for as many as its stream has.
    #[serde(skip_serializing_if = "is_unset")]
    pub num_replicas: u8,
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

impl ConsumerConfig {
    /// Lowers `max_ack_pending` to `cap`, and says whether it was higher.
    pub fn cap_ack_pending(&mut self, cap: Option<u64>) -> bool {
        let is_lower = |&cap: &u64| self.max_ack_pending.get().is_some_and(|most| cap < most);
        let Some(cap) = cap.filter(is_lower) else {
            return false;
        };
        self.max_ack_pending = Limit::of(cap);
        true
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeliverPolicy {
    #[default]
    All,
    ByStartSequence,
    ByStartTime,
    #[serde(untagged)]
    Other(String),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AckPolicy {
    #[default]
    Explicit,
    None,
    #[serde(untagged)]
    Other(String),
}

/// A limit on a count or a size. For "no limit" the broker writes -1, 0 or nothing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Limit(Option<i64>);

impl Limit {
    pub const NONE: Self = Self(Some(-1));

    pub const fn of(most: u64) -> Self {
        Self(Some(most as i64))
    }

    pub fn get(self) -> Option<u64> {
        self.0.filter(|&most| most > 0).map(i64::unsigned_abs)
    }

    pub fn is_set(self) -> bool {
        self.get().is_some()
    }

    /// For the few limits where 0 allows nothing.
    pub fn get_or_zero(self) -> Option<u64> {
        self.0?.try_into().ok()
    }
}

/// A length of time, in nanoseconds. For "none" the broker writes 0 or nothing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Period(Option<i64>);

impl Period {
    pub const NONE: Self = Self(Some(0));

    pub const fn of(duration: Duration) -> Self {
        Self(Some(duration.as_nanos() as i64))
    }

    pub fn get(self) -> Option<Duration> {
        Limit(self.0).get().map(Duration::from_nanos)
    }

    pub fn is_set(self) -> bool {
        self.get().is_some()
    }
}

/// A setting that is unset is left out, as an older server may not know it.
fn is_unset<T: Default + PartialEq>(setting: &T) -> bool {
    *setting == T::default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn settings_go_back_to_the_broker_as_they_came() {
        let stream = json!({
            "name": "S", "subjects": ["s.>"], "storage": "file", "retention": "limits",
            "discard": "new", "num_replicas": 3, "max_age": 0, "max_bytes": -1,
            "placement": {"cluster": "east"}, "from_a_later_server": true,
        });
        let read: StreamConfig = serde_json::from_value(stream.clone()).unwrap();
        assert_eq!(json!(read), stream);

        let consumer = json!({"deliver_policy": "newest", "ack_policy": "odd", "backoff": [1]});
        let read: ConsumerConfig = serde_json::from_value(consumer.clone()).unwrap();
        assert_eq!(json!(read), consumer);
    }

    #[test]
    fn each_way_to_write_no_limit_is_none() {
        for (written, most) in [("-1", None), ("0", None), ("null", None), ("1", Some(1))] {
            let limit: Limit = serde_json::from_str(written).unwrap();
            let period: Period = serde_json::from_str(written).unwrap();
            assert_eq!(limit.get(), most);
            assert_eq!(period.get(), most.map(Duration::from_nanos));
        }
        assert_eq!(json!([Limit::NONE, Period::NONE]), json!([-1, 0]));
    }
}
