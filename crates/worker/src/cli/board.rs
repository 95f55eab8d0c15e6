//! `board`.

use std::io;
use std::time::Duration;

use anyhow::Result;
use scoring_client::{
    Board, BoardRequest, Client, Error, Game, GameId, GameType, Page, Player, Row, State,
};
use serde_json::json;

use super::exit::Exit;
use super::flags::{CommonFlags, Paging};
use super::render::{self, or_dash, or_empty, plain, say, say_json, table};
use super::rulings::show_rulings;
use super::sheet::{Cell, Csv, Sheet, SheetPage};
use crate::status::snapshot::BoardView;

const WATCH_EVERY: Duration = Duration::from_secs(1);

const HEADER: &[&str] = &["RANK", "PLAYER", "SCORE", "ATTEMPTS", "AMOUNT", "CLIPS"];
const COLUMNS: &[&str] = &["rank", "player", "score", "attempts", "amount", "clips"];

#[derive(clap::Args)]
pub struct BoardCommand {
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
    common: CommonFlags,
}

impl BoardCommand {
    pub async fn run(self) -> Result<Exit> {
        let sheet = self.csv.sheet(self.common.output, COLUMNS)?;
        let client = self.common.client().await?;
        if let Some(sheet) = sheet {
            return self.fill(sheet, &client).await;
        }
        let mut shown = None;
        loop {
            match self.fetch(&client, self.paging.into()).await {
                Ok(fetched) if shown.as_ref() == Some(&fetched) => {}
                Ok((board, game)) => {
                    self.show(&board, &game)?;
                    if !self.watch || board.state == State::Settled {
                        return Ok(Exit::Done);
                    }
                    shown = Some((board, game));
                }
                // Once a watch has shown a board, it logs errors and keeps polling.
                Err(error) if shown.is_some() => tracing::warn!("{error}"),
                Err(error) => return Err(error.into()),
            }
            tokio::time::sleep(WATCH_EVERY).await;
        }
    }

    /// Prints the board as CSV. If the rows are sealed or the player is absent, it fails instead,
    /// as an empty CSV would look like a game that nobody has played.
    async fn fill(&self, mut sheet: Sheet, client: &Client) -> Result<Exit> {
        // Without `--around`, this only asks whether there are rows. The sheet pages through them.
        let page = match self.around {
            Some(_) => self.paging.into(),
            None => Page::first(1),
        };
        let (board, game) = self.fetch(client, page).await?;
        if let Some(reason) = self.why_no_rows(&board, &game) {
            eprintln!("{}", plain(&reason));
            return Ok(Exit::No);
        }
        if self.around.is_some() {
            for row in &board.rows {
                sheet.add(sheet_cells(row))?;
            }
            sheet.finish()?;
            return Ok(Exit::Done);
        }
        let fetch = async |page, as_of| {
            let mut request = BoardRequest::new(self.game.clone(), page);
            request.as_of = as_of;
            let board = client.read_board(&request).await?;
            Ok(SheetPage {
                rows: board.rows.iter().map(sheet_cells).collect(),
                total: board.players,
                as_of: board.as_of,
            })
        };
        sheet.fill(self.paging.into(), fetch).await?;
        Ok(Exit::Done)
    }

    fn why_no_rows(&self, board: &Board, game: &Game) -> Option<String> {
        if is_sealed(board, game) {
            return Some("the rows are sealed until the game settles".to_owned());
        }
        let player = self.around.as_ref().filter(|_| board.rows.is_empty())?;
        Some(format!("{} is not on the board", player.spelled_out()))
    }

    /// Reads the game after the board, so that the game has every ruling that the board reflects.
    async fn fetch(&self, client: &Client, page: Page) -> Result<(Board, Game), Error> {
        let game = &self.game;
        let board = match &self.around {
            Some(player) => {
                client
                    .board_around(
                        game,
                        player,
                        page.limit.unwrap_or(page.range().len() as u64),
                    )
                    .await?
            }
            None => client.board(game, page).await?,
        };
        Ok((board, client.game(game).await?))
    }

    fn show(&self, board: &Board, game: &Game) -> io::Result<()> {
        let why_no_rows = self.why_no_rows(board, game).map(|reason| plain(&reason));
        if self.common.output.json {
            let mut view = json!(BoardView {
                board: board.clone(),
                disqualified: game.disqualified.clone(),
            });
            if is_sealed(board, game) {
                view["sealed"] = true.into();
            }
            say_json(&view)?;
        } else {
            if self.watch {
                render::clear_screen()?;
            }
            show_board(board, game)?;
        }
        match why_no_rows {
            Some(reason) if self.common.output.json => eprintln!("{reason}"),
            Some(reason) => say(reason)?,
            None if self.around.is_none() && !self.watch => {
                self.paging.mention_rest(board.rows.len(), board.players);
            }
            None => {}
        }
        Ok(())
    }
}

fn is_sealed(board: &Board, game: &Game) -> bool {
    game.settings.kind == GameType::Blind && board.state != State::Settled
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
        Cell::trusted(row.rank),
        Cell::text(row.player.spelled_out()),
        Cell::trusted_or_empty(row.score),
        Cell::trusted(row.attempts),
        Cell::trusted_or_empty(row.amount),
        Cell::trusted_or_empty(row.clips),
    ]
}
