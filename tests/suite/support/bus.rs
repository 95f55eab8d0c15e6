//! A view of the broker that goes by the documented names, and by none of the product's code.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::{StreamExt, stream};
use scoring_testbed::{Series, Server, find_server, series_server};
use serde_json::{Value, json};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::{Ran, Worker, command, eventually, run};

pub use crate::judge::evidence::Stored;

/// The message in the answer to a get, if it has one.
fn read_stored(message: &Value) -> Option<Stored> {
    let decode = |key: &str| {
        BASE64_STANDARD
            .decode(message[key].as_str().unwrap_or(""))
            .unwrap()
    };
    Some(Stored {
        subject: message["subject"].as_str()?.to_owned(),
        sequence: message["seq"].as_u64()?,
        time: OffsetDateTime::parse(message["time"].as_str()?, &Rfc3339).ok()?,
        headers: String::from_utf8_lossy(&decode("hdrs")).into_owned(),
        body: decode("data"),
    })
}

pub struct Bus {
    pub nats: async_nats::Client,
    pub url: String,
    /// The JetStream domain that commands are given.
    pub domain: Option<&'static str>,
    _server: Option<Server>,
}

impl Bus {
    pub async fn start() -> Self {
        Self::on(
            Server::start(&find_server(1).unwrap(), None, "")
                .await
                .unwrap(),
        )
        .await
    }

    pub async fn start_series(series: Series) -> Self {
        Self::on(
            Server::start(&series_server(series).unwrap(), None, "")
                .await
                .unwrap(),
        )
        .await
    }

    pub async fn on(server: Server) -> Self {
        let url = server.url().to_owned();
        Self {
            nats: async_nats::connect(&url).await.unwrap(),
            url,
            domain: None,
            _server: Some(server),
        }
    }

    /// Joins servers that somebody else runs, and keeps reconnecting to them.
    pub async fn connect(ports: &[u16]) -> Self {
        let urls: Vec<_> = ports
            .iter()
            .map(|port| format!("nats://127.0.0.1:{port}"))
            .collect();
        let options = async_nats::ConnectOptions::new()
            .retry_on_initial_connect()
            .reconnect_delay_callback(|_| Duration::from_millis(50))
            .request_timeout(Some(Duration::from_secs(2)));
        Self {
            nats: options.connect(&urls[..]).await.unwrap(),
            url: urls.join(","),
            domain: None,
            _server: None,
        }
    }

    /// The same server, as one of its users.
    pub async fn login(url: &str, user: &str, password: &str) -> Self {
        let options = async_nats::ConnectOptions::with_user_and_password(
            user.to_owned(),
            password.to_owned(),
        );
        let nats = options
            .request_timeout(Some(Duration::from_secs(2)))
            .connect(url)
            .await
            .unwrap();
        Self {
            nats,
            url: url.replace("://", &format!("://{user}:{password}@")),
            domain: None,
            _server: None,
        }
    }

    pub fn spawn_worker(&self, flags: &[&str]) -> Worker {
        Worker::spawn(command(&["run", "--server", &self.url]).args(flags))
    }

    pub async fn worker(&self, flags: &[&str]) -> Worker {
        self.spawn_worker(flags).scoring().await
    }

    /// A worker that uses atomic batches, whatever the disk is like.
    pub async fn batching_worker(&self) -> Worker {
        let mut run = command(&["run", "--server", &self.url, "--http", "127.0.0.1:0"]);
        Worker::spawn(run.env(super::BATCHES, "1")).scoring().await
    }

    /// Leaves the streams and the consumer in place, with no worker running.
    pub async fn prepare(&self, flags: &[&str]) {
        self.worker(flags).await.stop().await;
    }

    pub async fn cli(&self, arguments: &[&str], input: &str) -> Ran {
        run(
            command(arguments)
                .env("NATS_URL", &self.url)
                .envs(self.domain.map(|name| ("NATS_JS_DOMAIN", name))),
            input,
        )
        .await
    }

    pub async fn try_request(&self, subject: &str, body: impl Into<Vec<u8>>) -> Option<Value> {
        let reply = self
            .nats
            .request(subject.to_owned(), body.into().into())
            .await
            .ok()?;
        serde_json::from_slice(&reply.payload).ok()
    }

    /// Fetches a settlement from the consumer `payments`, and does not acknowledge it.
    pub async fn fetch_payment(&self) -> async_nats::Message {
        self.fetch("SCORING_SETTLEMENTS", "payments").await
    }

    pub async fn fetch(&self, stream: &str, consumer: &str) -> async_nats::Message {
        // A delivery keeps its stored subject, so only a subscription of its own can catch it.
        let inbox = self.nats.new_inbox();
        let mut deliveries = self.nats.subscribe(inbox.clone()).await.unwrap();
        let pull = format!("$JS.API.CONSUMER.MSG.NEXT.{stream}.{consumer}");
        let pulled = self.nats.publish_with_reply(pull, inbox, "1".into());
        pulled.await.unwrap();
        let delivery = tokio::time::timeout(super::PATIENCE, deliveries.next()).await;
        delivery.expect("nothing came").unwrap()
    }

    /// Calls the JetStream API, and waits out an outage.
    pub async fn api(&self, operation: &str, body: Value) -> Value {
        let body = if body.is_null() {
            String::new()
        } else {
            body.to_string()
        };
        eventually(operation, async || {
            let reply = self
                .try_request(&format!("$JS.API.{operation}"), body.as_str())
                .await?;
            (reply["error"]["code"] != 503).then_some(reply)
        })
        .await
    }

    /// Calls the workers' API, and waits out an outage.
    pub async fn ask(&self, endpoint: &str, body: Value) -> Value {
        eventually(endpoint, async || {
            let reply = self
                .try_request(&format!("scoring.api.{endpoint}"), body.to_string())
                .await?;
            (reply["error"]["code"] != "unavailable").then_some(reply)
        })
        .await
    }

    pub async fn settlement(&self, game: &str) -> Value {
        let query = json!({"last_by_subj": format!("scoring.settled.{game}")});
        eventually(&format!("{game} settles"), async || {
            self.get("SETTLEMENTS", query.clone()).await
        })
        .await
        .json()
    }

    /// Waits until a game that has ended has paid or may not, and returns its view.
    pub async fn settled_or_held(&self, game: &str) -> Value {
        eventually(&format!("{game} settles or is held"), async || {
            let view = self.ask("game.get", json!({"game": game})).await;
            (view["state"] == "settled" || view["held"].is_object()).then_some(view)
        })
        .await
    }

    /// The guess stream's last sequence.
    pub async fn position(&self) -> u64 {
        self.last_sequence("GUESSES").await
    }

    /// A replica that is behind may answer an info request, and a deposed leader a get as well.
    pub async fn last_sequence(&self, stream: &str) -> u64 {
        let last = self
            .get(stream, json!({"last_by_subj": ">"}))
            .await
            .map_or(0, |last| last.sequence);
        let vouched = eventually("a node that is in touch with another answers", async || {
            let info = self.info(stream).await;
            let is_recent =
                |peer: &Value| (1..3_000_000_000).contains(&peer["active"].as_u64().unwrap());
            let is_in_touch = info["cluster"]["replicas"]
                .as_array()
                .is_none_or(|peers| peers.iter().any(is_recent));
            info["state"]["last_seq"].as_u64().filter(|_| is_in_touch)
        });
        last.max(vouched.await)
    }

    pub async fn must(&self, operation: &str, body: Value) -> Value {
        let reply = self.api(operation, body).await;
        assert!(reply["error"].is_null(), "{operation}: {reply}");
        reply
    }

    pub async fn publish(&self, message: &(impl ToString + ?Sized)) -> u64 {
        let confirmation = self
            .try_request("scoring.guesses", message.to_string())
            .await
            .expect("a confirmation");
        confirmation["seq"]
            .as_u64()
            .filter(|&sequence| sequence > 0)
            .unwrap_or_else(|| panic!("{confirmation}"))
    }

    /// Publishes in order, many at a time.
    pub async fn publish_all(&self, messages: impl IntoIterator<Item = Value>) {
        let inbox = self.nats.new_inbox();
        let mut replies = self.nats.subscribe(inbox.clone()).await.unwrap();
        for chunk in messages.into_iter().collect::<Vec<_>>().chunks(256) {
            for message in chunk {
                self.nats
                    .publish_with_reply(
                        "scoring.guesses",
                        inbox.clone(),
                        message.to_string().into(),
                    )
                    .await
                    .unwrap();
            }
            for _ in chunk {
                let reply = tokio::time::timeout(super::PATIENCE, replies.next())
                    .await
                    .unwrap()
                    .unwrap();
                assert!(reply.payload.starts_with(br#"{"stream""#), "{reply:?}");
            }
        }
    }

    pub async fn info(&self, stream: &str) -> Value {
        self.api(&format!("STREAM.INFO.SCORING_{stream}"), Value::Null)
            .await
    }

    pub async fn count(&self, stream: &str) -> u64 {
        self.info(stream).await["state"]["messages"]
            .as_u64()
            .unwrap()
    }

    pub async fn update(&self, stream: &str, changes: Value) {
        let mut config = self.info(stream).await["config"].take();
        config
            .as_object_mut()
            .unwrap()
            .extend(changes.as_object().unwrap().clone());
        self.must(&format!("STREAM.UPDATE.SCORING_{stream}"), config)
            .await;
    }

    pub async fn get(&self, stream: &str, query: Value) -> Option<Stored> {
        const NO_MESSAGE: u32 = 10037;
        let operation = format!("STREAM.MSG.GET.SCORING_{stream}");
        let reply = eventually(&operation, async || {
            let reply = self.api(&operation, query.clone()).await;
            (reply["error"].is_null() || reply["error"]["err_code"] == NO_MESSAGE).then_some(reply)
        });
        read_stored(&reply.await["message"])
    }

    /// Everything in a stream, in order.
    pub async fn all(&self, stream: &str) -> Vec<Stored> {
        let first = self.info(stream).await["state"]["first_seq"]
            .as_u64()
            .unwrap();
        let sequences = first.max(1)..=self.last_sequence(stream).await;
        let gets =
            stream::iter(sequences).map(|sequence| self.get(stream, json!({"seq": sequence})));
        gets.buffered(256)
            .filter_map(std::future::ready)
            .collect()
            .await
    }
}
