//! What `worker status` and the status page show.

use std::collections::BTreeMap;

use scoring_client::{Board, Player, Rejection};
use serde::Serialize;
use time::OffsetDateTime;

use super::stuck_games::StuckGames;
use scoring_service::telemetry::fleet::WorkerReport;
use scoring_service::telemetry::vitals::Payments;

#[derive(Clone, Serialize)]
pub struct Status {
    pub namespace: String,
    /// The guesses that have no stored outcome.
    pub backlog: u64,
    /// The part of the backlog that the referee has yet to decide.
    pub undecided: u64,
    /// The guesses whose outcomes workers are storing.
    pub in_flight: u64,
    pub oldest_waiting_seconds: f64,
    pub arriving_per_second: f64,
    pub handled_per_second: f64,
    /// None if the backlog is not shrinking.
    pub seconds_to_drain: Option<f64>,
    /// None if nothing was scored.
    pub mean_latency_seconds: Option<f64>,
    pub workers: Vec<WorkerReport>,
    pub streams: Vec<StreamStatus>,
    pub rejections_by_code: BTreeMap<String, u64>,
    pub recent_rejections: Vec<RecentRejection>,
    #[serde(flatten)]
    pub games: StuckGames,
    /// The latest loss of each stream that has had one, however long ago.
    pub losses: Vec<Loss>,
    /// The consumer that has yet to read outcomes which are due to be archived.
    pub archiving_waits_for: Option<BlockingConsumer>,
    /// How many replicas each stream, or the consumer, is short of, if any.
    pub lost_replicas: BTreeMap<String, u8>,
    /// The account's use of its storage. None if that has no limit, or cannot be read.
    pub account_fill: Option<f64>,
    /// None if it cannot be read.
    pub payments: Option<Payments>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Serialize)]
pub struct StreamStatus {
    pub name: String,
    pub messages: u64,
    pub bytes: u64,
    pub replicas: u64,
    pub fill: f64,
    pub max_age_seconds: Option<f64>,
}

#[derive(Clone, Serialize)]
pub struct RecentRejection {
    #[serde(flatten)]
    pub rejection: Rejection,
    #[serde(with = "time::serde::rfc3339")]
    pub time: OffsetDateTime,
}

#[derive(Clone, Serialize)]
pub struct Loss {
    /// The name of a stream, or of the consumer.
    pub stream: String,
    /// When a worker found that it had gone back.
    #[serde(with = "time::serde::rfc3339")]
    pub time: OffsetDateTime,
}

#[derive(Clone, Serialize)]
pub struct BlockingConsumer {
    pub stream: String,
    pub consumer: String,
}

/// A board with the players who were taken off it, which the API gives only in the game's view.
#[derive(Serialize)]
pub struct BoardView {
    #[serde(flatten)]
    pub board: Board,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub disqualified: Vec<Player>,
}
