//! Workers and commands on a leaf node, whose hub has the streams.

use scoring_testbed::{Series, Server, series_server};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::play_and_settle;
use crate::support::{Bus, Worker, command, free_port, isolated, until};

/// A server with no JetStream of its own.
pub struct Leaf {
    pub bus: Bus,
    server: Worker,
}

impl Leaf {
    /// Returns once it is linked to the hub that takes leaf nodes on `hub_port`.
    pub async fn start(series: Series, hub_port: u16) -> Self {
        let (config, port) = (NamedTempFile::new().unwrap(), free_port());
        let text = format!(
            r#"listen: "127.0.0.1:{port}"
            leafnodes {{ remotes: [{{ url: "nats://127.0.0.1:{hub_port}" }}] }}"#
        );
        std::fs::write(&config, text).unwrap();
        let mut program = isolated(series_server(series).unwrap());
        let server = Worker::spawn(program.arg("--config").arg(config.path()));
        server.logs("Server is ready").await;
        let mut bus = Bus::connect(&[port]).await;
        bus.domain = Some("hub");
        until("the hub answers", async || {
            let reply = bus.try_request("$JS.hub.API.INFO", "").await;
            reply.is_some_and(|reply| reply["error"].is_null())
        })
        .await;
        Self { bus, server }
    }

    pub fn spawn_worker(&self) -> Worker {
        let arguments = ["run", "--server", &self.bus.url, "--js-domain", "hub"];
        Worker::spawn(&mut command(&arguments))
    }

    pub async fn worker(&self) -> Worker {
        self.spawn_worker().scoring().await
    }

    pub fn assert_link_never_broke(&self) {
        let log = self.server.log();
        assert!(!log.contains("connection closed"), "{log}");
    }
}

pub fn hub_config(port: u16) -> String {
    format!("jetstream {{ domain: hub }}\nleafnodes {{ listen: \"127.0.0.1:{port}\" }}\n")
}

/// `more` is added to the hub's configuration.
pub async fn hub_and_leaf(hub: Series, leaf: Series, more: &str) -> (Bus, Leaf) {
    let port = free_port();
    let config = hub_config(port) + more;
    let server = Server::start(&series_server(hub).unwrap(), None, &config).await;
    (
        Bus::on(server.unwrap()).await,
        Leaf::start(leaf, port).await,
    )
}

#[tokio::test]
async fn a_game_settles_behind_a_leaf_and_its_backup_names_the_hub() {
    let (hub, leaf) = hub_and_leaf(Series::CURRENT, Series::MIDDLE, "").await;
    let mut worker = leaf.worker().await;
    play_and_settle(&hub, "G").await;
    worker.stop().await;
    leaf.bus.cli(&["audit"], "").await.exits(0);

    let folder = tempfile::tempdir().unwrap();
    let backup = folder.path().join("backup");
    let backup = backup.to_str().unwrap();
    let taken = leaf.bus.cli(&["backup", backup], "").await;
    taken.exits(0).says("from nats-server 2.15.");

    let (old_hub, new_leaf) = hub_and_leaf(Series::MIDDLE, Series::CURRENT, "").await;
    let refused = new_leaf.bus.cli(&["restore", backup], "").await;
    refused.exits(3).says("2.10.x may misread it");
    assert_eq!(old_hub.must("INFO", Value::Null).await["streams"], 0);

    let (new_hub, old_leaf) = hub_and_leaf(Series::CURRENT, Series::MIDDLE, "").await;
    old_leaf.bus.cli(&["restore", backup], "").await.exits(0);
    assert_eq!(new_hub.settlement("G").await, hub.settlement("G").await);
}

#[tokio::test]
async fn a_new_leaf_does_not_vouch_for_replicas_on_an_old_hub() {
    let (hub, leaf) = hub_and_leaf(Series::MIDDLE, Series::CURRENT, "").await;
    let is_refused = async |version| {
        for command in ["run", "init"] {
            let ran = leaf.bus.cli(&[command, "--replicas", "3"], "").await;
            ran.exits(3).says("2.11 or later").says(version);
        }
    };
    is_refused("this is 2.9.x or 2.10.x").await;
    assert_eq!(hub.must("INFO", Value::Null).await["streams"], 0);
    leaf.bus.cli(&["init"], "").await.exits(0);
    is_refused("this is 2.10.x").await;
}

#[tokio::test]
async fn an_old_leaf_does_not_stand_in_the_way_of_replicas() {
    let routes = [free_port(), free_port(), free_port()];
    let urls = routes.map(|port| format!("nats://127.0.0.1:{port}"));
    let binary = series_server(Series::CURRENT).unwrap();
    let (mut hubs, mut hub_port) = (Vec::new(), 0);
    for route in routes {
        hub_port = free_port();
        let config = format!(
            "{}server_name: n{route}\n\
             cluster {{ name: hub, listen: \"127.0.0.1:{route}\", routes: {urls:?} }}",
            hub_config(hub_port)
        );
        hubs.push(Server::start(&binary, None, &config).await.unwrap());
    }
    let leaf = Leaf::start(Series::MIDDLE, hub_port).await;
    leaf.bus
        .cli(&["init", "--replicas", "3"], "")
        .await
        .exits(0);
    let _worker = leaf.worker().await;
    let hub = Bus::on(hubs.remove(0)).await;
    assert_eq!(hub.info("RESULTS").await["config"]["num_replicas"], 3);
    play_and_settle(&hub, "G").await;
}
