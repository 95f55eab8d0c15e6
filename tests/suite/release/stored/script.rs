//! A game's script: what a release does with it, how it is left, and how it must go on.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::compare::includes;
use crate::games::{paid, play};
use crate::support::{Bus, PATIENCE, eventually};

/// The start of each id that [`Step::Crowd`] uses.
pub const CROWD: &str = "crowd-";

/// The names are long, so that a small crowd fills a page of a board.
pub fn crowd_member(number: usize) -> String {
    format!("p{number:0>200}")
}

#[derive(Clone)]
pub struct Guess {
    pub id: &'static str,
    pub player: &'static str,
    pub code: &'static str,
}

pub fn guess(id: &'static str, player: &'static str, code: &'static str) -> Guess {
    Guess { id, player, code }
}

impl Guess {
    pub fn message(&self, game: &str) -> Value {
        play(game, self.id, self.player, self.code)
    }
}

/// One thing that a game service does, through the API or the guess stream.
#[derive(Clone)]
pub enum Step {
    /// Publishes a guess, which must get a result.
    Scored(Guess),
    /// Publishes a message, which must be rejected with this code.
    Rejected(Value, &'static str),
    /// Publishes a guess, which may get either outcome.
    Sent(Guess),
    /// Publishes so many guesses of 560, from so many players in turn.
    Crowd { guesses: usize, players: usize },
    /// Asks an endpoint about the game. The reply must include the last value.
    Ask(&'static str, Value, Value),
    /// Waits until the game's view includes this.
    Until(Value),
}

pub fn scored(id: &'static str, player: &'static str, code: &'static str) -> Step {
    Step::Scored(guess(id, player, code))
}

pub fn rejected(guess: Guess, code: &'static str) -> Step {
    let Guess { id, player, .. } = guess;
    Step::Rejected(
        json!({"id": id, "player": player, "guess": guess.code}),
        code,
    )
}

/// A request that must succeed.
pub fn ask(endpoint: &'static str, request: Value) -> Step {
    Step::Ask(endpoint, request, json!({}))
}

pub fn refused(endpoint: &'static str, request: Value, code: &str) -> Step {
    Step::Ask(endpoint, request, json!({"error": {"code": code}}))
}

pub fn close() -> Step {
    ask("game.close", json!({}))
}

impl Step {
    async fn run(&self, bus: &Bus, game: &str) {
        let in_game = |request: &Value| merged(request.clone(), json!({"game": game}));
        match self {
            Self::Scored(guess) => {
                let outcome = submit(bus, &guess.message(game)).await;
                assert_eq!(outcome["id"], guess.id, "{game}: {outcome}");
            }
            Self::Rejected(message, code) => {
                let outcome = submit(bus, &in_game(message)).await;
                assert_eq!(outcome["error"]["code"], *code, "{game}: {message}");
            }
            Self::Sent(guess) => drop(submit(bus, &guess.message(game)).await),
            Self::Crowd { guesses, players } => {
                let nth = |n| {
                    let player = crowd_member(n % players);
                    play(game, format!("{CROWD}{n}"), &player, "BACDEF")
                };
                bus.publish_all((0..*guesses).map(nth)).await;
            }
            Self::Ask(endpoint, request, expected) => {
                let reply = bus.ask(endpoint, in_game(request)).await;
                let fails_as_expected = reply["error"].is_null() == expected["error"].is_null();
                assert!(
                    fails_as_expected && includes(&reply, expected),
                    "{game}: {endpoint} {request}\nexpected: {expected}\nreply:    {reply}"
                );
            }
            Self::Until(expected) => await_view(bus, game, expected).await,
        }
    }
}

/// Publishes a guess, and returns its result or its error.
pub async fn submit(bus: &Bus, message: &Value) -> Value {
    let sequence = bus.publish(message).await;
    outcome(bus, message, sequence).await
}

/// Waits until a stored message has its outcome.
pub async fn outcome(bus: &Bus, message: &Value, sequence: u64) -> Value {
    let request = json!({"game": message["game"], "id": message["id"], "sequence": sequence});
    eventually(&format!("{request} has an outcome"), async || {
        let reply = bus.ask("result", request.clone()).await;
        (reply["error"]["code"] != "not_found").then_some(reply)
    })
    .await
}

async fn await_view(bus: &Bus, game: &str, expected: &Value) {
    let gives_up_at = Instant::now() + PATIENCE;
    loop {
        let view = bus.ask("game.get", json!({"game": game})).await;
        if includes(&view, expected) {
            return;
        }
        assert!(
            Instant::now() < gives_up_at,
            "{game}\nexpected: {expected}\nview:     {view}"
        );
        sleep(Duration::from_millis(100)).await;
    }
}

/// Does something for each item, several at a time, as it is mostly waiting. Keeps their order.
pub async fn for_each<I, T>(
    items: impl IntoIterator<Item = I>,
    action: impl AsyncFn(I) -> T,
) -> Vec<T> {
    let actions = stream::iter(items).map(|item| action(item));
    actions.buffered(16).collect().await
}

/// An object with the fields of both. Those of `changes` win.
pub fn merged(mut object: Value, changes: Value) -> Value {
    let Value::Object(changes) = changes else {
        panic!("{changes} is no object");
    };
    object.as_object_mut().unwrap().extend(changes);
    object
}

#[derive(Default)]
pub struct Game {
    pub id: String,
    pub definition: Value,
    /// Today's worker refuses the definition, as the changelog says. The game itself stands.
    pub is_outdated: bool,
    /// The game's first guesses. A slow worker takes them, so that later ones are scored first.
    pub slow: Vec<Guess>,
    pub opening: Vec<Step>,
    /// These follow the event that the game's group shares, such as a restore.
    pub then: Vec<Step>,
    /// Published once the release's workers have stopped.
    pub backlog: Vec<Guess>,
    /// Part of the view with which the release leaves the game.
    pub left_as: Value,
    pub after_upgrade: Vec<Step>,
    /// The payouts, as in `ada 750, bob 250`.
    pub payouts: String,
    /// More of the settlement.
    pub settlement: Value,
}

impl Game {
    /// A classic Codemojex game with a pool of 1000, unless `settings` says otherwise. Against its
    /// secret ABCDEF, BACDEF scores 560, XBCDEF 500, FBCDEA 400 and AAAAAA 300.
    ///
    /// The ids have a colon, which the releases spell differently in a game's key.
    pub fn new(id: &str, settings: Value) -> Self {
        let defaults = json!({"id": id, "secret": "ABCDEF", "pool": 1000});
        Self {
            id: id.to_owned(),
            definition: merged(defaults, settings),
            ..Self::default()
        }
    }

    pub fn outdated(mut self) -> Self {
        self.is_outdated = true;
        self
    }

    pub fn slow(mut self, guesses: impl IntoIterator<Item = Guess>) -> Self {
        self.slow.extend(guesses);
        self
    }

    pub fn opening(mut self, steps: impl IntoIterator<Item = Step>) -> Self {
        self.opening.extend(steps);
        self
    }

    pub fn then(mut self, steps: impl IntoIterator<Item = Step>) -> Self {
        self.then.extend(steps);
        self
    }

    pub fn backlog(mut self, guesses: impl IntoIterator<Item = Guess>) -> Self {
        self.backlog.extend(guesses);
        self
    }

    /// The game's `state`, and more of its view.
    pub fn left(mut self, state: &str, view: Value) -> Self {
        self.left_as = merged(view, json!({"state": state}));
        self
    }

    pub fn after_upgrade(mut self, steps: impl IntoIterator<Item = Step>) -> Self {
        self.after_upgrade.extend(steps);
        self
    }

    pub fn pays(mut self, payouts: &str, settlement: Value) -> Self {
        self.payouts = payouts.to_owned();
        self.settlement = settlement;
        self
    }

    pub fn is_left(&self, state: &str) -> bool {
        self.left_as["state"] == state
    }

    pub fn is_forgotten(&self) -> bool {
        self.left_as["forgotten"] == true
    }

    pub async fn run(&self, bus: &Bus, steps: &[Step]) {
        for step in steps {
            step.run(bus, &self.id).await;
        }
    }

    pub async fn await_being_left(&self, bus: &Bus) {
        await_view(bus, &self.id, &self.left_as).await;
    }

    pub async fn assert_settles_rightly(&self, bus: &Bus) {
        await_view(bus, &self.id, &json!({"state": "settled"})).await;
        let settlement = bus.settlement(&self.id).await;
        assert_eq!(paid(&settlement), self.payouts, "{settlement}");
        assert!(includes(&settlement, &self.settlement), "{settlement}");
        for field in ["void", "incomplete", "disqualified"] {
            assert_eq!(settlement[field], self.settlement[field], "{settlement}");
        }
    }
}
