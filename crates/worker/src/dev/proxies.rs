//! The proxies of `--chaos`: two in front of the server, for services and for workers, and one for
//! HTTP.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use scoring_client::Namespace;
use scoring_testbed::proxy::Proxy;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::{sleep, timeout};

use super::chaos::{ChaosOptions, ServiceRule, WorkerRule};
use super::faults::ChaosFault;
use super::http_proxy::HttpProxy;
use crate::http::HttpListener;

/// How long [`ChaosProxies::end`] waits for frames still in transit from a service that has just left.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(10);

const UNACKNOWLEDGED_REPEAT: &str = "the service left before it had taken a settlement that was due \
    again, so nothing shows that it pays once; have it pull until none is pending or unacknowledged";

/// What the faults did during a run.
pub struct ChaosReport {
    pub strikes: BTreeMap<ChaosFault, u64>,
    /// Why the run did not test enough, such as that no service connected. If set, the run fails.
    pub why_inconclusive: Option<String>,
}

pub struct ChaosProxies {
    pub services_address: SocketAddr,
    /// `None` after [`end`](Self::end).
    services: Option<Proxy>,
    workers: Proxy,
    pub http: Option<HttpProxy>,
    services_rule: Arc<Mutex<ServiceRule>>,
    workers_rule: Arc<Mutex<WorkerRule>>,
    outages: UnboundedReceiver<ChaosFault>,
}

impl ChaosProxies {
    /// Services connect to `address`, in place of `server`.
    pub async fn start(
        options: &ChaosOptions,
        address: SocketAddr,
        server: SocketAddr,
        names: &Namespace,
        site: Option<&HttpListener>,
    ) -> Result<Self> {
        let (report_outage, outages) = unbounded_channel();
        let services_rule = Arc::new(Mutex::new(ServiceRule::new(options, report_outage)));
        let workers_rule = Arc::new(Mutex::new(WorkerRule::new(options)));
        let names = Some(names.clone());
        let services = Proxy::open(address, vec![server], names.clone(), services_rule.clone())
            .await
            .with_context(|| format!("cannot serve on {address}"))?;
        let any_port = (Ipv4Addr::LOCALHOST, 0).into();
        let workers = Proxy::open(any_port, vec![server], names, workers_rule.clone()).await?;
        Ok(Self {
            services_address: services.address(),
            services: Some(services),
            workers,
            http: site
                .map(|it| HttpProxy::open(it, services_rule.clone()))
                .transpose()?,
            services_rule,
            workers_rule,
            outages,
        })
    }

    pub fn workers_address(&self) -> SocketAddr {
        self.workers.address()
    }

    /// Waits until an outage is due: a killed worker, a restarted server or broken connections.
    pub async fn next_outage(&mut self) -> Option<ChaosFault> {
        self.outages.recv().await
    }

    pub fn break_connections(&self) {
        self.services.iter().for_each(Proxy::cut);
        self.http.iter().for_each(HttpProxy::cut);
        self.workers.cut();
    }

    /// Disconnects the services, and stops the faults on the workers' connections.
    pub async fn end(&mut self) -> ChaosReport {
        self.http = None;
        let mut has_had_a_service = false;
        if let Some(proxy) = self.services.take() {
            let all_have_left = async {
                while !proxy.is_idle() {
                    sleep(POLL).await;
                }
            };
            // A service that stays connected is not waited for.
            let _ = timeout(DRAIN_TIMEOUT, all_have_left).await;
            has_had_a_service = proxy.connections() > 0;
        }
        let services = self.services_rule.lock().expect("no holder panics");
        let mut workers = self.workers_rule.lock().expect("no holder panics");
        workers.is_disabled = true;
        let why_inconclusive = if !has_had_a_service && !services.has_seen_http {
            let address = self.services_address;
            Some(format!(
                "nothing was tested, as no service connected to nats://{address} or called the HTTP API"
            ))
        } else if services.has_unacknowledged_repeat() {
            Some(UNACKNOWLEDGED_REPEAT.to_owned())
        } else {
            None
        };
        ChaosReport {
            strikes: services.tally(&workers),
            why_inconclusive,
        }
    }
}
