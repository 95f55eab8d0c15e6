//! Checks that what is stored follows from the log.
//!
//! A fresh referee decides the log again, and the [`books`] must have its decisions. The [`outcomes`]
//! are read alongside, and the [`settlements`] last. Both must be what the books call for. All of it
//! is held against one [`snapshot`], so live traffic raises no alarm.
//!
//! [`rejections`] is a job of its own: an operator's way to look into rejections and replay them.

mod archived_rejections;
mod books;
mod context;
pub mod findings;
mod join;
mod outcomes;
mod reading;
pub mod rejections;
mod repair;
mod replayed;
pub mod scope;
mod settlements;
mod snapshot;
mod verdict;

use std::io;

use anyhow::Result;
use indicatif::ProgressBar;
use scoring_service::books::game_subject;
use scoring_service::broker::connection::Connection;
use scoring_service::broker::link::JetStream;

pub use self::context::Request;
use self::context::{Audit, Round};
use self::findings::{Finding, Kind, Summary};

/// `connection` leads to the same broker as `js`. Long runs of messages are read through it.
pub async fn run(
    js: &JetStream,
    connection: &Connection,
    request: &Request,
    progress: &ProgressBar,
    report: &mut dyn FnMut(Finding) -> io::Result<()>,
) -> Result<Summary> {
    let mut audit = Audit::new(js, connection.dialer(), request, progress, report).await?;
    if request.repair {
        repair_books(&mut audit).await?;
        repair_outcomes(&mut audit).await?;
    } else {
        outcomes::check(&audit).await?;
    }
    audit.round = Round::Report;
    for (id, cause) in audit.bad_books.borrow().iter() {
        audit.found(Kind::Differing, &game_subject(js.names(), id), None, cause)?;
    }
    settlements::check(&audit).await?;
    Ok(audit.summary.into_inner())
}

async fn repair_books(audit: &mut Audit<'_>) -> Result<()> {
    books::Pass::start(audit).await?.finish().await?;
    let were_bad = audit.bad_books.take();
    if were_bad.is_empty() {
        return Ok(());
    }
    repair::rebuild(audit.js, were_bad.keys()).await?;
    audit.begin(Round::Report).await?;
    books::Pass::start(audit).await?.finish().await?;
    for id in were_bad.keys().filter(|id| !audit.has_bad_book(id)) {
        let book = game_subject(audit.js.names(), id);
        let detail = "the game has been built again from the guess stream";
        audit.found(Kind::Repaired, &book, None, detail)?;
    }
    Ok(())
}

/// Goes through the outcomes once for each round that has something to do.
async fn repair_outcomes(audit: &mut Audit<'_>) -> Result<()> {
    audit.round = Round::RemoveWrongResults;
    outcomes::check(audit).await?;
    while let Some(round) = audit.next_round.take() {
        audit.begin(round).await?;
        outcomes::check(audit).await?;
    }
    // What took the place of the others has been reported.
    for (subject, sequence) in audit.removed.take() {
        let detail = "a wrong message has been removed";
        audit.found(Kind::Repaired, &subject, sequence, detail)?;
    }
    Ok(())
}
