//! Where a benchmark runs: a namespace of its own, on private servers or on the operator's.

use std::net::TcpListener;

use anyhow::Result;
use async_nats::jetstream::ErrorCode;
use scoring_client::Stream;
use serde::de::IgnoredAny;

use crate::broker::connection::Connection;
use crate::broker::fault::Fault;
use crate::broker::fault::absent_on;
use crate::broker::link::JetStream;
use crate::local::{Server, find_server};
use crate::setup::provision::{self, Wanted};

pub struct Site {
    pub connection: Connection,
    pub js: JetStream,
    replicas: u8,
    _servers: Vec<Server>,
}

impl Site {
    /// Without a `connection`, starts one private server per replica, with `config` in their
    /// configuration.
    pub async fn open(connection: Option<Connection>, replicas: u8, config: &str) -> Result<Self> {
        let servers = if connection.is_none() {
            start_servers(replicas, config).await?
        } else {
            Vec::new()
        };
        let urls = || {
            servers
                .iter()
                .map(Server::url)
                .collect::<Vec<_>>()
                .join(",")
        };
        let mut connection =
            connection.unwrap_or_else(|| Connection::plain(&urls(), Default::default()));
        connection.namespace = format!("bench-{:08x}", fastrand::u32(..)).parse()?;
        Ok(Self {
            js: connection.open().await?,
            connection,
            replicas,
            _servers: servers,
        })
    }

    /// Leaves the namespace set up and empty.
    pub async fn reset(&self) -> Result<()> {
        let wanted = Wanted {
            ack_wait: None,
            replicas: Some(self.replicas),
        };
        provision::patiently(async || Ok(self.clear().await?)).await?;
        provision::patiently(async || provision::ensure(&self.js, wanted).await.map(drop)).await
    }

    /// Deletes the namespace's streams.
    pub async fn clear(&self) -> Result<(), Fault> {
        for &stream in Stream::ALL {
            let deleted = self
                .js
                .call::<IgnoredAny>(
                    self.js.api_subject("STREAM.DELETE", stream, ""),
                    &serde_json::json!({}),
                )
                .await;
            absent_on(ErrorCode::STREAM_NOT_FOUND, deleted.map_err(Fault::from))?;
        }
        Ok(())
    }
}

async fn start_servers(count: u8, config: &str) -> Result<Vec<Server>> {
    let binary = find_server(count)?;
    let listeners = (0..count)
        .map(|_| TcpListener::bind("127.0.0.1:0"))
        .collect::<Result<Vec<_>, _>>()?;
    let ports = listeners
        .into_iter()
        .map(|listener| Ok(listener.local_addr()?.port()))
        .collect::<Result<Vec<_>>>()?;
    let routes: Vec<_> = ports
        .iter()
        .map(|port| format!("nats://127.0.0.1:{port}"))
        .collect();
    let mut servers = Vec::new();
    for port in &ports {
        let cluster = format!(
            "server_name: n{port}\ncluster {{ name: bench, listen: 127.0.0.1:{port}, routes: {routes:?} }}"
        );
        let config = format!("{config}\n{}", if count > 1 { &cluster } else { "" });
        servers.push(Server::start(&binary, None, &config).await?);
    }
    Ok(servers)
}
