//! The proxies of `--chaos`: before the server, one for services and one for workers, and one for HTTP.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use scoring_client::Namespace;
use scoring_testbed::proxy::Proxy;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::{sleep, timeout};

use super::chaos::{ForServices, ForWorkers, Wishes};
use super::faults::Fault;
use super::http_proxy::HttpProxy;
use crate::http::Site;

/// How long the end waits for what a service that has just left is still sending.
const LAST_WORDS: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(10);

const UNTAKEN_SETTLEMENT: &str = "the service left before it had taken a settlement that was due \
    again, so nothing shows that it pays once; have it pull until none is pending or unacknowledged";

/// What a storm has done.
pub struct Aftermath {
    pub strikes: BTreeMap<Fault, u64>,
    /// Why the run shows too little, if it does. It must not pass for want of a service to test.
    pub gap: Option<String>,
}

pub struct Storm {
    pub services_address: SocketAddr,
    /// Gone once the storm is over.
    services: Option<Proxy>,
    workers: Proxy,
    pub http: Option<HttpProxy>,
    services_rule: Arc<Mutex<ForServices>>,
    workers_rule: Arc<Mutex<ForWorkers>>,
    outages: UnboundedReceiver<Fault>,
}

impl Storm {
    /// Services connect to `address`, in place of `server`.
    pub async fn start(
        wishes: &Wishes,
        address: SocketAddr,
        server: SocketAddr,
        names: &Namespace,
        site: Option<&Site>,
    ) -> Result<Self> {
        let (report_outage, outages) = unbounded_channel();
        let services_rule = Arc::new(Mutex::new(ForServices::new(wishes, report_outage)));
        let workers_rule = Arc::new(Mutex::new(ForWorkers::new(wishes)));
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

    /// Waits until one of the faults is due that strike no single frame.
    pub async fn next_outage(&mut self) -> Option<Fault> {
        self.outages.recv().await
    }

    pub fn break_connections(&self) {
        self.services.iter().for_each(Proxy::cut);
        self.http.iter().for_each(HttpProxy::cut);
        self.workers.cut();
    }

    /// Shuts the services out, and leaves the workers in peace.
    pub async fn end(&mut self) -> Aftermath {
        self.http = None;
        let mut has_had_a_service = false;
        if let Some(proxy) = self.services.take() {
            let all_have_left = async {
                while !proxy.is_idle() {
                    sleep(POLL).await;
                }
            };
            // A service that stays connected is not waited for.
            let _ = timeout(LAST_WORDS, all_have_left).await;
            has_had_a_service = proxy.connections() > 0;
        }
        let services = self.services_rule.lock().expect("no holder panics");
        let mut workers = self.workers_rule.lock().expect("no holder panics");
        workers.is_calm = true;
        let gap = if !has_had_a_service && !services.has_seen_http {
            let address = self.services_address;
            Some(format!(
                "nothing was tested, as no service connected to nats://{address} or called the HTTP API"
            ))
        } else if services.has_untaken_settlement() {
            Some(UNTAKEN_SETTLEMENT.to_owned())
        } else {
            None
        };
        Aftermath {
            strikes: services.tally(&workers),
            gap,
        }
    }
}
