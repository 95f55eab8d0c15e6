//! These have a file of their own because they use `examples`, which depends on the file under
//! test.

use serde_json::{Value, json};

use super::*;
use crate::broker::config::Period;
use crate::broker::examples::{consumer_info, stream_info};

/// Node `n0` leads. `others` are names, and milliseconds since each was heard from.
fn replicated(others: &[(&str, u64)]) -> StreamInfo {
    let replica = |&(name, millis): &(&str, u64)| PeerInfo {
        name: name.into(),
        active: millis * 1_000_000,
        offline: false,
    };
    let mut info = stream_info(1..=5);
    info.config.num_replicas = others.len() as u8 + 1;
    info.cluster = Some(ClusterInfo {
        name: "c".into(),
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
fn a_replica_is_lost_once_its_leader_has_not_heard_from_it_for_a_while() {
    let lost = |others| replicated(others).lost_replicas();
    assert_eq!(lost(&[("n1", 10), ("n2", 9999)]), 0);
    assert_eq!(lost(&[("n1", 10), ("n2", 10_000)]), 1);
    assert_eq!(lost(&[("n1", 10), ("n2", 0)]), 1);
    assert_eq!(lost(&[("n0", 10), ("n2", 0)]), 0, "a follower cannot tell");
    let mut one_was_removed = replicated(&[("n1", 10)]);
    one_was_removed.config.num_replicas = 3;
    assert_eq!(one_was_removed.lost_replicas(), 1);
    assert_eq!(stream_info(1..=5).lost_replicas(), 0);
}

#[test]
fn only_the_leaders_clock_stamps_messages() {
    assert!(stream_info(1..=5).is_from_leader());
    assert!(replicated(&[("n1", 10), ("n2", 10)]).is_from_leader());
    assert!(!replicated(&[("n0", 10), ("n2", 10)]).is_from_leader());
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
fn expiry_begins_once_a_stream_with_a_limit_has_lost_a_message() {
    let mut info = stream_info(2..=5);
    assert!(!info.has_begun_to_expire());
    info.config.max_age = Period::of(Duration::from_secs(60));
    assert!(info.has_begun_to_expire());
    info.state.first_seq = 1;
    assert!(!info.has_begun_to_expire());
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
