//! `submit`.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures_util::{StreamExt, stream};
use indicatif::ProgressDrawTarget;
use scoring_client::{Client, Error, Outcome, Rejection, RejectionCode, Stream};

use super::exit::Exit;
use super::input::{Input, Message};
use super::outcomes::{OUTCOME_HEADER, report};
use super::render::{Listing, Output, progress_bar};
use crate::broker::connection::Connection;

/// How many guesses `submit` has on the bus at once.
const IN_FLIGHT: usize = 256;

/// After this long with no new outcome, those so far are printed.
const LULL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Submit {
    #[command(flatten)]
    output: Output,
    /// How long to wait for each outcome
    #[arg(
        long,
        env = "NATS_TIMEOUT",
        default_value = "30s",
        value_name = "DURATION"
    )]
    #[arg(value_parser = crate::model::quantity::positive_duration)]
    timeout: Duration,
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    connection: Connection,
}

impl Submit {
    pub async fn run(self) -> Result<Exit> {
        let progress = progress_bar();
        progress.set_draw_target(ProgressDrawTarget::hidden());
        let id = self
            .input
            .id
            .clone()
            .unwrap_or_else(|| hex::encode(rand::random::<[u8; 12]>()));
        let mut messages = self.input.open(&id, &progress)?;
        let client = ready_client(&self.connection)
            .await?
            .with_timeout(self.timeout);

        // Reading blocks, so it gets a thread. Otherwise a slow pipe would hold up the outcomes.
        let (sender, mut receiver) = tokio::sync::mpsc::channel(IN_FLIGHT);
        std::thread::spawn(move || {
            messages.try_for_each(|message| sender.blocking_send(message).map_err(drop))
        });
        let submit = async |message: Result<Message>| {
            let Message { source, payload } = message?;
            anyhow::Ok((source, client.submit_bytes(payload).await))
        };
        let mut answers = stream::poll_fn(|context| receiver.poll_recv(context))
            .map(submit)
            .buffered(IN_FLIGHT);

        let mut listing = Listing::new(self.output, OUTCOME_HEADER).above(&progress);
        let (mut exit, mut answered) = (Exit::Done, 0);
        let all = async {
            loop {
                let Ok(next) = tokio::time::timeout(LULL, answers.next()).await else {
                    listing.flush()?;
                    continue;
                };
                let Some((source, answer)) = next.transpose()? else {
                    return Ok(exit);
                };
                let outcome = match answer {
                    Ok(outcome) => outcome,
                    Err(error @ Error::TooLarge { .. }) => Outcome::Rejected(Rejection::new(
                        RejectionCode::TooLarge,
                        format!("not sent: {error}"),
                    )),
                    Err(error) => match source {
                        Some(source) => {
                            bail!("{source}: {error} (it is safe to submit the same input again)")
                        }
                        None => bail!("{error} (to retry this guess, add --id {id})"),
                    },
                };
                exit = exit.max(report(&mut listing, &outcome, source.as_deref())?);
                answered += 1;
                if answered == IN_FLIGHT && progress.length() > Some(0) {
                    progress.set_draw_target(ProgressDrawTarget::stderr());
                }
                progress.set_message(format!("{answered} answered"));
            }
        };
        let exit = all.await;
        progress.finish_and_clear();
        listing.flush()?;
        exit
    }
}

/// Fails at once if the namespace was never set up, which a publish could not tell from an
/// election.
pub async fn ready_client(connection: &Connection) -> Result<Client> {
    let js = connection.open_as_client().await?;
    let name = js.names().stream(Stream::Results);
    let probe = js
        .last(
            Stream::Results,
            &js.names().outcome(Stream::Results, None, None),
        )
        .await;
    probe.with_context(|| {
        format!(
            "cannot read {name}; has a worker run in namespace {}?",
            js.names()
        )
    })?;
    Ok(js.into())
}
