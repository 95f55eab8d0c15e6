//! `game create`, `show`, `list` and `close`.

use std::io;
use std::time::Duration;

use anyhow::Result;
use scoring_client::{Client, Code, Game, GameId, GameType, NewGame, RuleSet, Settlement, State};
use time::OffsetDateTime;

use super::exit::Exit;
use super::flags::{Common, Paging};
use super::render::{Listing, Output, or_empty, plain, say, say_json, spaced, table, timestamp};
use super::values;

const SETTLED_POLL: Duration = Duration::from_millis(100);
const PAYOUTS_SHOWN: usize = 10;

#[derive(clap::Subcommand)]
pub enum Games {
    /// Register a game
    Create {
        #[command(flatten)]
        definition: Box<Definition>,
        #[command(flatten)]
        common: Common,
    },
    /// Show a game, and its settlement once it has one
    Show {
        /// The game's id
        game: GameId,
        #[command(flatten)]
        common: Common,
    },
    /// List games in order of id
    List {
        /// open, closing or settled
        #[arg(long, value_parser = values::named::<State>)]
        state: Option<State>,
        #[command(flatten)]
        paging: Paging,
        #[command(flatten)]
        common: Common,
    },
    /// End a game; it settles once its backlog is scored
    Close {
        /// The game's id
        game: GameId,
        /// Wait until it has settled
        #[arg(long)]
        wait: bool,
        #[command(flatten)]
        common: Common,
    },
}

#[derive(clap::Args)]
pub struct Definition {
    /// The game's id
    id: GameId,
    /// codemojex (the default) or distance-wordle
    #[arg(long, value_parser = values::named::<RuleSet>)]
    rules: Option<RuleSet>,
    /// classic (the default), golden or blind
    #[arg(long = "type", value_name = "TYPE", value_parser = values::named::<GameType>)]
    kind: Option<GameType>,
    /// The secret; without it, one is drawn from the keyboard or the value range
    #[arg(
        long,
        env = "SCORING_SECRET",
        hide_env_values = true,
        value_name = "CODE"
    )]
    secret: Option<String>,
    /// Codemojex: the symbols that guesses must keep to
    #[arg(long, value_name = "SYMBOLS")]
    keyboard: Option<String>,
    /// Distance Wordle: the length of a code
    #[arg(long, value_name = "N")]
    code_size: Option<u16>,
    /// Distance Wordle: values lie from 0 to M-1
    #[arg(long, value_name = "M")]
    number_values: Option<u64>,
    /// Distance Wordle: whether a code may hold a value twice [default: true]
    #[arg(long, value_name = "BOOL")]
    allow_repetition: Option<bool>,
    /// When it ends: RFC 3339, or a duration from now such as 10m
    #[arg(long, value_name = "TIME", value_parser = values::future)]
    ends_at: Option<OffsetDateTime>,
    /// What there is to win [default: 0]
    #[arg(long, value_name = "AMOUNT")]
    pool: Option<u64>,
    /// How golden and blind games divide the pool [default: 40,25,15,12,8]
    #[arg(long, value_delimiter = ',')]
    weights: Option<Vec<u64>>,
}

impl From<Definition> for NewGame {
    fn from(flags: Definition) -> Self {
        let mut game = Self::new(flags.id);
        game.rules = flags.rules;
        game.kind = flags.kind;
        game.secret = flags.secret.map(Code::Text);
        game.keyboard = flags.keyboard.map(Code::Text);
        game.code_size = flags.code_size;
        game.number_values = flags.number_values;
        game.allow_repetition = flags.allow_repetition;
        game.ends_at = flags.ends_at;
        game.pool = flags.pool;
        game.weights = flags.weights;
        game
    }
}

impl Games {
    pub async fn run(self) -> Result<Exit> {
        match self {
            Self::Create { definition, common } => {
                let client = common.client().await?;
                let game = client.create_game(&NewGame::from(*definition)).await?;
                show(&client, &game, common.output).await?;
            }
            Self::Show { game: id, common } => {
                let client = common.client().await?;
                let game = client.game(&id).await?;
                show(&client, &game, common.output).await?;
            }
            Self::Close {
                game: id,
                wait,
                common,
            } => {
                let client = common.client().await?;
                let mut game = client.close_game(&id).await?;
                if wait {
                    game = wait_until_settled(&client, &id).await?;
                }
                show(&client, &game, common.output).await?;
            }
            Self::List {
                state,
                paging,
                common,
            } => {
                let client = common.client().await?;
                let games = client.games(state, paging.into()).await?;
                list(&games, common.output)?;
            }
        }
        Ok(Exit::Done)
    }
}

pub async fn wait_until_settled(client: &Client, id: &GameId) -> Result<Game> {
    loop {
        let game = client.game(id).await?;
        if game.state == State::Settled {
            return Ok(game);
        }
        tokio::time::sleep(SETTLED_POLL).await;
    }
}

fn list(games: &[Game], output: Output) -> io::Result<()> {
    let mut listing = Listing::new(output, GAME_HEADER);
    for game in games {
        listing.add(game, || game_row(game))?;
    }
    listing.flush()?;
    if games.is_empty() {
        eprintln!("no games match");
    }
    Ok(())
}

/// Prints a game, and its settlement if it has one.
async fn show(client: &Client, game: &Game, output: Output) -> Result<()> {
    let settlement = match game.state {
        State::Settled => client.settlement(&game.settings.id).await?,
        _ => None,
    };
    if output.json {
        let mut value = serde_json::to_value(game)?;
        if let Some(settlement) = settlement {
            value["settlement"] = serde_json::to_value(settlement)?;
        }
        say_json(&value)?;
    } else {
        show_game(game)?;
        if let Some(settlement) = settlement {
            show_settlement(&settlement)?;
        }
    }
    Ok(())
}

const GAME_HEADER: &[&str] = &["GAME", "STATE", "RULES", "TYPE", "POOL", "ENDS"];

fn game_row(game: &Game) -> Vec<String> {
    let settings = &game.settings;
    vec![
        settings.id.to_string(),
        game.state.to_string(),
        settings.rules.to_string(),
        settings.kind.to_string(),
        settings.pool.to_string(),
        or_empty(settings.ends_at.map(timestamp)),
    ]
}

fn show_game(game: &Game) -> io::Result<()> {
    let settings = &game.settings;
    table(GAME_HEADER, &[game_row(game)])?;
    if let Some(keyboard) = &settings.keyboard {
        say(format!("keyboard: {}", plain(&spaced(keyboard))))?;
    }
    if let Some(size) = settings.code_size {
        say(format!("code size: {size}"))?;
    }
    if let Some(count) = settings.number_values {
        say(format!("values: 0 to {}", count - 1))?;
    }
    if let Some(allowed) = settings.allow_repetition {
        say(format!("repetition: {allowed}"))?;
    }
    if settings.kind != GameType::Classic {
        say(format!("weights: {}", spaced(&settings.weights)))?;
    }
    if let Some(commitment) = &game.commitment {
        say(format!("commitment: {}", plain(commitment)))?;
    }
    Ok(())
}

pub fn show_settlement(settlement: &Settlement) -> io::Result<()> {
    say(format!("ended by: {}", settlement.ended_by))?;
    let has_more = settlement.more || settlement.payouts.len() > PAYOUTS_SHOWN;
    let rest = if has_more {
        ", and more on the board"
    } else {
        ""
    };
    say(format!("paid: {}{rest}", top_payouts(settlement)))?;
    if let Some(reveal) = &settlement.reveal {
        let secret = plain(&spaced(&reveal.secret));
        say(format!("secret: {secret} (nonce {})", reveal.nonce))?;
    }
    Ok(())
}

fn top_payouts(settlement: &Settlement) -> String {
    if settlement.payouts.is_empty() {
        return "nobody".to_owned();
    }
    let top = settlement.payouts.iter().take(PAYOUTS_SHOWN);
    let paid: Vec<String> = top
        .map(|payout| format!("{} {}", plain(payout.player.as_str()), payout.amount))
        .collect();
    paid.join(", ")
}
