//! Warnings about the servers and the streams.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use scoring_client::{Namespace, Stream};

use crate::status::snapshot::{Loss, Status, StreamStatus};
use scoring_service::broker::link::JetStream;
use scoring_service::setup::installed::Installed;
use scoring_service::telemetry::fleet::WorkerReport;

const NEAR_LIMIT: f64 = 0.8;

/// Each stored id is a subject, which the broker indexes in memory.
const BYTES_PER_ID: u64 = 400;
const MANY_IDS: u64 = 1_000_000;
const MIB: u64 = 1 << 20;

/// Nothing clears a recorded loss, so its warning expires after this long.
const RECENT_LOSS: Duration = Duration::from_secs(24 * 60 * 60);

const FREE_SOME: &str = "or free some, as a shorter horizon does (`worker init --horizon`)";

pub fn storage_full(status: &Status) -> Option<String> {
    let is_full = status.workers.iter().any(|worker| worker.storage_full);
    is_full.then(|| {
        format!(
            "the server's or the account's storage is full, so guesses are refused, and \
             commands and deadlines stop too; raise the server's max_file_store or the account's \
             max_file, {FREE_SOME}"
        )
    })
}

pub fn storage_nearly_full(status: &Status) -> Vec<String> {
    let of_servers = status.workers.iter().map(|worker| worker.server_fill);
    let fills = [
        ("the account's", "max_file", status.account_fill),
        ("a server's", "max_file_store", of_servers.reduce(f64::max)),
    ];
    let warning = |(whose, setting, fill): (_, _, Option<f64>)| {
        let percent = percent_if_near_limit(fill?)?;
        Some(format!(
            "{whose} storage is at {percent:.0}% of its limit, where every stream refuses \
             writes; raise its {setting}, {FREE_SOME}"
        ))
    };
    fills.into_iter().filter_map(warning).collect()
}

pub fn nearly_full(stream: &StreamStatus, js: &JetStream) -> Option<String> {
    let percent = percent_if_near_limit(stream.fill)?;
    let name = &stream.name;
    let is = |kind| name == js.names().stream(kind);
    let command = if is(Stream::Guesses) {
        "worker init --max-guess-bytes"
    } else if is(Stream::Results) || is(Stream::Rejected) {
        "worker init --max-result-bytes"
    } else {
        "nats stream edit --max-bytes"
    };
    let effect = if is(Stream::Guesses) {
        "refuses guesses, and stops commands and deadlines too"
    } else {
        "refuses writes"
    };
    Some(format!(
        "{name} is at {percent:.0}% of its limit, where it {effect}; raise it with `{command}`"
    ))
}

fn percent_if_near_limit(fill: f64) -> Option<f64> {
    (fill >= NEAR_LIMIT).then(|| (fill * 100.0).min(100.0))
}

pub fn lost_replicas(status: &Status) -> Option<String> {
    if status.lost_replicas.is_empty() {
        return None;
    }
    let names: Vec<_> = status.lost_replicas.keys().map(String::as_str).collect();
    Some(format!(
        "a replica is lost, of {}; `nats stream report` names the server. Start it again or \
         replace it, and restart no other until it has caught up",
        names.join(", ")
    ))
}

pub fn unsafe_setting(installed: &Installed, js: &JetStream) -> Option<String> {
    let checked = installed.check(js.names(), &js.nats().server_version());
    Some(format!("workers refuse to run: {}", checked.err()?))
}

pub fn went_back(loss: &Loss, names: &Namespace, now: SystemTime) -> Option<String> {
    let time = SystemTime::from(loss.time);
    let age = now.duration_since(time).unwrap_or_default();
    if age > RECENT_LOSS {
        return None;
    }
    let remedy = if loss.stream == names.stream(Stream::Guesses) {
        "guesses or commands are lost, so decide about the games that are held"
    } else {
        "workers make good what it lost, so there is nothing to do unless games are held"
    };
    let name = &loss.stream;
    let when = humantime::format_rfc3339_seconds(time.max(SystemTime::UNIX_EPOCH));
    Some(format!(
        "{name} went back, as after a power loss (noticed at {when}); {remedy}"
    ))
}

pub fn many_ids(installed: &Installed) -> Option<String> {
    let streams = installed.streams.iter();
    let ids: u64 = streams.map(|stream| stream.state.num_subjects).sum();
    if ids < MANY_IDS {
        return None;
    }
    let mib = ids * BYTES_PER_ID / MIB;
    Some(format!(
        "{ids} stored ids take about {mib} MiB of memory on each server; --archive-after and a horizon bound that"
    ))
}

pub fn few_replicas(installed: &Installed) -> Option<String> {
    let replicas = installed.streams.iter().map(|it| it.config.num_replicas);
    let risk = match replicas.min()? {
        1 => "there is one replica, so one lost disk loses guesses",
        2 => "there are two replicas, so guesses are refused while either server is down",
        _ => return None,
    };
    Some(format!("{risk}; {}", installed.way_to_replicas(3)))
}

pub fn unsynced_servers(status: &Status) -> Option<String> {
    let servers = named_by_any_worker(status, |worker| &worker.unsynced_servers)?;
    Some(format!(
        "`sync_interval: always` is not set on {servers}, so a power loss can take guesses that \
         were confirmed; set it under `jetstream`, on nats-server 2.10 or later, and restart one \
         server at a time"
    ))
}

/// Without this warning, a mistyped `--nats-monitor` address would look like a healthy server.
pub fn unread_servers(status: &Status) -> Option<String> {
    let servers = named_by_any_worker(status, |worker| &worker.unread_servers)?;
    Some(format!(
        "the workers cannot read {servers} of --nats-monitor; check that the server is up, and \
         that this is its monitoring port"
    ))
}

fn named_by_any_worker(
    status: &Status,
    servers: fn(&WorkerReport) -> &Vec<String>,
) -> Option<String> {
    let named = BTreeSet::from_iter(status.workers.iter().flat_map(servers).cloned());
    (!named.is_empty()).then(|| Vec::from_iter(named).join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loss_is_news_for_a_day() {
        let loss = Loss {
            stream: "SCORING_RESULTS".to_owned(),
            time: SystemTime::UNIX_EPOCH.into(),
        };
        let after = |age| went_back(&loss, &Namespace::default(), SystemTime::UNIX_EPOCH + age);
        assert!(after(RECENT_LOSS).unwrap().contains("nothing to do"));
        assert_eq!(after(RECENT_LOSS + Duration::from_secs(1)), None);
    }
}
