//! Trace context and OTLP export.

use std::sync::{Arc, Mutex};

use crate::support::{Bus, Stored, Worker, command, guess};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const SPAN: &str = "00f067aa0ba902b7";

async fn traced(bus: &Bus, name: &'static str, value: &str, code: &str) {
    let headers =
        async_nats::HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]);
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
    traced(&bus, "traceparent", &header, "ABCDEF").await;
    traced(&bus, "Traceparent", &header, "ABC").await;
    traced(&bus, "traceparent", "00-junk", "BACDEF").await;
    let outcomes = [bus.all("RESULTS").await, bus.all("REJECTED").await].concat();
    assert_eq!(
        outcomes.iter().map(parent).collect::<Vec<_>>(),
        [Some(&*header), None, Some(&*header)]
    );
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
        "traceparent",
        &format!("00-{TRACE}-{SPAN}-01"),
        "BACDEF",
    )
    .await;
    worker.stop().await;

    let result = bus.all("RESULTS").await.remove(0);
    let parts: Vec<_> = parent(&result).unwrap().split('-').collect();
    assert!(parts[1] == TRACE && parts[2] != SPAN, "{parts:?}");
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
    assert!(!exported.contains(&hex::encode("ABCDEF")));
}
