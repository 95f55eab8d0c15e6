//! `guess`.

use anyhow::{Result, bail};
use scoring_client::{ApiError, Code, Error, GameId, GuessId, NewGuess, Player};

use super::exit::Exit;
use super::flags::CommonFlags;
use super::history::{ENTRY_HEADER, entry_row};
use super::render::{say_json, table};
use super::submit::random_id;

#[derive(clap::Args)]
pub struct GuessCommand {
    /// The game's id
    game: GameId,
    /// Who guesses
    player: Player,
    /// The guess, such as 🍌🍎🍇🍓🍒🍑 or 1,4,3,0
    #[arg(value_name = "CODE")]
    guess: String,
    /// Its id; give the same one to retry [default: a random one]
    #[arg(long)]
    id: Option<GuessId>,
    #[command(flatten)]
    common: CommonFlags,
}

impl GuessCommand {
    pub async fn run(self) -> Result<Exit> {
        let id = match self.id {
            Some(id) => id,
            None => random_id().parse()?,
        };
        let guess = NewGuess::in_game(id.clone(), self.game, self.player, Code::Text(self.guess));
        let entry = match self.common.client().await?.guess(&guess).await {
            Ok(entry) => entry,
            Err(Error::Api(refusal)) if refusal.code != ApiError::UNAVAILABLE => {
                return Err(Error::Api(refusal).into());
            }
            Err(error) => bail!("{error} (to retry this guess, add --id {id})"),
        };
        if self.common.output.json {
            say_json(&entry)?;
        } else {
            table(ENTRY_HEADER, &[entry_row(&entry)])?;
        }
        Ok(if entry.counted { Exit::Done } else { Exit::No })
    }
}
