//! A log in memory with a referee on it, which takes the API's requests as JSON.

use scoring_client::{Code, GameId, Held, Request};
use scoring_referee::{
    Command, Decision, Drawn, Event, Game, Games, Hold, Input, Message, StreamPosition,
};
use serde_json::{Value, json};
use time::format_description::well_known::Rfc3339;
use time::{Duration, OffsetDateTime};

use crate::judge::evidence::Stored;

/// The first stamp of every log: 2030-01-01.
const START: OffsetDateTime = OffsetDateTime::UNIX_EPOCH.saturating_add(Duration::days(21_915));

/// The time that is `seconds` after the start of a log, in RFC 3339.
pub fn second(seconds: i64) -> String {
    (START + Duration::seconds(seconds))
        .format(&Rfc3339)
        .unwrap()
}

pub struct Log {
    pub games: Games,
    /// The broker's clock.
    pub now: OffsetDateTime,
    /// One for each message.
    pub decisions: Vec<Decision>,
    /// The messages as a stream would have them.
    pub messages: Vec<Stored>,
}

impl Log {
    pub fn new() -> Self {
        Self {
            games: Games::default(),
            now: START,
            decisions: Vec::new(),
            messages: Vec::new(),
        }
    }

    /// A log with the game `G`, whose secret is ABCDEF and whose pool is 1000 unless `settings` differ.
    pub fn with_game(settings: Value) -> Self {
        let mut definition = json!({"id": "G", "secret": "ABCDEF", "pool": 1000});
        let fields = definition.as_object_mut().unwrap();
        fields.extend(settings.as_object().unwrap().clone());
        let mut log = Self::new();
        assert_eq!(log.send("game.create", definition), "ok");
        log
    }

    pub fn set_clock(&mut self, seconds: i64) {
        self.now = START + Duration::seconds(seconds);
    }

    pub fn last_sequence(&self) -> u64 {
        self.decisions.len() as u64
    }

    /// Returns `ok`, `repeated`, or the code of the message's rejection or refusal.
    pub fn append(&mut self, input: Input<'_>) -> String {
        let at = StreamPosition {
            sequence: self.last_sequence() + 1,
            stamp: self.now,
        };
        let subject = match &input {
            Input::Guess(_) => "scoring.guesses".to_owned(),
            Input::Command(command) => format!("scoring.commands.{}", command.game()),
            _ => "scoring.commands._".to_owned(),
        };
        self.messages.push(Stored {
            subject,
            sequence: at.sequence,
            time: at.stamp,
            headers: String::new(),
            body: input.to_body(),
        });
        let decision = self.games.decide(&Message { at, input }).unwrap();
        let answer = match decision.events.last() {
            Some(event) if let Some(rejection) = event.rejection() => rejection.code.to_string(),
            Some(Event::Refused(error)) => error.code.clone(),
            Some(Event::Repeated(..)) => "repeated".to_owned(),
            _ => "ok".to_owned(),
        };
        self.decisions.push(decision);
        answer
    }

    /// Plays a guess in game `G`.
    pub fn guess(&mut self, id: &str, player: &str, code: &str) -> String {
        let guess = json!({"game": "G", "id": id, "player": player, "guess": code});
        self.append(Input::Guess(guess.to_string().as_bytes()))
    }

    /// Appends a request as a worker would, with a drawn secret and nonce that are made of its
    /// sequence.
    pub fn send(&mut self, endpoint: &str, body: Value) -> String {
        let sequence = self.last_sequence() + 1;
        let drawn = Drawn {
            secret: Some(Code::Values(vec![sequence])),
            nonce: Some(format!("{sequence:032x}")),
        };
        let command = match request(endpoint, &body) {
            Request::GameCreate(definition) => Command::Create(definition, drawn),
            Request::GameFund(request) => Command::Fund(request),
            Request::GameClose(request) => Command::Close(request.game),
            Request::GameCancel(request) => Command::Cancel(request),
            Request::GameDisqualify(request) => Command::Disqualify(request),
            Request::GameSettle(request) => Command::Settle(request),
            _ => panic!("{endpoint} is no command"),
        };
        self.append(Input::Command(command))
    }

    /// Sends a request about game `G`.
    pub fn rule(&mut self, endpoint: &str, mut body: Value) -> String {
        body["game"] = "G".into();
        self.send(endpoint, body)
    }

    pub fn close(&mut self) {
        assert_eq!(self.rule("game.close", json!({})), "ok");
    }

    pub fn disqualify(&mut self, player: &str) -> String {
        self.rule("game.disqualify", json!({"player": player}))
    }

    pub fn hold(&mut self, code: &str) {
        let after = self.last_sequence();
        let hold = Hold {
            after,
            lost_at: None,
            held: Held::new(code, "guesses were lost"),
        };
        self.games.expect([(after + 1, hold.clone())], after);
        self.append(Input::Hold(hold));
    }

    pub fn forget(&mut self) -> String {
        self.append(Input::Command(Command::Forget(id("G"))))
    }

    pub fn game(&self) -> &Game {
        self.games.get(&id("G")).unwrap()
    }

    pub fn view(&self) -> Value {
        json!(self.game().view())
    }

    pub fn entry(&self, guess: &str) -> Value {
        json!(self.game().entry(&guess.parse().unwrap()))
    }

    pub fn settlement(&self) -> Value {
        json!(self.game().settlement())
    }

    /// Who game `G` pays, as in `ada 616, bob 384`.
    pub fn paid(&self) -> String {
        brief(&self.settlement()["payouts"], &["player", "amount"])
    }
}

pub fn id(game: &str) -> GameId {
    game.parse().unwrap()
}

fn request(endpoint: &str, body: &Value) -> Request {
    Request::parse(endpoint, body.to_string().as_bytes()).unwrap()
}

/// A game's answer to `board` or `history`.
pub fn read(game: &Game, endpoint: &str, mut body: Value) -> Value {
    body["game"] = json!(game.id());
    match request(endpoint, &body) {
        Request::Board(request) => json!(game.board(&request)),
        Request::History(request) => json!(game.history(&request)),
        _ => panic!("{endpoint} is no read"),
    }
}

/// All that a game shows.
pub fn answers(game: &Game) -> Value {
    json!({
        "view": game.view(),
        "board": read(game, "board", json!({"limit": 10_000})),
        "history": read(game, "history", json!({"all": true, "limit": 10_000})),
        "settlement": game.settlement(),
    })
}

/// Some fields of each item, as in `ada 560, bob 500`.
pub fn brief(items: &Value, keys: &[&str]) -> String {
    let line = |item: &Value| {
        let fields = keys
            .iter()
            .map(|key| item[key].to_string().replace('"', ""));
        Vec::from_iter(fields).join(" ")
    };
    Vec::from_iter(items.as_array().unwrap().iter().map(line)).join(", ")
}
