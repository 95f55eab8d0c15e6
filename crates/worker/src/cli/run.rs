//! `run`.

use std::io;
use std::os::fd::AsFd;

use anyhow::Result;
use scoring_service::broker::connection::Connection;
use scoring_service::setup::provision::CreateOptions;
use scoring_service::telemetry::trace::Export;

use super::exit::Exit;
use super::signals::stop_on_signal;
use super::site::HttpFlags;
use super::webhook::WebhookFlag;
use crate::worker::{self, Checks};

#[derive(clap::Args)]
pub struct RunCommand {
    #[command(flatten)]
    wanted: CreateOptions,
    #[command(flatten)]
    http: HttpFlags,
    /// Serve HTTP on the listening socket that is standard input, as `dev` hands it over
    #[arg(long, hide = true)]
    http_on_stdin: bool,
    #[command(flatten)]
    webhook: WebhookFlag,
    #[command(flatten)]
    checks: Checks,
    #[command(flatten)]
    connection: Connection,
}

impl RunCommand {
    pub async fn run(self) -> Result<Exit> {
        let stop = stop_on_signal()?;
        // Spans are exported for as long as this lives.
        let _export = Export::from_environment()?;

        let webhook = self.webhook.load(WebhookFlag::secret().as_deref())?;
        let site = if self.http_on_stdin {
            let socket = io::stdin().as_fd().try_clone_to_owned()?;
            Some(self.http.on(socket.into())?)
        } else {
            self.http.bind()?
        };
        worker::run(
            self.connection,
            self.wanted,
            site,
            webhook,
            self.checks,
            stop,
        )
        .await?;
        Ok(Exit::Done)
    }
}
