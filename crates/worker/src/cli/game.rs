//! `game` and its subcommands.

use anyhow::Result;
use scoring_client::{
    Client, FundId, GameId, ListOrder, ListRequest, NewGame, Page, Player, State,
};

use super::definition::GameFlags;
use super::exit::Exit;
use super::flags::{CommonFlags, Paging};
use super::game_forget::ForgetCommand;
use super::game_view::{self, list, show};
use super::game_watch::WatchCommand;
use super::sheet::Csv;
use super::targets::Targets;
use super::values;
use super::verify::ExportCommand;

#[derive(clap::Subcommand)]
pub enum GameCommand {
    /// Register a game
    Create {
        #[command(flatten)]
        definition: Box<GameFlags>,
        #[command(flatten)]
        common: CommonFlags,
    },
    /// Show a game, with its settlement or, if it is held, what it would pay
    Show {
        /// The game's id
        game: GameId,
        #[command(flatten)]
        common: CommonFlags,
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
        common: CommonFlags,
    },
    /// Print each game as it is created, ends, is held or settles
    Watch(WatchCommand),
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
        common: CommonFlags,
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
        author: RulingAuthor,
        #[command(flatten)]
        targets: Targets,
    },
    /// End games with no winner, and refund their fees
    Cancel {
        /// Why, for the game's view
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        #[command(flatten)]
        author: RulingAuthor,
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
        author: RulingAuthor,
        #[command(flatten)]
        common: CommonFlags,
    },
    /// Print a settled game whole, with its secret, for `worker verify`
    Export(ExportCommand),
    /// Erase a settled game's guesses and results, and keep its settlement and board; this cannot
    /// be undone
    Forget(ForgetCommand),
}

#[derive(clap::Args)]
pub struct RulingAuthor {
    /// Who rules, for the game's view
    #[arg(long, env = "SCORING_BY", value_name = "NAME")]
    by: Option<String>,
}

impl RulingAuthor {
    fn applied_to(&self, client: &Client) -> Client {
        match &self.by {
            Some(name) => client.clone().ruling_as(name),
            None => client.clone(),
        }
    }
}

impl GameCommand {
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
                author,
                targets,
            } => {
                let settle = async |client: &Client, id: &GameId| match force {
                    true => author.applied_to(client).force_settle_game(id).await,
                    false => author.applied_to(client).settle_game(id).await,
                };
                return targets.send(settle).await;
            }
            Self::Cancel {
                reason,
                author,
                targets,
            } => {
                let cancel = async |client: &Client, id: &GameId| {
                    author
                        .applied_to(client)
                        .cancel_game(id, reason.as_deref())
                        .await
                };
                return targets.send(cancel).await;
            }
            Self::Disqualify {
                game: id,
                player,
                reason,
                author,
                common,
            } => {
                let client = author.applied_to(&common.client().await?);
                let game = client.disqualify(&id, &player, reason.as_deref()).await?;
                show(&client, &game, &common).await?;
                warn_if_unknown_player(&client, &id, &player).await;
            }
        }
        Ok(Exit::Done)
    }
}

/// The API accepts any name for a disqualification, so a misspelt one would silently leave the real
/// player to be paid.
async fn warn_if_unknown_player(client: &Client, id: &GameId, player: &Player) {
    let history = client.history(id, player, Page::first(1)).await;
    if history.is_ok_and(|history| history.guesses.is_empty()) {
        let name = player.spelled_out();
        eprintln!("warning: {name} has no scored guess in game {id}; check the spelling");
    }
}
