//! What the simulation assumes of NATS. Every case runs on the simulated broker and on real
//! servers, through the same seam, so that the one cannot drift from the other.

mod batches;
mod log_and_journal;
mod pulls;
mod requests;
mod steps;
mod streams;

use std::time::Duration;

use fastrand::Rng;
use scoring_client::Namespace;
use tokio::time::timeout;

use self::steps::PATIENCE;
use super::nats::cluster::{Kind, Nodes};
use super::nats::link::World;
use super::run::in_virtual_time;
use super::trace::Trace;
use crate::broker::connection::Connection;
use crate::broker::link::JetStream;
use crate::setup::provision::{self, CreateOptions};
use scoring_testbed::{Cluster, Series, Server, series_server};

const NO_REDELIVERY: Duration = Duration::from_secs(3600);

/// Declares a test for each group of cases on each kind of broker. A group shares its broker, as a
/// cluster takes seconds to start.
macro_rules! on_every_broker {
    ($($name:ident: $case:expr),* $(,)?) => {$(
        mod $name {
            use super::*;

            #[test]
            fn simulated() {
                for kind in [Kind::Oldest, Kind::Single, Kind::Cluster] {
                    let case = async { run_case(&simulated_broker(kind), kind, $case).await };
                    in_virtual_time(case);
                }
            }

            #[tokio::test]
            async fn nats_2_9() {
                on_one_server(Series::OLDEST, Kind::Oldest, $case).await;
            }

            #[tokio::test]
            async fn nats_2_15() {
                on_one_server(Series::CURRENT, Kind::Single, $case).await;
            }

            #[tokio::test]
            async fn three_nodes() {
                let cluster = Cluster::start(3, "").await.unwrap();
                on_real_servers(&cluster.urls(), Kind::Cluster, $case).await;
            }
        }
    )*};
}

on_every_broker! {
    writes_and_reads: streams::all,
    batches_and_purges: batches::all,
    fences_and_removals: log_and_journal::all,
    pulls_and_acks: pulls::all,
    requests_and_refusals: requests::all,
}

fn simulated_broker(kind: Kind) -> JetStream {
    let world = World::start(
        Nodes {
            kind,
            skews: [0; 3],
        },
        Rng::with_seed(1),
        Trace::Off,
    );
    let machine = world.lock().add_machine("client".to_owned());
    world.connect(machine).0
}

async fn on_one_server(series: Series, kind: Kind, case: impl AsyncFn(&JetStream, Kind)) {
    let server = Server::start(&series_server(series).unwrap(), None, "")
        .await
        .unwrap();
    on_real_servers(server.url(), kind, case).await;
}

async fn on_real_servers(urls: &str, kind: Kind, case: impl AsyncFn(&JetStream, Kind)) {
    let connection = Connection::plain(urls, Namespace::default());
    run_case(&connection.open().await.unwrap(), kind, case).await;
}

async fn run_case(js: &JetStream, kind: Kind, case: impl AsyncFn(&JetStream, Kind)) {
    let wanted = CreateOptions {
        ack_wait: Some(NO_REDELIVERY),
        replicas: Some(kind.nodes()),
    };
    provision::patiently(async || provision::ensure(js, wanted).await)
        .await
        .unwrap();
    timeout(PATIENCE, case(js, kind))
        .await
        .expect("the case hung");
}
