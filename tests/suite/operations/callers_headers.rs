//! A caller's headers can instruct the broker, and a wrong `Nats-Expected-Last-Msg-Id` stops a
//! replicated stream. So nothing that passes a guess on may pass those on with it.

use async_nats::{HeaderMap, Message};
use futures_util::StreamExt;
use scoring_testbed::Series;
use serde_json::{Value, json};

use crate::backup::Place;
use crate::games::{create, play};
use crate::support::{Bus, guess, on_every_server};

on_every_server!(nothing_sends_a_callers_instructions_on);

/// The tests' own publishes go to this subject.
const DIRECT: &str = "scoring.guesses.direct";

/// The trace context is there because it does go on.
fn instructions(id: &str, expected: &str) -> HeaderMap {
    let mut headers = HeaderMap::new();
    headers.insert("Nats-Msg-Id", id);
    headers.insert("Nats-Expected-Last-Msg-Id", expected);
    let parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    headers.insert("traceparent", parent);
    headers
}

async fn send(bus: &Bus, subject: &'static str, headers: HeaderMap, body: Value) -> Value {
    let sent = (bus.nats).request_with_headers(subject, headers, body.to_string().into());
    serde_json::from_slice(&sent.await.unwrap().payload).unwrap()
}

/// All that is published in the namespace during `work`, apart from the test's own messages.
async fn sent_during(bus: &Bus, work: impl Future<Output = ()>) -> Vec<Message> {
    const END: &str = "scoring.end";
    let all = bus.nats.subscribe("scoring.>").await.unwrap();
    bus.must("INFO", Value::Null).await;
    work.await;
    bus.nats.publish(END, "".into()).await.unwrap();
    let sent = all.take_while(|it| std::future::ready(*it.subject != *END));
    let mut sent: Vec<_> = sent.collect().await;
    sent.retain(|it| ![DIRECT, "scoring.api.guess"].contains(&&*it.subject));
    sent
}

async fn nothing_sends_a_callers_instructions_on(series: Series) {
    let bus = &Bus::start_series(series).await;
    let mut worker = bus.worker(&[]).await;
    let mut sent = sent_during(bus, async {
        // The expected id is right here, so the stream keeps the headers. Later it would be wrong.
        let mut first = HeaderMap::new();
        first.insert("Nats-Msg-Id", "1");
        send(bus, DIRECT, first, guess("first", "BACDEF")).await;
        let scored = send(bus, DIRECT, instructions("2", "1"), guess("g", "BACDEF"));
        assert_eq!(scored.await["seq"], 2);
        let early = send(
            bus,
            DIRECT,
            instructions("3", "2"),
            play("G", 1, "ada", "BACDEF"),
        );
        assert_eq!(early.await["seq"], 3);
        bus.drained().await;

        let mut call = instructions("4", "wrong");
        // This goes on, so the server must not take it for a header.
        call.insert("tracestate", "a=1,b=Nats-Expected-Last-Msg-Id: wrong");
        let entry = send(bus, "scoring.api.guess", call, guess("call", "BACDEF")).await;
        assert_eq!(entry["result"]["total"], 560, "{entry}");

        create(bus, "G", json!({})).await;
        bus.cli(&["rejected", "replay", "--all"], "").await.exits(0);
        let mut line = guess("line", "BACDEF");
        line["headers"] = json!({"Nats-Expected-Last-Msg-Id": "wrong"});
        bus.cli(&["submit"], &line.to_string()).await.exits(0);
        bus.drained().await;
        worker.stop().await;

        let purge = json!({"filter": "scoring.results._.g"});
        bus.must("STREAM.PURGE.SCORING_RESULTS", purge).await;
        bus.cli(&["audit", "--repair"], "").await.exits(0);
    })
    .await;
    let count = |subject: &str| sent.iter().filter(|it| *it.subject == *subject).count();
    assert!(count("scoring.results._.g") >= 2, "scored, and repaired");
    assert!(count("scoring.results.G.1") >= 1, "replayed");

    let (place, target) = (Place::new(), Bus::start_series(series).await);
    place.back_up(bus).await.exits(0);
    let restore = async { drop(place.restore(&target, &[]).await.exits(0)) };
    sent.extend(sent_during(&target, restore).await);

    for message in sent {
        let mut names = message.headers.iter().flat_map(HeaderMap::iter);
        let instructs = names.any(|(name, _)| name.to_string().ends_with("Msg-Id"));
        assert!(!instructs, "{}: {:?}", message.subject, message.headers);
    }
}
