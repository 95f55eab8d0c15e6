//! One worker's metrics. Their names are part of the product, and every label has a fixed set of
//! values.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use itertools::Itertools;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};
use scoring_client::{CONSUMER, Held, RejectionCode};
use scoring_referee::Roster;
use time::OffsetDateTime;
use tokio::sync::watch;

use super::api::ApiMetrics;
use super::fleet::WebhookFailure;
use super::health::Health;
use super::rates::{CounterSnapshot, Rates};
use crate::broker::fault::BrokerFault;
use crate::broker::link::JetStream;
use crate::journal;
use crate::setup::installed::Installed;

type FloatGauge = Gauge<f64, AtomicU64>;
type GaugeByStream = Family<[(&'static str, String); 1], FloatGauge>;

const LATENCY_BUCKETS: [f64; 15] = [
    0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0, 120.0, 600.0,
];

const HOLD_CODES: [&str; 3] = [Held::REVIEW, Held::INCOMPLETE, Held::RESTORED];

/// What became of one attempt to store a guess's outcome.
#[derive(Debug, Clone, Copy)]
pub enum Handled {
    Scored,
    /// Its outcome was already there.
    Duplicate,
    Rejected(RejectionCode),
}

pub struct Metrics {
    registry: Registry,
    pub health: Health,
    pub api: ApiMetrics,
    pub scored: Counter,
    pub duplicates: Counter,
    /// In the order of [`RejectionCode::ALL`].
    pub rejected: Vec<Counter>,
    latency: Histogram,
    /// The sum of the latencies, for the fleet's reports. The histogram has no way to read its own.
    pub latency_sum: Counter<f64, AtomicU64>,
    pub batched: Counter,
    pub redeliveries: Counter,
    pub retries: Counter,
    pub reconnects: Counter,
    pub settlements: Counter,
    pub in_flight: Gauge,
    pub is_referee: Gauge,
    pub takeovers: Counter,
    oldest_overdue: FloatGauge,
    first_deadline: watch::Sender<Option<OffsetDateTime>>,
    pub oldest_unpaid: FloatGauge,
    pub payments_missing: Gauge,
    pub webhook_posts: Counter,
    pub webhook_failures: Counter,
    /// For the fleet's reports.
    pub webhook_failure: watch::Sender<Option<WebhookFailure>>,
    pub rates: Rates,
    pub account_fill: FloatGauge,
    pub server_fill: FloatGauge,
    /// The addresses of servers that do not sync, and of those that do not answer, for the fleet's
    /// reports.
    pub unsynced_servers: watch::Sender<Vec<String>>,
    pub unread_servers: watch::Sender<Vec<String>>,
    storage_full: Gauge,
    unanswered: FloatGauge,
    lost_replicas: GaugeByStream,
    pub healed: Counter,
    pub archived: Counter,
    pub oldest_unarchived: FloatGauge,
    unreadable_games: Gauge,
    held_games: Family<[(&'static str, &'static str); 1], Gauge>,
    last_loss: GaugeByStream,
    ready: Gauge,
    backlog: Gauge,
    oldest_waiting: FloatGauge,
    horizon: FloatGauge,
    stream_bytes: GaugeByStream,
    stream_fill: GaugeByStream,
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::with_prefix("scoring");
        let all = &mut registry;
        let outcomes: Family<[(&str, String); 2], Counter> =
            add(all, "outcomes", "Guesses, by what became of them");
        // Every series exists from the start, or Prometheus's `rate` would miss its first event.
        let outcome = |outcome: &str, code| {
            outcomes.get_or_create_owned(&[("outcome", outcome.to_owned()), ("code", code)])
        };
        let latency = Histogram::new(LATENCY_BUCKETS);
        all.register(
            "latency_seconds",
            "From a guess being stored to its result being confirmed",
            latency.clone(),
        );
        let metrics = Self {
            health: Health::default(),
            api: ApiMetrics::new(all),
            scored: outcome("scored", String::new()),
            duplicates: outcome("duplicate", String::new()),
            rejected: RejectionCode::ALL
                .iter()
                .map(|code| outcome("rejected", code.to_string()))
                .collect(),
            latency,
            latency_sum: Counter::default(),
            batched: add(all, "batched", "Results that were stored in atomic batches"),
            redeliveries: add(
                all,
                "redeliveries",
                "Deliveries of a batch of the journal after its first",
            ),
            retries: add(
                all,
                "retries",
                "Attempts that the broker refused or did not answer",
            ),
            reconnects: add(all, "reconnects", "Connections made after the first"),
            settlements: add(all, "settlements", "Settlements that this worker stored"),
            in_flight: add(all, "in_flight", "Guesses that this worker holds"),
            is_referee: add(all, "referee", "1 if this worker is the referee"),
            takeovers: add(
                all,
                "takeovers",
                "Times that this worker became the referee",
            ),
            ready: add(all, "ready", "1 if this worker can consume and store"),
            backlog: add(
                all,
                "backlog",
                "Guesses with no stored outcome, over all workers",
            ),
            oldest_waiting: add(
                all,
                "oldest_waiting_seconds",
                "Age of the oldest guess with no stored outcome",
            ),
            oldest_overdue: add(
                all,
                "oldest_overdue_seconds",
                "Longest that a game has stayed open past its deadline",
            ),
            oldest_unpaid: add(
                all,
                "oldest_unpaid_seconds",
                "Age of the oldest settlement that the webhook, or else payments, has not acknowledged",
            ),
            payments_missing: add(
                all,
                "payments_missing",
                "1 if there is no consumer named payments, and no webhook",
            ),
            webhook_posts: add(all, "webhook_posts", "Posts that the webhook has accepted"),
            webhook_failures: add(
                all,
                "webhook_failures",
                "Failed attempts to post a game's transfers",
            ),
            webhook_failure: watch::Sender::default(),
            rates: Rates::default(),
            account_fill: add(
                all,
                "account_fill_ratio",
                "The account's use of its storage, or 0 if that has no limit",
            ),
            server_fill: add(
                all,
                "server_fill_ratio",
                "The fullest server's use of its storage, or 0 if that is not known",
            ),
            first_deadline: watch::Sender::default(),
            unsynced_servers: watch::Sender::default(),
            unread_servers: watch::Sender::default(),
            storage_full: add(
                all,
                "storage_full",
                "1 if the server or the account has no room for a write",
            ),
            unanswered: add(
                all,
                "pulls_unanswered_seconds",
                "For how long this worker's pulls have got no answer",
            ),
            lost_replicas: add(
                all,
                "lost_replicas",
                "How many replicas a stream or the consumer is short of",
            ),
            healed: add(all, "healed", "Lost outcomes that this worker stored again"),
            archived: add(
                all,
                "archived_games",
                "Games whose subjects this worker has removed",
            ),
            oldest_unarchived: add(
                all,
                "oldest_unarchived_seconds",
                "For how long trimming, archiving or erasing has been held up",
            ),
            unreadable_games: add(
                all,
                "unreadable_games",
                "Games that are set aside until they have been replayed",
            ),
            held_games: add(
                all,
                "held_games",
                "Games that may not pay, by the code of their hold",
            ),
            last_loss: add(
                all,
                "last_loss_timestamp_seconds",
                "When a stream or the consumer was last found to have gone back",
            ),
            horizon: add(
                all,
                "horizon_seconds",
                "How long guesses are kept, or 0 for ever",
            ),
            stream_bytes: add(all, "stream_bytes", "A stream's size"),
            stream_fill: add(
                all,
                "stream_fill_ratio",
                "A stream's use of its limit, or 0 if it has none",
            ),
            registry,
        };
        metrics.show_roster(&Roster::default(), OffsetDateTime::UNIX_EPOCH);
        metrics
    }
}

impl Metrics {
    /// `age` is how long ago the guess was stored.
    pub fn count(&self, handled: Handled, age: Duration) {
        match handled {
            Handled::Scored => {
                let seconds = age.as_secs_f64();
                self.latency.observe(seconds);
                self.latency_sum.inc_by(seconds);
                self.scored.inc();
            }
            Handled::Duplicate => {
                self.duplicates.inc();
            }
            Handled::Rejected(code) => {
                self.rejected[code as usize].inc();
            }
        }
    }

    /// Updates the gauges of the streams, the consumer and the backlog.
    pub async fn survey(&self, js: &JetStream, installed: &Installed) -> Result<(), BrokerFault> {
        self.health.survey(js.names(), installed);
        let horizon = installed.horizon().unwrap_or_default();
        self.horizon.set(horizon.as_secs_f64());
        for (stream, info) in installed.each_stream() {
            let label = [("stream", js.names().stream(stream).to_owned())];
            self.stream_bytes
                .get_or_create(&label)
                .set(info.state.bytes as f64);
            self.stream_fill.get_or_create(&label).set(info.fill());
        }
        for (stream, lost) in installed.lost_replicas() {
            let name = stream.map_or(CONSUMER, |stream| js.names().stream(stream));
            let label = [("stream", name.to_owned())];
            self.lost_replicas.get_or_create(&label).set(lost.into());
        }
        let backlog = journal::backlog(js, installed).await?;
        self.backlog.set(backlog.guesses as i64);
        self.oldest_waiting.set(backlog.oldest.as_secs_f64());
        let log_end = installed
            .stream(scoring_client::Stream::Guesses)
            .state
            .last_seq;
        self.rates.add(CounterSnapshot {
            at: tokio::time::Instant::now(),
            handled: log_end.saturating_sub(backlog.guesses),
            backlog: backlog.guesses,
            scored: self.scored.get(),
            latency_seconds: self.latency_sum.get(),
        });
        Ok(())
    }

    /// Updates the gauges of games that are overdue, held or set aside.
    pub fn show_roster(&self, roster: &Roster, now: OffsetDateTime) {
        let games = || roster.unsettled.values();
        let first_deadline = games().filter_map(|game| game.deadline).min();
        let overdue = first_deadline.map_or(0.0, |first| (now - first).as_seconds_f64());
        self.oldest_overdue.set(overdue.max(0.0));
        self.first_deadline.send_replace(first_deadline);

        let holds = games().filter_map(|game| game.held()).counts();
        for code in HOLD_CODES {
            let count = holds.get(code).copied().unwrap_or(0);
            let label = [("code", code)];
            self.held_games.get_or_create(&label).set(count as i64);
        }
        self.unreadable_games.set(roster.set_aside.len() as i64);
    }

    /// Whether a guess is waiting, or a game may be overdue by `then`. If the referee is stuck,
    /// those ages grow although no stream changes.
    pub fn has_growing_age(&self, then: OffsetDateTime) -> bool {
        let is_due = |deadline| deadline <= then;
        self.backlog.get() > 0 || self.first_deadline.borrow().is_some_and(is_due)
    }

    /// `losses` says when each stream was last found to have gone back, in seconds since 1970.
    pub fn show_losses(&self, losses: &BTreeMap<String, i64>) {
        for (name, &seconds) in losses {
            let label = [("stream", name.clone())];
            self.last_loss.get_or_create(&label).set(seconds as f64);
        }
    }

    pub fn encode(&self) -> Result<String, std::fmt::Error> {
        self.ready.set(self.health.readiness().is_ok().into());
        self.storage_full.set(self.health.is_storage_full().into());
        self.unanswered.set(self.health.unanswered().as_secs_f64());
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)?;
        Ok(text)
    }
}
