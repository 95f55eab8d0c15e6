//! `score`.

use anyhow::Result;
use indicatif::ProgressBar;
use scoring_client::{Guess, Outcome, RejectionCode};

use super::exit::Exit;
use super::input::{InputFlags, InputMessage, InputMessages};
use super::outcomes::{OUTCOME_HEADER, report};
use super::render::{Listing, Output};

#[derive(clap::Args)]
pub struct ScoreCommand {
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    input: InputFlags,
}

impl ScoreCommand {
    pub fn run(self) -> Result<Exit> {
        let mut listing = Listing::new(self.output, OUTCOME_HEADER);
        let messages = self.input.open("guess", &ProgressBar::hidden())?;
        let exit = score_all(messages, &mut listing);
        // What was scored before an error is still printed.
        listing.flush()?;
        exit
    }
}

fn score_all(messages: InputMessages, listing: &mut Listing) -> Result<Exit> {
    let mut exit = Exit::Done;
    for message in messages {
        let InputMessage { source, payload } = message?;
        exit = exit.max(report(listing, &score(&payload), source.as_deref())?);
    }
    Ok(exit)
}

fn score(payload: &[u8]) -> Outcome {
    match Guess::parse(payload).and_then(|guess| guess.score(None)) {
        Ok(result) => Outcome::Scored(result),
        Err(mut rejection) => {
            if rejection.code == RejectionCode::UnknownGame {
                rejection.message = "games are not known offline; use submit".to_owned();
            }
            Outcome::Rejected(rejection)
        }
    }
}
