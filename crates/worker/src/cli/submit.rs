//! `submit`.

use std::pin::pin;
use std::time::Duration;

use anyhow::{Result, bail};
use futures_util::{Stream as Items, StreamExt, stream};
use indicatif::{ProgressBar, ProgressDrawTarget};
use scoring_client::jetstream::Fault;
use scoring_client::{Client, Error, Outcome, Rejection, RejectionCode};
use scoring_service::broker::connection::Connection;
use tokio::sync::{Mutex, MutexGuard, Semaphore};

use super::exit::Exit;
use super::input::{InputFlags, InputMessage, InputMessages};
use super::outcomes::{OUTCOME_HEADER, report};
use super::render::{Listing, Output, progress_bar};

/// How many guesses `submit` has on the bus at once.
const IN_FLIGHT: usize = 256;

/// How many of them are published together.
const BATCH: usize = 128;

/// After this long with no new outcome, those so far are printed.
const FLUSH_AFTER: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct SubmitCommand {
    #[command(flatten)]
    output: Output,
    /// How long to wait for each outcome
    #[arg(
        long,
        env = "NATS_TIMEOUT",
        default_value = "30s",
        value_name = "DURATION"
    )]
    #[arg(value_parser = scoring_service::setup::quantity::positive_duration)]
    timeout: Duration,
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    connection: Connection,
}

impl SubmitCommand {
    pub async fn run(self) -> Result<Exit> {
        let progress = progress_bar();
        progress.set_draw_target(ProgressDrawTarget::hidden());
        let id = self.input.id.clone().unwrap_or_else(random_id);
        let messages = self.input.open(&id, &progress)?;
        let client = self.connection.checked_client().await?;
        let client = client.with_timeout(self.timeout);

        let room = Semaphore::new(IN_FLIGHT);
        let order = Mutex::new(());
        let await_turn = async |batch: Vec<_>| {
            let room = room.acquire_many(batch.len() as u32).await;
            (room, order.lock().await, batch)
        };
        // A batch is whatever has been read so far, so a lone guess is sent without waiting for
        // more.
        let answers = read_on_a_thread(messages)
            .ready_chunks(BATCH)
            .then(await_turn)
            .map(async |(_room, turn, batch)| submit(&client, batch, turn, &id).await)
            .buffered(IN_FLIGHT)
            .flat_map(stream::iter);
        let answers = pin!(answers);
        let mut listing = Listing::new(self.output, OUTCOME_HEADER).above(&progress);
        let exit = report_all(answers, &mut listing, &progress).await;
        // What was answered before an error is still printed.
        progress.finish_and_clear();
        listing.flush()?;
        exit
    }
}

pub fn random_id() -> String {
    hex::encode(rand::random::<[u8; 12]>())
}

/// Reading blocks, so it gets a thread. Otherwise a slow pipe would hold up the outcomes.
fn read_on_a_thread(messages: InputMessages) -> impl Items<Item = Result<InputMessage>> {
    let (sender, mut receiver) = tokio::sync::mpsc::channel(IN_FLIGHT);
    std::thread::spawn(move || {
        for message in messages {
            if sender.blocking_send(message).is_err() {
                break;
            }
        }
    });
    stream::poll_fn(move |context| receiver.poll_recv(context))
}

struct Submitted {
    source: Option<String>,
    outcome: Outcome,
}

/// Publishes a batch and waits for its outcomes. `turn` is released once the batch is stored, so
/// that batches are published in order while their waits overlap.
async fn submit(
    client: &Client,
    batch: Vec<Result<InputMessage>>,
    turn: MutexGuard<'_, ()>,
    flag_id: &str,
) -> Vec<Result<Submitted>> {
    let payloads: Vec<_> = batch
        .iter()
        .flatten()
        .map(|it| it.payload.clone())
        .collect();
    let mut outcomes = client
        .submit_batch_in_turn(&payloads, turn)
        .await
        .into_iter();
    let with_outcome = |message: Result<InputMessage>| {
        let source = message?.source;
        answer(
            source,
            outcomes.next().expect("each has an outcome"),
            flag_id,
        )
    };
    batch.into_iter().map(with_outcome).collect()
}

/// Turns a failure into a rejection, or into an error that says how to retry. `flag_id` is the id
/// of the guess given with `--guess`, the only one that has no `source`.
fn answer(
    source: Option<String>,
    outcome: Result<Outcome, Error>,
    flag_id: &str,
) -> Result<Submitted> {
    let outcome = match outcome {
        Ok(outcome) => outcome,
        Err(error @ Error::TooLarge { .. }) => too_large(error),
        Err(Error::Broker(fault)) if fault.code() == Some(Fault::MESSAGE_TOO_LARGE) => {
            too_large(fault)
        }
        Err(Error::Broker(fault)) if fault.is_final() => {
            let source = source.unwrap_or_else(|| format!("guess {flag_id}"));
            bail!("{source}: {fault} (trying again will not help until that is changed)")
        }
        Err(error) => match source {
            Some(source) => bail!("{source}: {error} (it is safe to submit the same input again)"),
            None => bail!("{error} (to retry this guess, add --id {flag_id})"),
        },
    };
    Ok(Submitted { source, outcome })
}

/// An oversized message is reported as a rejection and not an error, so that the rest are still
/// sent.
fn too_large(cause: impl std::fmt::Display) -> Outcome {
    let message = format!("not sent: {cause}");
    Outcome::Rejected(Rejection::new(RejectionCode::TooLarge, message))
}

async fn report_all(
    mut answers: impl Items<Item = Result<Submitted>> + Unpin,
    listing: &mut Listing,
    progress: &ProgressBar,
) -> Result<Exit> {
    let mut exit = Exit::Done;
    let mut answered = 0;
    loop {
        let Ok(next) = tokio::time::timeout(FLUSH_AFTER, answers.next()).await else {
            listing.flush()?;
            continue;
        };
        let Some(answer) = next else {
            return Ok(exit);
        };
        let Submitted { source, outcome } = answer?;
        exit = exit.max(report(listing, &outcome, source.as_deref())?);
        answered += 1;
        // A bar is worth showing only for a long input whose size is known.
        if answered == IN_FLIGHT && progress.length() > Some(0) {
            progress.set_draw_target(ProgressDrawTarget::stderr());
        }
        progress.set_message(format!("{answered} answered"));
    }
}
