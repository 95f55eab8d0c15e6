//! `transfers`.

use anyhow::Result;
use scoring_client::{GameId, Transfer};

use super::exit::Exit;
use super::flags::{CommonFlags, Paging};
use super::render::{or_empty, say_json, table};
use super::sheet::{Cell, Csv, SheetPage};

const HEADER: &[&str] = &["KIND", "PLAYER", "AMOUNT", "GUESSES", "KEY"];
const COLUMNS: &[&str] = &["key", "kind", "player", "amount", "guesses"];

#[derive(clap::Args)]
pub struct TransfersCommand {
    /// The game's id
    game: GameId,
    #[command(flatten)]
    paging: Paging,
    #[command(flatten)]
    csv: Csv,
    #[command(flatten)]
    common: CommonFlags,
}

impl TransfersCommand {
    pub async fn run(self) -> Result<Exit> {
        let sheet = self.csv.sheet(self.common.output, COLUMNS)?;
        let client = self.common.client().await?;
        if let Some(sheet) = sheet {
            let fetch = async |page, _| {
                let owed = client.transfers(&self.game, page).await?;
                Ok(SheetPage {
                    rows: owed.transfers.iter().map(cells).collect(),
                    total: owed.total,
                    as_of: None,
                })
            };
            sheet.fill(self.paging.into(), fetch).await?;
            return Ok(Exit::Done);
        }
        let owed = client.transfers(&self.game, self.paging.into()).await?;
        if self.common.output.json {
            say_json(&owed)?;
            return Ok(Exit::Done);
        }
        table(HEADER, &Vec::from_iter(owed.transfers.iter().map(row)))?;
        if owed.total == 0 {
            eprintln!("game {} owes nothing", self.game);
        }
        self.paging.mention_rest(owed.transfers.len(), owed.total);
        Ok(Exit::Done)
    }
}

fn row(transfer: &Transfer) -> Vec<String> {
    vec![
        transfer.kind.to_string(),
        transfer.player.spelled_out().into_owned(),
        transfer.amount.to_string(),
        or_empty(transfer.guesses),
        transfer.key.clone(),
    ]
}

fn cells(transfer: &Transfer) -> Vec<Cell> {
    vec![
        Cell::text(&transfer.key),
        Cell::trusted(transfer.kind),
        Cell::text(transfer.player.spelled_out()),
        Cell::trusted(transfer.amount),
        Cell::trusted_or_empty(transfer.guesses),
    ]
}
