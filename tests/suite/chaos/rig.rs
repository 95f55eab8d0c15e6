//! A deployment to break: one server or three, and workers that each reach them through a link of
//! their own.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::future::join_all;
use scoring_testbed::{Series, series_server};
use serde_json::Value;
use tempfile::TempDir;

use super::host::{DOCKER, Host, Program};
use super::link::{Link, Mode};
use super::written::Written;
use crate::support::disk::Moment;
use crate::support::{BATCHES, Bus, WORKER, eventually, free_port, until};

pub const ACK_WAIT: Duration = Duration::from_secs(1);
pub const CONSUMER_INFO: &str = "CONSUMER.INFO.SCORING_JOURNAL.workers";
const WORKERS: usize = 2;

/// Where games are archived, the workers remove what is this old. It outlasts a frozen worker's write.
const ON_DISK_AFTER: &str = "5s";

#[derive(Clone, Copy)]
pub struct Shape {
    pub series: Series,
    pub nodes: usize,
    pub sabotage: &'static str,
    /// Whether settled games are archived.
    pub archives: bool,
    /// Whether the servers sync every write, which makes the workers keep to batches.
    pub syncs: bool,
}

impl Shape {
    pub fn single(series: Series) -> Self {
        Self {
            series,
            nodes: 1,
            sabotage: "",
            archives: false,
            syncs: false,
        }
    }

    pub fn cluster() -> Self {
        Self {
            nodes: 3,
            ..Self::single(Series::CURRENT)
        }
    }
}

pub struct Node {
    pub host: Host,
    pub port: u16,
    pub store: PathBuf,
}

pub struct Member {
    pub host: Host,
    pub link: Link,
}

pub struct Rig {
    pub workers: Vec<Member>,
    pub nodes: Vec<Node>,
    /// The link that each node dials each other node through.
    pub routes: HashMap<(usize, usize), Link>,
    /// The harness's own view, which goes through no link.
    pub bus: Bus,
    _folder: TempDir,
}

impl Rig {
    pub async fn start(shape: Shape) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let contained = shape.nodes > 1 && *DOCKER;
        let mut environment = vec![("SCORING_TEST_SABOTAGE", shape.sabotage)];
        if shape.archives {
            environment.push(("SCORING_ON_DISK_AFTER", ON_DISK_AFTER));
        }
        if shape.syncs {
            environment.push((BATCHES, "1"));
        }
        let program = |binary, arguments| Program {
            binary,
            arguments,
            environment: environment.clone(),
            folder: folder.path().to_owned(),
            contained,
        };
        let ports = || (0..shape.nodes).map(|_| free_port()).collect::<Vec<_>>();
        let (client_ports, route_ports) = (ports(), ports());
        let mut routes = HashMap::new();
        let mut nodes = Vec::new();
        for (node, &port) in client_ports.iter().enumerate() {
            let store = folder.path().join(format!("n{node}"));
            let sync = if shape.syncs {
                ", sync_interval: always"
            } else {
                ""
            };
            let mut config = format!(
                "server_name: n{node}\nlisten: 127.0.0.1:{port}\n\
                 jetstream {{ store_dir: {store:?}{sync} }}\n"
            );
            if shape.nodes > 1 {
                let mut urls = Vec::new();
                for peer in (0..shape.nodes).filter(|&peer| peer != node) {
                    let link = Link::open(vec![route_ports[peer]], None).await;
                    urls.push(format!("nats://127.0.0.1:{}", link.port));
                    routes.insert((node, peer), link);
                }
                // A node advertises a port that nothing listens on, so that gossip finds no way
                // round the links.
                let (listen, nowhere) = (route_ports[node], free_port());
                config += &format!(
                    "cluster {{ name: chaos, listen: 127.0.0.1:{listen}, routes: {urls:?}, \
                     advertise: \"127.0.0.1:{nowhere}\", no_advertise: true }}"
                );
            }
            let file = store.with_extension("conf");
            std::fs::write(&file, config).unwrap();
            let arguments = vec!["--config".to_owned(), file.to_str().unwrap().to_owned()];
            nodes.push(Node {
                host: Host::start(program(series_server(shape.series).unwrap(), arguments)).await,
                port,
                store,
            });
        }

        let written = Written::default();
        let mut workers = Vec::new();
        for _ in 0..WORKERS {
            let link = Link::open(client_ports.clone(), Some(written.clone())).await;
            let line = format!(
                "run --server 127.0.0.1:{} --replicas {} --ack-wait {ACK_WAIT:?}",
                link.port, shape.nodes
            );
            let host = Host::start(program(
                WORKER.into(),
                line.split(' ').map(str::to_owned).collect(),
            ))
            .await;
            workers.push(Member { host, link });
        }
        let bus = Bus::connect(&client_ports).await;
        until("the workers have set things up", async || {
            bus.consumer().await["error"].is_null()
        })
        .await;
        Self {
            workers,
            nodes,
            routes,
            bus,
            _folder: folder,
        }
    }

    pub fn ports(&self) -> Vec<u16> {
        self.nodes.iter().map(|node| node.port).collect()
    }

    /// Waits until each worker has acknowledged another batch, which shows that it got over a fault
    /// by itself.
    pub async fn every_worker_scores(&self) {
        join_all(self.workers.iter().map(async |worker| {
            let before = worker.link.state().acks;
            until("every worker scores again", async || {
                worker.link.state().acks > before
            })
            .await;
        }))
        .await;
    }

    /// The next worker to hear that the journal has stored its batch.
    pub async fn referee(&self) -> usize {
        let batches = |worker: &Member| worker.link.state().batches;
        let before = Vec::from_iter(self.workers.iter().map(batches));
        eventually("a referee stores a batch", async || {
            (0..WORKERS).find(|&at| batches(&self.workers[at]) > before[at])
        })
        .await
    }

    /// A single server's store as it is now, in the middle of whatever it is doing.
    pub async fn moment(&self) -> Moment {
        let node = &self.nodes[0];
        node.host.freeze(true).await;
        let moment = Moment::of(&node.store);
        node.host.freeze(false).await;
        moment
    }

    /// Kills a single server, hands its store to `change`, and starts it again.
    pub async fn cut_power(&mut self, change: impl FnOnce(&Path)) {
        let node = &mut self.nodes[0];
        node.host.kill().await;
        change(&node.store);
        node.host.restart().await;
        let is_ready = async || node.host.log().await.contains("Server is ready");
        until("the server is ready", is_ready).await;
    }

    /// Keeps the workers from the servers, so that the streams can be looked at as they are.
    pub fn cut_workers_off(&self) {
        for worker in &self.workers {
            worker.link.set(Mode::Hang);
        }
    }

    pub fn let_workers_in(&self) {
        for worker in &self.workers {
            worker.link.reset();
        }
    }

    /// Redeliveries, and repeated writes that the server refused. Neither happens without a fault.
    pub fn repeats(&self) -> (u64, u64) {
        let states = self.workers.iter().map(|worker| worker.link.state());
        states.fold((0, 0), |sum, state| {
            (sum.0 + state.redeliveries, sum.1 + state.refusals)
        })
    }

    /// The node that leads a stream or the consumer, given the API operation that describes it.
    pub async fn leader(&self, operation: &str) -> usize {
        eventually("there is a leader", async || {
            self.bus.api(operation, Value::Null).await["cluster"]["leader"]
                .as_str()?
                .strip_prefix('n')?
                .parse()
                .ok()
        })
        .await
    }

    /// The links between one node and the others.
    pub fn routes_of(&self, node: usize) -> impl Iterator<Item = &Link> {
        self.routes
            .iter()
            .filter(move |((from, to), _)| *from == node || *to == node)
            .map(|(_, route)| route)
    }

    /// Waits until every replica has caught up, as an operator would before touching the next node.
    pub async fn whole(&self) {
        let streams = [
            "GUESSES",
            "JOURNAL",
            "BOOKS",
            "RESULTS",
            "REJECTED",
            "SETTLEMENTS",
        ];
        let streams = streams.map(|stream| format!("STREAM.INFO.SCORING_{stream}"));
        for group in streams.into_iter().chain([CONSUMER_INFO.to_owned()]) {
            until("every replica is current", async || {
                let replicas =
                    self.bus.api(&group, Value::Null).await["cluster"]["replicas"].take();
                replicas.as_array().is_some_and(|all| {
                    all.len() == 2 && all.iter().all(|peer| peer["current"] == true)
                })
            })
            .await;
        }
    }
}
