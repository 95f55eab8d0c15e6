//! Runs a nats-server, by default on loopback and with a throwaway store.

use std::fs;
use std::net::{IpAddr, Ipv4Addr};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;
use tokio::time::{Instant, sleep};

use super::child;

const START_TIMEOUT: Duration = Duration::from_secs(30);
const START_POLL: Duration = Duration::from_millis(10);
const END_POLL: Duration = Duration::from_millis(200);

/// The port number that has nats-server pick a free one.
const ANY_PORT: &str = "-1";

const CONFIG_FILE: &str = "nats.conf";

/// Where a server listens and stores.
pub struct ServerOptions {
    /// The interface.
    pub address: IpAddr,
    /// `None` for a free one.
    pub port: Option<u16>,
    /// A folder that outlasts the server.
    pub store: Option<PathBuf>,
    /// Whether the server is killed when the thread that started it ends.
    pub is_tied: bool,
}

/// A running server. Dropping it ends the process and removes its store.
pub struct Server {
    process: Child,
    binary: PathBuf,
    options: ServerOptions,
    url: String,
    folder: TempDir,
}

impl Server {
    /// Starts a server with JetStream on `port`, or on a free one. `config` is added to its
    /// configuration file.
    pub async fn start(binary: &Path, port: Option<u16>, config: &str) -> Result<Self> {
        let options = ServerOptions {
            address: Ipv4Addr::LOCALHOST.into(),
            port,
            store: None,
            is_tied: false,
        };
        Self::start_with(binary, options, config).await
    }

    /// Like [`start`](Self::start), but with any [`ServerOptions`].
    pub async fn start_with(binary: &Path, options: ServerOptions, config: &str) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("scoring-nats-").tempdir()?;
        fs::write(folder.path().join(CONFIG_FILE), config)?;
        let mut server = Self {
            process: spawn(binary, &options, folder.path())?,
            binary: binary.to_owned(),
            options,
            url: String::new(),
            folder,
        };
        server.await_start().await?;
        Ok(server)
    }

    /// Stops the server in good order, and starts it again on the same port and store.
    pub async fn restart(&mut self) -> Result<()> {
        self.stop().await?;
        self.start_again().await
    }

    /// Like [`restart`](Self::restart), but with `kill -9`.
    pub async fn crash_and_restart(&mut self) -> Result<()> {
        self.process.kill()?;
        self.process.wait()?;
        self.start_again().await
    }

    /// Has the server sync its store and end.
    pub async fn stop(&mut self) -> Result<()> {
        if self.process.try_wait()?.is_none() {
            kill(Pid::from_raw(self.pid() as i32), Signal::SIGTERM)?;
            self.ended().await;
        }
        Ok(())
    }

    async fn start_again(&mut self) -> Result<()> {
        // A killed server leaves its ports file behind, which would make the new one seem ready.
        if let Some(file) = self.ports_file() {
            fs::remove_file(file)?;
        }
        self.options.port = Some(self.port()?);
        self.process = spawn(&self.binary, &self.options, self.folder.path())?;
        self.await_start().await
    }

    async fn await_start(&mut self) -> Result<()> {
        let deadline = Instant::now() + START_TIMEOUT;
        loop {
            if let Some(url) = self.announced_url() {
                self.url = url;
                return Ok(());
            }
            if self.process.try_wait()?.is_some() {
                return Err(self.ended().await);
            }
            ensure!(
                Instant::now() < deadline,
                "nats-server did not start within {START_TIMEOUT:?}"
            );
            sleep(START_POLL).await;
        }
    }

    /// The id of its process.
    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// Where it keeps its streams.
    pub fn store(&self) -> &Path {
        self.options.store.as_deref().unwrap_or(self.folder.path())
    }

    /// The port that it listens on.
    pub fn port(&self) -> Result<u16> {
        let (_, port) = self.url.rsplit_once(':').unwrap_or_default();
        port.parse().context("nats-server announced no port")
    }

    /// Where clients connect.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Waits until the server has ended by itself, and says how.
    pub async fn ended(&mut self) -> anyhow::Error {
        while matches!(self.process.try_wait(), Ok(None)) {
            sleep(END_POLL).await;
        }
        let log = fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
        anyhow!(
            "nats-server ended: {}",
            log.trim().lines().last().unwrap_or("it printed nothing")
        )
    }

    /// Once it listens, the server writes its addresses to a `.ports` file.
    fn ports_file(&self) -> Option<PathBuf> {
        let entries = fs::read_dir(self.folder.path()).ok()?;
        let mut files = entries.flatten().map(|entry| entry.path());
        files.find(|path| path.extension().is_some_and(|end| end == "ports"))
    }

    fn announced_url(&self) -> Option<String> {
        let file = self.ports_file()?;
        let ports: serde_json::Value = serde_json::from_slice(&fs::read(file).ok()?).ok()?;
        ports["nats"][0].as_str().map(str::to_owned)
    }
}

fn spawn(binary: &Path, options: &ServerOptions, folder: &Path) -> Result<Child> {
    let log = fs::File::create(folder.join("log"))?;
    let port = options.port.map(|port| port.to_string());
    let mut command = Command::new(binary);
    if options.is_tied {
        child::tie_to_this_thread(&mut command);
    }
    command
        .args(["--addr", &options.address.to_string()])
        .args(["--port", port.as_deref().unwrap_or(ANY_PORT)])
        .args(["--jetstream", "--store_dir"])
        .arg(options.store.as_deref().unwrap_or(folder))
        .arg("--ports_file_dir")
        .arg(folder)
        .arg("--config")
        .arg(folder.join(CONFIG_FILE))
        .stdin(Stdio::null())
        .stdout(log.try_clone()?)
        .stderr(log)
        // Out of Ctrl-C's reach, so that the workers can finish before their server goes.
        .process_group(0)
        .spawn()
        .with_context(|| format!("cannot run {}", binary.display()))
}

impl Drop for Server {
    fn drop(&mut self) {
        // These calls fail only if the process has already gone.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
