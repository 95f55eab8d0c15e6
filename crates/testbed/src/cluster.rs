//! Runs several private servers as one cluster.

use std::net::TcpListener;

use anyhow::Result;

use super::binary::find_server;
use super::server::Server;

/// Running servers. Dropping it ends them all.
pub struct Cluster(Vec<Server>);

impl Cluster {
    /// Starts `size` servers, each with `config` in its configuration. One alone is not clustered.
    pub async fn start(size: u8, config: &str) -> Result<Self> {
        let binary = find_server(size)?;
        let route_ports = free_ports(size)?;
        let mut servers = Vec::new();
        for &port in &route_ports {
            let mut config = format!("{config}\n");
            if size > 1 {
                config += &member_config(port, &route_ports);
            }
            servers.push(Server::start(&binary, None, &config).await?);
        }
        Ok(Self(servers))
    }

    /// The servers' process ids.
    pub fn pids(&self) -> Vec<u32> {
        self.0.iter().map(Server::pid).collect()
    }

    /// Where clients connect, separated by commas.
    pub fn urls(&self) -> String {
        let urls: Vec<&str> = self.0.iter().map(Server::url).collect();
        urls.join(",")
    }
}

/// Each server must be told the others' ports before any of them starts.
fn free_ports(count: u8) -> Result<Vec<u16>> {
    // All are held until the end, so that no port is given out twice.
    let mut held = Vec::new();
    let mut ports = Vec::new();
    for _ in 0..count {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        ports.push(listener.local_addr()?.port());
        held.push(listener);
    }
    Ok(ports)
}

fn member_config(own_port: u16, all_ports: &[u16]) -> String {
    let routes: Vec<String> = all_ports
        .iter()
        .map(|port| format!("nats://127.0.0.1:{port}"))
        .collect();
    format!(
        "server_name: n{own_port}\n\
         cluster {{ name: bench, listen: 127.0.0.1:{own_port}, routes: {routes:?} }}"
    )
}
