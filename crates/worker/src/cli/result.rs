//! `result`.

use anyhow::Result;
use scoring_client::{GameId, GuessId};
use scoring_service::broker::connection::Connection;

use super::exit::Exit;
use super::outcomes::{OUTCOME_HEADER, report};
use super::render::{Listing, Output};

#[derive(clap::Args)]
pub struct ResultCommand {
    /// The guess id
    id: GuessId,
    /// The guess's game, if it named one
    #[arg(long, value_name = "ID")]
    game: Option<GameId>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

impl ResultCommand {
    pub async fn run(self) -> Result<Exit> {
        let client = self.connection.checked_client().await?;
        let Some(outcome) = client.outcome(self.game.as_ref(), &self.id).await? else {
            let scope = match &self.game {
                Some(game) => format!("in game {game}"),
                None => "outside games (see --game)".to_owned(),
            };
            eprintln!("no outcome is stored for id {} {scope}", self.id);
            return Ok(Exit::No);
        };
        let mut listing = Listing::new(self.output, OUTCOME_HEADER);
        let exit = report(&mut listing, &outcome, None)?;
        listing.flush()?;
        Ok(exit)
    }
}
