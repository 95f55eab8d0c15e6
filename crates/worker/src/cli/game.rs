//! `game create`, `show`, `list` and `close`.

use std::io;
use std::time::Duration;

use anyhow::Result;
use scoring_client::{Client, Code, Game, GameId, GameType, NewGame, RuleSet, Settlement, State};
use time::OffsetDateTime;

use super::exit::Exit;
use super::flags::{Common, Paging};
use super::render::{self, Listing, or_empty, plain, say, say_json, table, timestamp};
use super::values;

const WATCH_EVERY: Duration = Duration::from_secs(1);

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
        (game.rules, game.kind, game.ends_at) = (flags.rules, flags.kind, flags.ends_at);
        (game.secret, game.keyboard) =
            (flags.secret.map(Code::Text), flags.keyboard.map(Code::Text));
        (game.code_size, game.number_values) = (flags.code_size, flags.number_values);
        (game.allow_repetition, game.pool, game.weights) =
            (flags.allow_repetition, flags.pool, flags.weights);
        game
    }
}

impl Games {
    pub async fn run(self) -> Result<Exit> {
        let (Self::Create { common, .. }
        | Self::Show { common, .. }
        | Self::List { common, .. }
        | Self::Close { common, .. }) = &self;
        let (client, output) = (common.client().await?, common.output);
        let game = match self {
            Self::Create { definition, .. } => client.create_game(&(*definition).into()).await?,
            Self::Show { game, .. } => client.game(&game).await?,
            Self::Close { game, wait, .. } => {
                let closed = client.close_game(&game).await?;
                if wait {
                    settled(&client, &game).await?
                } else {
                    closed
                }
            }
            Self::List { state, paging, .. } => {
                let games = client.games(state, paging.into()).await?;
                let mut listing = Listing::new(output, GAME_HEADER);
                games
                    .iter()
                    .try_for_each(|game| listing.add(game, || game_row(game)))?;
                listing.flush()?;
                if games.is_empty() {
                    eprintln!("no games match");
                }
                return Ok(Exit::Done);
            }
        };
        let settlement = if game.state == State::Settled {
            client.settlement(&game.settings.id).await?
        } else {
            None
        };
        if output.json {
            let mut value = serde_json::to_value(&game)?;
            if settlement.is_some() {
                value["settlement"] = serde_json::to_value(settlement)?;
            }
            say_json(&value)?;
        } else {
            show_game(&game)?;
            settlement.as_ref().map(show_settlement).transpose()?;
        }
        Ok(Exit::Done)
    }
}

pub async fn settled(client: &Client, id: &GameId) -> Result<Game> {
    loop {
        let game = client.game(id).await?;
        if game.state == State::Settled {
            return Ok(game);
        }
        tokio::time::sleep(WATCH_EVERY / 10).await;
    }
}

const GAME_HEADER: &[&str] = &["GAME", "STATE", "RULES", "TYPE", "POOL", "ENDS"];

fn game_row(
    Game {
        settings, state, ..
    }: &Game,
) -> Vec<String> {
    let fixed: [&dyn ToString; 5] = [
        &settings.id,
        state,
        &settings.rules,
        &settings.kind,
        &settings.pool,
    ];
    fixed
        .iter()
        .map(|cell| cell.to_string())
        .chain([or_empty(settings.ends_at.map(timestamp))])
        .collect()
}

fn show_game(game: &Game) -> io::Result<()> {
    let settings = &game.settings;
    table(GAME_HEADER, &[game_row(game)])?;
    let details = [
        ("keyboard", settings.keyboard.as_ref().map(render::spaced)),
        ("code size", settings.code_size.map(|size| size.to_string())),
        (
            "values",
            settings
                .number_values
                .map(|count| format!("0 to {}", count - 1)),
        ),
        (
            "repetition",
            settings.allow_repetition.map(|allowed| allowed.to_string()),
        ),
        (
            "weights",
            (settings.kind != GameType::Classic).then(|| render::spaced(&settings.weights)),
        ),
        ("commitment", game.commitment.clone()),
    ];
    details
        .iter()
        .filter_map(|(name, value)| Some(format!("{name}: {}", plain(value.as_ref()?))))
        .try_for_each(say)
}

pub fn show_settlement(settlement: &Settlement) -> io::Result<()> {
    const SHOWN: usize = 10;
    let paid = settlement
        .payouts
        .iter()
        .take(SHOWN)
        .map(|payout| format!("{} {}", plain(payout.player.as_str()), payout.amount));
    let paid = if settlement.payouts.is_empty() {
        "nobody".to_owned()
    } else {
        paid.collect::<Vec<_>>().join(", ")
    };
    let rest = if settlement.more || settlement.payouts.len() > SHOWN {
        ", and more on the board"
    } else {
        ""
    };
    say(format!(
        "ended by: {}\npaid: {paid}{rest}",
        settlement.ended_by
    ))?;
    let Some(reveal) = &settlement.reveal else {
        return Ok(());
    };
    say(format!(
        "secret: {} (nonce {})",
        plain(&render::spaced(&reveal.secret)),
        reveal.nonce
    ))
}
