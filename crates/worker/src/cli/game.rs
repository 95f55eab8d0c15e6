//! `game` and its subcommands.

use anyhow::Result;
use scoring_client::{
    Client, FundId, GameId, ListOrder, ListRequest, NewGame, Page, Player, State,
};

use super::definition::Definition;
use super::exit::Exit;
use super::flags::{Common, Paging};
use super::game_view::{self, list, show};
use super::game_watch::Watch;
use super::settled::Forget;
use super::sheet::Csv;
use super::targets::Targets;
use super::values;
use super::verify::Export;

#[derive(clap::Subcommand)]
pub enum Games {
    /// Register a game
    Create {
        #[command(flatten)]
        definition: Box<Definition>,
        #[command(flatten)]
        common: Common,
    },
    /// Show a game, with its settlement or, if it is held, what it would pay
    Show {
        /// The game's id
        game: GameId,
        #[command(flatten)]
        common: Common,
    },
    /// List games
    List {
        /// open, closing or settled
        #[arg(long, value_parser = values::named::<State>)]
        state: Option<State>,
        /// Only games whose ids start with this
        #[arg(long, value_name = "TEXT")]
        prefix: Option<String>,
        /// id (the default) or newest
        #[arg(long, value_parser = values::named::<ListOrder>)]
        order: Option<ListOrder>,
        #[command(flatten)]
        paging: Paging,
        #[command(flatten)]
        csv: Csv,
        #[command(flatten)]
        common: Common,
    },
    /// Print each game as it is created, ends, is held or settles
    Watch(Watch),
    /// Add to an open game's pool
    Fund {
        /// The game's id
        game: GameId,
        /// What to add
        amount: u64,
        /// Names this payment; the same id adds only once, so it is safe to repeat
        #[arg(long, value_name = "ID")]
        id: FundId,
        #[command(flatten)]
        common: Common,
    },
    /// End games; every guess that is stored by then counts
    Close {
        #[command(flatten)]
        targets: Targets,
    },
    /// Let held games pay
    Settle {
        /// Lift any hold, not only a review; the game then settles on what there is, as incomplete
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        ruler: Ruler,
        #[command(flatten)]
        targets: Targets,
    },
    /// End games with no winner, and refund their fees
    Cancel {
        /// Why, for the game's view
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        #[command(flatten)]
        ruler: Ruler,
        #[command(flatten)]
        targets: Targets,
    },
    /// Take a player off a game's board, so that they are not paid; this cannot be undone
    Disqualify {
        /// The game's id
        game: GameId,
        /// The player
        player: Player,
        /// Why, for the game's view
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        #[command(flatten)]
        ruler: Ruler,
        #[command(flatten)]
        common: Common,
    },
    /// Print a settled game whole, with its secret, for `worker verify`
    Export(Export),
    /// Erase a settled game's guesses and results, and keep its settlement and board; this cannot
    /// be undone
    Forget(Forget),
}

#[derive(clap::Args)]
pub struct Ruler {
    /// Who rules, for the game's view
    #[arg(long, env = "SCORING_BY", value_name = "NAME")]
    by: Option<String>,
}

impl Ruler {
    fn of(&self, client: &Client) -> Client {
        match &self.by {
            Some(name) => client.clone().ruling_as(name),
            None => client.clone(),
        }
    }
}

impl Games {
    pub async fn run(self) -> Result<Exit> {
        match self {
            Self::Create { definition, common } => {
                let client = common.client().await?;
                let game = client.create_game(&NewGame::from(*definition)).await?;
                show(&client, &game, &common).await?;
            }
            Self::Show { game: id, common } => {
                let client = common.client().await?;
                let game = client.game(&id).await?;
                show(&client, &game, &common).await?;
            }
            Self::List {
                state,
                prefix,
                order,
                paging,
                csv,
                common,
            } => {
                let sheet = csv.sheet(common.output, game_view::COLUMNS)?;
                let client = common.client().await?;
                let mut request = ListRequest::default();
                request.state = state;
                request.prefix = prefix;
                request.order = order;
                request.page = paging.into();
                if let Some(sheet) = sheet {
                    game_view::fill(sheet, &client, request).await?;
                    return Ok(Exit::Done);
                }
                let found = client.list_games(&request).await?;
                list(&found.games, common.output)?;
                paging.mention_rest(found.games.len(), found.total);
            }
            Self::Export(export) => return export.run().await,
            Self::Forget(forget) => return forget.run().await,
            Self::Watch(watch) => watch.run().await?,
            Self::Fund {
                game,
                amount,
                id,
                common,
            } => {
                let client = common.client().await?;
                let game = client.fund(&game, &id, amount).await?;
                show(&client, &game, &common).await?;
            }
            Self::Close { targets } => return targets.send(Client::close_game).await,
            Self::Settle {
                force,
                ruler,
                targets,
            } => {
                let settle = async |client: &Client, id: &GameId| match force {
                    true => ruler.of(client).force_settle_game(id).await,
                    false => ruler.of(client).settle_game(id).await,
                };
                return targets.send(settle).await;
            }
            Self::Cancel {
                reason,
                ruler,
                targets,
            } => {
                let cancel = async |client: &Client, id: &GameId| {
                    ruler.of(client).cancel_game(id, reason.as_deref()).await
                };
                return targets.send(cancel).await;
            }
            Self::Disqualify {
                game: id,
                player,
                reason,
                ruler,
                common,
            } => {
                let client = ruler.of(&common.client().await?);
                let game = client.disqualify(&id, &player, reason.as_deref()).await?;
                show(&client, &game, &common).await?;
                warn_if_stranger(&client, &id, &player).await;
            }
        }
        Ok(Exit::Done)
    }
}

/// Any name can be disqualified, so a misspelt one would leave the real player to be paid.
async fn warn_if_stranger(client: &Client, id: &GameId, player: &Player) {
    let history = client.history(id, player, Page::first(1)).await;
    if history.is_ok_and(|history| history.guesses.is_empty()) {
        let name = player.spelled_out();
        eprintln!("warning: {name} has no scored guess in game {id}; check the spelling");
    }
}
