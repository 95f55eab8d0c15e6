//! `game forget`. It goes to the streams, as the API does not offer it.

use std::time::Duration;

use anyhow::{Context, Result};
use scoring_client::{ApiError, Error, Game as View, GameId, RejectionCode, State, Stream};
use scoring_referee::{Command, Game, Input};
use scoring_service::broker::checked_read;
use scoring_service::broker::link::JetStream;
use scoring_service::replica::Replica;
use scoring_service::telemetry::vitals;
use scoring_service::{chores, log};
use tokio::time::{sleep, timeout};

use super::exit::Exit;
use super::flags::CommonFlags;
use super::render::{count_of, say, say_json};

/// How long the command waits for the referee's decision.
const DECISION_TIMEOUT: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct ForgetCommand {
    /// The game's id
    game: GameId,
    #[command(flatten)]
    common: CommonFlags,
}

impl ForgetCommand {
    pub async fn run(self) -> Result<Exit> {
        let (js, id) = (&self.common.streams().await?, &self.game);
        let replica = Replica::open(js).await?;
        let mut view = current_view(&replica, id).await?;
        if view.state != State::Settled {
            let message = format!("game {id} is {}, and has to settle first", view.state);
            return Err(Error::Api(ApiError::new(ApiError::GAME_OPEN, message)).into());
        }
        if !view.forgotten {
            if let Some(reason) = why_unpaid(js, id).await? {
                eprintln!("game {id} cannot be forgotten yet: {reason}");
                return Ok(Exit::No);
            }
            log::append(js, &Input::Command(Command::Forget(id.clone()))).await?;
            let decided = timeout(DECISION_TIMEOUT, until_forgotten(&replica, id)).await;
            view = decided.ok().context(
                "the command is stored, and takes effect when a worker gets to it; is one running?",
            )??;
        }

        let minutes = chores::erasure_takes().as_secs().div_ceil(60);
        let erasure = format!(
            "a running worker erases its guesses and results within about {}",
            count_of(minutes, "minute", "minutes")
        );
        if self.common.output.json {
            say_json(&view)?;
            eprintln!("{erasure}");
        } else {
            say(format!(
                "game {id} is forgotten; its settlement and its board are kept\n{erasure}"
            ))?;
        }
        Ok(Exit::Done)
    }
}

async fn current_view(replica: &Replica, id: &GameId) -> Result<View> {
    replica.catch_up().await?;
    let view = replica.with_game(id, |game| game.map(Game::view)).await?;
    let unknown = || ApiError::new(RejectionCode::UnknownGame, format!("there is no game {id}"));
    Ok(view.ok_or_else(|| Error::Api(unknown()))?)
}

async fn until_forgotten(replica: &Replica, id: &GameId) -> Result<View> {
    loop {
        let view = current_view(replica, id).await?;
        if view.forgotten {
            return Ok(view);
        }
        sleep(POLL).await;
    }
}

/// Why the game may still be unpaid, in which case the paying service may need its history. With no
/// paying consumer nothing tracks payment, so a stored settlement is enough.
async fn why_unpaid(js: &JetStream, id: &GameId) -> Result<Option<String>> {
    let subject = js.names().settled(id);
    let Some(settlement) = checked_read::last(js, Stream::Settlements, &subject).await? else {
        return Ok(Some("its settlement is not stored".to_owned()));
    };
    let payer = vitals::payer(js).await?;
    let waiting = payer.filter(|it| it.backlog() > 0 && it.done_through() < settlement.sequence);
    Ok(waiting.map(|payer| {
        let name = payer.config.durable_name;
        format!("consumer {name} has not acknowledged its settlement, and all before that")
    }))
}
