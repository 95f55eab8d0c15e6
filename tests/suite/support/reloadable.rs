//! A server whose configuration a test can change while it runs.

use std::fs;

use nix::sys::signal::Signal;
use scoring_testbed::find_server;
use tempfile::TempDir;

use super::{Worker, free_port, isolated, until};

pub struct Reloadable {
    pub process: Worker,
    pub port: u16,
    folder: TempDir,
}

impl Reloadable {
    pub async fn start(config: &str) -> Self {
        let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
        let file = folder.path().join("nats.conf");
        fs::write(&file, config).unwrap();
        let process = Worker::spawn(
            isolated(find_server(3).unwrap())
                .args(["--addr", "127.0.0.1", "--port", &port.to_string()])
                .args(["--jetstream", "--store_dir"])
                .arg(folder.path())
                .arg("--config")
                .arg(file),
        );
        process.logs("Server is ready").await;
        Self {
            process,
            port,
            folder,
        }
    }

    pub async fn reload(&self, config: &str) {
        let reloads = || {
            self.process
                .log()
                .matches("Reloaded server configuration")
                .count()
        };
        let before = reloads();
        fs::write(self.folder.path().join("nats.conf"), config).unwrap();
        self.process.signal(Signal::SIGHUP);
        until("the server has reloaded", async || reloads() > before).await;
    }
}
