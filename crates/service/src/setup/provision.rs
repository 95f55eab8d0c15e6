//! Creates what is missing and checks what is there. It changes nothing that exists, so any number
//! of workers may do it at once.

use std::time::Duration;

use async_nats::RequestErrorKind;
use async_nats::jetstream::ErrorCode;
use futures_util::future::try_join_all;
use scoring_client::{CONSUMER, Stream, jetstream};
use tokio::time::Instant;
use tracing::{info, warn};

use super::fit::{self, AccountLimitError, Planned};
use super::installed::Installed;
use super::safety::{self, Unsafe};
use super::{create_lock, layout, quantity, replicas};
use crate::broker::allowance::Account;
use crate::broker::backoff::Backoff;
use crate::broker::config::StreamConfig;
use crate::broker::consumer::CreateConsumer;
use crate::broker::fault::{BrokerFault, SessionError, absent_on};
use crate::broker::info::StreamInfo;
use crate::broker::link::JetStream;
use crate::broker::{account, host, inspect};

/// The errors for a stream or consumer that somebody else created first, with other settings. Those
/// settings are then checked like any others.
const CREATED_MEANWHILE: [ErrorCode; 3] = [
    ErrorCode::STREAM_NAME_EXIST,
    ErrorCode::CONSUMER_NAME_EXIST,
    ErrorCode::CONSUMER_ALREADY_EXISTS,
];

/// Refusals that no retry will change.
const PERMANENT_REFUSALS: [ErrorCode; 8] = [
    ErrorCode::JETSTREAM_NOT_ENABLED,
    ErrorCode::JETSTREAM_NOT_ENABLED_FOR_ACCOUNT,
    ErrorCode::STREAM_INVALID_CONFIG,
    ErrorCode::STREAM_SUBJECT_OVERLAP,
    ErrorCode::STORAGE_RESOURCES_EXCEEDED,
    ErrorCode::MAXIMUM_STREAMS_LIMIT,
    ErrorCode::STREAM_MAX_STREAM_BYTES_EXCEEDED,
    ErrorCode::NO_LIMITS,
];

/// How long a command waits for a cluster that is starting.
const RETRY_FOR: Duration = Duration::from_secs(60);

/// The settings for whatever has to be created.
#[derive(Clone, Copy, Default, clap::Args)]
pub struct CreateOptions {
    /// How long outcomes wait to be stored by a silent worker before another takes them [default: 30s]
    #[arg(long, env = "SCORING_ACK_WAIT", value_name = "DURATION")]
    #[arg(value_parser = quantity::positive_duration)]
    pub ack_wait: Option<Duration>,
    /// Copies of each stream; more than one needs a cluster of nats-server 2.11 or later. Without
    /// this, a missing stream gets as many as the others have [default: 3 on such a cluster, else
    /// 1]
    #[arg(long, env = "SCORING_REPLICAS", value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=5))]
    pub replicas: Option<u8>,
}

impl CreateOptions {
    /// Warns of flags that differ from the existing settings. No guarantee is at risk, but the
    /// operator expects the flags to have an effect.
    pub fn warn_of_differences(self, installed: &Installed) {
        let remedy = "`worker init` changes that";
        let ack_wait = installed.consumer.config.ack_wait.get().unwrap_or_default();
        if self.ack_wait.is_some_and(|wanted| wanted != ack_wait) {
            warn!("--ack-wait has no effect: the consumer exists, with {ack_wait:?}; {remedy}");
        }
        let replicas = installed.stream(Stream::Guesses).config.num_replicas;
        if self.replicas.is_some_and(|wanted| wanted != replicas) {
            let remedy = match self.replicas {
                Some(wanted) if wanted > replicas => installed.way_to_replicas(wanted),
                _ => remedy.to_owned(),
            };
            warn!("--replicas has no effect: the streams exist, with {replicas}; {remedy}");
        }
    }
}

/// The streams that are there, which may be any of them or none.
pub struct ExistingStreams(Vec<Option<StreamInfo>>);

impl ExistingStreams {
    pub async fn read(js: &JetStream) -> Result<Self, SessionError> {
        let read = async |&stream| {
            absent_on(
                ErrorCode::STREAM_NOT_FOUND,
                inspect::stream(js, stream).await,
            )
        };
        let streams = try_join_all(Stream::ALL.iter().map(read)).await;
        streams.map(Self).map_err(classify)
    }

    pub fn get(&self, stream: Stream) -> Option<&StreamInfo> {
        self.0[stream as usize].as_ref()
    }

    /// Whether nothing says how many replicas the streams are to have: no flag, and no stream.
    pub fn needs_default_replicas(&self, wanted: CreateOptions) -> bool {
        wanted.replicas.is_none() && self.0.iter().all(Option::is_none)
    }

    /// Every stream, with the settings that it has or would be created with.
    pub fn plan(&self, js: &JetStream, account: &Account, wanted: CreateOptions) -> Vec<Planned> {
        let plan = |&stream| {
            let info = self.get(stream);
            let before = info.map(|info| info.config.clone());
            let fresh = || self.fresh_config(js, account, stream, wanted);
            Planned {
                stream,
                config: before.clone().unwrap_or_else(fresh),
                before,
                holds: info.map_or(0, |info| info.state.bytes),
            }
        };
        Stream::ALL.iter().map(plan).collect()
    }

    /// The version of the server that the streams are on, or would be.
    pub fn host_version(&self, js: &JetStream, account: &Account) -> String {
        match self.0.iter().flatten().next() {
            Some(info) => info.host_version(&js.nats().server_version()),
            None => host::expected_version(js, account),
        }
    }

    fn fresh_config(
        &self,
        js: &JetStream,
        account: &Account,
        stream: Stream,
        wanted: CreateOptions,
    ) -> StreamConfig {
        // A missing stream is recreated with as many replicas as the others have.
        let others = self
            .0
            .iter()
            .flatten()
            .map(|info| info.config.num_replicas)
            .max();
        let replicas = wanted
            .replicas
            .or(others)
            .unwrap_or(account.fewest_replicas());
        let mut config = layout::stream_config(js.names(), stream, replicas);
        config.allow_atomic = layout::takes_batches(stream, &self.host_version(js, account));
        config
    }

    fn check(&self, js: &JetStream) -> Result<(), Unsafe> {
        // Without the guess stream there is no horizon to hold the others against.
        let Some(guesses) = self.get(Stream::Guesses) else {
            return Ok(());
        };
        for &stream in Stream::ALL {
            if let Some(info) = self.get(stream) {
                let horizon = guesses.config.max_age.get();
                safety::check_stream(js.names(), stream, &info.config, horizon)?;
            }
        }
        Ok(())
    }
}

/// Sizes the streams if the account demands it, and refuses them if they cannot fit.
pub fn fit_into(
    js: &JetStream,
    account: &Account,
    planned: &mut [Planned],
) -> Result<(), AccountLimitError> {
    let guesses = &planned[Stream::Guesses as usize];
    if guesses.before.is_none() && host::is_behind_leaf(js) {
        fit::consumers_behind_leaf(account, guesses.config.num_replicas)?;
    }
    fit::streams(account, planned)
}

/// Returns once everything exists and is safe to use.
pub async fn ensure(js: &JetStream, wanted: CreateOptions) -> Result<Installed, SessionError> {
    let mut installed = inspect::installed(js).await;
    if installed.as_ref().is_err_and(BrokerFault::is_not_set_up) {
        // Boxed, as it is large and a session would carry it for as long as it lasts.
        Box::pin(create_missing(js, wanted)).await?;
        // Read back rather than trusted: servers before 2.12 ignore settings that they do not know.
        installed = inspect::installed(js).await;
    }
    let mut installed = installed.map_err(classify)?;
    let connected = js.nats().server_version();
    if installed.check(js.names(), &connected).is_err() {
        // The streams are read at different moments, so a safe change, such as setting a horizon,
        // can look unsafe in one reading.
        installed = inspect::installed(js).await.map_err(classify)?;
    }
    let host = installed.stream(Stream::Guesses).host_version(&connected);
    safety::check_server(&host, wanted.replicas.unwrap_or(1))?;
    installed.check(js.names(), &connected)?;
    Ok(installed)
}

async fn create_missing(js: &JetStream, wanted: CreateOptions) -> Result<(), SessionError> {
    // Read the account before the streams. Otherwise a stream that another worker creates in
    // between would count both as taking up room and as still needing it.
    let account = account::limits(js).await.map_err(classify)?;
    let _lock = create_lock::take(js, &host::expected_version(js, &account)).await;
    let existing = ExistingStreams::read(js).await?;

    // Check first, so that a worker that refuses to start has created nothing. An unmigrated store
    // is refused here too, as its guess stream lacks the commands' subject.
    existing.check(js)?;
    let mut planned = existing.plan(js, &account, wanted);
    let has_default_replicas = existing.needs_default_replicas(wanted);
    if has_default_replicas {
        let default = replicas::default(js, &account, &planned).await;
        let replicas = default.map_err(classify)?;
        for each in &mut planned {
            each.config.num_replicas = replicas;
        }
    }
    let host = existing.host_version(js, &account);
    for each in &planned {
        safety::check_server(&host, each.config.num_replicas)?;
    }
    fit_into(js, &account, &mut planned).map_err(anyhow::Error::from)?;

    // The guess stream comes last: once it exists, publishers take the namespace for ready.
    let mut missing: Vec<_> = (planned.iter_mut().rev())
        .filter(|each| each.before.is_none())
        .map(|each| (each.stream, &mut each.config))
        .collect();
    if has_default_replicas {
        let created = replicas::create_first(js, &mut missing).await;
        created.map_err(classify)?;
    }
    for (stream, config) in missing {
        create_stream(js, stream, config).await.map_err(classify)?;
    }
    create_consumer(js, wanted).await
}

async fn create_consumer(js: &JetStream, wanted: CreateOptions) -> Result<(), SessionError> {
    if absent_on(ErrorCode::CONSUMER_NOT_FOUND, inspect::consumer(js).await)?.is_none() {
        let config = layout::consumer_config(wanted.ack_wait);
        let mut request =
            CreateConsumer::named(js, Stream::Journal, CONSUMER, config).only_if_missing();
        unless_created_meanwhile(request.send(js).await).map_err(classify)?;
        info!("created consumer {CONSUMER}");
    }
    Ok(())
}

/// Creates whatever is missing of the workers' own: the journal, the books and the consumer. The
/// streams match the others and fit the account. Unlike [`ensure`], this does not check the others,
/// so a store can be made ready step by step.
pub async fn create_own(js: &JetStream, wanted: CreateOptions) -> Result<(), SessionError> {
    let account = account::limits(js).await.map_err(classify)?;
    let _lock = create_lock::take(js, &host::expected_version(js, &account)).await;
    let existing = ExistingStreams::read(js).await?;
    let mut planned = existing.plan(js, &account, wanted);
    fit_into(js, &account, &mut planned).map_err(anyhow::Error::from)?;
    for each in planned {
        if each.before.is_none() && matches!(each.stream, Stream::Journal | Stream::Books) {
            let created = create_stream(js, each.stream, &each.config).await;
            created.map_err(classify)?;
        }
    }
    create_consumer(js, wanted).await
}

async fn create_stream(
    js: &JetStream,
    stream: Stream,
    config: &StreamConfig,
) -> Result<(), BrokerFault> {
    match unless_created_meanwhile(replicas::create(js, stream, config).await) {
        Ok(()) => info!("created stream {}", config.name),
        // If another worker has just created this stream, the server may report overlapping
        // subjects or no room. That is no failure if the stream now exists.
        Err(fault) if is_permanent(&fault) => {
            inspect::stream(js, stream).await.map_err(|_| fault)?;
        }
        Err(fault) => return Err(fault),
    }
    Ok(())
}

fn unless_created_meanwhile(answer: Result<(), BrokerFault>) -> Result<(), BrokerFault> {
    match answer {
        Err(fault) if CREATED_MEANWHILE.iter().any(|&code| fault.is(code)) => Ok(()),
        answer => answer,
    }
}

fn is_permanent(fault: &BrokerFault) -> bool {
    PERMANENT_REFUSALS.iter().any(|&code| fault.is(code))
}

/// Classifies a fault during setup as transient or fatal.
pub fn classify(fault: BrokerFault) -> SessionError {
    if fault.is(ErrorCode::STREAM_REPLICAS_NOT_SUPPORTED) {
        return SessionError::Fatal(anyhow::anyhow!(
            "{fault}; do not restart this server as part of a cluster, but move to a new one with \
             `worker backup` and `worker restore --replicas 3 --resume`"
        ));
    }
    if fault.is(ErrorCode::STORAGE_RESOURCES_EXCEEDED) {
        return SessionError::Fatal(anyhow::anyhow!(
            "{fault}; the streams' sizes add up to more than the server or the account has left. \
             Raise the server's max_file_store, or run `worker init` with a smaller \
             --max-guess-bytes and --max-result-bytes"
        ));
    }
    if is_permanent(&fault) {
        return SessionError::Fatal(fault.into());
    }
    let lacks_size = fault.is(ErrorCode::STREAM_MAX_BYTES_REQUIRED);
    match fault {
        BrokerFault::Call(call) if lacks_size => BrokerFault::UnknownLimits(call).into(),
        BrokerFault::Call(
            call @ jetstream::Fault::Request {
                kind: RequestErrorKind::NoResponders,
                ..
            },
        ) => BrokerFault::NoJetStream(call).into(),
        other => other.into(),
    }
}

/// Retries transient faults for up to `RETRY_FOR`, so that a command outlasts a cluster that is
/// starting. A denial is not retried.
pub async fn patiently<T>(
    mut attempt: impl AsyncFnMut() -> Result<T, SessionError>,
) -> anyhow::Result<T> {
    let deadline = Instant::now() + RETRY_FOR;
    let mut backoff = Backoff::default();
    loop {
        match attempt().await {
            Err(SessionError::Fault(fault)) if !fault.is_denial() && Instant::now() < deadline => {
                let pause = backoff.pause();
                // The first quick retries usually succeed, and are not worth a word.
                if pause > Duration::from_secs(1) {
                    warn!("{fault}; trying again");
                }
                tokio::time::sleep(pause).await;
            }
            done => return Ok(done?),
        }
    }
}
