//! Decides the configuration of a backup's streams on the target servers, and refuses servers that
//! cannot take them.

use anyhow::{Result, ensure};
use scoring_client::Stream;
use scoring_service::broker::allowance::Account;
use scoring_service::broker::config::Limit;
use scoring_service::broker::link::JetStream;
use scoring_service::broker::snapshot::SnapshotInfo;
use scoring_service::broker::version::Version;
use scoring_service::broker::{account, host};
use scoring_service::setup::fit::Planned;
use scoring_service::setup::{layout, provision, replicas, safety};
use tracing::warn;

use super::gate;
use super::manifest::SavedStream;
use super::reader::VerifiedBackup;

/// One of a backup's streams, and the configuration that it is restored with.
pub struct Target<'a> {
    /// The handle on which `stream` addresses this stream.
    pub js: JetStream,
    pub stream: Stream,
    pub saved: &'a SavedStream,
    pub described: SnapshotInfo,
    /// The account's limit on `max_ack_pending` for the stream's consumers.
    pub max_ack_pending: Option<u64>,
}

impl Target<'_> {
    /// Whether a new message replaces the last one on its subject. A snapshot can miss a subject
    /// that is rewritten meanwhile, and then only the tail has it.
    pub fn replaces_messages(&self) -> bool {
        self.described.config.max_msgs_per_subject.is_set()
    }
}

/// Every stream of the backup, the guess stream first.
pub async fn targets<'a>(
    js: &JetStream,
    backup: &'a VerifiedBackup,
    replicas: Option<u8>,
) -> Result<Vec<Target<'a>>> {
    let limits = async || account::limits(js).await.map_err(provision::classify);
    let account = provision::patiently(limits).await?;
    let planned = match replicas {
        Some(replicas) => plan(js, backup, &account, replicas)?,
        None => plan_with_default_replicas(js, backup, &account).await?,
    };
    let guesses = &planned[Stream::Guesses as usize].config;
    safety::check_server(&host::expected_version(js, &account), guesses.num_replicas)?;
    check_server(&gate::host_version(js, guesses).await?, backup, &planned)?;

    let target = |(js, stream): (JetStream, Stream)| {
        let saved = backup.manifest.stream(js.names(), stream)?;
        let mut configs = planned.iter().map(|each| &each.config);
        let config = configs.find(|config| config.name == js.names().stream(stream))?;
        Some(Target {
            max_ack_pending: account.max_ack_pending(config.num_replicas),
            described: SnapshotInfo {
                config: config.clone(),
                state: saved.described.state,
            },
            js,
            stream,
            saved,
        })
    };
    Ok(gate::every_stream(js)
        .into_iter()
        .filter_map(target)
        .collect())
}

fn check_server(target: &str, backup: &VerifiedBackup, planned: &[Planned]) -> Result<()> {
    let source = &backup.manifest.server;
    let series = |Version(major, minor, _)| (major, minor);
    ensure!(
        series(Version::read(target)) >= series(Version::read(source)),
        "refused: the backup is from nats-server {source}, and {target} may misread it; \
         restore to a server that is as new"
    );
    for each in planned {
        safety::check_server(target, each.config.num_replicas)?;
    }
    Ok(())
}

/// The streams get as many replicas as a new namespace would on these servers. On a cluster, a
/// backup that had more than the default keeps its number.
async fn plan_with_default_replicas(
    js: &JetStream,
    backup: &VerifiedBackup,
    account: &Account,
) -> Result<Vec<Planned>> {
    let guesses = backup.manifest.stream(js.names(), Stream::Guesses);
    let saved = guesses.map_or(1, |guesses| guesses.described.config.num_replicas);
    // Only the messages have to fit, as `plan` leaves out size limits that do not.
    let messages = without_size_limits(as_saved(js, backup, saved));
    let ask = async || {
        let default = replicas::default(js, account, &messages).await;
        default.map_err(provision::classify)
    };
    let default = provision::patiently(ask).await?;
    if default > 1 && saved > default {
        return plan(js, backup, account, saved);
    }
    let mut planned = plan(js, backup, account, default)?;
    let mut replicas = default;
    if default > 1 {
        replicas = gate::placeable_replicas(js, &planned[Stream::Guesses as usize].config).await?;
    }
    if replicas < default {
        planned = plan(js, backup, account, replicas)?;
    }
    if replicas < saved {
        warn!("the backup's streams had {saved} replicas, and here they get {replicas}");
    }
    Ok(planned)
}

/// The streams' configurations, fitted to the account's limits.
fn plan(
    js: &JetStream,
    backup: &VerifiedBackup,
    account: &Account,
    replicas: u8,
) -> Result<Vec<Planned>> {
    let mut planned = as_saved(js, backup, replicas);
    if provision::fit_into(js, account, &mut planned).is_err() {
        // The size limits may have been made for a larger account, and the messages may still fit.
        planned = without_size_limits(planned);
        provision::fit_into(js, account, &mut planned)?;
        warn!("the backup's size limits do not fit this account, and are left out");
    }
    Ok(planned)
}

fn without_size_limits(mut planned: Vec<Planned>) -> Vec<Planned> {
    for each in &mut planned {
        each.config.max_bytes = Limit::NONE;
    }
    planned
}

/// The streams with their saved settings, except those specific to the source's servers. Includes
/// the streams that a migration will add, as they need room too.
fn as_saved(js: &JetStream, backup: &VerifiedBackup, replicas: u8) -> Vec<Planned> {
    let plan = |(js, stream): (JetStream, Stream)| {
        let mut planned = Planned {
            stream,
            config: layout::stream_config(js.names(), stream, replicas),
            before: None,
            holds: 0,
        };
        let Some(saved) = backup.manifest.stream(js.names(), stream) else {
            return (stream != Stream::Other).then_some(planned);
        };
        let mut config = saved.described.config.clone();
        config.num_replicas = replicas;
        // The saved window is the source server's default. It may exceed this server's limit, and
        // it can make the guess stream drop guesses. Nothing relies on it.
        config.duplicate_window = planned.config.duplicate_window;
        // The placement names the servers that the backup came from.
        config.other.remove("placement");
        let tail = saved.tail.as_ref().map_or(0, |tail| tail.bytes);
        planned.config = config;
        planned.holds = saved.described.state.bytes + tail;
        Some(planned)
    };
    gate::every_stream(js)
        .into_iter()
        .filter_map(plan)
        .collect()
}
