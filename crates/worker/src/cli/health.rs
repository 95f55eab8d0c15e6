//! `health`.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result};

use super::exit::Exit;
use super::render::{plain, say};
use crate::status::http::Address;

#[derive(clap::Args)]
pub struct Health {
    /// Ask /readyz rather than /healthz
    #[arg(long)]
    ready: bool,
    #[command(flatten)]
    address: Address,
}

impl Health {
    /// Every failure is exit code 1, which is what a container runtime expects.
    pub fn run(self) -> Result<Exit> {
        let ask = || {
            let mut address = self.address.resolve()?.context("HTTP is off")?;
            if address.ip().is_unspecified() {
                address.set_ip(Ipv4Addr::LOCALHOST.into());
            }
            let request = ureq::get(format!(
                "http://{address}/{}",
                if self.ready { "readyz" } else { "healthz" }
            ))
            .config();
            let reply = request
                .proxy(None)
                .http_status_as_error(false)
                .timeout_global(Some(Duration::from_secs(2)))
                .build()
                .call();
            let mut reply = reply.with_context(|| format!("no answer from {address}"))?;
            anyhow::Ok((
                reply.status().is_success(),
                reply.body_mut().read_to_string()?,
            ))
        };
        let (healthy, words) = ask().unwrap_or_else(|error| (false, format!("{error:#}")));
        say(plain(words.trim()))?;
        Ok(if healthy { Exit::Done } else { Exit::No })
    }
}
