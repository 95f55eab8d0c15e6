//! Keeps every outcome that is ever stored, for the runs in which games are archived.
//!
//! It reads through durable consumers, which the archiver has to wait for. So an outcome that is
//! removed too early is missing here, and one that is stored again is here twice.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_nats::Message;
use futures_util::StreamExt;
use serde_json::json;
use time::OffsetDateTime;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::archives;
use crate::judge::evidence::Evidence;
use crate::support::{Bus, Stored, until};

const STREAMS: [&str; 2] = ["RESULTS", "REJECTED"];
const PULL: &str = r#"{"batch": 4096, "expires": 250000000}"#;

/// After this long with no message, a pull is over or lost.
const SILENCE: Duration = Duration::from_millis(500);

/// One stream's messages, by sequence.
type Recording = Arc<Mutex<BTreeMap<u64, Stored>>>;

pub struct Recorder {
    recordings: [Recording; 2],
    _tasks: JoinSet<()>,
}

impl Recorder {
    /// Turns archiving on, too.
    pub async fn start(bus: &Bus) -> Self {
        let recordings: [Recording; 2] = Default::default();
        let mut tasks = JoinSet::new();
        for (stream, recording) in STREAMS.into_iter().zip(&recordings) {
            let name = format!("SCORING_{stream}");
            let config = json!({"durable_name": "recorder", "ack_policy": "explicit", "ack_wait": 2_000_000_000});
            let create = json!({"stream_name": name, "config": config});
            bus.must(&format!("CONSUMER.DURABLE.CREATE.{name}.recorder"), create)
                .await;
            tasks.spawn(record(bus.nats.clone(), name, recording.clone()));
        }
        archives::turn_on(bus).await;
        Self {
            recordings,
            _tasks: tasks,
        }
    }

    /// Puts all that was ever stored in the place of what the streams still have.
    pub async fn complete(&self, bus: &Bus, evidence: &mut Evidence) {
        let mut all = Vec::new();
        for (stream, recording) in STREAMS.into_iter().zip(&self.recordings) {
            let last = bus.info(stream).await["state"]["last_seq"].take();
            let has_all = async || last == recording.lock().unwrap().len();
            until("every outcome is recorded", has_all).await;
            all.push(Vec::from_iter(recording.lock().unwrap().values().cloned()));
        }
        let on_subjects = evidence.results.len();
        evidence.rejections = all.pop().unwrap();
        evidence.results = all.concat();
        println!(
            "{} results are archived",
            evidence.results.len() - on_subjects
        );
        assert!(evidence.results.len() > on_subjects, "nothing was archived");
    }
}

async fn record(nats: async_nats::Client, stream: String, recording: Recording) {
    let inbox = nats.new_inbox();
    let mut deliveries = nats.subscribe(inbox.clone()).await.unwrap();
    let next = format!("$JS.API.CONSUMER.MSG.NEXT.{stream}.recorder");
    loop {
        let pull = nats.publish_with_reply(next.clone(), inbox.clone(), PULL.into());
        pull.await.unwrap();
        while let Ok(Some(message)) = timeout(SILENCE, deliveries.next()).await
            && let Some(ack) = message.reply.clone()
        {
            let stored = read(message, &ack);
            recording.lock().unwrap().insert(stored.sequence, stored);
            nats.publish(ack, "".into()).await.unwrap();
        }
    }
}

fn read(message: Message, ack: &str) -> Stored {
    let token = |at| ack.split('.').nth(at).unwrap();
    let mut headers = String::new();
    for (name, values) in message.headers.unwrap_or_default().iter() {
        headers += &format!("{name}: {}\n", values[0]);
    }
    Stored {
        subject: message.subject.to_string(),
        sequence: token(5).parse().unwrap(),
        time: OffsetDateTime::from_unix_timestamp_nanos(token(7).parse().unwrap()).unwrap(),
        headers,
        body: message.payload.into(),
    }
}
