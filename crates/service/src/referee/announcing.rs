//! Under `--archive-after 0`, results in games get no subject. No write then tells a first delivery
//! from a repeat, so it is the referee that announces them, as it decides each only once.

use std::convert::Infallible;

use scoring_referee::stored::JournalEntry;
use scoring_referee::{Change, Event};
use tokio::time::sleep;
use tracing::warn;

use super::Term;
use crate::broker::fault::BrokerFault;
use crate::broker::link::Subscription;
use crate::broker::origin::OutcomeSource;
use crate::chores::settings;

/// Reads the setting. The subscription is for [`heed_new_settings`].
pub async fn read_setting(term: &Term) -> Result<Subscription, BrokerFault> {
    let js = &term.replica.js;
    let changes = js
        .nats()
        .subscribe(settings::subject(js.names()).into())
        .await?;
    read_again(term).await;
    Ok(changes)
}

pub async fn heed_new_settings(
    term: &Term,
    mut changes: Subscription,
) -> Result<Infallible, BrokerFault> {
    loop {
        changes.next().await?;
        sleep(settings::STORED_WITHIN).await;
        read_again(term).await;
    }
}

/// On failure every result gets a subject, which does no harm, so play goes on.
async fn read_again(term: &Term) {
    let setting = settings::load(&term.replica.js).await;
    if let Err(fault) = &setting {
        warn!("every result gets a subject, as --archive-after cannot be read: {fault}");
    }
    term.skips_subjects
        .set(setting.is_ok_and(|it| it.is_at_once()));
}

/// Announces the results of a confirmed batch that the outbox will not.
pub async fn results_without_subjects(term: &Term, entries: &[JournalEntry]) {
    for JournalEntry {
        decision, source, ..
    } in entries
    {
        // When a lost journal is decided again, results up to the newest checkpoint have been
        // announced already.
        let is_new =
            decision.at.sequence > term.booked.sequence || decision.at.stamp > term.booked.stamp;
        let Some(journalled) = source.as_ref().filter(|it| it.needs_no_subject && is_new) else {
            continue;
        };
        for event in &decision.events {
            if let Event::Changed(game, Change::Guessed(turn)) = event
                && !turn.is_blind
            {
                let source = OutcomeSource::journalled(decision.at, journalled);
                term.outbox
                    .store()
                    .announce((Some(game), &turn.id), turn.result(game).body(), &source)
                    .await;
            }
        }
    }
}
