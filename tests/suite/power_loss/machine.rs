//! One server and one worker, which lose their power together.

use std::path::{Path, PathBuf};

use nix::sys::signal::Signal;
use scoring_testbed::{Series, series_server};
use tempfile::TempDir;

use crate::support::disk::{Moment, Part};
use crate::support::{Bus, Worker, command, eventually, free_port, get, isolated, until};

pub struct Machine {
    worker: Option<Worker>,
    server: Worker,
    binary: PathBuf,
    port: u16,
    store: TempDir,
}

impl Machine {
    /// Starts the server and the worker. The bus reconnects after every restart.
    pub async fn start(series: Series) -> (Self, Bus) {
        let (binary, port) = (series_server(series).unwrap(), free_port());
        let store = tempfile::tempdir().unwrap();
        let mut machine = Self {
            worker: None,
            server: start_server(&binary, port, store.path()).await,
            binary,
            port,
            store,
        };
        machine.start_worker().await;
        (machine, Bus::connect(&[port]).await)
    }

    /// Returns once the worker is the referee.
    pub async fn start_worker(&mut self) {
        self.start_worker_with(&[]).await;
    }

    /// Nothing is redelivered for an hour, so no test passes thanks to a redelivery.
    pub async fn start_worker_with(&mut self, environment: &[(&str, &str)]) {
        let server = format!("127.0.0.1:{}", self.port);
        let mut run = command(&["run", "--server", &server, "--ack-wait", "1h"]);
        let worker = Worker::spawn(run.envs(environment.iter().copied()));
        worker.logs("this worker is the referee").await;
        self.worker = Some(worker.scoring().await);
    }

    pub fn worker(&self) -> &Worker {
        self.worker.as_ref().expect("a running worker")
    }

    /// Stops everything, hands the store to `change`, and starts the server alone.
    pub async fn while_off<T>(&mut self, change: impl FnOnce(&Path) -> T) -> T {
        if let Some(mut worker) = self.worker.take() {
            worker.signal(Signal::SIGKILL);
            worker.exit().await;
        }
        // The server syncs as it stops, so it loses only what the test takes from it.
        self.server.signal(Signal::SIGINT);
        self.server.exit().await;
        let changed = change(self.store.path());
        self.server = start_server(&self.binary, self.port, self.store.path()).await;
        changed
    }

    /// Copies the store once every outcome is stored, and carries on.
    pub async fn moment(&mut self, bus: &Bus) -> Moment {
        bus.drained().await;
        let moment = self.while_off(Moment::of).await;
        self.start_worker().await;
        moment
    }

    /// Puts these parts back as they were, and leaves the worker stopped.
    pub async fn lose(&mut self, parts: &[Part], since: &Moment) {
        let put_back = |store: &Path| parts.iter().for_each(|&part| since.put_back(part, store));
        self.while_off(put_back).await;
    }

    /// Waits until the worker's metric names all of these parts. Returns all that it names.
    pub async fn reports(&self, parts: &[Part]) -> Vec<String> {
        const SERIES: &str = "scoring_last_loss_timestamp_seconds{stream=\"";
        let address = self.worker().http().await;
        eventually(&format!("the metric names {parts:?}"), async || {
            let (_, text) = get(&address, "/metrics").await?;
            let name = |line: &str| Some(line.strip_prefix(SERIES)?.split_once('"')?.0.to_owned());
            let names: Vec<String> = text.lines().filter_map(name).collect();
            let is_named = |part: &Part| names.iter().any(|name| name == part.name());
            parts.iter().all(is_named).then_some(names)
        })
        .await
    }

    pub async fn reports_only(&self, parts: &[Part]) {
        let names = self.reports(parts).await;
        assert_eq!(names.len(), parts.len(), "{names:?}");
    }
}

async fn start_server(binary: &Path, port: u16, store: &Path) -> Worker {
    let server = Worker::spawn(
        isolated(binary)
            .args(["--addr", "127.0.0.1", "--port", &port.to_string()])
            .args(["--jetstream", "--store_dir"])
            .arg(store),
    );
    let is_ready = async || server.log().contains("Server is ready");
    until("the server is ready", is_ready).await;
    server
}
