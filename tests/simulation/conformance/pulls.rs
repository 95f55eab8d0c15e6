//! The workers' consumer. Each case goes on from where the one before has left it.

use std::time::Duration;

use async_nats::jetstream::consumer::pull::BatchConfig;
use async_nats::{HeaderMap, Subject};
use scoring_client::{CONSUMER, Stream};

use super::steps::{PATIENCE, delete_consumer, delivery, eventually, notice, publish_batch};
use crate::broker::inspect;
use crate::broker::link::JetStream;
use crate::broker::pull::{Ended, Pulled, Puller};
use crate::broker::receipt::DeliveryInfo;
use crate::setup::provision::{self, CreateOptions};
use crate::simulation::nats::cluster::Kind;

pub async fn all(js: &JetStream, kind: Kind) {
    a_pull_that_gets_nothing_expires(js).await;
    the_ack_floor_waits_for_the_oldest_batch(js, kind).await;
    a_new_consumer_delivers_everything_and_again_after_ack_wait(js).await;
}

async fn a_pull_that_gets_nothing_expires(js: &JetStream) {
    let mut puller = Puller::open(js, Stream::Journal, CONSUMER).await.unwrap();
    puller
        .pull(&pull_for(7, Duration::from_millis(100)))
        .await
        .unwrap();
    assert_eq!(notice(&mut puller).await, (Ended::Expired, Some(7)));
}

async fn the_ack_floor_waits_for_the_oldest_batch(js: &JetStream, kind: Kind) {
    for _ in 1..=4 {
        publish_batch(js, HeaderMap::new()).await.unwrap();
    }
    let mut puller = Puller::open(js, Stream::Journal, CONSUMER).await.unwrap();
    puller.pull(&pull_for(3, PATIENCE)).await.unwrap();
    let mut acks = Vec::new();
    let mut awaits_notice = kind != Kind::Oldest;
    while acks.len() < 3 || awaits_notice {
        match puller.next().await.unwrap() {
            Pulled::Delivery(message, receipt) => {
                let sequence = acks.len() as u64 + 1;
                let stored = js.get(Stream::Journal, sequence).await.unwrap().unwrap();
                assert_eq!(
                    receipt,
                    DeliveryInfo {
                        sequence,
                        stamp: stored.time,
                        deliveries: 1,
                        serial: sequence
                    }
                );
                acks.push(message.reply.unwrap());
            }
            Pulled::Ended { why, unfilled } => {
                assert_eq!((why, unfilled), (Ended::Filled, Some(0)));
                assert!(awaits_notice, "2.9 does not say that a pull is full");
                assert!(
                    acks.len() == 3 || kind == Kind::Cluster,
                    "only a cluster says it early"
                );
                awaits_notice = false;
            }
        }
    }
    reaches(
        js,
        Progress {
            floor: 0,
            unacknowledged: 3,
            undelivered: 1,
        },
    )
    .await;
    send(js, acks[1].clone(), "").await;
    reaches(
        js,
        Progress {
            floor: 0,
            unacknowledged: 2,
            undelivered: 1,
        },
    )
    .await;

    // An ack needs only the right sequence, as when a worker recovers from a lost connection.
    let stream = js.names().stream(Stream::Journal);
    send(
        js,
        format!("$JS.ACK.{stream}.{CONSUMER}.1.1.1.0.0").into(),
        "",
    )
    .await;
    reaches(
        js,
        Progress {
            floor: 2,
            unacknowledged: 1,
            undelivered: 1,
        },
    )
    .await;

    puller.pull(&pull_for(9, PATIENCE)).await.unwrap();
    assert_eq!(delivery(&mut puller).await.1.sequence, 4);
    send(js, acks[2].clone(), r#"-NAK {"delay":1000000}"#).await;
    let (_, later) = delivery(&mut puller).await;
    assert_eq!((later.sequence, later.deliveries), (3, 2));
    send(js, acks[2].clone(), "-NAK").await;
    let (_, again) = delivery(&mut puller).await;
    assert_eq!((again.sequence, again.deliveries, again.serial), (3, 3, 6));

    delete_consumer(js).await.unwrap();
    assert_eq!(
        notice(&mut puller).await.0,
        Ended::Other("Consumer Deleted".to_owned())
    );
}

async fn a_new_consumer_delivers_everything_and_again_after_ack_wait(js: &JetStream) {
    let wanted = CreateOptions {
        ack_wait: Some(Duration::from_secs(2)),
        replicas: None,
    };
    provision::patiently(async || provision::ensure(js, wanted).await)
        .await
        .unwrap();
    let mut puller = Puller::open(js, Stream::Journal, CONSUMER).await.unwrap();
    puller.pull(&pull_for(99, PATIENCE)).await.unwrap();
    let mut deliveries = Vec::new();
    for _ in 0..8 {
        let (_, receipt) = delivery(&mut puller).await;
        deliveries.push((receipt.deliveries, receipt.sequence));
    }
    deliveries.sort();
    let twice = [1, 2].map(|round| [1, 2, 3, 4].map(|sequence| (round, sequence)));
    assert_eq!(deliveries, twice.concat());
}

#[derive(PartialEq)]
struct Progress {
    floor: u64,
    unacknowledged: u64,
    undelivered: u64,
}

async fn reaches(js: &JetStream, expected: Progress) {
    eventually(async || {
        let info = inspect::consumer(js).await.unwrap();
        let progress = Progress {
            floor: info.ack_floor.stream_seq,
            unacknowledged: info.num_ack_pending,
            undelivered: info.num_pending,
        };
        (progress == expected).then_some(())
    })
    .await;
}

async fn send(js: &JetStream, subject: Subject, body: &'static str) {
    js.nats().publish(subject, None, body.into()).await.unwrap();
}

fn pull_for(batch: usize, expires: Duration) -> BatchConfig {
    BatchConfig {
        batch,
        max_bytes: 1 << 20,
        expires: Some(expires),
        ..BatchConfig::default()
    }
}
