//! The nodes of a broker, and the ways in which it can be unwell.
//!
//! A broker has one [`Trouble`] at a time. That is the most that three nodes are built to survive,
//! and the workers' checks rely on it: each compares two answers, and one of them must be true.

use time::OffsetDateTime;

use super::messages::{Millis, NANOS_PER_MILLI, clock};
use super::stream::Stream;

/// How many milliseconds a node's clock may be off. The workers need the nodes to agree to within a
/// second.
pub const NODE_SKEW: i64 = 450;

/// How often a healthy leader hears from its followers.
const HEARTBEAT: Millis = 500;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    /// One nats-server 2.9. It does not tell the time, nor say when a pull is full.
    Oldest,
    /// One current nats-server.
    Single,
    /// Three current ones.
    Cluster,
}

impl Kind {
    pub fn nodes(self) -> u8 {
        if self == Self::Cluster { 3 } else { 1 }
    }

    pub fn version(self) -> &'static str {
        if self == Self::Oldest {
            "2.9.10"
        } else {
            "2.15.1"
        }
    }
}

/// Each variant with a `stream` affects only the stream of that name.
#[derive(Default)]
pub enum Trouble {
    #[default]
    None,
    /// The disk fails now and then, and a get then says "no message found".
    ReadErrors { stream: String },
    /// Every write is refused.
    Full { stream: String },
    /// The leader has not heard from a follower `since` then. It stamps writes and stores none.
    NoQuorum { stream: String, since: Millis },
    /// A follower has restarted, and has only its `copy` from before. It answers some requests for
    /// info and some direct gets, and is given some temporary consumers.
    Behind { stream: String, copy: Stream },
    /// The old leader was cut off `since` then, has been replaced, and can be reached again. It
    /// does not know that yet, and is the first to answer some requests, from its `copy`.
    Deposed {
        stream: String,
        copy: Stream,
        since: Millis,
    },
    /// The workers' consumer has a new leader, which is still loading its state.
    NewConsumerLeader,
}

#[derive(Debug, Clone, Copy)]
pub struct Nodes {
    pub kind: Kind,
    /// How many milliseconds each node's clock is fast.
    pub skews: [i64; 3],
}

/// Who is answering a request about a stream.
#[derive(Clone, Copy)]
pub struct Answerer {
    pub node: usize,
    /// The node that it takes for the leader.
    pub leader: usize,
    /// For how long it has not heard from the other nodes.
    pub cut_off_for: Millis,
}

impl Answerer {
    pub fn healthy_leader(node: usize) -> Self {
        Self {
            node,
            leader: node,
            cut_off_for: 0,
        }
    }
}

impl Nodes {
    pub fn clock(&self, node: usize, now: Millis) -> OffsetDateTime {
        clock(now, self.skews[node])
    }

    /// The `cluster` field of an info, with the comma before it.
    pub fn describe(&self, answerer: Answerer, now: Millis) -> String {
        if self.kind != Kind::Cluster {
            return String::new();
        }
        let silence = answerer.cut_off_for.max(1 + now % HEARTBEAT) as i64 * NANOS_PER_MILLI;
        let [first, second] = [1, 2].map(|offset| {
            let other = (answerer.node + offset) % 3;
            format!(r#"{{"name":"n{other}","active":{silence}}}"#)
        });
        let leader = answerer.leader;
        format!(r#","cluster":{{"leader":"n{leader}","replicas":[{first},{second}]}}"#)
    }
}
