//! Production in small: a private server, its streams and consumers, and workers.
//!
//! Under `--chaos`, services and workers reach the server through `proxies`. `chaos` decides what
//! those do to a frame, and `faults` when.

mod chaos;
mod faults;
mod fleet;
mod http_proxy;
mod proxies;
mod store;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use scoring_client::Namespace;
use scoring_service::broker::config::Period;
use scoring_service::broker::connection::Connection;
use scoring_service::broker::consumer::CreateConsumer;
use scoring_service::broker::inspect;
use scoring_service::broker::link::JetStream;
use scoring_service::setup::init::{Changes, EXTERNAL_CONSUMERS};
use scoring_service::setup::layout;
use scoring_service::setup::provision::CreateOptions;
use scoring_service::setup::step;
use scoring_service::telemetry::fleet::{WorkerReport, roll_call};
use scoring_service::{journal, webhook};
use scoring_testbed::{Server, ServerOptions, find_server};
use serde::Serialize;
use tokio::time::{Instant, sleep};

pub use self::chaos::ChaosOptions;
pub use self::faults::ChaosFault;
use self::fleet::Fleet;
use self::proxies::{ChaosProxies, ChaosReport};
pub use self::store::DataFolder;
use crate::http::HttpListener;
use crate::http::address::from_this_host;

/// The ack wait under chaos. Production's would make tests wait long for each redelivery.
const CHAOS_ACK_WAIT: Duration = Duration::from_secs(2);

/// How long the workers get to start, and to finish.
const WORKER_TIMEOUT: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(100);

pub struct DeploymentConfig {
    /// Where services connect. Port 0 is any free one.
    pub address: SocketAddr,
    pub names: Namespace,
    pub workers: u8,
    /// More flags for each `worker run`.
    pub worker_flags: Vec<String>,
    pub site: Option<HttpListener>,
    pub webhook: Option<WebhookSettings>,
    pub store: Option<DataFolder>,
    pub roles: Option<Roles>,
    pub chaos: Option<ChaosOptions>,
}

pub struct WebhookSettings {
    pub url: String,
    pub secret: String,
}

pub struct Roles {
    /// The nats-server configuration that defines the roles' accounts.
    pub config: String,
    pub logins: BTreeMap<&'static str, RoleLogin>,
}

#[derive(Serialize)]
pub struct RoleLogin {
    pub user: String,
    pub password: String,
}

impl DeploymentConfig {
    fn server_config(&self) -> String {
        match &self.roles {
            // The accounts file sets up the JetStream domain itself.
            Some(roles) => roles.config.clone(),
            None => format!("jetstream {{ domain: \"{}\" }}", self.names),
        }
    }

    fn connection(&self, role: &str, address: SocketAddr) -> Connection {
        let login = self.roles.as_ref().map(|roles| &roles.logins[role]);
        let url = match login {
            Some(RoleLogin { user, password }) => format!("nats://{user}:{password}@{address}"),
            None => format!("nats://{address}"),
        };
        Connection::plain(&url, self.names.clone())
    }

    /// What `worker init --consumers` does.
    async fn set_up(&self, js: &JetStream) -> Result<()> {
        let ack_wait = match self.chaos {
            Some(_) => CHAOS_ACK_WAIT,
            None => layout::DEFAULT_ACK_WAIT,
        };
        let changes = Changes::only(CreateOptions {
            ack_wait: Some(ack_wait),
            replicas: None,
        });
        step::take_all(js, &mut changes.plan(js).await?).await?;
        for (stream, name) in EXTERNAL_CONSUMERS {
            // Create `reader` only with `--roles`, as archiving waits for it to read the results.
            if name == layout::PAYMENTS || self.roles.is_some() {
                let mut config = layout::durable_config(name);
                config.ack_wait = Period::of(ack_wait);
                let mut request = CreateConsumer::named(js, stream, name, config);
                request.send(js).await?;
            }
        }
        if self.webhook.is_some() {
            webhook::ensure_consumer(js, ack_wait.min(webhook::ACK_WAIT)).await?;
        }
        Ok(())
    }
}

/// Dropping it kills every process, in the order of these fields.
pub struct Deployment {
    fleet: Fleet,
    proxies: Option<ChaosProxies>,
    server: Server,
    pub plan: DeploymentConfig,
    /// Where services connect.
    pub address: SocketAddr,
    /// The server itself, with no faults on the way.
    pub direct_address: SocketAddr,
    pub server_version: String,
}

impl Deployment {
    /// Returns once every worker is ready.
    pub async fn start(plan: DeploymentConfig) -> Result<Self> {
        let (server, direct_address) = start_server(&plan).await?;
        let js = plan.connection("operator", direct_address).open().await?;
        plan.set_up(&js).await?;

        let (mut address, mut workers_address) = (direct_address, direct_address);
        let mut proxies = None;
        let site = plan.site.as_ref();
        if let Some(options) = &plan.chaos {
            let started =
                ChaosProxies::start(options, plan.address, direct_address, &plan.names, site)
                    .await?;
            address = to_dial(started.services_address);
            workers_address = started.workers_address();
            proxies = Some(started);
        }
        let connection = plan.connection("worker", workers_address);
        let http_proxy = proxies.as_ref().and_then(|proxies| proxies.http.as_ref());
        let site = http_proxy.map(|proxy| &proxy.behind).or(site);
        let fleet = Fleet::start(&plan, &connection, site)?;
        let mut deployment = Self {
            fleet,
            proxies,
            server,
            plan,
            address,
            direct_address,
            server_version: js.nats().server_version(),
        };
        let all = deployment.fleet.size();
        let is_ready = |worker: &&WorkerReport| worker.problem.is_none();
        let are_ready = async || Ok(roll_call(&js).await?.iter().filter(is_ready).count() >= all);
        deployment.until("start", are_ready).await?;
        Ok(deployment)
    }

    /// Where this host reaches the page and the API, unless HTTP is off.
    pub fn http_url(&self) -> std::io::Result<Option<String>> {
        let Some(site) = &self.plan.site else {
            return Ok(None);
        };
        let address = from_this_host(site.listener.local_addr()?);
        Ok(Some(format!("http://{address}")))
    }

    /// A connection as the operator, which bypasses the chaos proxies.
    pub fn operator(&self) -> Connection {
        self.plan.connection("operator", self.direct_address)
    }

    /// Carries out the outages that chaos asks for. It fails if a process exits by itself.
    pub async fn supervise(&mut self) -> Result<Infallible> {
        loop {
            let next_outage = async { self.proxies.as_mut()?.next_outage().await };
            tokio::select! {
                error = self.server.ended() => return Err(error),
                () = sleep(POLL) => self.fleet.ensure_running()?,
                Some(outage) = next_outage => match outage {
                    ChaosFault::KillWorkers => self.fleet.kill_one()?,
                    ChaosFault::RestartServer => self.server.crash_and_restart().await?,
                    _ => self.proxies.iter().for_each(ChaosProxies::break_connections),
                },
            }
        }
    }

    /// Ends the chaos, if there is any.
    pub async fn end_chaos(&mut self) -> Option<ChaosReport> {
        Some(self.proxies.as_mut()?.end().await)
    }

    /// Waits until every guess has its outcome stored.
    pub async fn drain(&mut self) -> Result<()> {
        let operator = self.operator();
        // The server may still be restarting, so each poll opens a new connection.
        let is_drained = async || {
            let js = operator.open().await?;
            let installed = inspect::installed(&js).await?;
            Ok(journal::backlog(&js, &installed).await?.guesses == 0)
        };
        self.until("finish", is_drained).await
    }

    async fn until(&mut self, goal: &str, holds: impl AsyncFn() -> Result<bool>) -> Result<()> {
        let deadline = Instant::now() + WORKER_TIMEOUT;
        loop {
            self.fleet.ensure_running()?;
            let failure = format!("the workers did not {goal} within {WORKER_TIMEOUT:?}");
            match holds().await {
                Ok(true) => return Ok(()),
                _ if Instant::now() < deadline => sleep(POLL).await,
                Ok(false) => bail!(failure),
                Err(error) => return Err(error.context(failure)),
            }
        }
    }

    /// Stops the workers and then the server, in good order.
    pub async fn stop(mut self) -> Result<()> {
        self.fleet.stop().await?;
        if self.plan.store.is_some() {
            self.server.stop().await?;
        }
        Ok(())
    }
}

async fn start_server(plan: &DeploymentConfig) -> Result<(Server, SocketAddr)> {
    // Under chaos, the address that was asked for is the proxy's.
    let wanted = match plan.chaos {
        Some(_) => (Ipv4Addr::LOCALHOST, 0).into(),
        None => plan.address,
    };
    let options = ServerOptions {
        address: wanted.ip(),
        port: Some(wanted.port()).filter(|&port| port != 0),
        store: plan.store.as_ref().map(|store| store.folder.clone()),
        is_tied: true,
    };
    let server = Server::start_with(&find_server(1)?, options, &plan.server_config())
        .await
        .with_context(|| format!("cannot serve on {wanted}"))?;
    let address = to_dial(SocketAddr::new(wanted.ip(), server.port()?));
    Ok((server, address))
}

/// How this host reaches what listens on `address`.
fn to_dial(mut address: SocketAddr) -> SocketAddr {
    match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    address
}
