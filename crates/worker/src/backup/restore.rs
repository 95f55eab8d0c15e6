//! Restores a backup that has been checked.

use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use scoring_client::jetstream::Stored;
use scoring_client::{CONSUMER, Stream};
use scoring_service::broker::link::JetStream;
use scoring_service::broker::side::Dialer;
use scoring_service::broker::{consumer, inspect, snapshot};
use scoring_service::setup::provision;
use tokio::time::{Instant, sleep};

use super::games::{self, GameCounts};
use super::gate::{self, Gate};
use super::plan::{self, Target};
use super::reader::VerifiedBackup;
use super::{consumers, tail, upload};
use crate::migrate;

const OUTCOMES_AT_ONCE: usize = 256;

/// The longest that replicas may take to copy a stream from its leader.
const REPLICATION_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const REPLICATION_POLL: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, clap::Args)]
pub struct RestoreOptions {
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

/// A fully restored namespace. Workers and publishers are kept out until its gate is opened.
pub struct Restored<'a> {
    /// The *cut*: the sequence of the last message in the backup's log.
    pub last_guess: u64,
    pub games: GameCounts,
    pub gate: Gate<'a>,
}

pub async fn run<'a>(
    js: &'a JetStream,
    dialer: &Dialer,
    backup: &VerifiedBackup,
    options: RestoreOptions,
    progress: &ProgressBar,
) -> Result<Restored<'a>> {
    gate::ensure_namespace_absent(js).await?;
    let mut targets = plan::targets(js, backup, options.replicas).await?;
    let subjects = &mut targets[Stream::Guesses as usize].described.config.subjects;
    let gate = Gate::new(js, subjects.clone());
    subjects.clone_from(&gate.subjects_while_shut);

    let restore = async {
        let (cut, later_settlements) = restore_streams(js, backup, &targets, progress).await?;
        progress.set_message("games");
        if backup.manifest.needs_migration() {
            consumers::restart_if_ahead(js, Stream::Guesses, CONSUMER).await?;
            let migrate = async || migrate::restored(js, dialer, options.resume).await;
            provision::patiently(migrate).await?;
        } else {
            consumers::restart_if_ahead(js, Stream::Journal, CONSUMER).await?;
            games::reconcile(js, dialer, cut, &later_settlements, options.resume).await?;
        }
        anyhow::Ok(Restored {
            last_guess: cut,
            games: games::tally(js, dialer).await?,
            gate,
        })
    };
    let restored = restore.await;
    restored.context("the restore did not finish; mend the cause and run it again")
}

/// Restores the streams. Returns the cut, and the settlements that were left out as they lie beyond
/// it.
async fn restore_streams(
    js: &JetStream,
    backup: &VerifiedBackup,
    targets: &[Target<'_>],
    progress: &ProgressBar,
) -> Result<(u64, Vec<Stored>)> {
    progress.reset();
    progress.set_length(backup.manifest.parts().map(|part| part.bytes).sum());
    for target in targets {
        let config = &target.described.config;
        let restored = restore_snapshot(backup, target, progress).await;
        restored.with_context(|| match config.num_replicas {
            1 => format!("cannot restore {}", config.name),
            replicas => format!("cannot restore {} with --replicas {replicas}", config.name),
        })?;
    }
    let read_cut = async || Ok(inspect::position(js, Stream::Guesses).await?);
    let cut = provision::patiently(read_cut).await?;

    let mut later_settlements = Vec::new();
    for target in targets {
        let leave_out = |message| {
            if target.stream == Stream::Settlements {
                later_settlements.push(message);
            }
        };
        let added = add_tail(backup, target, cut, leave_out, progress).await;
        added.with_context(|| format!("cannot restore {}", target.described.config.name))?;
    }
    Ok((cut, later_settlements))
}

async fn restore_snapshot(
    backup: &VerifiedBackup,
    target: &Target<'_>,
    progress: &ProgressBar,
) -> Result<()> {
    let (js, stream) = (&target.js, target.stream);
    progress.set_message(target.described.config.name.clone());
    let upload = async |cap| upload::run(backup, target, cap, progress).await;
    if let Err(error) = upload(target.max_ack_pending).await {
        // The account's info omits a server-wide cap on `max_ack_pending`. Only the error gives it.
        let cap = consumer::ack_pending_cap(&error.to_string()).ok_or(error)?;
        // Newer servers keep the stream that they have refused.
        gate::delete(js, stream).await?;
        upload(Some(cap)).await?;
    }
    await_replicas(js, stream).await?;
    check_whole(target).await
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

/// Checks that no message was lost: a server skips what it cannot read of a snapshot, and still
/// reports success.
async fn check_whole(target: &Target<'_>) -> Result<()> {
    if target.replaces_messages() {
        return Ok(());
    }
    let read = async || Ok(inspect::stream(&target.js, target.stream).await?);
    let (now, then) = (
        provision::patiently(read).await?.state,
        target.described.state,
    );
    let may_have_expired = target.described.config.max_age.is_set();
    if !may_have_expired && now.messages + target.saved.removed_meanwhile < then.messages {
        bail!("it has {} of {} messages", now.messages, then.messages);
    }
    if now.last_seq < then.last_seq {
        bail!("it ends at {}, not at {}", now.last_seq, then.last_seq);
    }
    Ok(())
}

/// Adds the messages that were stored in a stream while the backup ran. Those that name a log
/// message beyond `cut` go to `leave_out`. Then advances the stream's consumer to its saved
/// position.
async fn add_tail(
    backup: &VerifiedBackup,
    target: &Target<'_>,
    cut: u64,
    mut leave_out: impl FnMut(Stored),
    progress: &ProgressBar,
) -> Result<()> {
    let (js, to, saved) = (&target.js, target.stream, target.saved);
    if let Some(consumer) = &saved.consumer {
        consumers::restart_if_ahead(js, to, &consumer.name).await?;
    }
    let read_end = async || Ok(inspect::position(js, to).await?);
    let snapshot_end = provision::patiently(read_end).await?;
    let was_done_through = saved.consumer.as_ref().map_or(0, |it| it.done_through);
    let mut done_through = was_done_through.min(snapshot_end);

    if let Some(part) = &saved.tail {
        let to_store = |message: Result<Stored>| match message {
            // Older servers put some of the tail in the snapshot too.
            Ok(it) if it.sequence <= snapshot_end && !target.replaces_messages() => None,
            Ok(it) if it.guess_sequence() > Some(cut) => {
                leave_out(it);
                None
            }
            due => Some(due),
        };
        let due = tail::messages(progress.wrap_read(backup.read(part)?)).filter_map(to_store);
        let store = async |message: Result<Stored>| {
            let message = message?;
            anyhow::Ok((message.sequence, tail::store(js, to, message).await?))
        };
        // The other streams must keep their order, which consumers such as `payments` rely on.
        let at_once = match to {
            Stream::Results | Stream::Rejected => OUTCOMES_AT_ONCE,
            _ => 1,
        };
        let mut stored = pin!(stream::iter(due).map(store).buffered(at_once));
        // Leaving messages out renumbers the later ones, so translate the consumer's position.
        while let Some((old, new)) = stored.try_next().await? {
            if old <= was_done_through {
                done_through = new;
            }
        }
    }
    match &saved.consumer {
        Some(consumer) => consumers::advance(js, to, &consumer.name, done_through).await,
        None => Ok(()),
    }
}
