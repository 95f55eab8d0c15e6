//! The state of a whole namespace, for `worker status` and the status page.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use futures_util::TryStreamExt;
use scoring_client::{CONSUMER, Stream};
use time::OffsetDateTime;
use tokio::time::{Instant, sleep_until};

use super::snapshot::{BlockingConsumer, Loss, RecentRejection, Status, StreamStatus};
use super::stuck_games::StuckGames;
use super::warnings;
use scoring_service::broker::fault::BrokerFault;
use scoring_service::broker::link::JetStream;
use scoring_service::broker::{account, inspect, scan};
use scoring_service::journal::{self, Backlog};
use scoring_service::replica::Replica;
use scoring_service::setup::api_overlap;
use scoring_service::setup::installed::Installed;
use scoring_service::telemetry::fleet::{self, WorkerReport};
use scoring_service::telemetry::vitals;

/// Rates are taken between two samples that are at least this far apart.
const SPAN: Duration = Duration::from_secs(1);

/// A sample that is older than this would give an average, and not the current rate.
const STALE: Duration = Duration::from_secs(5);

/// Counting rejections by code means reading each body, so only this many of the latest are
/// counted.
const COUNTED_REJECTIONS: usize = 1000;
const SHOWN_REJECTIONS: usize = 10;

/// How long a settlement may be left unread, unless the operator says otherwise.
pub const UNPAID_AFTER: Duration = Duration::from_secs(120);

struct NamespaceSample {
    at: Instant,
    installed: Installed,
    backlog: Backlog,
    workers: Vec<WorkerReport>,
}

impl NamespaceSample {
    async fn take(js: &JetStream) -> Result<Self, BrokerFault> {
        let at = Instant::now();
        let streams = async {
            let installed = inspect::installed(js).await?;
            Ok((journal::backlog(js, &installed).await?, installed))
        };
        let ((backlog, installed), workers) = tokio::try_join!(streams, fleet::roll_call(js))?;
        Ok(Self {
            at,
            installed,
            backlog,
            workers,
        })
    }

    fn published(&self) -> f64 {
        self.installed.stream(Stream::Guesses).state.last_seq as f64
    }

    fn backlog(&self) -> f64 {
        self.backlog.guesses as f64
    }

    /// The mean latency between two samples, over the workers that are in both.
    fn mean_latency_since(&self, before: &Self) -> Option<f64> {
        let mut seconds = 0.0;
        let mut scored = 0;
        for now in &self.workers {
            if let Some(then) = before.workers.iter().find(|then| then.name == now.name) {
                seconds += now.latency_seconds - then.latency_seconds;
                scored += now.scored.saturating_sub(then.scored);
            }
        }
        (scored > 0).then(|| seconds / scored as f64)
    }
}

pub struct Monitor {
    js: JetStream,
    unpaid_after: Duration,
    previous: Option<NamespaceSample>,
    /// The latest rejections, oldest first.
    rejections: VecDeque<RecentRejection>,
    /// How far the rejected stream has been read.
    read_through: u64,
    /// Opened for the first reading, unless one was given.
    replica: Option<Rc<Replica>>,
}

impl Monitor {
    pub fn new(js: JetStream, unpaid_after: Duration) -> Self {
        Self {
            unpaid_after,
            replica: None,
            js,
            previous: None,
            rejections: VecDeque::new(),
            read_through: 0,
        }
    }

    pub fn with_replica(replica: &Rc<Replica>, unpaid_after: Duration) -> Self {
        Self {
            replica: Some(replica.clone()),
            ..Self::new(replica.js.clone(), unpaid_after)
        }
    }

    /// The current status. It takes up to a second, as rates need two samples.
    pub async fn next(&mut self) -> Result<Status, BrokerFault> {
        let before = match self.previous.take() {
            Some(sample) if sample.at.elapsed() < STALE => sample,
            _ => NamespaceSample::take(&self.js).await?,
        };
        sleep_until(before.at + SPAN).await;
        let now = NamespaceSample::take(&self.js).await?;
        self.read_rejections(&now.installed).await?;

        let mut status = self.status(&before, &now);
        let mut unchecked = self.read_vitals(&mut status, &now.installed).await;
        match self.read_games(&mut status, &now.installed).await {
            Err(fault) if fault.is_lack_of_access() => return Err(fault),
            // One damaged message must not hide everything else from an operator.
            Err(fault) => unchecked.push(format!("cannot check the games: {fault}")),
            Ok(()) => {}
        }
        let known = warnings::about(&status, &now.installed, &self.js, self.unpaid_after);
        status.warnings = self.streams_on_the_api().await;
        status.warnings.extend(known);
        status.warnings.extend(unchecked);
        self.previous = Some(now);
        Ok(status)
    }

    fn status(&self, before: &NamespaceSample, now: &NamespaceSample) -> Status {
        let seconds = (now.at - before.at).as_secs_f64();
        let arriving = (now.published() - before.published()).max(0.0) / seconds;
        let shrinking = (before.backlog() - now.backlog()) / seconds;
        let seconds_to_drain = match now.backlog.guesses {
            0 => Some(0.0),
            _ if shrinking > 0.0 => Some(now.backlog() / shrinking),
            _ => None,
        };
        let in_flight = now.workers.iter().map(|it| it.in_flight.unsigned_abs());
        let newest_first = self.rejections.iter().rev();
        Status {
            namespace: self.js.names().to_string(),
            backlog: now.backlog.guesses,
            undecided: 0,
            in_flight: in_flight.sum(),
            oldest_waiting_seconds: now.backlog.oldest.as_secs_f64(),
            arriving_per_second: arriving,
            handled_per_second: (arriving + shrinking).max(0.0),
            seconds_to_drain,
            mean_latency_seconds: now.mean_latency_since(before),
            workers: now.workers.clone(),
            streams: self.streams(&now.installed),
            rejections_by_code: self.rejections_by_code(),
            recent_rejections: newest_first.take(SHOWN_REJECTIONS).cloned().collect(),
            games: StuckGames::default(),
            losses: Vec::new(),
            archiving_waits_for: None,
            lost_replicas: self.lost_replicas(&now.installed),
            account_fill: None,
            payments: None,
            warnings: Vec::new(),
        }
    }

    /// Fills in the account's storage and the payments. A part that cannot be read, as when it is
    /// denied, becomes a returned warning, so that the user still gets the rest.
    async fn read_vitals(&self, status: &mut Status, installed: &Installed) -> Vec<String> {
        let mut unchecked = Vec::new();
        let (account, payments) = tokio::join!(account::info(&self.js), vitals::payments(&self.js));
        let replicas = installed.stream(Stream::Results).config.num_replicas;
        match account {
            Ok(account) => status.account_fill = account.storage_fill(replicas),
            Err(fault) => unchecked.push(format!("cannot check the account's storage: {fault}")),
        }
        match payments {
            Ok(payments) => status.payments = Some(payments),
            Err(fault) => unchecked.push(format!("cannot check payments: {fault}")),
        }
        unchecked
    }

    async fn streams_on_the_api(&self) -> Vec<String> {
        let unchecked = |fault| {
            vec![format!(
                "cannot check for streams on the API's subjects: {fault}"
            )]
        };
        api_overlap::find(&self.js).await.unwrap_or_else(unchecked)
    }

    fn lost_replicas(&self, installed: &Installed) -> BTreeMap<String, u8> {
        let name = |stream: Option<_>| stream.map_or(CONSUMER, |it| self.js.names().stream(it));
        let short = installed.lost_replicas().filter(|&(_, lost)| lost > 0);
        short
            .map(|(stream, lost)| (name(stream).to_owned(), lost))
            .collect()
    }

    fn streams(&self, installed: &Installed) -> Vec<StreamStatus> {
        let each = installed.each_stream().map(|(stream, info)| StreamStatus {
            name: self.js.names().stream(stream).to_owned(),
            messages: info.state.messages,
            bytes: info.state.bytes,
            replicas: info.config.num_replicas.into(),
            fill: info.fill(),
            max_age_seconds: info.config.max_age.get().map(|age| age.as_secs_f64()),
        });
        each.collect()
    }

    fn rejections_by_code(&self) -> BTreeMap<String, u64> {
        let mut counts = BTreeMap::new();
        for recent in &self.rejections {
            *counts.entry(recent.rejection.code.to_string()).or_default() += 1;
        }
        counts
    }

    /// Reads the games from the journal and not the API, so that it works with no worker running.
    async fn read_games(
        &mut self,
        status: &mut Status,
        installed: &Installed,
    ) -> Result<(), BrokerFault> {
        let replica = match &self.replica {
            Some(replica) => replica,
            None => self.replica.insert(Replica::open(&self.js).await?),
        };
        replica.catch_up().await?;
        // Losses are recorded only in checkpoints, so load the newest. The referee's replica has it
        // already.
        let is_referees = replica.state().await?.own_term.is_some();
        if !is_referees {
            replica.adopt_newest().await?;
        }

        let state = replica.state().await?;
        let log = installed.stream(Stream::Guesses);
        let now = log.clock.unwrap_or_else(|| self.js.nats().now().into());
        let undecided = log.state.last_seq.saturating_sub(state.head.log.sequence);
        status.undecided = undecided.min(status.backlog);
        status.games = StuckGames::of(state.games.roster(), now);
        let reader = state.base.checkpoint.chores.held_up_by.clone();
        status.archiving_waits_for =
            reader.map(|(stream, consumer)| BlockingConsumer { stream, consumer });
        for (stream, &seconds) in &state.base.checkpoint.losses {
            let time = OffsetDateTime::from_unix_timestamp(seconds);
            let stream = stream.clone();
            status.losses.extend(time.map(|time| Loss { stream, time }));
        }
        Ok(())
    }

    /// Reads the rejections that are new since the last call, and forgets the oldest.
    async fn read_rejections(&mut self, installed: &Installed) -> Result<(), BrokerFault> {
        let state = &installed.stream(Stream::Rejected).state;
        let was_recreated = state.last_seq < self.read_through;
        if was_recreated {
            self.rejections.clear();
            self.read_through = 0;
        }
        let too_old_through = state.last_seq.saturating_sub(COUNTED_REJECTIONS as u64);
        let skip_through = self.read_through.max(too_old_through);
        let unread = state.first_seq.max(skip_through + 1)..=state.last_seq;
        let new: Vec<_> = scan::range(&self.js, Stream::Rejected, unread)
            .try_collect()
            .await?;
        for stored in new {
            if let Ok(rejection) = stored.json() {
                let time = stored.time;
                self.rejections
                    .push_back(RecentRejection { rejection, time });
            }
        }
        // Those that the stream has dropped are forgotten too.
        let kept = COUNTED_REJECTIONS.min(state.messages as usize);
        let excess = self.rejections.len().saturating_sub(kept);
        self.rejections.drain(..excess);
        self.read_through = state.last_seq;
        Ok(())
    }
}
