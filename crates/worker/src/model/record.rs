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
/// the backlog may yet bring the end forward.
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
mod tests {
    use rand::SeedableRng;
    use rand::rngs::StdRng;
    use scoring_client::to_json;
    use serde_json::{Value, json};

    use super::*;
    use crate::model::examples::{START, definition, game, second, wordle};

    fn settle(record: &mut Record) {
        let mut settlement = Settlement::new(&record.settings, EndedBy::Solved, 15);
        settlement.players = 3;
        record.mark_settled(&settlement);
    }

    #[test]
    fn a_game_goes_from_open_to_closing_to_settled() {
        let mut record = Record::new(&definition(json!({})), &mut StdRng::seed_from_u64(1));
        assert!(!record.is_started());
        record.start_at(START);
        assert!(record.is_started());
        assert_eq!(record.view().start_sequence, START);
        assert_eq!(record.state(), State::Open);

        record.end = Some(End {
            sequence: 20,
            by: EndedBy::Close,
        });
        assert_eq!(record.state(), State::Closing);

        settle(&mut record);
        assert_eq!(record.state(), State::Settled);
        assert_eq!(
            record.end,
            Some(End {
                sequence: 15,
                by: EndedBy::Solved
            })
        );
        assert_eq!(record.players, 3);
    }

    #[test]
    fn only_the_same_definition_is_the_same_game() {
        let given = game(json!({}));
        assert!(given.is_defined_by(&definition(json!({}))));
        assert!(!given.is_defined_by(&definition(json!({"pool": 999}))));
        assert!(!given.is_defined_by(&definition(json!({"secret": "BACDEF"}))));
    }

    #[test]
    fn a_drawn_secret_cannot_be_tested_by_creating_the_game_again() {
        let request = json!({"secret": null, "keyboard": "ABCDEFGH"});
        let drawn = game(request.clone());
        let mut again = definition(request);
        assert!(drawn.is_defined_by(&again));
        again.secret = Some(drawn.secret.clone());
        assert!(!drawn.is_defined_by(&again));
    }

    #[test]
    fn a_view_has_no_secret() {
        let mut record = game(json!({"secret": "sA sB sC sD sE sF"}));
        settle(&mut record);
        assert!(!json!(record.view()).to_string().contains("sA"));
        assert_eq!(record.view().commitment, None);
    }

    #[test]
    fn a_blind_game_commits_at_once_and_opens_when_it_settles() {
        let mut record = game(json!({"type": "blind"}));
        let commitment = record.view().commitment.unwrap();
        record.end = Some(End {
            sequence: 20,
            by: EndedBy::Close,
        });
        assert!(record.is_sealed());
        assert_eq!(record.view().reveal, None);

        settle(&mut record);
        assert!(!record.is_sealed());
        let reveal = record.view().reveal.unwrap();
        assert_eq!(reveal.secret.concat(), "ABCDEF");
        assert_eq!(reveal.nonce.len(), 32);
        assert!(reveal.verifies(&commitment));
    }

    #[test]
    fn only_a_blind_games_results_are_kept_apart() {
        assert_eq!(game(json!({"type": "blind"})).stream(), Stream::Sealed);
        let golden = game(json!({"type": "golden"}));
        assert_eq!(golden.stream(), Stream::Results);
        assert!(!golden.is_sealed());
    }

    #[test]
    fn only_classic_and_golden_codemojex_end_when_solved() {
        assert!(game(json!({"type": "classic"})).ends_when_solved());
        assert!(game(json!({"type": "golden"})).ends_when_solved());
        assert!(!game(json!({"type": "blind"})).ends_when_solved());
        assert!(!wordle().ends_when_solved());
    }

    #[test]
    fn a_deadline_may_not_lie_beyond_the_horizon() {
        let minute = Some(Duration::from_secs(60));
        assert!(check_deadline(second(65), minute, second(5)).is_ok());
        assert!(check_deadline(second(66), None, second(5)).is_ok());
        let refusal = check_deadline(second(66), minute, second(5)).unwrap_err();
        assert_eq!(refusal.code, "invalid_rules");
    }

    #[test]
    fn a_later_releases_fields_are_kept_and_its_format_is_refused() {
        let read = |stored: &Value| Record::read("key", &to_json(stored), 7);
        let mut stored = json!(game(json!({})));
        stored["new_field"] = json!(true);
        let record = read(&stored).unwrap().unwrap();
        assert_eq!(json!(record), stored);
        assert_eq!(record.revision, 7);

        stored["format"] = json!(99);
        assert!(read(&stored).is_err());
        assert!(Record::read("key", b"", 8).unwrap().is_none());
    }
}
