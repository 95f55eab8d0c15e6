//! Warnings about the workers, and the guesses and requests that wait for them.

use std::time::Duration;

use scoring_client::{CONSUMER, Stream};

use crate::status::snapshot::Status;
use scoring_service::broker::link::JetStream;
use scoring_service::setup::installed::Installed;
use scoring_service::telemetry::api::{REPORT_WINDOW, RequestCounts, SLOW};
use scoring_service::telemetry::health::UNANSWERED_LIMIT;

/// A healthy fleet stores a guess's outcome within milliseconds.
const LONG_WAIT_SECONDS: f64 = 2.0;

/// Warn once one request in this many is refused, or is slow.
const ONE_REQUEST_IN: u64 = 10;

pub fn workers(status: &Status) -> Option<String> {
    if status.workers.is_empty() {
        return Some(scoring_client::Error::NoWorker.to_string());
    }
    status.workers.iter().find_map(|worker| {
        let problem = worker.problem.as_ref()?;
        Some(format!("worker {} is not ready: {problem}", worker.name))
    })
}

pub fn no_referee(status: &Status) -> Option<String> {
    let workers = &status.workers;
    let is_vacant = !workers.is_empty() && !workers.iter().any(|worker| worker.is_referee);
    is_vacant.then(|| {
        "no worker is the referee, so no guess, command or deadline is decided; a takeover takes \
         seconds, and after that the workers' logs say why each steps down"
            .to_owned()
    })
}

pub fn unanswered_pulls(status: &Status, js: &JetStream) -> Option<String> {
    let workers = status.workers.iter();
    let worst = workers.max_by_key(|worker| worker.pulls_unanswered_seconds)?;
    let seconds = worst.pulls_unanswered_seconds;
    if Duration::from_secs(seconds) < UNANSWERED_LIMIT {
        return None;
    }
    let stream = js.names().stream(Stream::Journal);
    Some(format!(
        "the pulls of worker {} have gone unanswered for {seconds}s, though it is connected; look \
         in its log for a missing permission, or give the consumer a new leader with \
         `nats consumer cluster step-down {stream} {CONSUMER}`",
        worst.name
    ))
}

/// The likeliest reason why guesses are waiting, though every worker is ready.
pub fn backlog(status: &Status, installed: &Installed) -> Option<String> {
    if status.oldest_waiting_seconds < LONG_WAIT_SECONDS {
        return None;
    }
    let consumer = &installed.consumer;
    if let Some(limit) = consumer.config.max_ack_pending.get()
        && consumer.num_ack_pending >= limit
    {
        return Some(format!(
            "the consumer's max_ack_pending, {limit}, is used up; \
             `worker init` restores the default"
        ));
    }
    if status.undecided == 0 && consumer.num_pending == 0 {
        return Some(format!(
            "batches that were taken and not acknowledged: {}; they come back after ack_wait",
            consumer.num_ack_pending
        ));
    }
    if status.seconds_to_drain.is_none() {
        return Some(format!(
            "the backlog is growing: {:.0} guesses arrive a second and {:.0} are handled",
            status.arriving_per_second, status.handled_per_second
        ));
    }
    Some(format!(
        "the backlog is old, and shrinking: {:.0} guesses are handled a second",
        status.handled_per_second
    ))
}

pub fn about_to_expire(status: &Status) -> Option<String> {
    let horizon = status.streams[Stream::Guesses as usize].max_age_seconds?;
    if status.oldest_waiting_seconds <= horizon / 2.0 {
        return None;
    }
    let left = horizon - status.oldest_waiting_seconds;
    Some(format!(
        "a guess will expire unscored in {left:.0}s; lengthen the horizon with `worker init`"
    ))
}

pub fn api(status: &Status) -> Vec<String> {
    let all: RequestCounts = status.workers.iter().map(|worker| worker.api).sum();
    let is_many = |count: u64| count > 0 && count * ONE_REQUEST_IN >= all.requests;
    let share = |count| {
        format!(
            "{count} of {} requests in the last {REPORT_WINDOW:?}",
            all.requests
        )
    };
    let mut warnings = Vec::new();
    if is_many(all.unavailable) {
        warnings.push(format!(
            "the API is refusing: {} got `unavailable`; the workers log the cause, as \"cannot \
             answer\"",
            share(all.unavailable)
        ));
    }
    if is_many(all.slow) {
        warnings.push(format!(
            "the API is slow: {} took over {SLOW:?}; look at the servers' load, and add workers \
             if theirs is low",
            share(all.slow)
        ));
    }
    warnings
}
