//! `restore`.

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use serde_json::json;

use super::exit::{Exit, usage};
use super::render::{Output, count_of, progress_bar, say, say_json, timestamp};
use super::source::InputPath;
use crate::audit;
use crate::audit::findings::AuditSummary;
use crate::backup::reader::{Unusable, VerifiedBackup};
use crate::backup::restore::{self, RestoreOptions, Restored};
use scoring_service::broker::connection::Connection;
use scoring_service::broker::link::JetStream;

#[derive(clap::Args)]
pub struct RestoreCommand {
    /// The file that `worker backup` wrote; - reads standard input
    path: InputPath,
    #[command(flatten)]
    options: RestoreOptions,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

impl RestoreCommand {
    pub async fn run(self) -> Result<Exit> {
        let progress = progress_bar();
        let exit = self.restore(&progress).await;
        progress.finish_and_clear();
        exit
    }

    async fn restore(&self, progress: &ProgressBar) -> Result<Exit> {
        let backup = self.open_backup(progress)?;
        let js = self.connection.open().await?;
        let dialer = self.connection.dialer();
        let restored = restore::run(&js, &dialer, &backup, self.options, progress).await?;
        let in_words = in_words(&backup, &restored);

        // Audit before the gate lets workers in, so that running the command again also finishes an
        // interrupted audit. The gate opens whatever the audit finds, as there is no better data.
        let audited = run_audit(&js, &self.connection, progress).await;
        let opened = restored.gate.open().await;
        opened.context("the restore did not finish; mend the cause and run it again")?;
        progress.finish_and_clear();

        if self.output.json {
            say_json(&json!({
                "namespace": backup.manifest.namespace,
                "last_guess": restored.last_guess,
                "games": restored.games,
                "audit": audited.as_ref().ok(),
            }))?;
        } else {
            say(in_words)?;
        }
        let summary =
            audited.context("restored, but the audit did not finish; run `worker audit`")?;
        if !self.output.json {
            say(audit_in_words(&summary))?;
        }
        if summary.is_clean() {
            Ok(Exit::Done)
        } else {
            Ok(Exit::No)
        }
    }

    fn open_backup(&self, progress: &ProgressBar) -> Result<VerifiedBackup> {
        let path = &self.path;
        let opened = path.open_unless_terminal().map_err(Unusable::from);
        let backup = opened
            .and_then(|file| VerifiedBackup::open(file, progress))
            .map_err(|problem| usage(format!("cannot restore {path}: {problem}")))?;
        // The namespace is in every stored subject, so a restore cannot change it.
        let names = &backup.names;
        if *names != self.connection.namespace {
            let problem = format!("{path} is of namespace {names}; pass --namespace {names}");
            return Err(usage(problem));
        }
        Ok(backup)
    }
}

async fn run_audit(
    js: &JetStream,
    connection: &Connection,
    progress: &ProgressBar,
) -> Result<AuditSummary> {
    progress.reset();
    let request = audit::AuditRequest::default();
    audit::run(js, connection, &request, progress, &mut |_| Ok(())).await
}

fn in_words(backup: &VerifiedBackup, restored: &Restored<'_>) -> String {
    let games = &restored.games;
    let mut words = format!(
        "restored namespace {} as of {}, through guess {}\ngames: {} settled, {} resumed, {} held",
        backup.names,
        timestamp(backup.manifest.taken_at),
        restored.last_guess,
        games.settled,
        games.resumed,
        games.held,
    );
    if games.unreadable > 0 {
        words += &format!(", {} unreadable", games.unreadable);
    }
    if games.held > 0 {
        words +=
            "\na held game may have been paid already; `worker game show` says what can be done";
    }
    words
}

fn audit_in_words(summary: &AuditSummary) -> String {
    let verdict = if summary.is_clean() {
        "nothing is wrong"
    } else {
        "something is wrong, and `worker audit` lists it"
    };
    format!(
        "audit: {}, {}: {verdict}",
        count_of(summary.guesses, "guess", "guesses"),
        count_of(summary.settlements, "settlement", "settlements"),
    )
}
