//! Warnings about games that do not end, or do not pay.

use std::time::Duration;

use scoring_client::{GameId, Held};
use scoring_service::setup::layout::WEBHOOK;
use scoring_service::telemetry::vitals::Payments;

use crate::status::snapshot::{BlockingConsumer, Status};

/// How many games a warning names.
const NAMED_GAMES: usize = 3;

pub fn set_aside_games(status: &Status) -> Option<String> {
    let set_aside = &status.games.set_aside_games;
    let cause = &set_aside.first()?.cause;
    let ids = set_aside.iter().map(|it| &it.game);
    let (games, names) = some_of(status.games.unreadable_games, ids);
    Some(format!(
        "{games} set aside ({names}): {cause}. Such a game neither plays nor pays until the \
         referee has replayed it; if that takes long, look in the referee's log"
    ))
}

pub fn held_games(status: &Status, code: &str, count: u64) -> String {
    let with_code = status
        .games
        .held_games
        .iter()
        .filter(|game| game.held.code == code);
    let (games, names) = some_of(count, with_code.map(|held| &held.game));
    let (why, force) = match code {
        Held::REVIEW => ("for", ""),
        _ => ("as", " --force"),
    };
    format!(
        "{games} held {why} {code} ({names}); look with `worker game show`, and then use \
         `worker game settle{force}` or `worker game cancel`"
    )
}

pub fn overdue_games(status: &Status) -> Option<String> {
    if status.games.overdue == 0 {
        return None;
    }
    let (games, names) = some_of(status.games.overdue, status.games.overdue_games.iter());
    Some(format!(
        "{games} past the deadline and still open ({names}); no late guess counts, but nobody is \
         paid. It takes a referee, and room in the guess stream, to end a game"
    ))
}

/// Such as "4 games are", and the first few ids.
fn some_of<'a>(count: u64, ids: impl Iterator<Item = &'a GameId>) -> (String, String) {
    let mut names: Vec<_> = ids.take(NAMED_GAMES).map(GameId::to_string).collect();
    if count > names.len() as u64 {
        names.push("…".to_owned());
    }
    let games = match count {
        1 => "1 game is".to_owned(),
        _ => format!("{count} games are"),
    };
    (games, names.join(", "))
}

pub fn payments(status: &Status, unpaid_after: Duration) -> Option<String> {
    let payments = status.payments?;
    if payments.missing {
        return Some(
            "the consumer payments is missing, so no settlement is paid through it; \
             `worker init --consumers` creates it, and it then gets every settlement from the first. \
             Or give the workers a --webhook"
                .to_owned(),
        );
    }
    let waited = Duration::from_secs(payments.oldest_unread_seconds as u64);
    if payments.by_webhook {
        return webhook(status, payments, waited >= unpaid_after);
    }
    (waited >= unpaid_after).then(|| {
        format!(
            "payments has left a settlement unread for {} ({} in all); start the service that \
             pays, or find out why it does not acknowledge",
            humantime::format_duration(waited),
            payments.unread
        )
    })
}

fn webhook(status: &Status, payments: Payments, is_late: bool) -> Option<String> {
    let failures = status.workers.iter().flat_map(|it| &it.webhook_failure);
    let mut unresolved = failures.filter(|it| it.sequence > payments.done_through);
    let waiting = match payments.unread {
        0 => return None,
        1 => "1 game waits".to_owned(),
        count => format!("{count} games wait"),
    };
    match unresolved.next() {
        Some(failure) => Some(format!(
            "{waiting} to be paid, as the webhook fails ({}); mend its receiver, and the workers \
             will post again",
            failure.cause
        )),
        None => is_late.then(|| {
            format!(
                "{waiting} to be posted to the webhook; start a worker with --webhook, or to pay \
                 through `payments` again, remove the consumer {WEBHOOK}"
            )
        }),
    }
}

pub fn unarchived(status: &Status) -> Option<String> {
    let BlockingConsumer { stream, consumer } = status.archiving_waits_for.as_ref()?;
    Some(format!(
        "settled games are not archived, and the server's memory grows, as the consumer {consumer} \
         has yet to read their outcomes; start its service, or run `nats consumer rm {stream} {consumer}`"
    ))
}
