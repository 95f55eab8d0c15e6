//! The requests that change a game. Each returns the game as it then is.

use std::time::Duration;

use async_nats::HeaderMap;
use rand::RngExt;
use scoring_client::jetstream::Fault as CallFault;
use scoring_client::{
    ApiError, Definition, Game as View, Held, RejectionCode, Settings, State, Stream,
};
use scoring_referee::stored::JournalEntry;
use scoring_referee::{Command, Drawn, Event, Game, Input};
use time::OffsetDateTime;
use tokio::time::timeout;

use super::{Api, being_recalled, secret};
use crate::broker::fault::BrokerFault;
use crate::broker::inspect;
use crate::broker::mark::MessageRef;
use crate::log;

/// How long a request waits for its decision. Clients give a worker ten seconds.
const DECISION_TIMEOUT: Duration = Duration::from_secs(8);

impl Api<'_> {
    /// Draws the secret and the nonce before the command is appended, as a replay could not draw
    /// the same values again.
    pub(super) async fn create_command(&self, definition: Definition) -> Result<Command, ApiError> {
        self.refuse_beyond_horizon(&definition.settings).await?;
        let mut random = self.js.nats().secure_random();
        let settings = &definition.settings;
        let mut drawn = Drawn::default();
        if definition.secret.is_none() {
            drawn.secret = Some(secret::draw(settings, &mut *random));
        }
        if definition.reveals() {
            drawn.nonce = Some(hex::encode(random.random::<[u8; 16]>()));
        }
        Ok(Command::Create(definition.into(), drawn))
    }

    /// Refuses a game that would last longer than the log keeps messages, as it could not be
    /// replayed.
    async fn refuse_beyond_horizon(&self, settings: &Settings) -> Result<(), ApiError> {
        let now = OffsetDateTime::from(self.js.nats().now());
        let until = |time: OffsetDateTime| Duration::try_from(time - now).unwrap_or_default();
        let until_start = settings.starts_at.map_or(Duration::ZERO, until);
        let (field, lasts_for) = match (settings.ends_at, settings.duration) {
            (Some(ends_at), _) => ("ends_at", until(ends_at)),
            (None, Some(seconds)) => (
                "the end of duration",
                until_start + Duration::from_secs(seconds),
            ),
            (None, None) => ("starts_at", until_start),
        };
        if lasts_for.is_zero() {
            return Ok(());
        }
        let log = inspect::stream(self.js, Stream::Guesses).await?;
        match log.config.max_age.get() {
            Some(horizon) if lasts_for > horizon => {
                let kept_for = humantime::format_duration(horizon);
                let message =
                    format!("{field} is beyond the horizon: guesses are kept for {kept_for}");
                Err(ApiError::new(RejectionCode::InvalidRules, message))
            }
            _ => Ok(()),
        }
    }

    /// Appends a command, waits for its decision, and returns the game. If the game has settled,
    /// as after most closes, [`read_game`](Self::read_game) first makes sure that the settlement is
    /// stored.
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
        let view = self.read_game(&id, Game::view).await?;

        let has_lost_messages = view.held.as_ref().is_some_and(|it| it.code != Held::REVIEW);
        if view.state != State::Settled
            && (is_create || has_lost_messages)
            && let Some(reconcile) = self.reconciling_command(&view, is_create).await?
        {
            self.submit(&Input::Command(reconcile), HeaderMap::new())
                .await?;
            return Err(being_recalled(&id));
        }
        Ok(view)
    }

    /// After the log has lost messages, a game may have a stored settlement or results that the
    /// referee knows nothing of. Returns the command that reconciles the game with them: a recall
    /// of the settlement, or a hold.
    async fn reconciling_command(
        &self,
        game: &View,
        is_create: bool,
    ) -> Result<Option<Command>, BrokerFault> {
        let (js, id) = (self.js, &game.settings.id);
        if let Some(stored) = js
            .last(Stream::Settlements, &js.names().settled(id))
            .await?
        {
            return Ok(Some(Command::Recall(Box::new(stored.json()?))));
        }
        // Searching the results is slow, and needless unless the log has had a loss.
        if !is_create || game.held.is_some() || !log::has_had_hold(js).await? {
            return Ok(None);
        }
        let results = format!("{}.{id}.*", js.names().root(Stream::Results));
        let Some(first) = js.next(Stream::Results, &results, 0).await? else {
            return Ok(None);
        };
        let answered = MessageRef::in_headers(|name| first.header(name)).unwrap_or_default();
        if log::has(js, Stream::Guesses, answered.into()).await? {
            return Ok(None);
        }
        let cause = "a game of this id was played before the guess stream lost messages";
        Ok(Some(Command::Hold(
            id.clone(),
            Held::new(Held::INCOMPLETE, cause),
        )))
    }

    /// Appends a guess or a command once, and returns its entry in the journal. This is
    /// [`Replica::submit`](crate::replica::Replica::submit) with a timeout.
    pub(super) async fn submit(
        &self,
        input: &Input<'_>,
        headers: HeaderMap,
    ) -> Result<JournalEntry, ApiError> {
        let try_again = |trouble: &str| {
            let message = format!("{trouble}; it is safe to send the request again");
            Err(ApiError::new(ApiError::UNAVAILABLE, message))
        };
        let deciding = self.replica.submit(&self.log, input, headers);
        let entry = match timeout(DECISION_TIMEOUT, deciding).await {
            Ok(Err(BrokerFault::Call(fault)))
                if fault.code() == Some(CallFault::MESSAGE_TOO_LARGE) =>
            {
                return Err(ApiError::new(RejectionCode::TooLarge, fault));
            }
            Ok(decided) => decided?,
            Err(_) => return try_again("it may be stored, and has not been decided yet"),
        };
        let mut events = entry.decision.events.iter();
        if events.any(|event| matches!(event, Event::Deferred(_))) {
            return try_again("it is stored, and will be decided when its game has been replayed");
        }
        Ok(entry)
    }
}
