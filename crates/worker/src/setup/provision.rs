//! Creates what is missing and checks what is there. It changes nothing that exists, so any number
//! of workers may do it at once.

use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use scoring_client::jetstream::{Fault, JetStream, absent_on};
use scoring_client::{CONSUMER, Stream};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tracing::{info, warn};

use crate::broker::backoff::Backoff;
use crate::broker::inspect::{self, ConsumerInfo, StreamInfo};
use crate::model::layout;
use crate::setup::create_lock;
use crate::worker::session::SessionError;

/// Somebody else created it first, with other settings. Those are then checked like any existing
/// ones.
const CREATED_MEANWHILE: [u32; 3] = [10058, 10013, 10148];

/// Refusals that no retry will change: JetStream is off (two codes), the settings are invalid, the
/// subjects belong to another stream, there is no cluster to hold replicas, or the server has less
/// disk than a limit asks.
const HOPELESS: [u32; 6] = [10039, 10076, 10052, OVERLAP, 10074, 10047];
const OVERLAP: u32 = 10065;

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Default, clap::Args)]
pub struct Wanted {
    /// How long a guess stays with a silent worker before another gets it [default: 30s]
    #[arg(long, env = "SCORING_ACK_WAIT", value_name = "DURATION", value_parser = crate::cli::values::positive_duration)]
    pub ack_wait: Option<Duration>,
    /// Copies of each stream; more than one needs a cluster of nats-server 2.11 or later [default:
    /// 1]
    #[arg(long, env = "SCORING_REPLICAS", value_name = "N", value_parser = clap::value_parser!(u8).range(1..=5))]
    pub replicas: Option<u8>,
}

/// The streams, in the order of [`Stream::ALL`], and the consumer.
#[derive(Clone)]
pub struct Installed {
    pub streams: Vec<StreamInfo>,
    pub consumer: ConsumerInfo,
}

impl Installed {
    pub async fn read(js: &JetStream) -> Result<Self, Fault> {
        let streams = try_join_all(
            Stream::ALL
                .iter()
                .map(|&stream| inspect::stream(js, stream)),
        );
        let (streams, consumer) = tokio::try_join!(streams, inspect::consumer(js))?;
        Ok(Self { streams, consumer })
    }

    /// Like [`read`](Self::read), but a fault if a node that is behind has answered.
    pub async fn current(js: &JetStream) -> Result<Self, Fault> {
        let consumer = inspect::consumer(js).await?;
        let streams = try_join_all(
            Stream::ALL
                .iter()
                .map(|&stream| inspect::current(js, stream)),
        )
        .await?;
        if streams[Stream::Guesses as usize].config["num_replicas"] != 1 && !consumer.has_leader() {
            return Err(Fault::Other(format!("consumer {CONSUMER} has no leader")));
        }
        Ok(Self { streams, consumer })
    }

    pub fn stream(&self, stream: Stream) -> &StreamInfo {
        &self.streams[stream as usize]
    }

    /// Whether nothing has been deleted and created again in between.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.consumer.created == other.consumer.created
            && self
                .streams
                .iter()
                .zip(&other.streams)
                .all(|(ours, theirs)| ours.created == theirs.created)
    }

    pub fn check(&self, js: &JetStream) -> anyhow::Result<()> {
        let horizon = layout::max_age(&self.stream(Stream::Guesses).config);
        for (&stream, info) in Stream::ALL.iter().zip(&self.streams) {
            check_stream(js, stream, &info.config, horizon)?;
        }
        layout::check_consumer(&self.consumer.config)
    }

    /// A flag that differs from what exists breaks no guarantee, but its user expected something
    /// else.
    pub fn warn_of_differences(&self, wanted: Wanted) {
        let ack_wait = Duration::from_nanos(self.consumer.config["ack_wait"].as_u64().unwrap_or(0));
        if wanted.ack_wait.is_some_and(|wanted| wanted != ack_wait) {
            warn!(
                "--ack-wait has no effect: the consumer exists, with {ack_wait:?}; `worker init` changes that"
            );
        }
        let replicas = &self.stream(Stream::Guesses).config["num_replicas"];
        if wanted.replicas.is_some_and(|wanted| replicas != wanted) {
            warn!(
                "--replicas has no effect: the streams exist, with {replicas}; `worker init` changes that"
            );
        }
    }
}

pub fn check_stream(
    js: &JetStream,
    stream: Stream,
    config: &Value,
    horizon: Option<Duration>,
) -> anyhow::Result<()> {
    layout::check_server(
        &js.nats().server_info().version,
        config["num_replicas"].as_u64().unwrap_or(1),
    )?;
    layout::check_stream(js.names(), stream, config, horizon)
}

pub async fn ensure(js: &JetStream, wanted: Wanted) -> Result<Installed, SessionError> {
    layout::check_server(
        &js.nats().server_info().version,
        wanted.replicas.unwrap_or(1).into(),
    )?;
    let installed = match Installed::read(js).await {
        Err(fault) if matches!(fault.code(), Some(Fault::NO_STREAM | Fault::NO_CONSUMER)) => {
            create_missing(js, wanted).await?;
            // Read back rather than trusted: servers before 2.12 ignore settings that they do not
            // know.
            Installed::read(js).await
        }
        installed => installed,
    };
    let installed = installed.map_err(classify)?;
    installed.check(js)?;
    Ok(installed)
}

/// Each stream, in the order of [`Stream::ALL`], if it is there.
pub async fn existing(js: &JetStream) -> Result<Vec<Option<StreamInfo>>, SessionError> {
    let each = Stream::ALL
        .iter()
        .map(async |&stream| absent_on(Fault::NO_STREAM, inspect::stream(js, stream).await));
    try_join_all(each).await.map_err(classify)
}

/// The settings for a stream that is missing.
pub fn fresh_config(
    js: &JetStream,
    stream: Stream,
    existing: &[Option<StreamInfo>],
    wanted: Wanted,
) -> Value {
    // A stream that is put back should be as safe as its fellows.
    let fellows = existing
        .iter()
        .flatten()
        .filter_map(|info| info.config["num_replicas"].as_u64())
        .max();
    let mut config = layout::stream_config(
        js.names(),
        stream,
        wanted.replicas.unwrap_or(fellows.unwrap_or(1) as u8),
    );
    if stream == Stream::Guesses
        && existing[Stream::Games as usize]
            .as_ref()
            .is_some_and(|games| games.state.messages > 0)
    {
        // Games hold positions in the lost stream, so the new one starts beyond any that it can
        // have reached.
        config["first_seq"] =
            json!((time::OffsetDateTime::now_utc().unix_timestamp_nanos() / 1000) as u64);
    }
    config
}

/// For commands, which should outwait a cluster that is starting but not wait for ever.
pub async fn patiently<T>(
    mut attempt: impl AsyncFnMut() -> Result<T, SessionError>,
) -> anyhow::Result<T> {
    let (deadline, mut backoff) = (Instant::now() + PATIENCE, Backoff::default());
    loop {
        match attempt().await {
            Err(SessionError::Fault(fault)) if Instant::now() < deadline => {
                let pause = backoff.next();
                if pause > Duration::from_secs(1) {
                    warn!("{fault}; trying again");
                }
                tokio::time::sleep(pause).await;
            }
            done => return Ok(done?),
        }
    }
}

async fn create_missing(js: &JetStream, wanted: Wanted) -> Result<(), SessionError> {
    let _turn = create_lock::take(js).await;
    let existing = existing(js).await?;
    // Checked first, so that a worker that is going to refuse leaves nothing behind.
    if let Some(guesses) = &existing[Stream::Guesses as usize] {
        for (stream, info) in Stream::ALL
            .iter()
            .zip(&existing)
            .filter_map(|(&stream, info)| Some((stream, info.as_ref()?)))
        {
            check_stream(js, stream, &info.config, layout::max_age(&guesses.config))?;
        }
    }
    // The guess stream comes last: once it exists, publishers take the namespace for ready.
    for (&stream, _) in Stream::ALL
        .iter()
        .zip(&existing)
        .rev()
        .filter(|(_, info)| info.is_none())
    {
        let config = fresh_config(js, stream, &existing, wanted);
        match create(js, js.api_subject("STREAM.CREATE", stream, ""), &config).await {
            Ok(()) => info!("created stream {}", js.names().stream(stream)),
            // To the loser of a race, 2.9 may say that the stream overlaps: with itself.
            Err(fault)
                if fault.code() == Some(OVERLAP) && inspect::stream(js, stream).await.is_ok() => {}
            Err(fault) => return Err(classify(fault)),
        }
    }
    if absent_on(Fault::NO_CONSUMER, inspect::consumer(js).await)?.is_none() {
        let config = layout::consumer_config(wanted.ack_wait.unwrap_or(layout::DEFAULT_ACK_WAIT));
        let request = json!({"stream_name": js.names().stream(Stream::Guesses), "config": config, "action": "create"});
        create(
            js,
            js.api_subject("CONSUMER.CREATE", Stream::Guesses, &format!(".{CONSUMER}")),
            &request,
        )
        .await
        .map_err(classify)?;
        info!("created consumer {CONSUMER}");
    }
    Ok(())
}

async fn create(
    js: &JetStream,
    subject: async_nats::Subject,
    request: &Value,
) -> Result<(), Fault> {
    match js.call::<IgnoredAny>(subject, request).await {
        Err(fault)
            if !fault
                .code()
                .is_some_and(|code| CREATED_MEANWHILE.contains(&code)) =>
        {
            Err(fault)
        }
        _ => Ok(()),
    }
}

pub fn classify(fault: Fault) -> SessionError {
    match &fault {
        Fault::Refused { code, .. } if HOPELESS.contains(code) => SessionError::Fatal(fault.into()),
        Fault::Request {
            kind: async_nats::RequestErrorKind::NoResponders,
            ..
        } => Fault::Other(format!(
            "{fault}; is JetStream enabled, and is --js-domain right?"
        ))
        .into(),
        _ => fault.into(),
    }
}
