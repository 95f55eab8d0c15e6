//! The status's warnings. Each names a problem, or one that is coming, and what to do about it.

mod broker;
mod fleet;
mod games;

use std::time::Duration;

use super::snapshot::Status;
use scoring_service::broker::link::JetStream;
use scoring_service::setup::installed::Installed;

/// `unpaid_after` is how long `payments` may leave a settlement unread.
pub fn about(
    status: &Status,
    installed: &Installed,
    js: &JetStream,
    unpaid_after: Duration,
) -> Vec<String> {
    let mut warnings = Vec::new();
    // The likeliest cause of a backlog comes first.
    warnings.extend(broker::storage_full(status));
    warnings.extend(fleet::unanswered_pulls(status, js));
    let obstacles = [fleet::no_referee(status), fleet::workers(status)];
    let can_work = obstacles.iter().all(Option::is_none);
    warnings.extend(obstacles.into_iter().flatten());
    warnings.extend(games::set_aside_games(status));
    if can_work {
        warnings.extend(fleet::backlog(status, installed));
    }
    warnings.extend(broker::unsafe_setting(installed, js));
    warnings.extend(installed.long_duplicate_window());
    for stream in &status.streams {
        warnings.extend(broker::nearly_full(stream, js));
    }
    warnings.extend(broker::storage_nearly_full(status));
    warnings.extend(fleet::about_to_expire(status));
    warnings.extend(broker::lost_replicas(status));
    warnings.extend(fleet::api(status));
    for loss in &status.losses {
        warnings.extend(broker::went_back(loss, js.names(), js.nats().now()));
    }
    warnings.extend(games::overdue_games(status));
    for (code, &count) in &status.games.held_by_code {
        warnings.push(games::held_games(status, code, count));
    }
    warnings.extend(games::payments(status, unpaid_after));
    warnings.extend(games::unarchived(status));
    warnings.extend(broker::many_ids(installed));
    warnings.extend(broker::unsynced_servers(status));
    warnings.extend(broker::unread_servers(status));
    warnings.extend(broker::few_replicas(installed));
    warnings
}
