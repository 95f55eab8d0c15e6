//! `audit`.

use anyhow::{Context, Result};
use serde_json::json;

use super::exit::Exit;
use super::render::{Listing, Output, or_dash, progress_bar, say, say_json};
use crate::broker::connection::Connection;

#[derive(clap::Args)]
pub struct Audit {
    /// Store the outcomes that are missing; nothing is ever overwritten
    #[arg(long)]
    repair: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

impl Audit {
    pub async fn run(self) -> Result<Exit> {
        let js = self.connection.open().await?;
        let progress = progress_bar();
        let mut listing =
            Listing::new(self.output, &["FINDING", "GUESS", "SUBJECT", "DETAIL"]).above(&progress);
        let summary = crate::audit::run(&js, self.repair, &progress, &mut |found| {
            let kind = format!("{:?}", found.finding).to_lowercase();
            listing.add(&found, || {
                vec![
                    kind,
                    or_dash(found.sequence),
                    found.subject.clone(),
                    found.detail.to_owned(),
                ]
            })
        })
        .await;
        progress.finish_and_clear();
        listing.flush()?;
        let summary = summary.context("the audit did not finish")?;
        if self.output.json {
            say_json(&json!({"summary": summary}))?;
        } else {
            let crate::audit::findings::Summary {
                guesses,
                waiting,
                settlements,
                missing,
                differing,
                orphaned,
                ..
            } = summary;
            let others = [
                ("repaired", summary.repaired),
                ("unverifiable", summary.unverifiable),
                ("past the kept guesses", summary.expired),
            ];
            let others: String = others
                .iter()
                .filter(|(_, count)| *count > 0)
                .map(|(name, count)| format!(", {count} {name}"))
                .collect();
            say(format!(
                "{guesses} guesses, {waiting} waiting, {settlements} settlements: {missing} missing, {differing} differing, {orphaned} orphaned{others}"
            ))?;
        }
        Ok(if summary.is_clean() {
            Exit::Done
        } else {
            Exit::No
        })
    }
}
