//! `history`.

use anyhow::Result;
use scoring_client::{Code, GameId, Player};

use super::exit::Exit;
use super::flags::{Common, Paging};
use super::outcomes;
use super::render::{self, say_json, table};

#[derive(clap::Args)]
pub struct ShowHistory {
    /// The game's id
    game: GameId,
    /// The player
    player: Player,
    #[command(flatten)]
    paging: Paging,
    #[command(flatten)]
    common: Common,
}

impl ShowHistory {
    pub async fn run(self) -> Result<Exit> {
        let history = self
            .common
            .client()
            .await?
            .history(&self.game, &self.player, self.paging.into())
            .await?;
        if self.common.output.json {
            return Ok(say_json(&history).map(|()| Exit::Done)?);
        }
        let rows = history.guesses.iter().map(|attempt| {
            let (score, detail) = match (&attempt.result, &attempt.guess) {
                (Some(result), _) => outcomes::score(&result.score),
                (None, Code::Symbols(symbols)) => ("sealed".to_owned(), render::spaced(symbols)),
                (None, _) => ("sealed".to_owned(), String::new()),
            };
            let counted = if attempt.counted { "yes" } else { "no" };
            vec![
                attempt.sequence.to_string(),
                attempt.id.to_string(),
                counted.to_owned(),
                score,
                detail,
            ]
        });
        table(
            &["SEQUENCE", "ID", "COUNTED", "OUTCOME", "DETAIL"],
            &rows.collect::<Vec<_>>(),
        )?;
        if history.guesses.is_empty() {
            eprintln!("no scored guesses");
        }
        Ok(Exit::Done)
    }
}
