//! Checks that what is stored follows from the log.
//!
//! A fresh referee decides the log again, and the [`books`] must contain its decisions. The
//! [`outcomes`] are checked in the same pass, and the [`settlements`] last. Both must agree with
//! the books. Every check uses one [`snapshot`], so live traffic causes no false findings.
//!
//! [`rejections`] is separate from the audit: it lets an operator list rejections and replay them.

mod archived_rejections;
mod books;
mod context;
pub mod findings;
mod game_replay;
mod join;
mod outcomes;
pub mod rejections;
mod repair;
pub mod scope;
mod scoped_reader;
mod settlements;
mod snapshot;
mod verdict;

use std::io;

use anyhow::Result;
use indicatif::ProgressBar;
use scoring_service::books::game_subject;
use scoring_service::broker::connection::Connection;
use scoring_service::broker::link::JetStream;

pub use self::context::AuditRequest;
use self::context::{AuditContext, Round};
use self::findings::{AuditSummary, Finding, FindingKind};

/// Runs an audit. Bulk reads go through `connection`, which must lead to the same broker as `js`.
pub async fn run(
    js: &JetStream,
    connection: &Connection,
    request: &AuditRequest,
    progress: &ProgressBar,
    report: &mut dyn FnMut(Finding) -> io::Result<()>,
) -> Result<AuditSummary> {
    let mut audit = AuditContext::new(js, connection.dialer(), request, progress, report).await?;
    if request.repair {
        repair_books(&mut audit).await?;
        repair_outcomes(&mut audit).await?;
    } else {
        outcomes::check(&audit).await?;
    }
    audit.round = Round::Report;
    for (id, cause) in audit.bad_books.borrow().iter() {
        audit.found(
            FindingKind::Differing,
            &game_subject(js.names(), id),
            None,
            cause,
        )?;
    }
    settlements::check(&audit).await?;
    Ok(audit.summary.into_inner())
}

async fn repair_books(audit: &mut AuditContext<'_>) -> Result<()> {
    books::BookCheck::start(audit).await?.finish().await?;
    let were_bad = audit.bad_books.take();
    if were_bad.is_empty() {
        return Ok(());
    }
    repair::rebuild(audit.js, were_bad.keys()).await?;
    audit.begin(Round::Report).await?;
    books::BookCheck::start(audit).await?.finish().await?;
    for id in were_bad.keys().filter(|id| !audit.has_bad_book(id)) {
        let book = game_subject(audit.js.names(), id);
        let detail = "the game has been built again from the guess stream";
        audit.found(FindingKind::Repaired, &book, None, detail)?;
    }
    Ok(())
}

/// Goes through the outcomes once for each round that has something to do.
async fn repair_outcomes(audit: &mut AuditContext<'_>) -> Result<()> {
    audit.round = Round::RemoveWrongResults;
    outcomes::check(audit).await?;
    while let Some(round) = audit.next_round.take() {
        audit.begin(round).await?;
        outcomes::check(audit).await?;
    }
    // Removals that were followed by the right outcome have been reported already. These were not.
    for (subject, sequence) in audit.removed.take() {
        let detail = "a wrong message has been removed";
        audit.found(FindingKind::Repaired, &subject, sequence, detail)?;
    }
    Ok(())
}
