//! Asks the broker whether one outcome should be there, and reports or mends it if not.

use anyhow::Result;
use scoring_client::jetstream::Stored;

use super::context::Audit;
use super::findings::Kind;
use super::join::Outcome;
use super::repair;
use super::verdict::{self, Verdict};
use crate::model::archive::game_in;

pub async fn check(audit: &Audit<'_>, outcome: &Outcome) -> Result<()> {
    let (stream, stored) = (outcome.stream, &outcome.stored);
    let found = |kind, detail| audit.found(kind, &stored.subject, stored.guess_sequence(), detail);
    let sequence = stored.guess_sequence().unwrap_or(0);
    if audit
        .is_forgotten(game_in(&stored.subject).as_ref(), sequence)
        .await?
    {
        return Ok(());
    }
    let verdict = verdict::judge(audit, stream, stored).await?;
    if repair::outcome(audit, stream, stored, &verdict).await? {
        return Ok(());
    }
    if outcome.may_be_second && audit.is_second(stream, stored).await? {
        return found(Kind::Orphaned, "it is a second outcome on its subject");
    }
    let archived = audit
        .scorer
        .find_archived(stream, &stored.subject, sequence);
    let is_another = |archived: &Stored| {
        archived.payload != stored.payload || archived.guess_sequence() != stored.guess_sequence()
    };
    match archived.await {
        Ok(Some(archived)) if is_another(&archived) => found(
            Kind::Orphaned,
            "its subject has another outcome in the archive",
        ),
        // It is reported with the rest of the archive.
        Ok(Some(_)) => Ok(()),
        Err(fault) if !fault.is_about_one_record() => Err(fault.into()),
        Ok(None) | Err(_) => report(audit, stored, verdict),
    }
}

pub fn report(audit: &Audit<'_>, stored: &Stored, verdict: Verdict) -> Result<()> {
    let found = |kind, detail| audit.found(kind, &stored.subject, stored.guess_sequence(), detail);
    match verdict {
        // The game's record has been reported.
        Verdict::Sound | Verdict::Unverifiable => {}
        Verdict::Expired => audit.summary.borrow_mut().expired += 1,
        Verdict::Orphaned(reason) => found(Kind::Orphaned, reason)?,
        Verdict::Differing(_) => found(Kind::Differing, "its guess deserves another outcome")?,
    }
    Ok(())
}
