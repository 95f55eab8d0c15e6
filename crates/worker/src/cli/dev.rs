//! `dev`: a private server with workers on it, which misbehave on request.

use std::ffi::OsString;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;
use clap::builder::BoolishValueParser;
use scoring_client::Namespace;
use tokio_util::sync::CancellationToken;

use super::exit::{Exit, usage};
use super::logging::Logging;
use super::render::Output;
use super::signals::stop_on_signal;
use super::site::HttpFlags;
use super::webhook::WebhookFlag;
use super::{accounts, audit, dev_command, dev_view};
use crate::audit::AuditRequest;
use crate::dev::{ChaosFault, ChaosOptions, DataFolder, Deployment, DeploymentConfig};

#[derive(clap::Args)]
pub struct DevCommand {
    /// Port that services connect to; 0 picks a free one
    #[arg(long, env = "SCORING_DEV_PORT", default_value_t = 4222)]
    port: u16,
    /// IP address to listen on, such as 0.0.0.0 in a container; whoever reaches it can do anything
    #[arg(long, env = "SCORING_DEV_ADDR", value_name = "IP")]
    #[arg(default_value = "127.0.0.1")]
    addr: IpAddr,
    /// How many workers to run
    #[arg(long, env = "SCORING_DEV_WORKERS", default_value_t = 2)]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=16))]
    workers: u8,
    /// First token of every subject; stream names and the JetStream domain follow it
    #[arg(long, env = "SCORING_NAMESPACE", default_value_t, value_name = "NAME")]
    namespace: Namespace,
    /// Turn production's accounts on; each role's password is the role's name
    #[arg(long, env = "SCORING_DEV_ROLES", value_parser = BoolishValueParser::new())]
    roles: bool,
    /// Keep the store in this folder, and go on from what it holds
    #[arg(long, env = "SCORING_DEV_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    #[command(flatten)]
    http: HttpFlags,
    #[command(flatten)]
    webhook: WebhookFlag,
    #[command(flatten)]
    output: Output,
    /// A command to run, with NATS_URL, SCORING_URL and the like set. Everything stops when it ends, and the
    /// exit code is 1 if it fails
    #[arg(last = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    chaos: ChaosFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Chaos")]
struct ChaosFlags {
    /// Do to connected services all that the guarantees allow. At the end, say what was done, audit
    /// the store, and exit with 1 on a finding, or if no service was there to meet the faults
    #[arg(long, env = "SCORING_DEV_CHAOS", value_parser = BoolishValueParser::new())]
    chaos: bool,
    /// Decides which messages the faults strike [default: a random one]
    #[arg(long, env = "SCORING_DEV_SEED", value_name = "N")]
    seed: Option<u64>,
    /// Only these faults, separated by commas or spaces [default: all]
    #[arg(long, env = "SCORING_DEV_FAULTS", value_name = "FAULT")]
    #[arg(num_args = 1.., value_parser = FaultNames)]
    faults: Vec<Vec<ChaosFault>>,
}

impl ChaosFlags {
    fn options(&self) -> Result<Option<ChaosOptions>> {
        if !self.chaos {
            if self.seed.is_some() || !self.faults.is_empty() {
                return Err(usage("--seed and --faults need --chaos"));
            }
            return Ok(None);
        }
        let mut faults = ChaosFault::value_variants().to_vec();
        if !self.faults.is_empty() {
            let named = self.faults.concat();
            faults.retain(|fault| named.contains(fault));
        }
        if faults.is_empty() {
            return Err(usage("--faults names no fault"));
        }
        // A small seed is easy to type, and exact as a JSON number in any language.
        let seed = self.seed.unwrap_or_else(|| fastrand::u64(..1_000_000));
        Ok(Some(ChaosOptions { seed, faults }))
    }
}

/// Reads a list of faults' names, in any case and with `_` for `-`, or else `all`.
#[derive(Clone)]
struct FaultNames;

impl clap::builder::TypedValueParser for FaultNames {
    type Value = Vec<ChaosFault>;

    fn parse_ref(
        &self,
        command: &clap::Command,
        flag: Option<&clap::Arg>,
        text: &std::ffi::OsStr,
    ) -> Result<Self::Value, clap::Error> {
        let list = text.to_string_lossy().to_lowercase();
        let list = list.replace('_', "-").replace(',', " ");
        if list.trim() == "all" {
            return Ok(ChaosFault::value_variants().to_vec());
        }
        let parser = clap::value_parser!(ChaosFault);
        let parse = |name: &str| parser.parse_ref(command, flag, name.as_ref());
        list.split_whitespace().map(parse).collect()
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = clap::builder::PossibleValue>>> {
        let faults = ChaosFault::value_variants().iter();
        Some(Box::new(faults.filter_map(ChaosFault::to_possible_value)))
    }
}

impl DevCommand {
    pub async fn run(self, logging: &Logging) -> Result<Exit> {
        let plan = self.plan(logging)?;
        let stop = stop_on_signal()?;
        let Some(started) = stop.run_until_cancelled(Deployment::start(plan)).await else {
            // A test that is interrupted during start-up must not exit as if it had passed.
            let is_test = self.chaos.chaos || !self.command.is_empty();
            return Ok(if is_test { Exit::No } else { Exit::Done });
        };
        let mut deployment = started?;
        let served = self.serve(&mut deployment, &stop).await?;
        let audited = self.account_for_chaos(&mut deployment).await?;
        deployment.stop().await?;
        Ok(served.max(audited))
    }

    fn plan(&self, logging: &Logging) -> Result<DeploymentConfig> {
        let chaos = self.chaos.options()?;
        let claim = |folder: &PathBuf| {
            DataFolder::claim(folder, self.roles)
                .map_err(|error| usage(format!("cannot use --data {folder:?}: {error}")))
        };
        Ok(DeploymentConfig {
            address: SocketAddr::new(self.addr, self.port),
            names: self.namespace.clone(),
            workers: self.workers,
            // Under chaos, the workers' warnings are to be expected.
            worker_flags: logging.flags_for_workers(chaos.is_some()),
            site: self.http.bind()?,
            webhook: self.webhook.for_dev()?,
            store: self.data.as_ref().map(claim).transpose()?,
            roles: self.roles.then(|| accounts::for_dev(&self.namespace)),
            chaos,
        })
    }

    /// Goes on until a signal comes, or the command ends.
    async fn serve(&self, deployment: &mut Deployment, stop: &CancellationToken) -> Result<Exit> {
        if self.output.json {
            dev_view::say_ready_as_json(deployment)?;
        } else {
            dev_view::say_ready(deployment)?;
            if self.command.is_empty() {
                dev_view::say_how_to_use(deployment)?;
            }
        }
        let command = dev_command::start(&self.command, deployment)?;
        let in_use = async {
            if let Some(command) = command {
                return dev_command::wait(command, stop).await;
            }
            stop.cancelled().await;
            Ok(Exit::Done)
        };
        tokio::select! {
            Err(error) = deployment.supervise() => Err(error),
            exit = in_use => exit,
        }
    }

    async fn account_for_chaos(&self, deployment: &mut Deployment) -> Result<Exit> {
        let Some(report) = deployment.end_chaos().await else {
            return Ok(Exit::Done);
        };
        dev_view::say_tally(deployment, &report.strikes, self.output)?;
        deployment.drain().await?;
        let operator = deployment.operator();
        let audited = audit::run_and_show(&operator, &AuditRequest::default(), self.output).await?;
        let Some(why_inconclusive) = report.why_inconclusive else {
            return Ok(audited);
        };
        eprintln!("{why_inconclusive}");
        Ok(audited.max(Exit::No))
    }
}
