//! Plans and makes changes to the streams, refusing any that would lose a guess or let one be
//! scored twice.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use scoring_client::jetstream::{Fault, JetStream, absent_on};
use scoring_client::{CONSUMER, Stream};
use serde::Serialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::broker::inspect::{self, StreamInfo};
use crate::cli::values::{self, Limit};
use crate::model::layout;
use crate::service::oldest_unsettled;
use crate::setup::provision::{self, Wanted};
use crate::worker::session::SessionError;

/// A setting that is not given stays as it is.
#[derive(clap::Args)]
pub struct Changes {
    #[command(flatten)]
    wanted: Wanted,
    /// How long guesses are kept, or none
    #[arg(long, env = "SCORING_HORIZON", value_name = "DURATION|none", value_parser = values::age_limit)]
    horizon: Option<Limit>,
    /// How long results and rejections are kept, which must be longer [default: at least twice
    /// --horizon]
    #[arg(long, env = "SCORING_RESULTS_HORIZON", value_name = "DURATION|none", value_parser = values::age_limit)]
    results_horizon: Option<Limit>,
    /// The guess stream's size limit, such as 20GiB, or none; when full it refuses new guesses
    #[arg(long, env = "SCORING_MAX_GUESS_BYTES", value_name = "SIZE|none", value_parser = values::size_limit)]
    max_guess_bytes: Option<Limit>,
    /// The size limit of each of the results, sealed and rejected streams; when one is full,
    /// guesses wait
    #[arg(long, env = "SCORING_MAX_RESULT_BYTES", value_name = "SIZE|none", value_parser = values::size_limit)]
    max_result_bytes: Option<Limit>,
    /// Also create the durable consumers `payments`, on settlements, and `reader`, on results
    #[arg(long, env = "SCORING_CONSUMERS", value_parser = clap::builder::BoolishValueParser::new())]
    consumers: bool,
}

/// What is to happen to one stream or to the consumer.
#[derive(Serialize)]
pub struct Step {
    pub name: String,
    pub action: &'static str,
    /// Each setting's name, its old value and its new one.
    pub changes: Vec<(String, Value, Value)>,
    #[serde(skip)]
    request: (async_nats::Subject, Value),
}

impl Step {
    fn new(
        name: &str,
        before: Option<&Value>,
        fresh: &Value,
        after: &Value,
        request: (async_nats::Subject, Value),
    ) -> Self {
        let old = before.unwrap_or(fresh);
        let settings = after
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(key, value)| old[key.as_str()] != **value);
        let changes: Vec<_> = settings
            .map(|(key, value)| (key.clone(), old[key.as_str()].clone(), value.clone()))
            .collect();
        let action = match before {
            None => "create",
            Some(_) if changes.is_empty() => "keep",
            Some(_) => "update",
        };
        Self {
            name: name.to_owned(),
            action,
            changes,
            request,
        }
    }

    pub async fn take(&self, js: &JetStream) -> Result<(), SessionError> {
        if self.action != "keep" {
            js.call::<IgnoredAny>(self.request.0.clone(), &self.request.1)
                .await
                .map_err(provision::classify)?;
        }
        Ok(())
    }
}

impl Changes {
    /// The steps, in an order that leaves safe settings after each.
    pub async fn plan(&self, js: &JetStream) -> Result<Vec<Step>, SessionError> {
        let existing = provision::existing(js).await?;
        let consumer = match existing[Stream::Guesses as usize] {
            Some(_) => absent_on(Fault::NO_CONSUMER, inspect::consumer(js).await)?,
            None => None,
        };
        let fresh = |stream| provision::fresh_config(js, stream, &existing, self.wanted);
        let before = |stream: Stream| existing[stream as usize].as_ref().map(|info| &info.config);
        let after = |stream| {
            self.apply(
                stream,
                before(stream).cloned().unwrap_or_else(|| fresh(stream)),
            )
        };
        let (old_horizon, horizon) = (
            before(Stream::Guesses).and_then(layout::max_age),
            layout::max_age(&after(Stream::Guesses)),
        );
        let shortens = horizon.is_some_and(|new| old_horizon.is_none_or(|old| new < old));
        if let Some(horizon) = horizon.filter(|_| shortens && before(Stream::Guesses).is_some()) {
            let games = if before(Stream::Games).is_some() {
                oldest_unsettled(js).await?
            } else {
                Duration::ZERO
            };
            // With no consumer to say otherwise, any guess may be unscored.
            let done = consumer
                .as_ref()
                .map_or(0, inspect::ConsumerInfo::done_through);
            spares(horizon, inspect::age_after(js, done).await?, games)?;
        }

        let mut steps = Vec::new();
        for &stream in Stream::ALL.iter().rev() {
            let (name, config) = (js.names().stream(stream), after(stream));
            provision::check_stream(js, stream, &config, horizon)
                .map_err(|error| anyhow!("refused, as then {error}"))?;
            holds_what_it_has(name, existing[stream as usize].as_ref(), &config)?;
            let operation = if before(stream).is_some() {
                "STREAM.UPDATE"
            } else {
                "STREAM.CREATE"
            };
            steps.push(Step::new(
                name,
                before(stream),
                &fresh(stream),
                &config,
                (js.api_subject(operation, stream, ""), config.clone()),
            ));
        }
        // Outcomes must outlast guesses at every moment, so the guess stream is shortened first and
        // lengthened last.
        if shortens && before(Stream::Guesses).is_some() {
            steps.rotate_right(1);
        }

        let fresh =
            layout::consumer_config(self.wanted.ack_wait.unwrap_or(layout::DEFAULT_ACK_WAIT));
        let before = consumer.as_ref().map(|consumer| &consumer.config);
        let mut config = before.unwrap_or(&fresh).clone();
        for key in ["max_deliver", "max_ack_pending"]
            .into_iter()
            .chain(self.wanted.ack_wait.map(|_| "ack_wait"))
        {
            config[key] = fresh[key].clone();
        }
        layout::check_consumer(&config)?;
        let subject = js.api_subject("CONSUMER.CREATE", Stream::Guesses, &format!(".{CONSUMER}"));
        let request = json!({"stream_name": js.names().stream(Stream::Guesses), "config": config});
        steps.push(Step::new(
            CONSUMER,
            before,
            &fresh,
            &config,
            (subject, request),
        ));

        // Their users may not create consumers, which could be told to push anywhere.
        for (stream, name) in [
            (Stream::Settlements, "payments"),
            (Stream::Results, "reader"),
        ]
        .into_iter()
        .filter(|_| self.consumers)
        {
            let subject = |operation| js.api_subject(operation, stream, &format!(".{name}"));
            let exists = existing[stream as usize].is_some()
                && absent_on(
                    Fault::NO_CONSUMER,
                    js.call::<IgnoredAny>(subject("CONSUMER.INFO"), &json!({}))
                        .await,
                )?
                .is_some();
            let config =
                json!({"durable_name": name, "deliver_policy": "all", "ack_policy": "explicit"});
            let request = (
                subject("CONSUMER.CREATE"),
                json!({"stream_name": js.names().stream(stream), "config": config}),
            );
            steps.push(Step::new(
                name,
                exists.then_some(&config),
                &config,
                &config,
                request,
            ));
        }
        Ok(steps)
    }

    fn apply(&self, stream: Stream, mut config: Value) -> Value {
        // A results horizon that was set is shortened only on request.
        let kept = config["max_age"].as_u64().unwrap_or(0);
        let twice = self
            .horizon
            .map(|Limit(nanos)| Limit(nanos.map(|nanos| kept.max(nanos * 2))));
        let (max_age, max_bytes) = match stream {
            Stream::Guesses => (self.horizon, self.max_guess_bytes),
            Stream::Results | Stream::Sealed | Stream::Rejected => {
                (self.results_horizon.or(twice), self.max_result_bytes)
            }
            _ => (None, None),
        };
        if let Some(Limit(nanos)) = max_age {
            config["max_age"] = json!(nanos.unwrap_or(0));
            // The server refuses a duplicate window that is longer. Nothing here relies on it.
            if nanos.is_some() && config["duplicate_window"].as_u64() > nanos {
                config["duplicate_window"] = json!(nanos);
            }
        }
        if let Some(Limit(bytes)) = max_bytes {
            config["max_bytes"] = bytes.map_or(json!(-1), Value::from);
        }
        if let Some(replicas) = self.wanted.replicas {
            config["num_replicas"] = json!(replicas);
        }
        config["discard"] = json!("new");
        config
    }
}

fn spares(horizon: Duration, oldest_waiting: Duration, oldest_game: Duration) -> Result<()> {
    ensure!(
        oldest_waiting < horizon,
        "refused: an unscored guess is {}s old, and this horizon would drop it",
        oldest_waiting.as_secs()
    );
    ensure!(
        oldest_game < horizon,
        "refused: an unsettled game is {}s old, and would outlive its guesses",
        oldest_game.as_secs()
    );
    Ok(())
}

/// The server would meet a lower limit by deleting messages, whatever the discard policy.
fn holds_what_it_has(name: &str, existing: Option<&StreamInfo>, config: &Value) -> Result<()> {
    let (held, limit) = (
        existing.map_or(0, |info| info.state.bytes),
        config["max_bytes"].as_u64().filter(|&limit| limit > 0),
    );
    ensure!(
        limit.is_none_or(|limit| limit >= held),
        "refused: {name} holds {held} bytes, and a lower limit would drop some"
    );
    Ok(())
}
