//! `audit`.

use anyhow::{Context, Result};
use scoring_client::GameId;
use serde_json::json;
use time::OffsetDateTime;

use super::exit::Exit;
use super::render::{Listing, Output, count_of, or_dash, progress_bar, say, say_json};
use super::values;
use crate::audit::findings::{AuditSummary, Finding};
use crate::audit::scope::AuditScope;
use crate::audit::{self, AuditRequest};
use scoring_service::broker::connection::Connection;

const HEADER: &[&str] = &["FINDING", "GUESS", "SUBJECT", "DETAIL"];

#[derive(clap::Args)]
pub struct AuditCommand {
    /// Store the outcomes that are missing, and replace those that are wrong
    #[arg(long)]
    repair: bool,
    /// Only this game's guesses, outcomes and settlement
    #[arg(long)]
    game: Option<GameId>,
    /// Only what was stored at or after this: RFC 3339, a date, or an age such as 2h
    #[arg(long, value_name = "TIME", value_parser = values::past)]
    since: Option<OffsetDateTime>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

impl AuditCommand {
    pub async fn run(self) -> Result<Exit> {
        let request = AuditRequest {
            repair: self.repair,
            scope: AuditScope {
                game: self.game,
                since: self.since,
            },
        };
        run_and_show(&self.connection, &request, self.output).await
    }
}

pub async fn run_and_show(
    connection: &Connection,
    request: &AuditRequest,
    output: Output,
) -> Result<Exit> {
    let js = connection.open().await?;
    let progress = progress_bar();
    let mut listing = Listing::new(output, HEADER).above(&progress);
    let mut report = |finding: Finding| listing.add(&finding, || row(&finding));
    let summary = audit::run(&js, connection, request, &progress, &mut report).await;
    // What was found before an error is still printed.
    progress.finish_and_clear();
    listing.flush()?;

    let summary = summary.context("the audit did not finish")?;
    if output.json {
        say_json(&json!({"summary": summary}))?;
    } else {
        say(in_words(&summary))?;
    }
    if summary.is_clean() {
        Ok(Exit::Done)
    } else {
        Ok(Exit::No)
    }
}

fn row(finding: &Finding) -> Vec<String> {
    vec![
        format!("{:?}", finding.finding).to_lowercase(),
        or_dash(finding.sequence),
        finding.subject.clone(),
        finding.detail.to_owned(),
    ]
}

fn in_words(summary: &AuditSummary) -> String {
    let mut words = format!(
        "{}, {} waiting, {}: {} missing, {} differing, {} orphaned",
        count_of(summary.guesses, "guess", "guesses"),
        summary.waiting,
        count_of(summary.settlements, "settlement", "settlements"),
        summary.missing,
        summary.differing,
        summary.orphaned,
    );
    let rarer = [
        (summary.repaired, "repaired"),
        (summary.unverifiable, "unverifiable"),
        (summary.expired, "past the kept guesses"),
        (summary.forgotten, "in forgotten games"),
    ];
    for (count, name) in rarer {
        if count > 0 {
            words += &format!(", {count} {name}");
        }
    }
    words
}
