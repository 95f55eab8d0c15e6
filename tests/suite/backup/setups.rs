//! Servers that are set up in other ways: with roles, behind a leaf node, or wrongly.

use nix::sys::signal::Signal;
use scoring_testbed::{Series, Server, series_server};
use serde_json::json;

use super::{Place, SMALL_LOG, small_backup, stream_names};
use crate::support::{Bus, Worker, free_port, guess, isolated, on_every_server, until};

async fn server(config: &str) -> Server {
    let binary = series_server(Series::CURRENT).unwrap();
    Server::start(&binary, None, config).await.unwrap()
}

/// Restores a backup, backs that up, and checks what it wrote.
async fn round_trip(bus: &Bus) {
    let restored = small_backup().await.restore(bus, &[]).await.exits(0);
    restored.says("1 settled, 0 resumed, 1 held");
    let place = Place::new();
    place.back_up(bus).await.exits(0);
    let verify = ["backup", "--verify", &place.path, "--json"];
    let report = bus.cli(&verify, "").await.exits(0).lines().remove(0);
    let guesses = report["manifest"]["streams"].as_array().unwrap().last();
    assert_eq!(guesses.unwrap()["state"]["messages"], SMALL_LOG);
}

#[tokio::test]
async fn the_operator_has_the_rights_for_both() {
    let passwords = ["WORKER", "OPERATOR", "GAME", "READER", "SUPPORT"]
        .map(|role| format!("SCORING_{role}_PASSWORD: p{role}\n"))
        .concat();
    let server = server(&(passwords + include_str!("../../../deploy/nats/accounts.conf"))).await;
    round_trip(&Bus::login(server.url(), "operator", "pOPERATOR").await).await;
}

#[tokio::test]
async fn both_reach_a_domain_through_a_leaf_node() {
    let address = format!("127.0.0.1:{}", free_port());
    let hub = format!("jetstream {{ domain: hub }}\nleafnodes {{ listen: \"{address}\" }}");
    let hub = Bus::on(server(&hub).await).await;
    let leaf = format!(
        "jetstream {{ domain: leaf }}\nleafnodes {{ remotes: [{{ url: \"nats://{address}\" }}] }}"
    );
    let mut leaf = Bus::on(server(&leaf).await).await;
    leaf.domain = Some("hub");
    let is_linked = async || leaf.try_request("$JS.hub.API.INFO", "").await.is_some();
    until("the leaf reaches the hub", is_linked).await;

    round_trip(&leaf).await;
    assert_eq!(hub.count("GUESSES").await, SMALL_LOG);
    assert!(stream_names(&leaf).await.is_null());
}

on_every_server!(a_restored_stream_gets_the_duplicate_window_of_a_new_one);

async fn a_restored_stream_gets_the_duplicate_window_of_a_new_one(series: Series) {
    const MILLISECOND: u64 = 1_000_000;
    let source = Bus::start_series(series).await;
    source.cli(&["init"], "").await.exits(0);
    // Every stream of release 0.1.1 has the server's default.
    let two_minutes = json!({"duplicate_window": 120_000 * MILLISECOND});
    source.update("GUESSES", two_minutes).await;
    source.publish(&guess("g", "ABCDEF")).await;
    let place = Place::new();
    place.back_up(&source).await.exits(0);

    let binary = series_server(series).unwrap();
    let capped = "jetstream { limits { duplicate_window: 10s } }";
    for (config, of_others) in [("", 120_000), (capped, 10_000)] {
        let target = Bus::on(Server::start(&binary, None, config).await.unwrap()).await;
        place.restore(&target, &[]).await.exits(0);
        assert_eq!(target.count("GUESSES").await, 1);
        for (stream, window) in [("GUESSES", 100), ("RESULTS", of_others)] {
            let config = &target.info(stream).await["config"];
            assert_eq!(config["duplicate_window"], window * MILLISECOND, "{stream}");
        }
    }
}

/// Starts a server on a store that outlasts it. `cluster` is its own route port, and all of them.
fn node(store: &tempfile::TempDir, cluster: Option<(u16, [u16; 2])>) -> (u16, Worker) {
    let port = free_port();
    let mut command = isolated(series_server(Series::CURRENT).unwrap());
    command.args(["--addr", "127.0.0.1", "--port", &port.to_string()]);
    command
        .args(["--jetstream", "--store_dir"])
        .arg(store.path());
    if let Some((own, all)) = cluster {
        let url = |port| format!("nats://127.0.0.1:{port}");
        command.args(["--name", &format!("n{own}"), "--cluster_name", "test"]);
        command.args(["--cluster", &url(own), "--routes", &all.map(url).join(",")]);
    }
    (port, Worker::spawn(&mut command))
}

#[tokio::test]
async fn a_server_that_joined_a_cluster_with_its_streams_is_refused() {
    let stores = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let (port, mut alone) = node(&stores[0], None);
    let bus = Bus::connect(&[port]).await;
    bus.cli(&["init"], "").await.exits(0);
    bus.must("INFO", json!({})).await;
    bus.publish(&guess("g", "ABCDEF")).await;
    let more_replicas = bus.cli(&["init", "--replicas", "3"], "").await;
    more_replicas.says("worker restore --replicas 3 --resume");
    let place = Place::new();
    place.back_up(&bus).await.exits(0);
    alone.signal(Signal::SIGINT);
    alone.exit().await;

    let routes = [free_port(), free_port()];
    let nodes = [0, 1].map(|n| node(&stores[n], Some((routes[n], routes))));
    let bus = Bus::connect(&[nodes[0].0, nodes[1].0]).await;
    let is_reported = async || bus.must("INFO", json!({})).await["storage"] != 0;
    until("the cluster knows of the old store", is_reported).await;
    let (init, restore) = tokio::join!(
        bus.cli(&["init", "--replicas", "2"], ""),
        place.restore(&bus, &["--replicas", "2"]),
    );
    for refused in [init, restore] {
        refused.exits(3).says("would split the data");
    }
    assert!(stream_names(&bus).await.is_null());
}
