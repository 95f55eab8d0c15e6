//! `history`.

use anyhow::Result;
use scoring_client::{Attempt, Code, GameId, Player};

use super::exit::Exit;
use super::flags::{Common, Paging};
use super::outcomes::ScoreCells;
use super::render::{say_json, spaced, table};

const HEADER: &[&str] = &["SEQUENCE", "ID", "COUNTED", "OUTCOME", "DETAIL"];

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
        let client = self.common.client().await?;
        let page = self.paging.into();
        let history = client.history(&self.game, &self.player, page).await?;
        if self.common.output.json {
            say_json(&history)?;
        } else if history.guesses.is_empty() {
            eprintln!("no scored guesses");
        } else {
            let rows: Vec<_> = history.guesses.iter().map(row).collect();
            table(HEADER, &rows)?;
        }
        Ok(Exit::Done)
    }
}

fn row(attempt: &Attempt) -> Vec<String> {
    let cells = match &attempt.result {
        Some(result) => ScoreCells::of(&result.score),
        None => sealed(&attempt.guess),
    };
    let counted = if attempt.counted { "yes" } else { "no" };
    vec![
        attempt.sequence.to_string(),
        attempt.id.to_string(),
        counted.to_owned(),
        cells.summary,
        cells.detail,
    ]
}

/// Until a blind game settles, a history shows what was guessed and not what it earned.
fn sealed(guess: &Code) -> ScoreCells {
    let detail = match guess {
        Code::Symbols(symbols) => spaced(symbols),
        _ => String::new(),
    };
    ScoreCells {
        summary: "sealed".to_owned(),
        detail,
    }
}
