//! Asks a worker on this host for its health, as a container runtime would.

use std::time::Duration;

use anyhow::{Context, Result};

use crate::http::address::{Address, from_this_host};

const TIMEOUT: Duration = Duration::from_secs(2);

pub struct ProbeReply {
    pub is_healthy: bool,
    pub body: String,
}

/// Gets `route` from the worker that serves HTTP at `address`.
pub fn ask(address: &Address, route: &str) -> Result<ProbeReply> {
    let address = from_this_host(address.resolve()?.context("HTTP is off")?);
    let request = ureq::get(format!("http://{address}/{route}"))
        .config()
        .proxy(None)
        .http_status_as_error(false)
        .timeout_global(Some(TIMEOUT))
        .build();
    let mut reply = request
        .call()
        .with_context(|| format!("no answer from {address}"))?;
    Ok(ProbeReply {
        is_healthy: reply.status().is_success(),
        body: reply.body_mut().read_to_string()?,
    })
}
