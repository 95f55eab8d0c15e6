//! `health`.

use anyhow::Result;

use super::exit::Exit;
use super::render::{plain, say};
use crate::http::address::Address;
use crate::status::probe::{self, ProbeReply};

#[derive(clap::Args)]
pub struct HealthCommand {
    /// Ask /readyz rather than /healthz
    #[arg(long)]
    ready: bool,
    #[command(flatten)]
    address: Address,
}

impl HealthCommand {
    /// Every failure is exit code 1, which is what a container runtime expects.
    pub fn run(self) -> Result<Exit> {
        let route = if self.ready { "readyz" } else { "healthz" };
        match probe::ask(&self.address, route) {
            Ok(ProbeReply { is_healthy, body }) => {
                say(plain(body.trim()))?;
                Ok(if is_healthy { Exit::Done } else { Exit::No })
            }
            Err(error) => {
                say(plain(format!("{error:#}").trim()))?;
                Ok(Exit::No)
            }
        }
    }
}
