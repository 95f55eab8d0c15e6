//! `history`.

use anyhow::Result;
use scoring_client::{
    Attempt, Client, Code, Error, GameId, History, HistoryOrder, HistoryRequest, Page, Player,
    Score,
};

use super::exit::Exit;
use super::flags::{CommonFlags, Paging};
use super::outcomes::ScoreCells;
use super::render::{or_empty, say_json, spaced, table, timestamp};
use super::sheet::{Cell, Csv, SheetPage};
use super::values;

pub const ENTRY_HEADER: &[&str] = &[
    "SEQUENCE", "ID", "COUNTED", "OUTCOME", "DETAIL", "PLAYER", "AT",
];

const COLUMNS: &[&str] = &[
    "sequence", "at", "id", "player", "guess", "counted", "reason", "total", "feedback", "solved",
    "charged",
];

#[derive(clap::Args)]
pub struct HistoryCommand {
    /// The game's id
    game: GameId,
    /// The player; without one, all of the game's guesses
    player: Option<Player>,
    /// oldest or newest
    #[arg(long, default_value = "oldest", value_parser = values::named::<HistoryOrder>)]
    order: HistoryOrder,
    #[command(flatten)]
    paging: Paging,
    #[command(flatten)]
    csv: Csv,
    #[command(flatten)]
    common: CommonFlags,
}

impl HistoryCommand {
    pub async fn run(self) -> Result<Exit> {
        let sheet = self.csv.sheet(self.common.output, COLUMNS)?;
        let client = self.common.client().await?;
        // A forgotten game's history is empty, and would look as if nobody had played.
        if client.game(&self.game).await?.forgotten {
            eprintln!("the results of game {} have been removed", self.game);
            return Ok(Exit::No);
        }
        if let Some(sheet) = sheet {
            let fetch = async |page, as_of| {
                let history = self.fetch(&client, page, as_of).await?;
                Ok(SheetPage {
                    rows: history.guesses.iter().map(sheet_cells).collect(),
                    total: history.total,
                    as_of: history.as_of,
                })
            };
            sheet.fill(self.paging.into(), fetch).await?;
            return Ok(Exit::Done);
        }
        self.show(&self.fetch(&client, self.paging.into(), None).await?)?;
        Ok(Exit::Done)
    }

    async fn fetch(
        &self,
        client: &Client,
        page: Page,
        as_of: Option<u64>,
    ) -> Result<History, Error> {
        let mut request =
            HistoryRequest::new(self.game.clone(), self.player.clone(), self.order, page);
        request.as_of = as_of;
        client.read_history(&request).await
    }

    fn show(&self, history: &History) -> Result<()> {
        if self.common.output.json {
            return Ok(say_json(history)?);
        }
        let (guesses, total) = (&history.guesses[..], history.total);
        let rows: Vec<_> = guesses.iter().map(entry_row).collect();
        table(ENTRY_HEADER, &rows)?;
        match (guesses, total) {
            ([], 0) => eprintln!("no scored guesses"),
            ([], _) => eprintln!("none of the {total} guesses is on this page"),
            _ => self.paging.mention_rest(guesses.len(), total),
        }
        Ok(())
    }
}

pub fn entry_row(attempt: &Attempt) -> Vec<String> {
    let cells = match &attempt.result {
        Some(result) => ScoreCells::of(&result.score),
        None => sealed(&attempt.guess),
    };
    let counted = match (attempt.counted, attempt.reason) {
        (true, _) => "yes".to_owned(),
        (false, Some(reason)) => format!("no ({reason})"),
        (false, None) => "no".to_owned(),
    };
    vec![
        attempt.sequence.to_string(),
        attempt.id.to_string(),
        counted,
        cells.summary,
        cells.detail,
        or_empty(attempt.player.as_ref().map(Player::spelled_out)),
        or_empty(attempt.at.map(timestamp)),
    ]
}

fn sheet_cells(attempt: &Attempt) -> Vec<Cell> {
    let guess = match &attempt.guess {
        Code::Symbols(symbols) => spaced(symbols),
        Code::Values(values) => spaced(values),
        _ => String::new(),
    };
    let score = attempt.result.as_ref().map(|result| &result.score);
    let (total, feedback) = match score {
        Some(Score::Codemojex { total, .. }) => (Some(total), None),
        Some(Score::DistanceWordle { feedback, .. }) => (None, Some(spaced(feedback))),
        _ => (None, None),
    };
    vec![
        Cell::trusted(attempt.sequence),
        Cell::trusted_or_empty(attempt.at.map(timestamp)),
        Cell::text(&attempt.id),
        Cell::text_or_empty(attempt.player.as_ref().map(Player::spelled_out)),
        Cell::text(guess),
        Cell::trusted(attempt.counted),
        Cell::trusted_or_empty(attempt.reason),
        Cell::trusted_or_empty(total),
        Cell::text_or_empty(feedback),
        Cell::trusted_or_empty(score.map(Score::solved)),
        Cell::trusted(attempt.charged),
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
