//! `init`.

use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::HumanBytes;
use serde_json::Value;

use super::exit::Exit;
use super::render::{Listing, Output};
use crate::broker::connection::Connection;
use crate::broker::inspect;
use crate::setup::init::Changes;
use crate::setup::provision;
use crate::setup::step::Action;

#[derive(clap::Args)]
pub struct Init {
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

impl Init {
    pub async fn run(self) -> Result<Exit> {
        let js = provision::patiently(async || {
            let connected = self
                .connection
                .options()?
                .connect(self.connection.servers()?)
                .await;
            Ok(self
                .connection
                .jetstream(connected.map_err(|error| self.connection.explain(&error))?))
        })
        .await?;
        let steps = provision::patiently(async || self.changes.plan(&js).await).await?;
        if !self.dry_run {
            for (taken, step) in steps.iter().enumerate() {
                let changed = steps[..taken]
                    .iter()
                    .filter(|step| step.action != Action::Keep)
                    .map(|step| &step.name);
                let changed = changed.collect::<Vec<_>>();
                provision::patiently(async || step.take(&js).await)
                    .await
                    .with_context(|| {
                        format!(
                            "changed {changed:?}, but cannot {} {}",
                            step.action, step.name
                        )
                    })?;
            }
            provision::patiently(async || {
                Ok(inspect::installed(&js)
                    .await?
                    .check(js.names(), &js.nats().server_version())?)
            })
            .await?;
        }
        let mut listing = Listing::new(self.output, &["NAME", "ACTION", "CHANGES"]);
        for step in &steps {
            let change = |(key, old, new): &(String, Value, Value)| {
                format!("{key} {} → {}", setting(key, old), setting(key, new))
            };
            let action = if self.dry_run {
                format!("would {}", step.action)
            } else {
                step.action.to_string()
            };
            listing.add(step, || {
                vec![
                    step.name.clone(),
                    action,
                    step.changes
                        .iter()
                        .map(change)
                        .collect::<Vec<_>>()
                        .join(", "),
                ]
            })?;
        }
        listing.flush()?;
        Ok(Exit::Done)
    }
}

fn setting(key: &str, value: &Value) -> String {
    match (key, value.as_u64().filter(|&number| number > 0)) {
        ("max_age" | "ack_wait" | "duplicate_window", Some(nanos)) => {
            humantime::format_duration(Duration::from_nanos(nanos)).to_string()
        }
        ("max_bytes", Some(bytes)) => HumanBytes(bytes).to_string(),
        ("max_age" | "max_bytes", None) => "none".to_owned(),
        _ => value.to_string(),
    }
}
