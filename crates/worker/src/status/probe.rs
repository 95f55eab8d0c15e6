//! Asks a worker on this host for its health, as a container runtime would.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result};

use super::http::Address;

const TIMEOUT: Duration = Duration::from_secs(2);

pub struct Answer {
    pub is_healthy: bool,
    pub words: String,
}

/// Gets `route` from the worker that serves HTTP at `address`.
pub fn ask(address: &Address, route: &str) -> Result<Answer> {
    let mut address = address.resolve()?.context("HTTP is off")?;
    // A worker that listens on every interface is reached on loopback.
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let request = ureq::get(format!("http://{address}/{route}"))
        .config()
        .proxy(None)
        .http_status_as_error(false)
        .timeout_global(Some(TIMEOUT))
        .build();
    let mut reply = request
        .call()
        .with_context(|| format!("no answer from {address}"))?;
    Ok(Answer {
        is_healthy: reply.status().is_success(),
        words: reply.body_mut().read_to_string()?,
    })
}
