//! How many replicas a namespace gets when no flag says.

use futures_util::StreamExt;
use scoring_testbed::{Cluster, Series, Server, series_server};
use serde_json::{Value, json};

use super::leaf::{Leaf, hub_and_leaf, hub_config};
use super::play_and_settle;
use crate::support::{Bus, PATIENCE, Worker, command, free_port, guess, until};

const MIB: u64 = 1 << 20;
const INIT_ADVICE: &str = "run `worker init --replicas 3`";
const RESTORE_ADVICE: &str = "`worker restore --replicas 3 --resume`";

/// The servers of a cluster, which a test starts one by one.
struct Members {
    series: Series,
    routes: Vec<u16>,
    running: Vec<Server>,
}

impl Members {
    fn of(series: Series, size: usize) -> Self {
        Self {
            series,
            routes: (0..size).map(|_| free_port()).collect(),
            running: Vec::new(),
        }
    }

    async fn start_next(&mut self, config: &str) {
        let own = self.routes[self.running.len()];
        let url = |port| format!("nats://127.0.0.1:{port}");
        // Each is told of only the first two, so those form a cluster without waiting for a third.
        let urls: Vec<_> = self.routes[..2].iter().map(url).collect();
        // With `no_advertise`, a client cannot count the servers.
        let config = format!(
            "{config}\nserver_name: n{own}\n\
             cluster {{ name: c, listen: 127.0.0.1:{own}, routes: {urls:?}, no_advertise: true }}"
        );
        let binary = series_server(self.series).unwrap();
        let server = Server::start(&binary, None, &config).await.unwrap();
        self.running.push(server);
    }

    /// Starts so many more, and connects to the first.
    async fn start(&mut self, count: usize) -> Bus {
        for _ in 0..count {
            self.start_next("").await;
        }
        let port = self.running[0].url().rsplit(':').next().unwrap();
        Bus::connect(&[port.parse().unwrap()]).await
    }
}

/// The replicas of each of the default namespace's streams, which must all have as many.
async fn replicas(bus: &Bus) -> u64 {
    let list = bus.must("STREAM.LIST", json!({})).await;
    let streams = list["streams"].as_array().unwrap().iter();
    let ours = streams.filter(|it| it["config"]["name"] != "OTHER");
    let counts: Vec<_> = ours.map(|it| &it["config"]["num_replicas"]).collect();
    assert_eq!(counts, [counts[0]; 6]);
    counts[0].as_u64().unwrap()
}

/// What `status` says about replicas, if anything.
async fn advice(bus: &Bus) -> String {
    let mut warnings = String::new();
    until("the status can be read", async || {
        let status = bus.cli(&["status"], "").await;
        warnings = status.out;
        status.code == 0
    })
    .await;
    let mut lines = warnings.lines();
    let line = lines.find(|it| it.starts_with("warning: there "));
    line.unwrap_or_default().to_owned()
}

#[tokio::test]
async fn workers_make_three_on_a_cluster_whose_third_server_is_late() {
    let mut cluster = Members::of(Series::CURRENT, 3);
    let bus = cluster.start(2).await;
    let mut creations = bus.nats.subscribe("$JS.API.STREAM.CREATE.*").await.unwrap();
    bus.must("INFO", Value::Null).await;
    let workers = [bus.spawn_worker(&[]), bus.spawn_worker(&[])];
    // More than these workers send before one of them has been refused.
    for _ in 0..9 {
        let next = tokio::time::timeout(PATIENCE, creations.next()).await;
        next.expect("nobody tried again");
    }
    cluster.start_next("").await;
    let [first, second] = workers;
    let _workers = tokio::join!(first.scoring(), second.scoring());
    assert_eq!(replicas(&bus).await, 3);
    play_and_settle(&bus, "G").await;
    assert_eq!(advice(&bus).await, "");
}

#[tokio::test]
async fn one_replica_on_a_cluster_stays_until_init_is_asked_for_three() {
    let mut cluster = Members::of(Series::CURRENT, 3);
    let bus = cluster.start(3).await;
    bus.cli(&["init", "--dry-run"], "")
        .await
        .exits(0)
        .says("num_replicas 3");
    assert_eq!(bus.must("INFO", Value::Null).await["streams"], 0);

    bus.cli(&["init", "--replicas", "1"], "").await.exits(0);
    bus.must("STREAM.DELETE.SCORING_REJECTED", Value::Null)
        .await;
    bus.cli(&["init"], "").await.exits(0);
    let worker = bus.worker(&["--replicas", "3"]).await;
    worker.logs(INIT_ADVICE).await;
    play_and_settle(&bus, "G").await;
    assert_eq!(replicas(&bus).await, 1);
    let said = advice(&bus).await;
    assert!(
        said.contains(INIT_ADVICE) && !said.contains("backup"),
        "{said}"
    );

    bus.cli(&["init", "--replicas", "3"], "").await.exits(0);
    assert_eq!(replicas(&bus).await, 3);
    until("the consumer has three too", async || {
        bus.consumer().await["cluster"]["replicas"][1]["current"] == true
    })
    .await;
    let one_more = guess("g", "BACDEF").to_string();
    bus.cli(&["submit"], &one_more).await.exits(0).says("560");
    assert_eq!(advice(&bus).await, "");
}

#[tokio::test]
async fn a_cluster_of_two_gets_two() {
    let mut cluster = Members::of(Series::CURRENT, 2);
    let bus = cluster.start(2).await;
    let run = ["run", "--namespace", "other", "--server", &bus.url];
    let worker = Worker::spawn(&mut command(&run));
    let init = bus.cli(&["init"], "").await.exits(0);
    init.says("so the streams get 2");
    let _worker = worker.scoring().await;
    for stream in ["SCORING_GUESSES", "OTHER_GUESSES"] {
        let info = bus
            .must(&format!("STREAM.INFO.{stream}"), Value::Null)
            .await;
        assert_eq!(info["config"]["num_replicas"], 2, "{stream}");
    }
    let said = advice(&bus).await;
    assert!(
        said.contains("two replicas") && said.contains(INIT_ADVICE),
        "{said}"
    );
}

#[tokio::test]
async fn a_cluster_that_is_too_old_for_replicas_gets_one() {
    let mut cluster = Members::of(Series::MIDDLE, 3);
    let bus = cluster.start(3).await;
    bus.cli(&["init"], "").await.exits(0);
    assert_eq!(replicas(&bus).await, 1);
    let said = advice(&bus).await;
    assert!(
        said.contains("upgrade the cluster") && said.contains(INIT_ADVICE),
        "{said}"
    );
}

#[tokio::test]
async fn behind_a_leaf_node_the_hub_decides() {
    let (hub, leaf) = hub_and_leaf(Series::CURRENT, Series::CURRENT, "").await;
    leaf.bus.cli(&["init"], "").await.exits(0);
    assert_eq!(replicas(&hub).await, 1);
    assert!(advice(&leaf.bus).await.contains(RESTORE_ADVICE));

    let (mut cluster, mut hub_port) = (Members::of(Series::CURRENT, 3), 0);
    for _ in 0..3 {
        hub_port = free_port();
        cluster.start_next(&hub_config(hub_port)).await;
    }
    let leaf = Leaf::start(Series::MIDDLE, hub_port).await;
    leaf.bus.cli(&["init"], "").await.exits(0);
    assert_eq!(replicas(&cluster.start(0).await).await, 3);
}

#[tokio::test]
async fn a_leaf_node_with_streams_of_its_own_is_no_cluster() {
    let config = format!(
        "server_name: edge\njetstream {{ domain: edge }}\n\
         leafnodes {{ remotes: [{{ url: \"nats://127.0.0.1:{}\" }}] }}",
        free_port()
    );
    let binary = series_server(Series::CURRENT).unwrap();
    let bus = Bus::on(Server::start(&binary, None, &config).await.unwrap()).await;
    bus.cli(&["init"], "").await.exits(0);
    assert_eq!(replicas(&bus).await, 1);
    assert!(advice(&bus).await.contains(RESTORE_ADVICE));
}

#[tokio::test]
async fn every_replica_of_an_accounts_other_streams_takes_room() {
    // In each account of 300 MiB, another stream has these replicas and this size.
    let cases = [
        ("a", 3, 70, &["--replicas", "3"][..], 3),
        ("b", 3, 70, &[], 3),
        ("c", 1, 200, &[], 3),
        ("d", 3, 95, &[], 1),
    ];
    let account = |(user, ..): (&str, _, _, _, _)| {
        format!(
            "{user} {{ jetstream {{ max_file: 300MB, max_bytes_required: true }}, \
             users: [{{ user: {user}, password: p }}] }}\n"
        )
    };
    let config = format!("accounts {{ {} }}", cases.map(account).concat());
    let cluster = Cluster::start(3, &config).await.unwrap();
    let urls = cluster.urls();
    for (user, copies, size, flags, expected) in cases {
        let bus = Bus::login(urls.split(',').next().unwrap(), user, "p").await;
        let other = json!({"name": "OTHER", "num_replicas": copies, "max_bytes": size * MIB});
        until("the cluster has formed", async || {
            bus.api("STREAM.CREATE.OTHER", other.clone()).await["error"].is_null()
        })
        .await;
        let init = bus.cli(&[&["init"], flags].concat(), "").await.exits(0);
        assert_eq!(replicas(&bus).await, expected, "{user}");
        assert_eq!(init.err.contains("max_storage"), expected == 1, "{init:?}");
    }
}
