//! Archiving leaves holes in a stream. Its info then no longer says which messages it has, yet a
//! checkpoint must still be able to tell whether the stream has gone back.

use async_nats::HeaderMap;
use scoring_client::Stream;

use super::api_rules::with_a_fleet;
use super::faults::wait;
use super::nats::cluster::Kind;
use super::nats::tampering::{Mishap, Tampering, Traffic};
use crate::broker::link::JetStream;
use crate::broker::{inspect, remove};
use crate::model::mark::Mark;

/// Returns the message's sequence.
async fn store(js: &JetStream, stream: Stream, id: &str) -> u64 {
    let subject = format!("{}._.{id}", js.names().root(stream));
    let stored = js.publish(stream, subject.into(), HeaderMap::new(), "{}".into());
    stored.await.unwrap()
}

/// Stores three messages, and removes the middle one.
pub async fn make_one(js: &JetStream, stream: Stream) {
    store(js, stream, "before").await;
    let middle = store(js, stream, "removed").await;
    store(js, stream, "after").await;
    let middle = js.get(stream, middle).await.unwrap().unwrap();
    let removal = remove::through(js, stream, &middle.subject, Mark::of(&middle));
    removal.await.unwrap();
}

/// A tail takes two answers, and under load a message is often stored between them.
#[test]
fn a_busy_streams_tail_has_its_stamp() {
    with_a_fleet(Kind::Single, async |service, _, world| {
        let js = &service.js;
        // The worker creates the streams.
        wait(1000).await;
        make_one(js, Stream::Results).await;
        world.lock().tampering = Some(Tampering {
            traffic: Traffic::Requests,
            mishap: Mishap::Delayed(50),
            percent: 50,
        });
        for round in 0..100 {
            let id = format!("g{round}");
            let (tail, _) = tokio::join!(
                inspect::tail(js, Stream::Results),
                store(js, Stream::Results, &id)
            );
            let end = tail.unwrap().end;
            let last = js.get(Stream::Results, end.sequence).await.unwrap();
            assert_eq!(end, Mark::of(&last.unwrap()), "round {round}");
        }
    });
}
