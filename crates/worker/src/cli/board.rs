//! `board`.

use std::io;
use std::time::Duration;

use anyhow::Result;
use scoring_client::{Board, Client, Error, Game, GameId, GameType, Page, Player, Row, State};

use super::exit::Exit;
use super::flags::{Common, Paging};
use super::render::{self, or_dash, or_empty, say, say_json, table};
use super::rulings::show_rulings;
use super::sheet::{Cell, Csv, Sheet};
use crate::status::snapshot::BoardView;

const WATCH_EVERY: Duration = Duration::from_secs(1);

const HEADER: &[&str] = &["RANK", "PLAYER", "SCORE", "ATTEMPTS", "AMOUNT", "CLIPS"];
const COLUMNS: &[&str] = &["rank", "player", "score", "attempts", "amount", "clips"];

#[derive(clap::Args)]
pub struct ShowBoard {
    /// The game's id
    game: GameId,
    /// Centre the rows on this player
    #[arg(long, value_name = "PLAYER", conflicts_with = "offset")]
    around: Option<Player>,
    /// Show it again whenever it changes, until the game has settled
    #[arg(long, conflicts_with = "csv")]
    watch: bool,
    #[command(flatten)]
    paging: Paging,
    #[command(flatten)]
    csv: Csv,
    #[command(flatten)]
    common: Common,
}

impl ShowBoard {
    pub async fn run(self) -> Result<Exit> {
        let sheet = self.csv.sheet(self.common.output, COLUMNS)?;
        let client = self.common.client().await?;
        if let Some(sheet) = sheet {
            self.fill(sheet, &client).await?;
            return Ok(Exit::Done);
        }
        let mut shown = None;
        loop {
            match self.fetch(&client).await {
                Ok(fetched) if shown.as_ref() == Some(&fetched) => {}
                Ok((board, game)) => {
                    self.show(&board, &game)?;
                    if !self.watch || board.state == State::Settled {
                        return Ok(Exit::Done);
                    }
                    shown = Some((board, game));
                }
                // A watch that has begun outlasts trouble.
                Err(error) if shown.is_some() => tracing::warn!("{error}"),
                Err(error) => return Err(error.into()),
            }
            tokio::time::sleep(WATCH_EVERY).await;
        }
    }

    async fn fill(&self, mut sheet: Sheet, client: &Client) -> Result<()> {
        if self.around.is_some() {
            for row in &self.fetch(client).await?.0.rows {
                sheet.add(sheet_cells(row))?;
            }
            return Ok(sheet.finish()?);
        }
        let fetch = async |page| {
            let board = client.board(&self.game, page).await?;
            Ok((board.rows.iter().map(sheet_cells).collect(), board.players))
        };
        sheet.fill(self.paging.into(), fetch).await
    }

    /// The game comes second, so that it has every ruling that the board reflects.
    async fn fetch(&self, client: &Client) -> Result<(Board, Game), Error> {
        let Self { game, paging, .. } = self;
        let page = Page::from(*paging);
        let board = match &self.around {
            Some(player) => {
                client
                    .board_around(game, player, page.range().len() as u64)
                    .await?
            }
            None => client.board(game, page).await?,
        };
        Ok((board, client.game(game).await?))
    }

    fn show(&self, board: &Board, game: &Game) -> io::Result<()> {
        if self.common.output.json {
            return say_json(&BoardView {
                board: board.clone(),
                disqualified: game.disqualified.clone(),
            });
        }
        if self.watch {
            render::clear_screen()?;
        }
        show_board(board, game)?;
        if game.settings.kind == GameType::Blind && board.state != State::Settled {
            say("the rows are sealed until the game settles")?;
        } else if let Some(player) = &self.around
            && board.rows.is_empty()
        {
            say(format!("{} is not on the board", player.spelled_out()))?;
        }
        Ok(())
    }
}

pub fn show_board(board: &Board, game: &Game) -> io::Result<()> {
    let Board { state, players, .. } = board;
    let players = render::count_of(*players, "player", "players");
    say(format!("{}: {state}, {players}", board.game))?;
    if let Some(pool) = board.pool.filter(|&pool| pool > 0) {
        say(format!("pool: {pool}"))?;
    }
    if let Some(needed @ 1..) = board.players_needed {
        say(format!("players still needed: {needed}"))?;
    }
    show_rulings(game)?;
    let rows: Vec<_> = board.rows.iter().map(cells).collect();
    table(HEADER, &rows)
}

fn cells(row: &Row) -> Vec<String> {
    vec![
        row.rank.to_string(),
        row.player.spelled_out().into(),
        or_dash(row.score),
        row.attempts.to_string(),
        or_empty(row.amount),
        or_empty(row.clips),
    ]
}

fn sheet_cells(row: &Row) -> Vec<Cell> {
    vec![
        Cell::own(row.rank),
        Cell::text(row.player.spelled_out()),
        Cell::own_or_empty(row.score),
        Cell::own(row.attempts),
        Cell::own_or_empty(row.amount),
        Cell::own_or_empty(row.clips),
    ]
}
