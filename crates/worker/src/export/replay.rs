//! Plays an exported game again with a fresh referee.
//!
//! An export has the guesses, but not the commands between them. So the funds and the
//! disqualifications come first here, and a cancel comes last.

use scoring_client::{
    Attempt, Definition, EndedBy, GameId, GameType, Held, NotCounted, Player, RejectionCode,
    RuleSet, Ruling, RulingAction, Scored, Settings, State, Void, to_json,
};
use scoring_referee::{
    Change, End, Event, Game, Games, Input, Message, Setup, StreamPosition, Turn,
};
use serde_json::{Value, json};
use time::{Duration, OffsetDateTime};

use super::ExportHeader;

pub struct ExportReplay {
    id: GameId,
    games: Games,
    /// The position of the latest guess.
    at: StreamPosition,
    /// For a guess with no `at`: a time at which the game was surely running.
    assumed_stamp: OffsetDateTime,
}

impl ExportReplay {
    /// Fails, with the reason, if no such game can have been created.
    pub fn new(head: &ExportHeader) -> Result<Self, String> {
        let stated = &head.game;
        let mut settings = stated.settings.clone();
        settings.pool = settings.pool.saturating_add(stated.funded.unwrap_or(0));
        // A review keeps the game from settling before `settle` is called.
        settings.review = true;
        check_limits(&settings)?;
        if let Err(problem) = settings.with_secret(&head.secret) {
            return Err(format!("its secret does not suit its rules: {problem}"));
        }

        let duration = Duration::seconds(settings.duration.unwrap_or(0) as i64);
        let clock_started = stated.closes_at.map(|it| it.saturating_sub(duration));
        let running_at = clock_started.max(settings.starts_at);
        let mut replay = Self {
            id: settings.id.clone(),
            games: Games::default(),
            at: StreamPosition::unstamped(stated.start_sequence),
            assumed_stamp: running_at.unwrap_or(OffsetDateTime::UNIX_EPOCH),
        };
        let created = Event::Created(Box::new(Setup {
            settings,
            secret: head.secret.clone(),
            is_drawn: false,
            nonce: stated.reveal.as_ref().map(|reveal| reveal.nonce.clone()),
            has_legacy_rules: head.has_legacy_rules(),
        }));
        replay.games.impose(&replay.id, created, replay.at);
        for player in &stated.disqualified {
            replay.rule(RulingAction::Disqualify, Some(player.clone()));
        }
        if stated.incomplete {
            replay.impose(Change::Held(Held::new(Held::INCOMPLETE, "")));
        }
        Ok(replay)
    }

    /// `None` if one of the referee's assertions has failed.
    pub fn game(&self) -> Option<&Game> {
        self.games.get(&self.id)
    }

    pub fn is_open(&self) -> bool {
        self.game().is_some_and(|game| game.state() == State::Open)
    }

    /// Moves on to a guess's place and time, which lets a deadline pass.
    pub fn advance_to(&mut self, guess: &Attempt) {
        self.at = StreamPosition {
            sequence: guess.sequence,
            stamp: guess.at.unwrap_or(self.assumed_stamp),
        };
        self.decide(Input::Tick);
    }

    /// Plays the guess that has been reached, and says why it does not count, if it does not.
    pub fn play(&mut self, message: &[u8], result: &Scored) -> Option<NotCounted> {
        let events = self.decide(Input::Guess(message));
        let rejection = events.iter().find_map(Event::rejection);
        // Earlier releases gave these guesses an uncounted result, where today's referee rejects
        // them.
        match rejection.map(|rejection| rejection.code) {
            Some(RejectionCode::NoAttemptsLeft) => Some(NotCounted::MaxAttempts),
            Some(RejectionCode::UnknownGame) => Some(NotCounted::BeforeStart),
            _ => self.game()?.entry(&result.id)?.reason,
        }
    }

    /// Like [`play`](Self::play), for a result that today's rules would not give.
    pub fn enter(&mut self, result: &Scored) -> Option<NotCounted> {
        let not_played = (!self.is_open()).then_some(NotCounted::AfterEnd);
        let is_blind = self.game()?.settings().kind == GameType::Blind;
        self.impose(Change::Guessed(Turn::new(result, not_played, is_blind)?));
        self.game()?.entry(&result.id)?.reason
    }

    /// Ends the game, unless it has ended by itself.
    pub fn end(&mut self, sequence: u64, by: EndedBy) {
        if self.is_open() {
            self.impose(Change::Ended(End { sequence, by }));
        }
    }

    /// Settles a game that has ended. A stated cancel is trusted. The referee works out any other
    /// reason for paying nobody.
    pub fn settle(&mut self, stated: Option<Void>) {
        match stated {
            Some(Void::Cancelled) => self.rule(RulingAction::Cancel, None),
            _ => self.rule(RulingAction::Settle, None),
        }
    }

    fn rule(&mut self, action: RulingAction, player: Option<Player>) {
        self.impose(Change::Ruled(Ruling::new(action, player, None)));
    }

    fn decide(&mut self, input: Input<'_>) -> Vec<Event> {
        let decision = self.games.decide(&Message { at: self.at, input });
        decision.expect("the one game is in memory").events
    }

    fn impose(&mut self, change: Change) {
        let event = Event::Changed(self.id.clone(), change);
        self.games.impose(&self.id, event, self.at);
    }
}

/// Checks the settings as `game.create` would, as the referee assumes that they are within its
/// limits.
fn check_limits(settings: &Settings) -> Result<(), String> {
    let mut definition = json!(settings);
    // The first release took some secrets, keyboards and deadlines that are refused today.
    if settings.rules == RuleSet::Codemojex {
        definition["secret"] = "ABCDEF".into();
        definition["keyboard"] = Value::Null;
    }
    if settings.ends_at.is_some_and(|at| at.year() < 2000) {
        definition["ends_at"] = Value::Null;
    }
    match Definition::parse(&to_json(&definition)) {
        Ok(_) => Ok(()),
        Err(problem) => Err(format!("its game is not valid: {problem}")),
    }
}
