//! Atomic batches and purges. Each case goes on from what the one before has stored.

use scoring_client::Stream;
use scoring_client::jetstream::batch::{Batch, Outgoing, Poster};
use scoring_referee::StreamPosition;

use crate::broker::fault::BrokerFault;
use crate::broker::inspect;
use crate::broker::link::JetStream;
use crate::broker::origin::OutcomeSource;
use crate::broker::write_once::{self, OutcomeWriter, Write};
use crate::simulation::nats::cluster::Kind;

use super::steps::{eventually, purge};

pub async fn all(js: &JetStream, kind: Kind) {
    if kind == Kind::Oldest {
        an_old_server_stores_each_message_by_itself(js).await;
    } else {
        a_batch_is_stored_in_order(js).await;
        one_refusal_fails_a_batch_and_names_the_message_in_the_way(js).await;
        a_batch_with_a_gap_is_not_stored(js).await;
        a_stream_without_the_setting_refuses_a_batch(js).await;
    }
    a_purge_takes_what_matches_up_to_a_message_and_frees_those_subjects(js).await;
}

const STORED: [&str; 4] = ["A.1", "B.1", "A.2", "A.3"];

fn write(js: &JetStream, stream: Stream, key: &str) -> Write {
    Write {
        stream,
        subject: format!("{}.{key}", js.names().root(stream)).into(),
        body: key.to_owned().into(),
    }
}

fn source() -> OutcomeSource {
    StreamPosition::default().into()
}

fn result(js: &JetStream, key: &str) -> Outgoing {
    write_once::conditional(&write(js, Stream::Results, key), &source())
}

async fn send(js: &JetStream, keys: &[&str]) -> Result<Vec<u64>, BrokerFault> {
    let (last, others) = keys.split_last().unwrap();
    let mut batch = Batch::new(js, Stream::Results, keys.concat());
    for key in others {
        batch.add(result(js, key)).await?;
    }
    Ok(batch.commit(result(js, last)).await?.collect())
}

async fn position(js: &JetStream) -> u64 {
    eventually(async || inspect::position(js, Stream::Results).await.ok()).await
}

async fn an_old_server_stores_each_message_by_itself(js: &JetStream) {
    let mut batch = Batch::new(js, Stream::Results, "first".to_owned());
    assert_eq!(batch.open(result(js, STORED[0])).await.unwrap(), Some(1));
    assert!(
        send(js, &STORED[1..]).await.is_err(),
        "it confirms no batch"
    );
    assert_eq!(position(js).await, 4);
}

async fn a_batch_is_stored_in_order(js: &JetStream) {
    let mut abandoned = Batch::new(js, Stream::Results, "abandoned".to_owned());
    assert_eq!(abandoned.open(result(js, "C.1")).await.unwrap(), None);

    assert_eq!(send(js, &STORED).await.unwrap(), [1, 2, 3, 4]);
    for (sequence, key) in (1..).zip(STORED) {
        let stored = js.get(Stream::Results, sequence).await.unwrap();
        assert_eq!(stored.unwrap().payload, key);
    }
}

async fn one_refusal_fails_a_batch_and_names_the_message_in_the_way(js: &JetStream) {
    let refusal = send(js, &["C.1", "B.1", "C.2"]).await.unwrap_err();
    assert_eq!(refusal.actual_sequence(), Some(2), "{refusal}");
    let glance = async |key| {
        OutcomeWriter::new(js)
            .glance(&write(js, Stream::Results, key))
            .await
    };
    assert_eq!(eventually(async || glance("B.1").await).await.body, "B.1");
    assert!(glance("C.1").await.is_none());
    assert_eq!(position(js).await, 4);
}

async fn a_batch_with_a_gap_is_not_stored(js: &JetStream) {
    let mut batch = Batch::new(js, Stream::Results, "gap".to_owned());
    batch.add(result(js, "C.1")).await.unwrap();
    let mut third = result(js, "C.3");
    third.headers.insert("Nats-Batch-Id", "gap");
    third.headers.insert("Nats-Batch-Sequence", "3");
    js.nats().post(third).await.unwrap();
    let refusal = batch.commit(result(js, "C.2")).await.unwrap_err();
    assert_eq!(refusal.code(), Some(10176), "{refusal}");
    assert_eq!(position(js).await, 4);
}

async fn a_stream_without_the_setting_refuses_a_batch(js: &JetStream) {
    let rejection = write(js, Stream::Rejected, "A.1.1-1");
    let mut batch = Batch::new(js, Stream::Rejected, "refused".to_owned());
    let opened = batch.open(write_once::conditional(&rejection, &source()));
    assert_eq!(opened.await.unwrap_err().code(), Some(10174));
}

async fn a_purge_takes_what_matches_up_to_a_message_and_frees_those_subjects(js: &JetStream) {
    let filter = format!("{}.A.*", js.names().root(Stream::Results));
    purge(js, Stream::Results, &filter, 4).await;

    let mut kept = Vec::new();
    for sequence in 1..=4 {
        kept.push(js.get(Stream::Results, sequence).await.unwrap().is_some());
    }
    assert_eq!(kept, [false, true, false, true]);
    let info = inspect::stream(js, Stream::Results).await.unwrap();
    assert_eq!((info.state.first_seq, info.state.messages), (2, 2));

    let again = write(js, Stream::Results, "A.1");
    OutcomeWriter::new(js)
        .try_create(&again, &source())
        .await
        .unwrap();
    assert_eq!(position(js).await, 5);
}
