//! `game watch`.

use std::io;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::StreamExt;
use scoring_client::{Client, Game, GameId, State};
use tokio::time::timeout;

use super::flags::CommonFlags;
use super::render::{plain, say, say_json};
use super::rulings;

/// Events can be lost, so a watch of one game polls it after this long without an event.
const ASK_AFTER: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct WatchCommand {
    /// Only this game, and only until it has settled
    game: Option<GameId>,
    #[command(flatten)]
    common: CommonFlags,
}

impl WatchCommand {
    pub async fn run(self) -> Result<()> {
        let client = self.common.client().await?;
        match &self.game {
            Some(id) => self.follow(&client, id).await,
            None => {
                let mut events = client.events(None).await?;
                loop {
                    self.print(&events.next().await.context("the events have stopped")?)?;
                }
            }
        }
    }

    async fn follow(&self, client: &Client, id: &GameId) -> Result<()> {
        // Subscribing comes first, or a change just after the first view would be missed.
        let mut events = client.events(Some(id)).await?;
        let mut shown = client.game(id).await?;
        self.print(&shown)?;
        while shown.state != State::Settled {
            let news = match timeout(ASK_AFTER, events.next()).await {
                Ok(Some(event)) => event,
                _ => client.game(id).await?,
            };
            if (news.state, &news.held) != (shown.state, &shown.held) {
                self.print(&news)?;
                shown = news;
            }
        }
        Ok(())
    }

    fn print(&self, game: &Game) -> io::Result<()> {
        if self.common.output.json {
            return say_json(game);
        }
        let mut line = format!("{}: {}", game.settings.id, game.state);
        if let Some(cause) = game.ended_by {
            line += &format!(", ended by {cause}");
        }
        let notes = rulings::in_brief(game);
        if !notes.is_empty() {
            line += &format!("; {notes}");
        }
        say(plain(&line))
    }
}
