//! The state of a whole namespace, for `worker status` and the status page.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use futures_util::TryStreamExt;
use scoring_client::Stream;
use tokio::time::{Instant, sleep_until};

use super::snapshot::{Recent, Status, StreamStatus};
use super::warnings;
use crate::broker::fault::Fault;
use crate::broker::link::JetStream;
use crate::broker::{inspect, scan};
use crate::model::installed::Installed;
use crate::telemetry::fleet::{self, Report};

/// Rates are taken over at least the first of these, and a sample older than the second is not
/// used.
const SPAN: Duration = Duration::from_secs(1);
const STALE: Duration = Duration::from_secs(5);

/// A rejection's code is in its body, so only the latest are counted.
const COUNTED_REJECTIONS: usize = 1000;
const SHOWN_REJECTIONS: usize = 10;

struct Sample {
    at: Instant,
    installed: Installed,
    workers: Vec<Report>,
}

impl Sample {
    async fn take(js: &JetStream) -> Result<Self, Fault> {
        let at = Instant::now();
        let (installed, workers) = tokio::try_join!(inspect::installed(js), fleet::roll_call(js))?;
        Ok(Self {
            at,
            installed,
            workers,
        })
    }

    fn published(&self) -> f64 {
        self.installed.stream(Stream::Guesses).state.last_seq as f64
    }

    fn mean_latency_since(&self, before: &Self) -> Option<f64> {
        let pairs = self.workers.iter().filter_map(|now| {
            Some((
                now,
                before.workers.iter().find(|then| then.name == now.name)?,
            ))
        });
        let (sum, count) = pairs.fold((0.0, 0), |(sum, count), (now, then)| {
            (
                sum + now.latency_seconds - then.latency_seconds,
                count + now.scored.saturating_sub(then.scored),
            )
        });
        (count > 0).then(|| sum / count as f64)
    }
}

pub struct Monitor {
    js: JetStream,
    previous: Option<Sample>,
    rejections: VecDeque<Recent>,
    read_through: u64,
}

impl Monitor {
    pub fn new(js: JetStream) -> Self {
        Self {
            js,
            previous: None,
            rejections: VecDeque::new(),
            read_through: 0,
        }
    }

    /// Takes a second, as rates need two samples.
    pub async fn next(&mut self) -> Result<Status, Fault> {
        let before = match self
            .previous
            .take()
            .filter(|sample| sample.at.elapsed() < STALE)
        {
            Some(sample) => sample,
            None => Sample::take(&self.js).await?,
        };
        sleep_until(before.at + SPAN).await;
        let now = Sample::take(&self.js).await?;
        self.read_rejections(&now.installed).await?;

        let (consumer, seconds) = (&now.installed.consumer, (now.at - before.at).as_secs_f64());
        let arriving = (now.published() - before.published()).max(0.0) / seconds;
        let shrinking =
            (before.installed.consumer.backlog() as f64 - consumer.backlog() as f64) / seconds;
        let mut rejections_by_code = BTreeMap::new();
        for recent in &self.rejections {
            *rejections_by_code
                .entry(recent.rejection.code.to_string())
                .or_default() += 1;
        }
        let streams = Stream::ALL
            .iter()
            .zip(&now.installed.streams)
            .map(|(&stream, info)| StreamStatus {
                name: self.js.names().stream(stream).to_owned(),
                messages: info.state.messages,
                bytes: info.state.bytes,
                replicas: info.config.num_replicas.into(),
                fill: info.fill(),
                max_age_seconds: info.config.max_age.get().map(|age| age.as_secs_f64()),
            });
        let mut status = Status {
            namespace: self.js.names().to_string(),
            backlog: consumer.backlog(),
            in_flight: consumer.num_ack_pending,
            oldest_waiting_seconds: inspect::oldest_waiting(&self.js, consumer)
                .await?
                .as_secs_f64(),
            arriving_per_second: arriving,
            handled_per_second: (arriving + shrinking).max(0.0),
            seconds_to_drain: match consumer.backlog() {
                0 => Some(0.0),
                backlog => (shrinking > 0.0).then(|| backlog as f64 / shrinking),
            },
            mean_latency_seconds: now.mean_latency_since(&before),
            workers: now.workers.clone(),
            streams: streams.collect(),
            rejections_by_code,
            recent_rejections: self
                .rejections
                .iter()
                .rev()
                .take(SHOWN_REJECTIONS)
                .cloned()
                .collect(),
            warnings: Vec::new(),
        };
        status.warnings = warnings::about(&status, &now.installed, &self.js);
        self.previous = Some(now);
        Ok(status)
    }

    async fn read_rejections(&mut self, installed: &Installed) -> Result<(), Fault> {
        let state = &installed.stream(Stream::Rejected).state;
        if state.last_seq < self.read_through {
            (self.rejections, self.read_through) = Default::default();
        }
        let first = state.first_seq.max(
            self.read_through
                .max(state.last_seq.saturating_sub(COUNTED_REJECTIONS as u64))
                + 1,
        );
        let stored: Vec<_> = scan::range(&self.js, Stream::Rejected, first..=state.last_seq)
            .try_collect()
            .await?;
        self.rejections.extend(stored.iter().filter_map(|stored| {
            Some(Recent {
                rejection: stored.json().ok()?,
                time: stored.time,
            })
        }));
        self.rejections.drain(
            ..self
                .rejections
                .len()
                .saturating_sub(COUNTED_REJECTIONS.min(state.messages as usize)),
        );
        self.read_through = state.last_seq;
        Ok(())
    }
}
