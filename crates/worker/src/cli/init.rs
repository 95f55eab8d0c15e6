//! `init`.

use std::time::Duration;

use anyhow::{Result, ensure};
use indicatif::HumanBytes;
use serde_json::Value;
use tracing::warn;

use super::exit::Exit;
use super::render::{Listing, Output};
use crate::migrate;
use scoring_service::broker::connection::Connection;
use scoring_service::broker::fault::SessionError;
use scoring_service::broker::link::JetStream;
use scoring_service::setup::init::Changes;
use scoring_service::setup::step::{self, InitStep};
use scoring_service::setup::{api_overlap, leftovers, provision};

#[derive(clap::Args)]
pub struct InitCommand {
    /// Say what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    changes: Changes,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

impl InitCommand {
    pub async fn run(self) -> Result<Exit> {
        let js = provision::patiently(async || self.connect().await).await?;
        refuse_streams_on_the_api(&js).await?;
        self.migrate_if_needed(&js).await?;
        let mut steps = provision::patiently(async || self.changes.plan(&js).await).await?;
        leftovers::refuse_any(&js).await?;
        if !self.dry_run {
            step::take_all(&js, &mut steps).await?;
            if let Err(fault) = migrate::remove_leftovers(&js).await {
                warn!("cannot remove the streams that a migration has left: {fault}");
            }
        }
        let mut listing = Listing::new(self.output, &["NAME", "ACTION", "CHANGES"]);
        for step in &steps {
            listing.add(step, || self.row(step))?;
        }
        listing.flush()?;
        Ok(Exit::Done)
    }

    async fn connect(&self) -> Result<JetStream, SessionError> {
        let connection = &self.connection;
        match connection.options()?.connect(connection.servers()?).await {
            Ok(nats) => Ok(connection.jetstream(nats)),
            Err(error) => Err(connection.explain(&error)),
        }
    }

    async fn migrate_if_needed(&self, js: &JetStream) -> Result<()> {
        let is_needed = async || migrate::is_needed(js).await.map_err(provision::classify);
        if !provision::patiently(is_needed).await? {
            return Ok(());
        }
        if self.dry_run {
            warn!("this store is in an older format, and would be migrated before these steps");
            return Ok(());
        }
        let (dialer, wanted) = (self.connection.dialer(), self.changes.wanted);
        provision::patiently(async || migrate::run(js, &dialer, wanted).await).await?;
        eprintln!("this store was in an older format, and has been migrated");
        Ok(())
    }

    fn row(&self, step: &InitStep) -> Vec<String> {
        let action = if self.dry_run {
            format!("would {}", step.action)
        } else {
            step.action.to_string()
        };
        let mut changes: Vec<String> = step
            .changes
            .iter()
            .map(|(key, old, new)| format!("{key} {} → {}", setting(key, old), setting(key, new)))
            .collect();
        changes.extend(
            step.default_replicas()
                .map(|it| format!("num_replicas {it}")),
        );
        vec![step.name.clone(), action, changes.join(", ")]
    }
}

async fn refuse_streams_on_the_api(js: &JetStream) -> Result<()> {
    let find = async || match api_overlap::find(js).await {
        // A user who may not list the streams can still run `init`.
        Err(fault) if fault.is_denial() => {
            warn!("cannot check for streams on the API's subjects: {fault}");
            Ok(Vec::new())
        }
        found => found.map_err(provision::classify),
    };
    let found = provision::patiently(find).await?;
    ensure!(found.is_empty(), "refused: {}", found.join("; "));
    Ok(())
}

/// A setting's value in the units that an operator would write it in.
fn setting(key: &str, value: &Value) -> String {
    match (key, value.as_u64().filter(|&number| number > 0)) {
        ("archive_after", None) if !value.is_null() => "0".to_owned(),
        ("max_age" | "ack_wait" | "duplicate_window" | "archive_after", Some(nanos)) => {
            humantime::format_duration(Duration::from_nanos(nanos)).to_string()
        }
        ("max_bytes", Some(bytes)) => HumanBytes(bytes).to_string(),
        ("max_age" | "max_bytes" | "archive_after", None) => "none".to_owned(),
        _ => value.to_string(),
    }
}
