//! `board`.

use std::io;
use std::time::Duration;

use anyhow::Result;
use scoring_client::{Board, Client, Error, GameId, GameType, Page, Player, Row, State};

use super::exit::Exit;
use super::flags::{Common, Paging};
use super::render::{self, or_dash, or_empty, plain, say, say_json, table};

const WATCH_EVERY: Duration = Duration::from_secs(1);

const HEADER: &[&str] = &["RANK", "PLAYER", "SCORE", "ATTEMPTS", "AMOUNT", "CLIPS"];

#[derive(clap::Args)]
pub struct ShowBoard {
    /// The game's id
    game: GameId,
    /// Centre the rows on this player
    #[arg(long, value_name = "PLAYER", conflicts_with = "offset")]
    around: Option<Player>,
    /// Show it again whenever it changes, until the game has settled
    #[arg(long)]
    watch: bool,
    #[command(flatten)]
    paging: Paging,
    #[command(flatten)]
    common: Common,
}

impl ShowBoard {
    pub async fn run(self) -> Result<Exit> {
        let client = self.common.client().await?;
        let is_blind = client.game(&self.game).await?.settings.kind == GameType::Blind;
        let mut shown = None;
        loop {
            match self.fetch(&client).await {
                Ok(board) if shown.as_ref() == Some(&board) => {}
                Ok(board) => {
                    self.show(&board, is_blind)?;
                    if !self.watch || board.state == State::Settled {
                        return Ok(Exit::Done);
                    }
                    shown = Some(board);
                }
                // A watch that has begun outlasts trouble.
                Err(error) if shown.is_some() => tracing::warn!("{error}"),
                Err(error) => return Err(error.into()),
            }
            tokio::time::sleep(WATCH_EVERY).await;
        }
    }

    async fn fetch(&self, client: &Client) -> Result<Board, Error> {
        let Self { game, paging, .. } = self;
        match &self.around {
            Some(player) => client.board_around(game, player, paging.limit).await,
            None => client.board(game, Page::from(*paging)).await,
        }
    }

    fn show(&self, board: &Board, is_blind: bool) -> io::Result<()> {
        if self.common.output.json {
            return say_json(board);
        }
        if self.watch {
            render::clear_screen()?;
        }
        show_board(board)?;
        if is_blind && board.state != State::Settled {
            say("the rows are sealed until the game settles")?;
        } else if let Some(player) = &self.around
            && board.rows.is_empty()
        {
            say(format!("{} is not on the board", plain(player.as_str())))?;
        }
        Ok(())
    }
}

pub fn show_board(board: &Board) -> io::Result<()> {
    let Board {
        game,
        state,
        players,
        ..
    } = board;
    say(format!("{game}: {state}, {players} players"))?;
    let rows: Vec<_> = board.rows.iter().map(cells).collect();
    table(HEADER, &rows)
}

fn cells(row: &Row) -> Vec<String> {
    vec![
        row.rank.to_string(),
        row.player.to_string(),
        or_dash(row.score),
        row.attempts.to_string(),
        or_empty(row.amount),
        or_empty(row.clips),
    ]
}
