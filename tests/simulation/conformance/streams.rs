//! Writing to streams, and reading them. Each case goes on from what the one before has stored.

use std::time::Duration;

use async_nats::jetstream::consumer::pull::BatchConfig;
use async_nats::{HeaderMap, Request, header};
use scoring_client::Stream;
use scoring_client::jetstream::{Requester, Stored};
use serde_json::{Value, json};

use super::steps::{delivery, eventually, notice};
use crate::broker::config::{AckPolicy, ConsumerConfig, DeliverPolicy, Period};
use crate::broker::consumer::CreateConsumer;
use crate::broker::fault::BrokerFault;
use crate::broker::inspect;
use crate::broker::link::JetStream;
use crate::broker::pull::{self, Ended, Puller};
use crate::simulation::nats::cluster::Kind;

pub async fn all(js: &JetStream, kind: Kind) {
    a_subject_takes_one_write(js).await;
    a_get_finds_by_sequence_or_by_subject(js).await;
    a_direct_get_has_the_stored_headers(js).await;
    an_info_counts_messages_and_subjects(js, kind).await;
    a_temporary_consumer_reads_a_filter_from_a_sequence(js, kind).await;
    an_emptied_stream_keeps_its_position(js).await;
}

async fn a_subject_takes_one_write(js: &JetStream) {
    assert_eq!(write_result(js, "A.1").await.unwrap(), 1);
    let refusal = write_result(js, "A.1").await.unwrap_err();
    assert_eq!(refusal.actual_sequence(), Some(1), "{refusal}");
    assert_eq!(write_result(js, "B.1").await.unwrap(), 2);
    assert_eq!(write_result(js, "A.2").await.unwrap(), 3);
}

async fn a_get_finds_by_sequence_or_by_subject(js: &JetStream) {
    let sequence = |found: Option<Stored>| found.map(|found| found.sequence);
    let second = js.get(Stream::Results, 2).await.unwrap().unwrap();
    assert_eq!(second.subject, result_subject(js, "B.1"));
    assert_eq!(
        (second.guess_sequence(), &second.payload[..]),
        (Some(41), &b"B.1"[..])
    );
    assert_eq!(sequence(js.get(Stream::Results, 4).await.unwrap()), None);

    for (filter, last) in [
        ("A.1", Some(1)),
        ("A.*", Some(3)),
        ("*.1", Some(2)),
        ("*", None),
        ("C.*", None),
    ] {
        let found = js.last(Stream::Results, &result_subject(js, filter)).await;
        assert_eq!(sequence(found.unwrap()), last, "{filter}");
    }
    for (after, next) in [(0, Some(1)), (1, Some(3)), (3, None)] {
        let found = js
            .next(Stream::Results, &result_subject(js, "A.>"), after)
            .await;
        assert_eq!(sequence(found.unwrap()), next, "after {after}");
    }
    assert_eq!(
        sequence(js.last(Stream::Results, ">").await.unwrap()),
        Some(3)
    );
    assert_eq!(
        sequence(js.last(Stream::Rejected, ">").await.unwrap()),
        None
    );
}

async fn a_direct_get_has_the_stored_headers(js: &JetStream) {
    let get = async |stream, sequence: u64| {
        let request = Request::new().payload(json!({"seq": sequence}).to_string().into());
        js.nats()
            .round_trip(js.api_subject("DIRECT.GET", stream, ""), request)
            .await
    };
    // A replica may need a moment to have it, or to start answering.
    let found = eventually(async || {
        get(Stream::Results, 2)
            .await
            .ok()
            .filter(|reply| reply.status.is_none())
    })
    .await;
    assert_eq!(
        pull::header(&found, "Nats-Subject"),
        Some(&*result_subject(js, "B.1"))
    );
    assert_eq!(pull::header(&found, "Scoring-Sequence"), Some("41"));
    assert_eq!(found.payload, "B.1");
    assert_eq!(get(Stream::Results, 9).await.unwrap().status.unwrap(), 404);
}

async fn an_info_counts_messages_and_subjects(js: &JetStream, kind: Kind) {
    let info = inspect::stream(js, Stream::Results).await.unwrap();
    let state = &info.state;
    assert_eq!(
        [
            state.messages,
            state.first_seq,
            state.last_seq,
            state.num_subjects
        ],
        [3, 1, 3, 3]
    );
    let empty = inspect::stream(js, Stream::Rejected).await.unwrap().state;
    assert_eq!([empty.messages, empty.first_seq, empty.last_seq], [0, 0, 0]);

    for (filter, count) in [("A.*", 2), ("B.1", 1), ("C.*", 0)] {
        let filter = result_subject(js, filter);
        assert_eq!(
            inspect::count_subjects(js, Stream::Results, &filter)
                .await
                .unwrap()
                .matching_subjects,
            count
        );
    }
    let last = js.get(Stream::Results, 3).await.unwrap().unwrap();
    assert_eq!(state.last_ts, Some(last.time));
    assert_eq!(
        info.clock.map(|now| now >= last.time),
        (kind != Kind::Oldest).then_some(true)
    );

    let raw: Value = js
        .call(
            js.api_subject("STREAM.INFO", Stream::Results, ""),
            &json!({}),
        )
        .await
        .unwrap();
    let followers = raw["cluster"]["replicas"].as_array().map_or(0, Vec::len);
    assert_eq!(
        followers + 1,
        usize::from(kind.nodes()),
        "a leader lists all but itself"
    );
}

async fn a_temporary_consumer_reads_a_filter_from_a_sequence(js: &JetStream, kind: Kind) {
    write_result(js, "A.3").await.unwrap();
    let config = ConsumerConfig {
        deliver_policy: DeliverPolicy::ByStartSequence,
        opt_start_seq: 2,
        filter_subject: result_subject(js, "A.*"),
        ack_policy: AckPolicy::None,
        num_replicas: 1,
        ..ConsumerConfig::default()
    };
    let request = CreateConsumer::temporary(js, Stream::Results, config);
    // It may be put on a replica that does not have the last write yet.
    let info = eventually(async || {
        let info: Value = js.call(request.subject.clone(), &request).await.unwrap();
        (info["num_pending"] == 2).then_some(info)
    });
    let name = info.await["name"].as_str().unwrap().to_owned();

    let mut puller = Puller::open(js, Stream::Results, &name).await.unwrap();
    let at_once = BatchConfig {
        batch: 10,
        no_wait: true,
        ..BatchConfig::default()
    };
    puller.pull(&at_once).await.unwrap();
    for (serial, sequence) in [(1, 3), (2, 4)] {
        let (message, receipt) = delivery(&mut puller).await;
        assert_eq!((receipt.serial, receipt.sequence), (serial, sequence));
        assert_eq!(pull::header(&message, "Scoring-Sequence"), Some("41"));
    }
    let no_more = || Ended::Other("No Messages".to_owned());
    let after_some = if kind == Kind::Oldest {
        Ended::Expired
    } else {
        no_more()
    };
    assert_eq!(notice(&mut puller).await.0, after_some);
    puller.pull(&at_once).await.unwrap();
    assert_eq!(notice(&mut puller).await.0, no_more());
}

fn result_subject(js: &JetStream, tail: &str) -> String {
    format!("{}.{tail}", js.names().root(Stream::Results))
}

/// Writes once, as a worker would, with `tail` for a body.
async fn write_result(js: &JetStream, tail: &'static str) -> Result<u64, BrokerFault> {
    let mut headers = HeaderMap::new();
    headers.insert(header::NATS_EXPECTED_LAST_SUBJECT_SEQUENCE, "0");
    headers.insert("Scoring-Sequence", "41");
    let subject = result_subject(js, tail).into();
    Ok(js
        .publish(Stream::Results, subject, headers, tail.into())
        .await?)
}

async fn an_emptied_stream_keeps_its_position(js: &JetStream) {
    let mut config = inspect::stream(js, Stream::Results).await.unwrap().config;
    config.max_age = Period::of(Duration::from_millis(100));
    config.duplicate_window = config.max_age;
    let subject = js.api_subject("STREAM.UPDATE", Stream::Results, "");
    js.call::<Value>(subject, &config).await.unwrap();

    let tail = eventually(async || {
        let tail = inspect::tail(js, Stream::Results).await.unwrap();
        (tail.1.state.messages == 0).then_some(tail)
    });
    let (end, info) = tail.await;
    assert_eq!((end.sequence, info.state.first_seq), (4, 5));
    assert_eq!(write_result(js, "A.1").await.unwrap(), 5);
}
