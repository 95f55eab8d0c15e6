//! Runs a nats-server on loopback with a throwaway store.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use tempfile::TempDir;
use tokio::time::{Instant, sleep};

const START_TIMEOUT: Duration = Duration::from_secs(30);

/// A running server. Dropping it ends the process and removes its store.
pub struct Server {
    process: Child,
    url: String,
    folder: TempDir,
}

impl Server {
    /// Starts a server with JetStream on `port`, or on a free one. `config` is added to its
    /// configuration file.
    pub async fn start(binary: &Path, port: Option<u16>, config: &str) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("scoring-nats-").tempdir()?;
        fs::write(folder.path().join("nats.conf"), config)?;
        let log = fs::File::create(folder.path().join("log"))?;
        let process = Command::new(binary)
            .args([
                "--addr",
                "127.0.0.1",
                "--port",
                &port.map_or("-1".to_owned(), |port| port.to_string()),
            ])
            .args(["--jetstream", "--store_dir"])
            .arg(folder.path())
            .arg("--ports_file_dir")
            .arg(folder.path())
            .arg("--config")
            .arg(folder.path().join("nats.conf"))
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            // Out of Ctrl-C's reach, so that the workers can finish before their server goes.
            .process_group(0)
            .spawn()
            .with_context(|| format!("cannot run {}", binary.display()))?;
        let mut server = Self {
            process,
            url: String::new(),
            folder,
        };
        let deadline = Instant::now() + START_TIMEOUT;
        loop {
            if let Some(url) = server.announced_url() {
                server.url = url;
                return Ok(server);
            }
            if server.process.try_wait()?.is_some() {
                return Err(server.ended().await);
            }
            ensure!(
                Instant::now() < deadline,
                "nats-server did not start within {START_TIMEOUT:?}"
            );
            sleep(Duration::from_millis(10)).await;
        }
    }

    /// Where clients connect.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Waits until the server has ended by itself, and says how.
    pub async fn ended(&mut self) -> anyhow::Error {
        while matches!(self.process.try_wait(), Ok(None)) {
            sleep(Duration::from_millis(200)).await;
        }
        let log = fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
        anyhow!(
            "nats-server ended: {}",
            log.trim().lines().last().unwrap_or("it printed nothing")
        )
    }

    fn announced_url(&self) -> Option<String> {
        let mut files = fs::read_dir(self.folder.path())
            .ok()?
            .flatten()
            .map(|entry| entry.path());
        let ports =
            fs::read(files.find(|path| path.extension().is_some_and(|end| end == "ports"))?)
                .ok()?;
        Some(
            serde_json::from_slice::<serde_json::Value>(&ports).ok()?["nats"][0]
                .as_str()?
                .to_owned(),
        )
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Either fails only if the process has already gone.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
