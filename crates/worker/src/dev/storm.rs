//! The two proxies that `--chaos` puts in front of the server: one for services, one for workers.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use scoring_client::Namespace;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::chaos::{ForServices, ForWorkers, Wishes};
use super::faults::Fault;
use crate::local::proxy::Proxy;

pub struct Storm {
    pub services_address: SocketAddr,
    /// Gone once the storm is over.
    services: Option<Proxy>,
    workers: Proxy,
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
        self.workers.cut();
    }

    /// Shuts the services out, leaves the workers in peace, and says how often each fault struck.
    pub fn end(&mut self) -> BTreeMap<Fault, u64> {
        self.services = None;
        let services = self.services_rule.lock().expect("no holder panics");
        let mut workers = self.workers_rule.lock().expect("no holder panics");
        workers.is_calm = true;
        services.tally(&workers)
    }
}
