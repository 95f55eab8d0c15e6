//! A game as the bucket holds it.

use async_nats::{HeaderMap, header};
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, rand_core::UnwrapErr, rngs::SysRng};
use scoring::codemojex;
use scoring_client::jetstream::{Fault, JetStream};
use scoring_client::{
    ApiError, Code, Definition, EndedBy, Game, GameId, GameType, RejectionCode, Reveal, RuleSet,
    Settings, State, Stream, to_json,
};
use serde::{Deserialize, Serialize};

use crate::broker::checked_read;
use crate::broker::inspect;
use crate::model::layout;

/// The stored format. A release that changes it must still read this one.
const FORMAT: u32 = 1;

/// A position in the guess stream at or before which the game ends. Until the game is settled, a
/// perfect guess in the backlog may yet bring the end forward.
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
    pub secret: Code,
    /// Whether the secret was drawn, so that a repeat of a request without one is recognised.
    drawn: bool,
    /// Blind games only.
    nonce: Option<String>,
    start: Option<u64>,
    pub end: Option<End>,
    pub settled: bool,
    /// Once settled, how many rows the final board has.
    pub players: u64,
    /// Fields from a later release, which an update by this one must not lose.
    #[serde(flatten)]
    unknown: serde_json::Map<String, serde_json::Value>,
    #[serde(skip)]
    revision: u64,
}

impl Record {
    /// Registers a game, or finds that the same one is registered.
    pub async fn create(js: &JetStream, definition: &Definition) -> Result<Self, ApiError> {
        let (settings, random) = (&definition.settings, &mut UnwrapErr(SysRng));
        if let Some(ends_at) = settings.ends_at
            && let Some(horizon) =
                layout::max_age(&inspect::stream(js, Stream::Guesses).await?.config)
            && ends_at > time::OffsetDateTime::now_utc() + horizon
        {
            let message = format!(
                "ends_at is beyond the horizon: guesses are kept for {}",
                humantime::format_duration(horizon)
            );
            return Err(ApiError::new(RejectionCode::InvalidRules, message));
        }
        let mut record = Self {
            format: FORMAT,
            settings: settings.clone(),
            secret: definition
                .secret
                .clone()
                .unwrap_or_else(|| draw(settings, random)),
            drawn: definition.secret.is_none(),
            nonce: (settings.kind == GameType::Blind)
                .then(|| hex::encode(random.random::<[u8; 16]>())),
            start: None,
            end: None,
            settled: false,
            players: 0,
            unknown: serde_json::Map::new(),
            revision: 0,
        };
        record.save(js).await?;
        let is_same = |stored: &Self| {
            stored.settings == *settings
                && (!stored.drawn).then_some(&stored.secret) == definition.secret.as_ref()
        };
        let taken = || {
            ApiError::new(
                ApiError::GAME_EXISTS,
                format!("the id {} belongs to a different game", settings.id),
            )
        };
        Self::load(js, &settings.id)
            .await?
            .filter(is_same)
            .ok_or_else(taken)
    }

    /// Reads a game from the bucket's leader.
    ///
    /// The start is fixed only after the record exists, by whoever finds it missing. So a worker
    /// that found no game was holding a message from before the start, and every later reader
    /// reaches the same verdict on it.
    pub async fn load(js: &JetStream, id: &GameId) -> Result<Option<Self>, Fault> {
        loop {
            let Some(stored) = checked_read::last(js, Stream::Games, &js.names().game(id)).await?
            else {
                return Ok(None);
            };
            let Some(mut record) = Self::read(&stored.subject, &stored.payload, stored.sequence)?
            else {
                return Ok(None);
            };
            if record.start.is_some() {
                return Ok(Some(record));
            }
            record.start = Some(inspect::position(js, Stream::Guesses).await?);
            if record.save(js).await? {
                return Ok(Some(record));
            }
        }
    }

    /// `None` for the marker that deleting a key leaves.
    pub fn read(subject: &str, payload: &[u8], revision: u64) -> Result<Option<Self>, Fault> {
        if payload.is_empty() {
            return Ok(None);
        }
        // Serde's reason is left out, as it may quote the secret.
        let record = serde_json::from_slice(payload)
            .ok()
            .filter(|record: &Self| record.format == FORMAT);
        let record = record.ok_or_else(|| {
            Fault::Other(format!(
                "{subject} is not a game that this release can read"
            ))
        })?;
        Ok(Some(Self { revision, ..record }))
    }

    /// Stores this record, unless the stored one has changed since it was read. Then it returns
    /// false.
    pub async fn save(&mut self, js: &JetStream) -> Result<bool, Fault> {
        let mut headers = HeaderMap::new();
        headers.insert(
            header::NATS_EXPECTED_LAST_SUBJECT_SEQUENCE,
            self.revision.to_string(),
        );
        match js
            .put(&js.names().game(self.id()), headers, to_json(self))
            .await
        {
            Ok(revision) => self.revision = revision,
            Err(fault) if fault.code() == Some(Fault::WRONG_LAST_SEQUENCE) => return Ok(false),
            Err(fault) => return Err(fault),
        }
        Ok(true)
    }

    pub fn id(&self) -> &GameId {
        &self.settings.id
    }

    pub fn start(&self) -> u64 {
        self.start.unwrap_or(0)
    }

    pub fn is_started(&self) -> bool {
        self.start.is_some()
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
        if self.settings.kind == GameType::Blind {
            Stream::Sealed
        } else {
            Stream::Results
        }
    }

    pub fn is_sealed(&self) -> bool {
        self.settings.kind == GameType::Blind && !self.settled
    }

    /// An early end would tell a blind game's players that somebody has the secret.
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
        (reveal.secret, reveal.nonce) = (secret.clone(), nonce.clone());
        Some(reveal)
    }

    pub fn view(&self) -> Game {
        let mut view = Game::new(self.settings.clone(), self.state(), self.start());
        view.commitment = self.reveal().map(|reveal| reveal.commitment);
        view.reveal = self.reveal().filter(|_| self.settled);
        view
    }
}

/// Draws a secret. A [`Definition`] without one has been checked to have enough to draw from.
fn draw(settings: &Settings, random: &mut impl rand::CryptoRng) -> Code {
    if let Some(keyboard) = &settings.keyboard {
        let mut secret: Vec<_> = keyboard
            .sample(random, codemojex::LENGTH)
            .map(ToString::to_string)
            .collect();
        secret.shuffle(random);
        return Code::Symbols(secret);
    }
    let mut secret = Vec::new();
    while secret.len() < settings.code_size.unwrap_or(0).into() {
        let value = random.random_range(0..settings.number_values.unwrap_or(1));
        if settings.allow_repetition != Some(false) || !secret.contains(&value) {
            secret.push(value);
        }
    }
    Code::Values(secret)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_drawn_secret_keeps_to_the_rules_and_varies() {
        for request in [
            r#"{"id":"G","keyboard":"ABCDEF"}"#,
            r#"{"id":"G","rules":"distance-wordle","code_size":6,"number_values":6,"allow_repetition":false}"#,
            r#"{"id":"G","rules":"distance-wordle","code_size":9,"number_values":2}"#,
        ] {
            let settings = Definition::parse(request.as_bytes()).unwrap().settings;
            let secrets: Vec<_> = (0..20)
                .map(|_| draw(&settings, &mut UnwrapErr(SysRng)))
                .collect();
            assert!(
                secrets
                    .iter()
                    .all(|secret| settings.with_secret(secret).is_ok()),
                "{request}"
            );
            assert!(
                secrets.iter().any(|secret| *secret != secrets[0]),
                "{request}"
            );
        }
    }
}
