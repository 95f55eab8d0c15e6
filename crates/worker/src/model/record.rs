//! A game as the bucket holds it.
//!
//! A record only moves forward: it is created, then gets its start, then its end, and is then
//! marked as settled. Everything else about a game is worked out from its results.

use std::time::Duration;

use rand::{CryptoRng, RngExt};
use scoring::codemojex;
use scoring_client::{
    ApiError, Code, Definition, EndedBy, Game, GameId, GameType, Rejection, RejectionCode, Reveal,
    RuleSet, Rules, Settings, Settlement, State, Stream,
};
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;

use super::secret;

/// The stored format. A release that changes it must still read this one.
const FORMAT: u32 = 1;

/// The last position in the guess stream that counts. Until the game is settled, a perfect guess in
/// the backlog may yet make the end earlier.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct End {
    pub sequence: u64,
    pub by: EndedBy,
}

// No `Debug`: it holds the secret and the nonce.
#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    format: u32,
    pub settings: Settings,
    secret: Code,
    /// Whether the secret was drawn, so that a repeat of a request without one is recognised.
    drawn: bool,
    /// Blind games only.
    nonce: Option<String>,
    /// The last position in the guess stream before the game.
    start: Option<u64>,
    pub end: Option<End>,
    pub settled: bool,
    /// Once settled, how many rows the final board has.
    pub players: u64,
    /// Fields from a later release, which an update by this one must not lose.
    #[serde(flatten)]
    unknown: serde_json::Map<String, serde_json::Value>,
    /// The bucket's sequence of the version that was read, or 0 if it is not stored yet.
    #[serde(skip)]
    pub revision: u64,
}

/// It gives no reason, as serde's may quote the secret.
#[derive(Debug, thiserror::Error)]
#[error("{} is not a game that this release can read", subject.escape_debug())]
pub struct NotAGame {
    subject: String,
}

impl Record {
    /// A game that has no start yet.
    pub fn new(definition: &Definition, random: &mut dyn CryptoRng) -> Self {
        let settings = definition.settings.clone();
        let secret = match &definition.secret {
            Some(given) => given.clone(),
            None => secret::draw(&settings, random),
        };
        let is_blind = settings.kind == GameType::Blind;
        Self {
            format: FORMAT,
            settings,
            secret,
            drawn: definition.secret.is_none(),
            nonce: is_blind.then(|| hex::encode(random.random::<[u8; 16]>())),
            start: None,
            end: None,
            settled: false,
            players: 0,
            unknown: serde_json::Map::new(),
            revision: 0,
        }
    }

    /// `None` for the marker that deleting a key leaves.
    pub fn read(subject: &str, payload: &[u8], revision: u64) -> Result<Option<Self>, NotAGame> {
        if payload.is_empty() {
            return Ok(None);
        }
        match serde_json::from_slice::<Self>(payload) {
            Ok(record) if record.format == FORMAT => Ok(Some(Self { revision, ..record })),
            _ => Err(NotAGame {
                subject: subject.to_owned(),
            }),
        }
    }

    /// Whether a request to create a game asks for this very one.
    pub fn is_defined_by(&self, definition: &Definition) -> bool {
        let given_secret = if self.drawn { None } else { Some(&self.secret) };
        self.settings == definition.settings && given_secret == definition.secret.as_ref()
    }

    pub fn id(&self) -> &GameId {
        &self.settings.id
    }

    pub fn rules(&self) -> Result<Rules, Rejection> {
        self.settings.with_secret(&self.secret)
    }

    pub fn start(&self) -> u64 {
        self.start.unwrap_or(0)
    }

    pub fn is_started(&self) -> bool {
        self.start.is_some()
    }

    /// Only the messages after `position` will belong to the game.
    pub fn start_at(&mut self, position: u64) {
        self.start = Some(position);
    }

    /// Takes the end from the settlement, which has the last word on it.
    pub fn mark_settled(&mut self, settlement: &Settlement) {
        self.end = Some(End {
            sequence: settlement.end_sequence,
            by: settlement.ended_by,
        });
        self.settled = true;
        self.players = settlement.players;
    }

    pub fn state(&self) -> State {
        match (self.settled, self.end) {
            (true, _) => State::Settled,
            (false, Some(_)) => State::Closing,
            (false, None) => State::Open,
        }
    }

    /// Where this game's results go.
    pub fn stream(&self) -> Stream {
        match self.settings.kind {
            GameType::Blind => Stream::Sealed,
            _ => Stream::Results,
        }
    }

    /// Whether its results and its board are hidden.
    pub fn is_sealed(&self) -> bool {
        self.settings.kind == GameType::Blind && !self.settled
    }

    /// A blind game does not, as an early end would tell its players that somebody has the secret.
    pub fn ends_when_solved(&self) -> bool {
        self.settings.rules == RuleSet::Codemojex && self.settings.kind != GameType::Blind
    }

    /// What a blind game shows once it settles.
    pub fn reveal(&self) -> Option<Reveal> {
        let (Code::Symbols(secret), Some(nonce)) = (&self.secret, &self.nonce) else {
            return None;
        };
        let mut reveal = Reveal::default();
        reveal.commitment = codemojex::commitment(secret, nonce);
        reveal.secret = secret.clone();
        reveal.nonce = nonce.clone();
        Some(reveal)
    }

    /// What the API shows of the game.
    pub fn view(&self) -> Game {
        let mut view = Game::new(self.settings.clone(), self.state(), self.start());
        view.commitment = self.reveal().map(|reveal| reveal.commitment);
        view.reveal = self.reveal().filter(|_| self.settled);
        view
    }
}

/// Refuses a deadline so far off that the game's first guesses would expire before it.
pub fn check_deadline(
    ends_at: OffsetDateTime,
    horizon: Option<Duration>,
    now: OffsetDateTime,
) -> Result<(), ApiError> {
    match horizon {
        Some(horizon) if ends_at > now + horizon => {
            let kept_for = humantime::format_duration(horizon);
            let message = format!("ends_at is beyond the horizon: guesses are kept for {kept_for}");
            Err(ApiError::new(RejectionCode::InvalidRules, message))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests;
