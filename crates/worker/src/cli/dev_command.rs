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

/// How long it gets to end by itself, once a signal has come.
const GRACE: Duration = Duration::from_secs(10);

/// In a process group of its own, the command can be stopped with all that it has started. But only
/// this program's group may read a terminal, and there Ctrl-C reaches them all anyway.
fn has_own_group() -> bool {
    !io::stdin().is_terminal()
}

/// Starts the command with a game service's settings. No other server's are passed on to it.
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

/// A command that a signal has cut short has not passed.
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
        // Past that, dropping it kills it.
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
