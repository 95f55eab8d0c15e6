//! `backup`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, bail};
use indicatif::HumanBytes;
use serde_json::json;

use super::exit::{Exit, usage};
use super::render::{Output, plain, progress_bar, say, say_json, table, timestamp};
use super::signals::stop_on_signal;
use super::source::InputPath;
use crate::backup::destination::Destination;
use crate::backup::manifest::{Manifest, SavedStream};
use crate::backup::reader::{self, Unusable};
use crate::backup::take;
use scoring_service::broker::connection::Connection;

const HEADER: &[&str] = &["STREAM", "MESSAGES", "LAST SEQUENCE", "IN THE BACKUP"];

#[derive(clap::Args)]
pub struct BackupCommand {
    /// The file to write, which must not exist, or - for standard output; it holds every secret,
    /// and gets mode 600
    path: PathBuf,
    /// Check the backup that is at PATH instead, with no server; - reads standard input
    #[arg(long)]
    verify: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

impl BackupCommand {
    pub async fn run(self) -> Result<Exit> {
        if self.verify {
            self.check()
        } else {
            self.take().await
        }
    }

    async fn take(&self) -> Result<Exit> {
        let name = if Destination::is_standard_output(&self.path) {
            "stdout".to_owned()
        } else {
            self.path.display().to_string()
        };
        // Opening a named pipe blocks until it has a reader. Catch signals only afterwards, so that
        // Ctrl-C still ends that wait.
        let destination = Destination::open(&self.path)
            .map_err(|error| usage(format!("cannot write {name}: {error}")))?;
        let stop = stop_on_signal()?;
        let writer = destination.writer()?;
        let progress = progress_bar();
        let take = async { take::run(&self.connection.open().await?, writer, &progress).await };
        let taken = stop.run_until_cancelled(take).await;
        progress.finish_and_clear();
        let Some(manifest) = taken.transpose()? else {
            bail!("interrupted, so no backup was written");
        };
        let is_stream = destination.is_stream();
        destination.finish()?;

        let verdict = in_words(&name, "written", &manifest);
        if !is_stream {
            return self.describe(&manifest, &verdict);
        }
        // Standard output may be the backup itself.
        let report = match self.output.json {
            true => self.as_json(&manifest).to_string(),
            false => verdict,
        };
        writeln!(io::stderr(), "{report}")?;
        Ok(Exit::Done)
    }

    fn check(&self) -> Result<Exit> {
        let source = InputPath::from(self.path.clone().into_os_string());
        let progress = progress_bar();
        let opened = source.open_unless_terminal().map_err(Unusable::from);
        let checked = opened.and_then(|file| reader::verify(file, &progress));
        progress.finish_and_clear();
        match checked {
            Ok(manifest) => {
                let verdict = in_words(&source.to_string(), "whole", &manifest);
                self.describe(&manifest, &verdict)
            }
            Err(problem @ Unusable::Damaged(_)) => {
                if self.output.json {
                    let path = self.path.to_string_lossy();
                    say_json(&json!({"path": path, "damaged": problem.to_string()}))?;
                } else {
                    say(plain(&format!("{source}: {problem}")))?;
                }
                Ok(Exit::No)
            }
            Err(problem) => Err(usage(format!("{source}: {problem}"))),
        }
    }

    fn describe(&self, manifest: &Manifest, verdict: &str) -> Result<Exit> {
        if self.output.json {
            say_json(&self.as_json(manifest))?;
            return Ok(Exit::Done);
        }
        let rows: Vec<_> = manifest.streams.iter().map(row).collect();
        table(HEADER, &rows)?;
        say(verdict)?;
        Ok(Exit::Done)
    }

    fn as_json(&self, manifest: &Manifest) -> serde_json::Value {
        json!({"path": self.path.to_string_lossy(), "manifest": manifest})
    }
}

fn in_words(name: &str, state: &str, manifest: &Manifest) -> String {
    plain(&format!(
        "{name} is {state}: namespace {} at {}, from nats-server {}",
        manifest.namespace,
        timestamp(manifest.taken_at),
        manifest.server
    ))
}

fn row(saved: &SavedStream) -> Vec<String> {
    let tail_bytes = saved.tail.as_ref().map_or(0, |tail| tail.bytes);
    vec![
        saved.described.config.name.clone(),
        saved.described.state.messages.to_string(),
        saved.described.state.last_seq.to_string(),
        HumanBytes(saved.snapshot.bytes + tail_bytes).to_string(),
    ]
}
