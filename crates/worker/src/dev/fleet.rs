//! The workers. Each is a `worker run` process, as in production, and so can really be killed.

use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use scoring_service::broker::connection::Connection;
use scoring_service::webhook::SECRET_VARIABLE;
use scoring_testbed::child;
use tokio::time::{Instant, sleep};

use super::{DeploymentConfig, WebhookSettings};
use crate::http::HttpListener;

const STOP_TIMEOUT: Duration = Duration::from_secs(10);
const STOP_POLL: Duration = Duration::from_millis(10);

/// Dropping it kills the workers.
pub struct Fleet {
    workers: Vec<(Command, Child)>,
    kills: usize,
}

impl Fleet {
    /// The first worker serves HTTP, unless that is off. It is given the socket itself, so that
    /// no other program can take the port while the worker starts or is replaced.
    pub fn start(
        plan: &DeploymentConfig,
        connection: &Connection,
        mut site: Option<&HttpListener>,
    ) -> Result<Self> {
        let mut fleet = Self {
            workers: Vec::new(),
            kills: 0,
        };
        for _ in 0..plan.workers {
            let mut command = Command::new(std::env::current_exe()?);
            command
                .args(["run", "--http", "off"])
                .args(&plan.worker_flags);
            command.stdin(Stdio::null()).stdout(Stdio::null());
            // A separate process group keeps Ctrl-C from the workers, so that they can finish their
            // work.
            command.process_group(0);
            child::forget_settings(&mut command);
            child::tie_to_this_thread(&mut command);
            connection.pass_to(&mut command);
            if let Some(WebhookSettings { url, secret }) = &plan.webhook {
                command
                    .env("SCORING_WEBHOOK", url)
                    .env(SECRET_VARIABLE, secret);
            }
            if let Some(site) = site.take() {
                let socket = OwnedFd::from(site.listener.try_clone()?);
                command.arg("--http-on-stdin").stdin(socket);
                site.keys.pass_to(&mut command);
            }
            let process = command.spawn().context("cannot start a worker")?;
            fleet.workers.push((command, process));
        }
        Ok(fleet)
    }

    pub fn size(&self) -> usize {
        self.workers.len()
    }

    /// Kills the worker whose turn it is, and starts another in its place.
    pub fn kill_one(&mut self) -> Result<()> {
        self.kills += 1;
        let turn = self.kills % self.size();
        let (command, process) = &mut self.workers[turn];
        process.kill()?;
        process.wait()?;
        *process = command.spawn().context("cannot start a worker")?;
        Ok(())
    }

    pub fn ensure_running(&mut self) -> Result<()> {
        for (_, process) in &mut self.workers {
            if let Some(status) = process.try_wait()? {
                bail!("a worker has ended by itself ({status})");
            }
        }
        Ok(())
    }

    /// Lets the workers finish the work that they hold.
    pub async fn stop(mut self) -> Result<()> {
        for (_, process) in &mut self.workers {
            if process.try_wait()?.is_none() {
                kill(Pid::from_raw(process.id() as i32), Signal::SIGTERM)?;
            }
        }
        let deadline = Instant::now() + STOP_TIMEOUT;
        for (_, process) in &mut self.workers {
            while process.try_wait()?.is_none() && Instant::now() < deadline {
                sleep(STOP_POLL).await;
            }
        }
        Ok(())
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        for (_, process) in &mut self.workers {
            // Either fails only if the process has already gone.
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}
