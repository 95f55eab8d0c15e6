//! What is hurting, or will, in words that say what to do.

use scoring_client::Stream;

use super::snapshot::Status;
use crate::broker::link::JetStream;
use crate::model::installed::Installed;

const NEAR_LIMIT: f64 = 0.8;

/// Each stored id is a subject, which the broker indexes in memory.
const BYTES_PER_ID: u64 = 400;
const MANY_IDS: u64 = 1_000_000;

/// A healthy fleet acknowledges a guess within milliseconds.
const LONG_WAIT_SECONDS: f64 = 2.0;

pub fn about(status: &Status, installed: &Installed, js: &JetStream) -> Vec<String> {
    let mut warnings: Vec<String> = backlog(status, installed).into_iter().collect();
    warnings.extend(
        installed
            .check(js.names(), &js.nats().server_version())
            .err()
            .map(|unsafe_setting| format!("workers refuse to run: {unsafe_setting}")),
    );
    for stream in status
        .streams
        .iter()
        .filter(|stream| stream.fill >= NEAR_LIMIT)
    {
        let (name, percent) = (&stream.name, (stream.fill * 100.0).min(100.0));
        warnings.push(format!(
            "{name} is at {percent:.0}% of its limit, where it refuses writes; raise it with `worker init`"
        ));
    }
    let horizon = status.streams[Stream::Guesses as usize].max_age_seconds;
    if let Some(horizon) = horizon.filter(|horizon| status.oldest_waiting_seconds > horizon / 2.0) {
        let left = horizon - status.oldest_waiting_seconds;
        warnings.push(format!(
            "a guess will expire unscored in {left:.0}s; lengthen the horizon with `worker init`"
        ));
    }
    let ids: u64 = installed
        .streams
        .iter()
        .map(|stream| stream.state.num_subjects)
        .sum();
    if ids >= MANY_IDS {
        let mib = (ids * BYTES_PER_ID) >> 20;
        warnings.push(format!(
            "{ids} stored ids take about {mib} MiB of memory on each server; a horizon bounds that"
        ));
    }
    if status.streams.iter().any(|stream| stream.replicas < 2) {
        warnings.push(
            "there is one replica, so one lost disk loses guesses; use `worker init --replicas 3`"
                .to_owned(),
        );
    }
    warnings
}

/// The likeliest reason why guesses are waiting.
fn backlog(status: &Status, installed: &Installed) -> Option<String> {
    if status.workers.is_empty() {
        return Some("no worker is running in this namespace".to_owned());
    }
    if let Some((worker, problem)) = status
        .workers
        .iter()
        .find_map(|worker| Some((&worker.name, worker.problem.as_ref()?)))
    {
        return Some(format!("worker {worker} is not ready: {problem}"));
    }
    if status.oldest_waiting_seconds < LONG_WAIT_SECONDS {
        return None;
    }
    let limit = installed
        .consumer
        .config
        .max_ack_pending
        .get()
        .filter(|&limit| status.in_flight >= limit);
    Some(match limit {
        Some(limit) => {
            format!(
                "the consumer's max_ack_pending, {limit}, is used up; `worker init` restores the default"
            )
        }
        None if installed.consumer.num_pending == 0 => {
            format!(
                "{} guesses were taken and not acknowledged; they come back after ack_wait",
                status.in_flight
            )
        }
        None if status.seconds_to_drain.is_none() => format!(
            "the backlog is growing: {:.0} guesses arrive a second and {:.0} are handled",
            status.arriving_per_second, status.handled_per_second
        ),
        None => {
            format!(
                "the backlog is old, and shrinking: {:.0} guesses are handled a second",
                status.handled_per_second
            )
        }
    })
}
