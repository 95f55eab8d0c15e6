//! `score`.

use anyhow::Result;
use indicatif::ProgressBar;
use scoring_client::{Guess, Outcome, RejectionCode};

use super::exit::Exit;
use super::input::{Input, Message};
use super::outcomes::{OUTCOME_HEADER, report};
use super::render::{Listing, Output};

#[derive(clap::Args)]
pub struct Score {
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    input: Input,
}

impl Score {
    pub fn run(self) -> Result<Exit> {
        let mut listing = Listing::new(self.output, OUTCOME_HEADER);
        let mut messages = self.input.open("guess", &ProgressBar::hidden())?;
        let exit = messages.try_fold(Exit::Done, |exit, message| {
            let Message { source, payload } = message?;
            let scored = Guess::parse(&payload)
                .and_then(|guess| guess.score(None))
                .map_err(|mut rejection| {
                    if rejection.code == RejectionCode::UnknownGame {
                        rejection.message = "games are not known offline; use submit".to_owned();
                    }
                    rejection
                });
            let outcome = scored.map_or_else(Outcome::Rejected, Outcome::Scored);
            Ok(exit.max(report(&mut listing, &outcome, source.as_deref())?))
        });
        listing.flush()?;
        exit
    }
}
