//! Restores a backup that has been checked.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use indicatif::ProgressBar;
use scoring_client::{CONSUMER, Stream};
use tokio::time::{Instant, sleep};
use tracing::warn;

use super::games::{self, Tally};
use super::gate::{self, Gate};
use super::reader::Backup;
use super::{archives, consumers, tail, upload};
use scoring_service::broker::link::JetStream;
use scoring_service::broker::snapshot::{self, Described};
use scoring_service::broker::{account, consumer, host, inspect};
use scoring_service::broker::allowance::Account;
use scoring_service::broker::config::Limit;
use crate::model::cut::Cut;
use scoring_service::setup::fit::Planned;
use scoring_service::broker::version::Version;
use crate::model::{layout, safety};
use scoring_service::setup::{provision, replicas};

/// The longest that replicas may take to copy a stream from its leader.
const REPLICATION_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const REPLICATION_POLL: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, clap::Args)]
pub struct Options {
    /// Copies of each stream; more than one needs a cluster of nats-server 2.11 or later [default:
    /// three on a cluster, or the backup's if that is more; one on a single server]
    #[arg(long, env = "SCORING_REPLICAS", value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=5))]
    replicas: Option<u8>,
    /// Nothing was played or paid after the backup, so unsettled games go on instead of being held
    #[arg(long, env = "SCORING_RESUME")]
    #[arg(value_parser = clap::builder::BoolishValueParser::new())]
    resume: bool,
}

/// A namespace that is whole, and that workers and publishers are still kept out of.
pub struct Restored<'a> {
    /// The sequence of the last guess.
    pub last_guess: u64,
    pub games: Tally,
    pub gate: Gate<'a>,
}

pub async fn run<'a>(
    js: &'a JetStream,
    backup: &Backup,
    options: Options,
    progress: &ProgressBar,
) -> Result<Restored<'a>> {
    gate::make_room(js).await?;
    let limits = async || account::limits(js).await.map_err(provision::classify);
    let account = provision::patiently(limits).await?;
    let planned = match options.replicas {
        Some(replicas) => plan(js, backup, &account, replicas)?,
        None => plan_with_default_replicas(js, backup, &account).await?,
    };
    let guesses = &planned[Stream::Guesses as usize].config;
    safety::check_server(&host::expected_version(js, &account), guesses.num_replicas)?;
    check_server(&gate::host_version(js, guesses).await?, backup, &planned)?;

    let target = Target { account, planned };
    let restored = fill(js, backup, &target, options, progress).await;
    restored.context("the restore did not finish; mend the cause and run it again")
}

/// Where the backup goes, and what its streams are to be there.
struct Target {
    account: Account,
    planned: Vec<Planned>,
}

impl Target {
    fn settings(&self, backup: &Backup, stream: Stream) -> Described {
        Described {
            config: self.planned[stream as usize].config.clone(),
            state: backup.stream(stream).described.state,
        }
    }
}

fn check_server(target: &str, backup: &Backup, planned: &[Planned]) -> Result<()> {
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

/// The streams get as many replicas as those of a new namespace would, as the servers decide what
/// is safe and possible. A cluster also keeps a backup's four or five.
async fn plan_with_default_replicas(
    js: &JetStream,
    backup: &Backup,
    account: &Account,
) -> Result<Vec<Planned>> {
    let saved = backup.stream(Stream::Guesses).described.config.num_replicas;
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

/// What the streams are to be restored as.
fn plan(js: &JetStream, backup: &Backup, account: &Account, replicas: u8) -> Result<Vec<Planned>> {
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

/// The streams with their saved settings, but for those that belong to the source's servers.
fn as_saved(js: &JetStream, backup: &Backup, replicas: u8) -> Vec<Planned> {
    let plan = |&stream| {
        let saved = backup.stream(stream);
        let mut config = saved.described.config.clone();
        config.num_replicas = replicas;
        // The saved window is the source's default, which may be more than this server allows, and
        // which made an earlier release's guess stream drop guesses. Nothing relies on it.
        let new = layout::stream_config(js.names(), stream, replicas);
        config.duplicate_window = new.duplicate_window;
        // It names the servers that the backup came from.
        config.other.remove("placement");
        let tail = saved.tail.as_ref().map_or(0, |tail| tail.bytes);
        Planned {
            stream,
            config,
            before: None,
            holds: saved.described.state.bytes + tail,
        }
    };
    Stream::ALL.iter().map(plan).collect()
}

async fn fill<'a>(
    js: &'a JetStream,
    backup: &Backup,
    target: &Target,
    options: Options,
    progress: &ProgressBar,
) -> Result<Restored<'a>> {
    progress.reset();
    progress.set_length(backup.manifest.parts().map(|part| part.bytes).sum());

    let mut guesses = target.settings(backup, Stream::Guesses);
    let gate = Gate::new(js, guesses.config.subjects);
    guesses.config.subjects = gate.subjects_while_shut.clone();
    restore_stream(
        js,
        backup,
        &target.account,
        Stream::Guesses,
        &guesses,
        progress,
    )
    .await?;
    consumers::restart_if_ahead(js, Stream::Guesses, CONSUMER).await?;
    let last_guess = inspect::position(js, Stream::Guesses).await?;

    for &stream in Stream::ALL.iter().filter(|&&each| each != Stream::Guesses) {
        let described = target.settings(backup, stream);
        restore_stream(js, backup, &target.account, stream, &described, progress).await?;
        let added = add_tail(js, backup, stream, Cut(last_guess), progress).await;
        added.with_context(|| format!("cannot restore {}", described.config.name))?;
    }
    games::forget_checkpoints(js).await?;
    let mend = async || Ok(archives::reconcile(js, backup.manifest.taken_at).await?);
    provision::patiently(mend).await?;
    Ok(Restored {
        last_guess,
        games: games::reconcile(js, options.resume, progress).await?,
        gate,
    })
}

async fn restore_stream(
    js: &JetStream,
    backup: &Backup,
    account: &Account,
    stream: Stream,
    described: &Described,
    progress: &ProgressBar,
) -> Result<()> {
    let name = &described.config.name;
    progress.set_message(name.clone());
    let restore = async {
        let upload = async |cap| upload::run(js, backup, stream, described, cap, progress).await;
        if let Err(error) = upload(account.max_ack_pending(described.config.num_replicas)).await {
            // A server's own cap is in no account's info, so only a refusal tells of it.
            let cap = consumer::ack_pending_cap(&error.to_string()).ok_or(error)?;
            // Newer servers keep the stream that they have refused.
            gate::delete(js, stream).await?;
            upload(Some(cap)).await?;
        }
        await_replicas(js, stream).await?;
        check_whole(
            js,
            stream,
            described,
            backup.stream(stream).archived_meanwhile,
        )
        .await
    };
    restore
        .await
        .with_context(|| match described.config.num_replicas {
            1 => format!("cannot restore {name}"),
            replicas => format!("cannot restore {name} with --replicas {replicas}"),
        })
}

async fn await_replicas(js: &JetStream, stream: Stream) -> Result<()> {
    let deadline = Instant::now() + REPLICATION_TIMEOUT;
    let ask = async || Ok(snapshot::is_replicated(js, stream).await?);
    while !provision::patiently(ask).await? {
        ensure!(
            Instant::now() < deadline,
            "its replicas have not caught up; is every server running?"
        );
        sleep(REPLICATION_POLL).await;
    }
    Ok(())
}

/// A server passes over what it cannot read of a snapshot, and still confirms it. Up to so
/// many messages were `archived` while the snapshot was taken.
async fn check_whole(
    js: &JetStream,
    stream: Stream,
    saved: &Described,
    archived: u64,
) -> Result<()> {
    let read = async || Ok(inspect::stream(js, stream).await?);
    let (now, then) = (provision::patiently(read).await?.state, saved.state);
    // Messages may have expired since. A game that changed during the snapshot is in the tail.
    let may_shrink = saved.config.max_age.is_set() || stream == Stream::Games;
    if !may_shrink && now.messages + archived < then.messages {
        bail!("it has {} of {} messages", now.messages, then.messages);
    }
    if stream != Stream::Games && now.last_seq < then.last_seq {
        bail!("it ends at {}, not at {}", now.last_seq, then.last_seq);
    }
    Ok(())
}

/// Adds what was stored in a stream while the backup ran, and moves its consumer on to match.
async fn add_tail(
    js: &JetStream,
    backup: &Backup,
    stream: Stream,
    cut: Cut,
    progress: &ProgressBar,
) -> Result<()> {
    let saved = backup.stream(stream);
    let Some(part) = &saved.tail else {
        return Ok(());
    };
    let tail = progress.wrap_read(backup.read(part)?);
    if stream == Stream::Games {
        return tail::replay_games(js, tail, cut).await;
    }
    let Some(consumer) = &saved.consumer else {
        return tail::replay(js, stream, tail, cut, |_, _| {}).await;
    };

    consumers::restart_if_ahead(js, stream, &consumer.name).await?;
    let restored_through = inspect::position(js, stream).await?;
    let mut done_through = consumer.done_through.min(restored_through);
    let moved = |old, new| {
        if old <= consumer.done_through {
            done_through = new;
        }
    };
    tail::replay(js, stream, tail, cut, moved).await?;
    consumers::advance(js, stream, &consumer.name, done_through).await
}
