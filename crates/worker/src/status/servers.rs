//! Reads from the servers' monitoring ports what nothing else tells: how full each is, and whether
//! it syncs every write.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use serde::Deserialize;
use tracing::warn;
use ureq::http::Uri;

use scoring_service::telemetry::https;
use scoring_service::telemetry::metrics::Metrics;

const POLL: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Default, clap::Args)]
pub struct Servers {
    /// The NATS servers' monitoring ports, separated by commas, to warn of one that is nearly full
    /// or does not sync every write
    #[arg(
        long,
        env = "SCORING_NATS_MONITOR",
        value_name = "URL",
        value_delimiter = ','
    )]
    #[arg(value_parser = parse_url, hide_env_values = true)]
    nats_monitor: Vec<String>,
}

/// The part of a server's `/jsz` that is about its disk.
#[derive(Deserialize)]
struct Storage {
    storage: u64,
    config: StorageConfig,
}

#[derive(Deserialize)]
struct StorageConfig {
    max_storage: u64,
    /// Left out unless `sync_interval` is `always`.
    #[serde(default)]
    sync_always: bool,
}

impl Storage {
    fn fill(&self) -> f64 {
        self.storage as f64 / self.config.max_storage.max(1) as f64
    }
}

impl Servers {
    pub async fn poll_forever(&self, metrics: &Metrics) -> Infallible {
        loop {
            let mut fullest: f64 = 0.0;
            let (mut unsynced, mut unread) = (Vec::new(), Vec::new());
            for url in self.nats_monitor.clone() {
                let address = address(&url);
                let asked = tokio::task::spawn_blocking(move || storage(&url)).await;
                match asked.map_err(anyhow::Error::from).flatten() {
                    Ok(server) => {
                        fullest = fullest.max(server.fill());
                        if !server.config.sync_always {
                            unsynced.push(address);
                        }
                    }
                    Err(error) => {
                        warn!("cannot read {address} of --nats-monitor: {error}");
                        unread.push(address);
                    }
                }
            }
            metrics.server_fill.set(fullest);
            metrics.unsynced_servers.send_replace(unsynced);
            metrics.unread_servers.send_replace(unread);
            tokio::time::sleep(POLL).await;
        }
    }
}

fn storage(url: &str) -> Result<Storage> {
    let mut reply = https::agent(TIMEOUT).get(url).call()?;
    Ok(serde_json::from_reader(reply.body_mut().as_reader())?)
}

/// A URL's host and port, without any password.
fn address(url: &str) -> String {
    let uri: Uri = url.parse().unwrap_or_default();
    let host = uri.host().unwrap_or_default();
    match uri.port() {
        Some(port) => format!("{host}:{port}"),
        None => host.to_owned(),
    }
}

/// From `host:8222` or `http://host:8222/`, the address of the server's JetStream report.
fn parse_url(text: &str) -> Result<String, &'static str> {
    let text = text.trim().trim_end_matches('/');
    let text = text.strip_suffix("/jsz").unwrap_or(text);
    let (scheme, server) = text.split_once("://").unwrap_or(("http", text));
    let url = format!("{scheme}://{server}/jsz");
    let has_host = url.parse::<Uri>().is_ok_and(|uri| uri.host().is_some());
    if !has_host || !matches!(scheme, "http" | "https") {
        return Err("expected a server's monitoring port, like http://nats-1:8222");
    }
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_monitoring_port_may_be_typed_in_the_usual_ways() {
        for typed in ["n:8222", " http://n:8222/ ", "http://n:8222/jsz"] {
            assert_eq!(parse_url(typed).unwrap(), "http://n:8222/jsz");
        }
        for wrong in ["", "nats://n:4222", "two words"] {
            assert!(parse_url(wrong).is_err(), "{wrong}");
        }
    }
}
