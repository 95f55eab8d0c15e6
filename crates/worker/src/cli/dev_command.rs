//! The command that `dev` runs, if it is given one.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::Result;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use scoring_service::broker::connection::Connection;
use scoring_service::webhook::SECRET_VARIABLE;
use scoring_testbed::child;
use tokio::process::{Child, Command};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::exit::{Exit, usage};
use crate::dev::Deployment;

/// How long the command gets to exit after SIGTERM, before it is killed.
const GRACE: Duration = Duration::from_secs(10);

/// Whether the command gets its own process group, so that it can be stopped with its children. On
/// a terminal it does not: only the foreground group may read the terminal, and Ctrl-C reaches that
/// whole group anyway.
fn has_own_group() -> bool {
    !io::stdin().is_terminal()
}

/// Starts the command with a game service's connection settings in its environment. They replace
/// any inherited settings, which may be for another server.
pub fn start(words: &[OsString], deployment: &Deployment) -> Result<Option<Child>> {
    let [program, arguments @ ..] = words else {
        return Ok(None);
    };
    let plan = &deployment.plan;
    let mut command = Command::new(program);
    command.args(arguments).kill_on_drop(true);
    child::tie_to_this_thread(command.as_std_mut());
    if has_own_group() {
        command.process_group(0);
    }
    let url = format!("nats://{}", deployment.address);
    Connection::plain(&url, plan.names.clone()).pass_to(command.as_std_mut());
    command.env("NATS_JS_DOMAIN", plan.names.to_string());
    match deployment.http_url()? {
        Some(url) => command.env("SCORING_URL", url),
        None => command.env_remove("SCORING_URL"),
    };
    if let Some(webhook) = &plan.webhook {
        command.env(SECRET_VARIABLE, &webhook.secret);
    }
    if let Some(roles) = &plan.roles {
        let game = &roles.logins["game"];
        command.env("NATS_USER", &game.user);
        command.env("NATS_PASSWORD", &game.password);
    }
    match command.spawn() {
        Ok(child) => Ok(Some(child)),
        Err(error) => Err(usage(format!("cannot run {program:?}: {error}"))),
    }
}

/// Waits for the command to exit. If a signal comes first, the command is stopped and counts as
/// failed.
pub async fn wait(mut command: Child, stop: &CancellationToken) -> Result<Exit> {
    let Some(status) = stop.run_until_cancelled(command.wait()).await else {
        if let Some(id) = command.id() {
            let id = Pid::from_raw(id as i32);
            if has_own_group() {
                killpg(id, Signal::SIGTERM)?;
            } else {
                kill(id, Signal::SIGTERM)?;
            }
        }
        // A command that outlasts the grace period is killed when it is dropped.
        let _ = timeout(GRACE, command.wait()).await;
        eprintln!("the command was stopped");
        return Ok(Exit::No);
    };
    let status = status?;
    if status.success() {
        return Ok(Exit::Done);
    }
    eprintln!("the command failed ({status})");
    Ok(Exit::No)
}
