//! The requests that change a game. Each returns the game as it then is.

use std::time::Duration;

use async_nats::HeaderMap;
use rand::RngExt;
use scoring_client::jetstream::Fault as CallFault;
use scoring_client::{
    ApiError, Definition, Game as View, GameType, Held, RejectionCode, State, Stream,
};
use scoring_referee::stored::Entry;
use scoring_referee::{Command, Drawn, Event, Game, Input};
use tokio::time::timeout;

use super::{Api, being_recalled, secret};
use crate::broker::fault::Fault;

/// How long a request waits for its decision. Clients give a worker ten seconds.
const PATIENCE: Duration = Duration::from_secs(8);

impl Api<'_> {
    /// What is drawn travels with the command, as a replay could not draw the same again.
    pub(super) fn create_command(&self, definition: Definition) -> Command {
        let mut random = self.js.nats().secure_random();
        let settings = &definition.settings;
        let mut drawn = Drawn::default();
        if definition.secret.is_none() {
            drawn.secret = Some(secret::draw(settings, &mut *random));
        }
        if settings.kind == GameType::Blind {
            drawn.nonce = Some(hex::encode(random.random::<[u8; 16]>()));
        }
        Command::Create(definition.into(), drawn)
    }

    pub(super) async fn command(&self, command: Command) -> Result<View, ApiError> {
        let id = command.game().clone();
        let is_create = matches!(command, Command::Create(..));
        let entry = self
            .submit(&Input::Command(command), HeaderMap::new())
            .await?;
        for event in entry.decision.events {
            if let Event::Refused(refusal) = event {
                return Err(refusal);
            }
        }
        let view = self.look(&id, Game::view).await?;

        // A settlement can outlive the messages that made it, and even its game's creation. What
        // this request was told it has done must not be undone by that later.
        let has_lost_messages = view.held.as_ref().is_some_and(|it| it.code != Held::REVIEW);
        if view.state != State::Settled && (is_create || has_lost_messages) {
            let subject = self.js.names().settled(&id);
            if let Some(stored) = self.js.last(Stream::Settlements, &subject).await? {
                let recall = Command::Recall(Box::new(stored.json()?));
                self.submit(&Input::Command(recall), HeaderMap::new())
                    .await?;
                return Err(being_recalled(&id));
            }
        }
        Ok(view)
    }

    /// Appends a message once, and returns its entry in the journal.
    pub(super) async fn submit(
        &self,
        input: &Input<'_>,
        headers: HeaderMap,
    ) -> Result<Entry, ApiError> {
        let try_again = |trouble: &str| {
            let message = format!("{trouble}; it is safe to send the request again");
            Err(ApiError::new(ApiError::UNAVAILABLE, message))
        };
        let entry = match timeout(PATIENCE, self.replica.submit(input, headers)).await {
            Ok(Err(Fault::Call(fault))) if fault.code() == Some(CallFault::MESSAGE_TOO_LARGE) => {
                return Err(ApiError::new(RejectionCode::TooLarge, fault));
            }
            Ok(decided) => decided?,
            Err(_) => return try_again("it is stored, and has not been decided yet"),
        };
        let mut events = entry.decision.events.iter();
        if events.any(|event| matches!(event, Event::Deferred(_))) {
            return try_again("it is stored, and will be decided when its game has been replayed");
        }
        Ok(entry)
    }
}
