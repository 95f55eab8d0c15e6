//! Sends one request to each of several games, for `game close`, `game settle` and `game cancel`.

use std::time::Duration;

use anyhow::Result;
use scoring_client::{ApiError, Client, Error, Game, GameId, State};

use super::exit::Exit;
use super::flags::CommonFlags;
use super::game_view::show;
use super::render::{plain, say};

const SETTLED_POLL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Targets {
    /// The games' ids
    #[arg(required = true, value_name = "GAME")]
    games: Vec<GameId>,
    /// Wait until each has settled; if one is held instead, exit with 1
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    common: CommonFlags,
}

impl Targets {
    /// Sends `request` for each game. A refusal for one game does not stop the others. A broker
    /// error does, and the whole command is then safe to repeat.
    pub async fn send(
        self,
        request: impl AsyncFn(&Client, &GameId) -> Result<Game, Error>,
    ) -> Result<Exit> {
        let client = self.common.client().await?;
        let are_several = self.games.len() > 1;
        if are_several {
            self.refuse_unknown(&client).await?;
        }
        // Every request goes first, so that no game stays open while another is waited for.
        let mut views = Vec::new();
        let mut exit = Exit::Done;
        for id in &self.games {
            match request(&client, id).await {
                Ok(view) => views.push(view),
                Err(Error::Api(refusal))
                    if are_several && refusal.code != ApiError::UNAVAILABLE =>
                {
                    eprintln!("error: {}", plain(&refusal.to_string()));
                    exit = Exit::No;
                }
                Err(error) => return Err(error.into()),
            }
        }
        for (number, view) in views.into_iter().enumerate() {
            if number > 0 && !self.common.output.json {
                say("")?;
            }
            exit = exit.max(self.report(&client, view).await?);
        }
        Ok(exit)
    }

    /// Checks that every game exists before any is changed, as a stray word, such as a reason
    /// without its flag, is parsed as a game's id.
    async fn refuse_unknown(&self, client: &Client) -> Result<(), Error> {
        for id in &self.games {
            match client.game(id).await {
                // The game exists, and the request for it will report the problem.
                Err(Error::Api(error)) if error.code == ApiError::GAME_UNREADABLE => {}
                answer => drop(answer?),
            }
        }
        Ok(())
    }

    async fn report(&self, client: &Client, mut game: Game) -> Result<Exit> {
        if self.wait {
            game = wait_until_settled_or_held(client, &game.settings.id).await?;
        }
        show(client, &game, &self.common).await?;
        if self.wait && game.state != State::Settled {
            eprintln!("game {} has not settled, as it is held", game.settings.id);
            return Ok(Exit::No);
        }
        Ok(Exit::Done)
    }
}

/// Also returns for a held game, which could wait for an operator indefinitely.
pub async fn wait_until_settled_or_held(client: &Client, id: &GameId) -> Result<Game> {
    loop {
        let game = client.game(id).await?;
        if game.state == State::Settled || game.held.is_some() {
            return Ok(game);
        }
        tokio::time::sleep(SETTLED_POLL).await;
    }
}
