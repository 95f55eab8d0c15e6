//! Plans changes to the streams, refusing any that would lose a guess or let one be scored twice.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use async_nats::jetstream::ErrorCode;
use scoring_client::{CONSUMER, Namespace, Stream};

use super::fit::Planned;
use super::provision::{self, CreateOptions, ExistingStreams};
use super::step::{Before, InitStep};
use super::{layout, quantity, replicas, safety};
use crate::broker::config::{DiscardPolicy, Limit, Period, StreamConfig};
use crate::broker::fault::{BrokerFault, SessionError, absent_on};
use crate::broker::info::{ConsumerInfo, StreamInfo};
use crate::broker::link::JetStream;
use crate::broker::version::Version;
use crate::broker::{account, inspect, mark};
use crate::chores::settings::{self, ArchiveAfter};
use crate::journal;
use crate::replica::Replica;

/// The consumers that `--consumers` creates. Their users may not create any themselves, as a
/// consumer can be told to push its messages to any subject.
pub const EXTERNAL_CONSUMERS: [(Stream, &str); 2] = [
    (Stream::Settlements, layout::PAYMENTS),
    (Stream::Results, "reader"),
];

/// Earlier servers refuse any change to a stream's `republish`.
const FIRST_TO_CHANGE_REPUBLISH: Version = Version(2, 10, 0);

/// A setting that is not given stays as it is.
#[derive(Default, clap::Args)]
pub struct Changes {
    #[command(flatten)]
    pub wanted: CreateOptions,
    /// How long guesses are kept, or none
    #[arg(long, env = "SCORING_HORIZON", value_name = "DURATION|none")]
    #[arg(value_parser = quantity::age_limit)]
    horizon: Option<Period>,
    /// How long results and rejections are kept, which must be longer [default: at least twice
    /// --horizon]
    #[arg(long, env = "SCORING_RESULTS_HORIZON", value_name = "DURATION|none")]
    #[arg(value_parser = quantity::age_limit)]
    results_horizon: Option<Period>,
    /// The guess stream's size limit, such as 20GiB, or none; when full it refuses new guesses
    #[arg(long, env = "SCORING_MAX_GUESS_BYTES", value_name = "SIZE|none")]
    #[arg(value_parser = quantity::size_limit)]
    max_guess_bytes: Option<Limit>,
    /// The size limit of each of the results and rejected streams; when one is full, outcomes
    /// wait
    #[arg(long, env = "SCORING_MAX_RESULT_BYTES", value_name = "SIZE|none")]
    #[arg(value_parser = quantity::size_limit)]
    max_result_bytes: Option<Limit>,
    /// Remove a game's outcomes from their streams this long after it has settled, or none. They
    /// can then be read only through the API. With 0, results in games are never put there [default
    /// for a new namespace: 1d]
    #[arg(long, env = "SCORING_ARCHIVE_AFTER", value_name = "DURATION|0|none")]
    archive_after: Option<ArchiveAfter>,
    /// Also create the durable consumers `payments`, on settlements, and `reader`, on results
    #[arg(long, env = "SCORING_CONSUMERS")]
    #[arg(value_parser = clap::builder::BoolishValueParser::new())]
    consumers: bool,
}

impl Changes {
    /// Creates what is missing, and changes nothing but what is `wanted`.
    pub fn only(wanted: CreateOptions) -> Self {
        Self {
            wanted,
            ..Self::default()
        }
    }

    /// The steps, in an order that leaves safe settings after each.
    pub async fn plan(&self, js: &JetStream) -> Result<Vec<InitStep>, SessionError> {
        let account = account::limits(js).await.map_err(provision::classify)?;
        let existing = ExistingStreams::read(js).await?;
        let workers = existing_consumer(js, &existing, Stream::Journal, CONSUMER).await?;
        let shorter_horizon = self.shorter_horizon(&existing);
        if let Some(horizon) = shorter_horizon {
            check_nothing_expires(js, horizon).await?;
        }

        let mut unchanged = existing.plan(js, &account, self.wanted);
        let mut planned = unchanged.clone();
        let host = existing.host_version(js, &account);
        for each in &mut planned {
            each.config = self.apply(each.stream, each.config.clone());
            bring_up_to_date(js.names(), &host, each);
            self.check_stream(js, &existing, &host, each)?;
        }
        let has_default_replicas = existing.needs_default_replicas(self.wanted);
        if has_default_replicas {
            let default = replicas::default(js, &account, &planned).await;
            let replicas = default.map_err(provision::classify)?;
            for each in planned.iter_mut().chain(&mut unchanged) {
                each.config.num_replicas = replicas;
            }
        }
        provision::fit_into(js, &account, &mut planned).map_err(anyhow::Error::from)?;

        // Outcomes must outlast guesses at every moment. So the guess stream comes last, unless its
        // horizon is being shortened: then it comes first.
        let mut order: Vec<Stream> = Stream::ALL.iter().rev().copied().collect();
        if shorter_horizon.is_some() {
            order.rotate_right(1);
        }
        let mut steps = Vec::new();
        for stream in order {
            let Planned { before, config, .. } = unchanged[stream as usize].clone();
            let before = before.map_or(Before::Missing(config), Before::Existing);
            let mut step = InitStep::stream(stream, &before, &planned[stream as usize].config);
            step.has_default_replicas = has_default_replicas;
            steps.push(step);
        }
        let replicas = planned[Stream::Journal as usize].config.num_replicas;
        steps.push(self.plan_workers_consumer(js, workers, account.max_ack_pending(replicas))?);
        if self.consumers {
            for (stream, name) in EXTERNAL_CONSUMERS {
                // One that exists belongs to its users, and is kept whatever its settings are.
                let before = match existing_consumer(js, &existing, stream, name).await? {
                    Some(_) => Before::Existing(layout::durable_config(name)),
                    None => Before::Missing(layout::durable_config(name)),
                };
                steps.push(InitStep::consumer(
                    js,
                    stream,
                    name,
                    before.clone(),
                    before.config(),
                ));
            }
        }
        if let Some(archive_after) = self.archive_after {
            steps.push(plan_archiving(js, &existing, archive_after).await?);
        }
        Ok(steps)
    }

    /// The new horizon, if it is shorter than that of a guess stream that exists.
    fn shorter_horizon(&self, existing: &ExistingStreams) -> Option<Duration> {
        let new = self.horizon?.get()?;
        let old = existing.get(Stream::Guesses)?.config.max_age.get();
        old.is_none_or(|old| new < old).then_some(new)
    }

    fn check_stream(
        &self,
        js: &JetStream,
        existing: &ExistingStreams,
        host: &str,
        planned: &Planned,
    ) -> Result<()> {
        let (stream, after) = (planned.stream, &planned.config);
        let old_horizon = existing
            .get(Stream::Guesses)
            .map(|info| info.config.max_age);
        let horizon = self.horizon.or(old_horizon).and_then(Period::get);
        safety::check_server(host, after.num_replicas)
            .and_then(|()| safety::check_stream(js.names(), stream, after, horizon))
            .map_err(|refusal| anyhow!("refused, as then {refusal}"))?;
        if let Some(info) = existing.get(stream) {
            check_room(info, after.max_bytes)?;
        }
        Ok(())
    }

    fn plan_workers_consumer(
        &self,
        js: &JetStream,
        existing: Option<ConsumerInfo>,
        max_ack_pending: Option<u64>,
    ) -> Result<InitStep> {
        let mut fresh = layout::consumer_config(self.wanted.ack_wait);
        fresh.cap_ack_pending(max_ack_pending);
        let before = match existing {
            Some(info) => Before::Existing(info.config),
            None => Before::Missing(fresh.clone()),
        };
        let mut after = before.config().clone();
        after.max_deliver = fresh.max_deliver;
        after.max_ack_pending = fresh.max_ack_pending;
        if self.wanted.ack_wait.is_some() {
            after.ack_wait = fresh.ack_wait;
        }
        safety::check_consumer(&after)?;
        Ok(InitStep::consumer(
            js,
            Stream::Journal,
            CONSUMER,
            before,
            &after,
        ))
    }

    fn apply(&self, stream: Stream, mut config: StreamConfig) -> StreamConfig {
        let (max_age, max_bytes) = match stream {
            Stream::Guesses => (self.horizon, self.max_guess_bytes),
            Stream::Results | Stream::Rejected => {
                (self.outcome_horizon(config.max_age), self.max_result_bytes)
            }
            _ => (None, None),
        };
        config.max_age = max_age.unwrap_or(config.max_age);
        config.max_bytes = max_bytes.unwrap_or(config.max_bytes);
        config.num_replicas = self.wanted.replicas.unwrap_or(config.num_replicas);
        config.discard = DiscardPolicy::New;
        if stream == Stream::Guesses {
            config.duplicate_window = Period::of(layout::GUESS_DUPLICATE_WINDOW);
        }
        // The server refuses a duplicate window that is longer than `max_age`. Nothing here relies
        // on that window.
        if config.max_age.is_set() && config.duplicate_window.get() > config.max_age.get() {
            config.duplicate_window = config.max_age;
        }
        config
    }

    /// How long outcomes are to be kept, if that changes. Only `--results-horizon` lowers a limit
    /// that is already set.
    fn outcome_horizon(&self, so_far: Period) -> Option<Period> {
        if self.results_horizon.is_some() {
            return self.results_horizon;
        }
        Some(match self.horizon?.get() {
            Some(horizon) => Period::of(so_far.get().unwrap_or_default().max(2 * horizon)),
            None => Period::NONE,
        })
    }
}

/// Adds the settings that a new stream would have, where the workers need them or run faster with
/// them.
fn bring_up_to_date(names: &Namespace, host: &str, planned: &mut Planned) {
    let config = &mut planned.config;
    config.allow_atomic |= layout::takes_batches(planned.stream, host);
    let commands = layout::commands(names);
    if planned.stream == Stream::Guesses && !config.subjects.contains(&commands) {
        config.subjects.push(commands);
    }
    let announces_results = config.republish == Some(layout::results_republish(names));
    if announces_results && Version::read(host) >= FIRST_TO_CHANGE_REPUBLISH {
        config.republish = None;
    }
}

async fn plan_archiving(
    js: &JetStream,
    existing: &ExistingStreams,
    archive_after: ArchiveAfter,
) -> Result<InitStep, SessionError> {
    for stream in [Stream::Results, Stream::Rejected] {
        let denies_purge = existing.get(stream).is_some_and(|it| it.config.deny_purge);
        if denies_purge && archive_after != ArchiveAfter::NEVER {
            let name = js.names().stream(stream);
            return Err(anyhow!("refused: {name} has deny_purge, so nothing can leave it").into());
        }
    }
    let before = match existing.get(Stream::Books) {
        Some(_) => settings::load(js).await?,
        None => ArchiveAfter::default(),
    };
    Ok(InitStep::archiving(before, archive_after))
}

async fn existing_consumer(
    js: &JetStream,
    existing: &ExistingStreams,
    stream: Stream,
    name: &str,
) -> Result<Option<ConsumerInfo>, BrokerFault> {
    if existing.get(stream).is_none() {
        return Ok(None);
    }
    absent_on(
        ErrorCode::CONSUMER_NOT_FOUND,
        inspect::named_consumer(js, stream, name).await,
    )
}

/// Refuses a horizon that would drop an unscored guess, or the first guesses of an unsettled game.
async fn check_nothing_expires(js: &JetStream, horizon: Duration) -> Result<(), SessionError> {
    let (waiting, unsettled) = match inspect::installed(js).await {
        Ok(installed) => (
            journal::backlog(js, &installed).await?.oldest,
            oldest_unsettled(js).await?,
        ),
        // A stream or the consumer is missing, so assume that no guess has been scored.
        Err(fault) if fault.is_not_set_up() => (inspect::age_after(js, 0).await?, Duration::ZERO),
        Err(fault) => return Err(fault.into()),
    };
    let refusal = if waiting >= horizon {
        let age = waiting.as_secs();
        anyhow!("refused: an unscored guess is {age}s old, and this horizon would drop it")
    } else if unsettled >= horizon {
        let age = unsettled.as_secs();
        anyhow!("refused: an unsettled game is {age}s old, and would outlive its guesses")
    } else {
        return Ok(());
    };
    Err(refusal.into())
}

async fn oldest_unsettled(js: &JetStream) -> Result<Duration, BrokerFault> {
    let replica = Replica::open(js).await?;
    replica.catch_up().await?;
    let state = replica.state().await?;
    let games = state.games.roster().unsettled.values();
    let created = games.filter_map(|game| game.created.known_stamp()).min();
    Ok(created.map_or(Duration::ZERO, |at| js.nats().age(mark::stamp_at(at))))
}

/// The server would meet a lower limit by deleting messages, whatever the discard policy.
fn check_room(stream: &StreamInfo, max_bytes: Limit) -> Result<()> {
    let name = &stream.config.name;
    let held = stream.state.bytes;
    ensure!(
        max_bytes.get().is_none_or(|limit| limit >= held),
        "refused: {name} holds {held} bytes, and a lower limit would drop some"
    );
    Ok(())
}
