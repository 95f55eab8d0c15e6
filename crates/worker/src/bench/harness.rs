//! Where a benchmark runs: a namespace of its own, so that it touches nothing else on the server.

use std::cell::Cell;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_nats::Request;
use async_nats::jetstream::ErrorCode;
use bytes::Bytes;
use scoring_client::{ApiError, Client, Error, ErrorReply, Stream};
use scoring_service::broker::account;
use scoring_service::broker::connection::Connection;
use scoring_service::broker::fault::{BrokerFault, absent_on};
use scoring_service::broker::link::JetStream;
use scoring_service::setup::provision;
use scoring_testbed::child;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::http::Http;
use super::process::{self, MeasuredProcess};

/// How long a call may take. A first one may wait for a very large game, or for a backlog.
pub const CALL_TIMEOUT: Duration = Duration::from_secs(600);

const START_TIMEOUT: Duration = Duration::from_secs(60);
const START_POLL: Duration = Duration::from_millis(2);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub struct Harness {
    pub connection: Connection,
    pub js: JetStream,
    /// Connects as a game service does.
    pub client: Client,
    pub nats: async_nats::Client,
    /// Whether the namespace has `--archive-after 0`.
    pub skips_subjects: bool,
    /// The servers' process ids, if the servers are private.
    pub servers: Vec<u32>,
    /// If set, [`ask`](Self::ask) calls over HTTP and not NATS.
    pub http: Option<Http>,
    replicas: u8,
    /// The `worker` binary that is measured.
    worker: PathBuf,
    removes_early: Cell<bool>,
}

impl Harness {
    /// Takes a random namespace in place of the one that `connection` names.
    pub async fn open(mut connection: Connection, replicas: u8, worker: PathBuf) -> Result<Self> {
        connection.namespace = format!("bench-{:08x}", fastrand::u32(..)).parse()?;
        Ok(Self {
            nats: connection.open_as_client().await?.nats().clone(),
            skips_subjects: false,
            servers: Vec::new(),
            http: None,
            js: connection.open().await?,
            client: connection.client().await?.with_timeout(CALL_TIMEOUT),
            connection,
            replicas,
            worker,
            removes_early: Cell::new(false),
        })
    }

    /// A command of the measured binary, aimed at the namespace.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(&self.worker);
        command.args(arguments);
        command
    }

    /// A command for any program, with the servers and the namespace in its environment.
    pub fn program(&self, path: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(path);
        child::forget_settings(&mut command);
        child::tie_to_this_thread(&mut command);
        self.connection.pass_to(&mut command);
        command.stdin(Stdio::null()).stdout(Stdio::null());
        command
    }

    /// Starts a worker with its defaults.
    pub fn spawn_worker(&self) -> Result<MeasuredProcess> {
        let arguments = ["run", "--log-level", "warn", "--http", "127.0.0.1:0"];
        let mut command = self.command(&arguments);
        if let Some(http) = &self.http {
            http.add_worker(&mut command)?;
        }
        if self.removes_early.get() {
            command.env("SCORING_ON_DISK_AFTER", "1s");
        }
        MeasuredProcess::start(command)
    }

    /// Starts the namespace's only worker, and waits until it answers.
    pub async fn start_worker(&self) -> Result<MeasuredProcess> {
        let mut worker = self.spawn_worker()?;
        // The client's own retries are too far apart to time a start by.
        let client = self.client.clone().with_no_worker_timeout(Duration::ZERO);
        let deadline = Instant::now() + START_TIMEOUT;
        loop {
            match client.game(&"absent".parse()?).await {
                Err(Error::NoWorker) => {}
                Err(Error::Api(error)) if error.code != ApiError::UNAVAILABLE => return Ok(worker),
                other => return Ok(other.map(|_| worker)?),
            }
            worker.ensure_running()?;
            ensure!(Instant::now() < deadline, "the worker does not answer");
            sleep(START_POLL).await;
        }
    }

    /// Leaves the namespace set up and empty.
    pub async fn reset(&self) -> Result<()> {
        self.removes_early.set(false);
        self.http.iter().for_each(Http::forget_workers);
        provision::patiently(async || Ok(self.clear().await?)).await?;
        self.init(&["--replicas", &self.replicas.to_string()])
            .await?;
        if self.skips_subjects {
            self.init(&["--archive-after", "0"]).await?;
        }
        Ok(())
    }

    /// Makes a call, and retries for up to [`START_TIMEOUT`] while the reply is `unavailable`.
    pub async fn ask(&self, endpoint: &str, body: Bytes) -> Result<Bytes> {
        let deadline = Instant::now() + START_TIMEOUT;
        loop {
            let reply = self.ask_once(endpoint, body.clone()).await;
            let error = reply
                .as_ref()
                .err()
                .and_then(|it| it.downcast_ref::<ApiError>());
            if error.is_none_or(|it| it.code != ApiError::UNAVAILABLE) || Instant::now() > deadline
            {
                return reply;
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    /// Gives the reply unparsed, unless it is an error.
    pub async fn ask_once(&self, endpoint: &str, body: Bytes) -> Result<Bytes> {
        let reply = match &self.http {
            Some(http) => http.post(endpoint, &body).await?,
            None => {
                let request = Request::new().payload(body).timeout(Some(CALL_TIMEOUT));
                let subject = self.js.names().api(endpoint);
                self.nats.send_request(subject, request).await?.payload
            }
        };
        if reply.starts_with(br#"{"error""#) {
            return Err(serde_json::from_slice::<ErrorReply>(&reply)?.error.into());
        }
        Ok(reply)
    }

    /// How many results the stream should hold after `guesses` guesses in games.
    pub fn expected_results(&self, guesses: u64) -> u64 {
        if self.skips_subjects { 0 } else { guesses }
    }

    /// The private servers' total CPU time. `None` if there are none, or it cannot be read.
    pub fn server_cpu_time(&self) -> Option<Duration> {
        let times = self.servers.iter().map(|&pid| process::cpu_time(pid));
        times.reduce(|sum, time| Some(sum? + time?)).flatten()
    }

    /// Makes new workers assume that a write is on disk after a second and not ten minutes, so that
    /// archiving removes results within the benchmark.
    pub fn hasten_removals(&self) {
        self.removes_early.set(true);
    }

    /// Sets the namespace to archive each game a second after it has settled.
    pub async fn start_archiving(&self) -> Result<()> {
        self.init(&["--archive-after", "1s"]).await
    }

    async fn init(&self, flags: &[&str]) -> Result<()> {
        let mut init = tokio::process::Command::from(self.command(&["init"]));
        let ran = init.args(flags).kill_on_drop(true).output().await;
        let ran = ran.with_context(|| format!("cannot run {}", self.worker.display()))?;
        let complaint = String::from_utf8_lossy(&ran.stderr);
        ensure!(ran.status.success(), "`init` failed: {}", complaint.trim());
        Ok(())
    }

    /// Deletes the namespace's streams.
    pub async fn clear(&self) -> Result<(), BrokerFault> {
        for name in self.stream_names().await? {
            let js = self.js.clone().with_other(&name, "");
            let subject = js.api_subject("STREAM.DELETE", Stream::Other, "");
            let deleted = js.call::<IgnoredAny>(subject, &json!({})).await;
            absent_on(
                ErrorCode::STREAM_NOT_FOUND,
                deleted.map_err(BrokerFault::from),
            )?;
        }
        Ok(())
    }

    /// Releases differ in their streams, but each stream has the namespace in its name.
    async fn stream_names(&self) -> Result<Vec<String>, BrokerFault> {
        let ours = format!("{}_", self.js.names()).to_ascii_uppercase();
        let mut names = account::stream_names(&self.js, None).await?;
        names.retain(|name| name.contains(&ours));
        Ok(names)
    }
}
