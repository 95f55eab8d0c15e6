//! What the referee relies on: the journal's fence, a waiting reader of the log, and removals. Each
//! case goes on from what the one before has stored.

use std::time::Duration;

use async_nats::jetstream::ErrorCode;
use async_nats::jetstream::consumer::pull::BatchConfig;
use async_nats::{HeaderMap, header};
use scoring_client::{CONSUMER, Stream};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::steps::{PATIENCE, delivery, eventually, notice, publish_batch, publish_guess, purge};
use crate::broker::config::{ConsumerConfig, Period};
use crate::broker::fault::BrokerFault;
use crate::broker::inspect;
use crate::broker::link::JetStream;
use crate::broker::pull::{self, Ended, Puller};
use crate::broker::temporary::TemporaryConsumer;
use crate::journal;
use crate::simulation::nats::cluster::Kind;

pub async fn all(js: &JetStream, _: Kind) {
    a_write_that_expects_another_end_is_refused_and_not_republished(js).await;
    a_trimmed_journal_keeps_its_end_and_its_consumer_moves_on(js).await;
    a_waiting_pull_gets_each_message_as_it_is_stored(js).await;
    a_temporary_consumer_that_is_left_alone_goes(js).await;
    a_deleted_message_leaves_a_hole_that_the_info_lists(js).await;
}

async fn append_after(js: &JetStream, end: u64) -> Result<u64, BrokerFault> {
    let mut headers = HeaderMap::new();
    headers.insert(header::NATS_EXPECTED_LAST_SEQUENCE, end.to_string());
    publish_batch(js, headers).await
}

async fn a_write_that_expects_another_end_is_refused_and_not_republished(js: &JetStream) {
    let live = journal::live_subject(js.names());
    let mut live = js.nats().subscribe(live.into()).await.unwrap();
    // On a cluster, the other nodes need a moment to hear of the subscription.
    sleep(Duration::from_millis(200)).await;
    for end in 0..3 {
        assert_eq!(append_after(js, end).await.unwrap(), end + 1);
        for wrong in [end, end + 2] {
            let refusal = append_after(js, wrong).await.unwrap_err();
            assert!(
                refusal.is(ErrorCode::STREAM_WRONG_LAST_SEQUENCE),
                "{refusal}"
            );
        }
    }
    for sequence in ["1", "2", "3"] {
        let copy = live.next().await.unwrap().message;
        assert_eq!(pull::header(&copy, "Nats-Sequence"), Some(sequence));
        assert_eq!(copy.payload, "batch");
    }
}

async fn a_trimmed_journal_keeps_its_end_and_its_consumer_moves_on(js: &JetStream) {
    purge(js, Stream::Journal, "", 3).await;
    let state = inspect::stream(js, Stream::Journal).await.unwrap().state;
    assert_eq!([state.messages, state.first_seq, state.last_seq], [1, 3, 3]);
    let next = js.next(Stream::Journal, ">", 0).await.unwrap();
    assert_eq!(next.unwrap().sequence, 3);
    assert_eq!(append_after(js, 3).await.unwrap(), 4);

    let has_two = async || (inspect::consumer(js).await.unwrap().num_pending == 2).then_some(());
    eventually(has_two).await;
    let mut puller = Puller::open(js, Stream::Journal, CONSUMER).await.unwrap();
    puller.pull(&waiting_for(PATIENCE)).await.unwrap();
    assert_eq!(delivery(&mut puller).await.1.sequence, 3);
}

async fn a_waiting_pull_gets_each_message_as_it_is_stored(js: &JetStream) {
    publish_guess(js).await;
    let consumer =
        TemporaryConsumer::create(js, Stream::Guesses, TemporaryConsumer::config(2, ">"));
    let name = consumer.await.unwrap().name;
    let mut puller = Puller::open(js, Stream::Guesses, &name).await.unwrap();
    puller
        .pull(&waiting_for(Duration::from_secs(2)))
        .await
        .unwrap();
    for sequence in 2..=4 {
        publish_guess(js).await;
        assert_eq!(delivery(&mut puller).await.1.sequence, sequence);
    }
    assert_eq!(notice(&mut puller).await, (Ended::Expired, Some(7)));
}

async fn a_temporary_consumer_that_is_left_alone_goes(js: &JetStream) {
    let config = ConsumerConfig {
        inactive_threshold: Period::of(Duration::from_millis(100)),
        ..TemporaryConsumer::config(1, ">")
    };
    let consumer = TemporaryConsumer::create(js, Stream::Guesses, config);
    let name = consumer.await.unwrap().name;
    eventually(async || {
        let fault = inspect::named_consumer(js, Stream::Guesses, &name)
            .await
            .err();
        fault.filter(|fault| fault.is(ErrorCode::CONSUMER_NOT_FOUND))
    })
    .await;
}

async fn a_deleted_message_leaves_a_hole_that_the_info_lists(js: &JetStream) {
    let call = async |operation, request: Value| {
        let subject = js.api_subject(operation, Stream::Guesses, "");
        js.call::<Value>(subject, &request).await
    };
    for sequence in [1, 3] {
        call("STREAM.MSG.DELETE", json!({"seq": sequence}))
            .await
            .unwrap();
    }
    assert!(call("STREAM.MSG.DELETE", json!({"seq": 3})).await.is_err());
    let next = js.next(Stream::Guesses, ">", 2).await.unwrap();
    assert_eq!(next.unwrap().sequence, 4);
    let info = call("STREAM.INFO", json!({"deleted_details": true})).await;
    let state = &info.unwrap()["state"];
    assert_eq!(
        json!([state["first_seq"], state["deleted"]]),
        json!([2, [3]])
    );

    call("STREAM.MSG.DELETE", json!({"seq": 4})).await.unwrap();
    assert_eq!(inspect::position(js, Stream::Guesses).await.unwrap(), 4);
    assert_eq!(publish_guess(js).await, 5);
}

fn waiting_for(expires: Duration) -> BatchConfig {
    BatchConfig {
        batch: 10,
        expires: Some(expires),
        ..BatchConfig::default()
    }
}
