//! Trace context and OTLP export.

use std::sync::{Arc, Mutex};

use scoring_testbed::Series;

use crate::support::{Bus, Stored, Worker, command, guess, on_every_server};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const SPAN: &str = "00f067aa0ba902b7";

on_every_server!(a_tracestate_cannot_get_a_result_stored_twice);

async fn traced(bus: &Bus, lines: &[(&str, &str)], code: &str) {
    let mut headers = async_nats::HeaderMap::new();
    for &(name, value) in lines {
        headers.append(name, value);
    }
    bus.nats
        .request_with_headers(
            "scoring.guesses",
            headers,
            guess(code, code).to_string().into(),
        )
        .await
        .unwrap();
    bus.drained().await;
}

fn parent(outcome: &Stored) -> Option<&str> {
    outcome
        .headers
        .lines()
        .find_map(|line| line.strip_prefix("traceparent: "))
}

#[tokio::test]
async fn a_traceparent_goes_on_to_its_outcome() {
    let bus = Bus::start().await;
    let _worker = bus.worker(&[]).await;
    let header = format!("00-{TRACE}-{SPAN}-01");
    traced(&bus, &[("traceparent", &header)], "ABCDEF").await;
    traced(&bus, &[("Traceparent", &header)], "ABC").await;
    traced(&bus, &[("traceparent", "00-junk")], "BACDEF").await;
    let outcomes = [bus.all("RESULTS").await, bus.all("REJECTED").await].concat();
    assert_eq!(
        outcomes.iter().map(parent).collect::<Vec<_>>(),
        [Some(&*header), None, Some(&*header)]
    );
}

#[tokio::test]
async fn a_tracestate_goes_on_only_beside_one_valid_traceparent() {
    let bus = Bus::start().await;
    let header = format!("00-{TRACE}-{SPAN}-01");
    let (upper, longer) = (header.to_uppercase(), format!("{header}-more"));
    let (valid, state) = (("traceparent", &*header), ("tracestate", "a=1"));
    let cases: [(&[_], _); 6] = [
        (
            &[valid, state, ("tracestate", "b=2 , c=3")],
            [Some(&*header), Some("a=1,b=2,c=3")],
        ),
        (&[valid, ("tracestate", "a=1,B=2")], [Some(&*header), None]),
        (&[state], [None, None]),
        (&[("traceparent", &upper), state], [None, None]),
        (&[("traceparent", &longer), state], [None, None]),
        (&[valid, valid, state], [None, None]),
    ];
    let _worker = bus.worker(&[]).await;
    for (number, (lines, expected)) in cases.into_iter().enumerate() {
        traced(&bus, lines, &format!("ABCDE{number}")).await;
        let result = bus.all("RESULTS").await.remove(number);
        assert_eq!(
            [parent(&result), result.header("tracestate")],
            expected,
            "{lines:?}"
        );
    }
}

async fn a_tracestate_cannot_get_a_result_stored_twice(series: Series) {
    let bus = Bus::start_series(series).await;
    let _worker = bus.worker(&[]).await;
    let header = format!("00-{TRACE}-{SPAN}-01");
    let state = "a=Nats-Expected-Last-Subject-Sequence,b=1";
    // A worker writes its headers in any order.
    for _ in 0..12 {
        traced(
            &bus,
            &[("traceparent", &header), ("tracestate", state)],
            "BACDEF",
        )
        .await;
    }
    let results = bus.all("RESULTS").await;
    assert_eq!(results.len(), 1);
    assert_eq!(results[0].header("tracestate"), Some("b=1"));
}

#[tokio::test]
async fn spans_are_exported_when_the_standard_variables_say_so() {
    let received = Arc::new(Mutex::new(Vec::new()));
    let sink = received.clone();
    let collect = move |body: bytes::Bytes| async move { sink.lock().unwrap().extend(body) };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(
            listener,
            axum::Router::new().route("/v1/traces", axum::routing::post(collect)),
        )
        .into_future(),
    );

    let bus = Bus::start().await;
    let mut run = command(&["run", "--server", &bus.url]);
    let mut worker = Worker::spawn(
        run.env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
            .env("NO_PROXY", "127.0.0.1"),
    )
    .scoring()
    .await;
    traced(
        &bus,
        &[
            ("traceparent", &format!("00-{TRACE}-{SPAN}-01")),
            ("tracestate", "vendor=7"),
        ],
        "BACDEF",
    )
    .await;
    worker.stop().await;

    let result = bus.all("RESULTS").await.remove(0);
    let parts: Vec<_> = parent(&result).unwrap().split('-').collect();
    assert!(parts[1] == TRACE && parts[2] != SPAN, "{parts:?}");
    assert_eq!(result.header("tracestate"), Some("vendor=7"));
    let exported = hex::encode(&*received.lock().unwrap());
    for expected in [
        TRACE,
        SPAN,
        parts[2],
        &hex::encode("scoring-worker"),
        &hex::encode("scored"),
    ] {
        assert!(exported.contains(expected), "no {expected} in {exported}");
    }
    assert!(exported.contains(&hex::encode("vendor=7")));
    for (key, value) in [
        ("messaging.system", "nats"),
        ("messaging.operation.name", "process"),
        ("messaging.operation.type", "process"),
        ("messaging.destination.name", "scoring.guesses"),
        ("messaging.consumer.group.name", "workers"),
        ("messaging.message.id", "1"),
        ("scoring.outcome", "scored"),
    ] {
        // In protobuf, the key is followed by a message that holds the string.
        let lengths = format!("12{:02x}0a{:02x}", value.len() + 2, value.len());
        let attribute = hex::encode(key) + &lengths + &hex::encode(value);
        assert!(exported.contains(&attribute), "no {key} of {value}");
    }
    for key in ["messaging.message.body.size", "scoring.sequence"] {
        assert!(exported.contains(&hex::encode(key)), "no {key}");
    }
    assert!(!exported.contains(&hex::encode("ABCDEF")));
}
