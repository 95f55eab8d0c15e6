//! All that a release tells its users about a store, to be compared with what today's worker does.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::compare::{assert_includes, includes};
use super::games::verbatim::UNSET_DEADLINE;
use super::script::{CROWD, Game, crowd_member, for_each, merged};
use crate::release::Release;
use crate::support::{Bus, Stored};

/// The longest page that the API gives.
const EVERYTHING: u64 = 10_000;

/// The id of the guess that the release never scores.
pub const SLOW: &str = "slow";

const LIST_REJECTIONS: &[&str] = &["rejected", "list", "--json"];

/// The streams in which users may read outcomes.
const OUTCOMES: [&str; 3] = ["RESULTS", "REJECTED", "SETTLEMENTS"];

type Question = (&'static str, Value);

pub struct Answers {
    exchanges: Vec<(Question, Value)>,
    /// The games in flight. They move on as soon as a worker runs, so they are not compared.
    moving: BTreeSet<String>,
    rejections: Vec<Value>,
    outcomes: Vec<Stored>,
    /// Guesses that have their result, but for most of each crowd's.
    pub scored: Vec<Value>,
    /// By the game's id.
    pub commitments: BTreeMap<String, String>,
    /// What `game export` printed, by the game's id.
    pub exports: BTreeMap<String, String>,
}

impl Answers {
    /// None of the questions changes anything.
    pub async fn of(release: Release, bus: &Bus, at_rest: &[Game], in_flight: &[Game]) -> Self {
        let mut answers = Self {
            exchanges: Vec::new(),
            moving: in_flight.iter().map(|game| game.id.clone()).collect(),
            rejections: release.cli(bus, LIST_REJECTIONS).await.exits(0).lines(),
            outcomes: outcomes(bus).await,
            scored: Vec::new(),
            commitments: commitments(bus).await,
            exports: exports(release, bus, at_rest).await,
        };
        let mut questions = about_all_games(release);
        questions.extend(at_rest.iter().flat_map(|game| about_a_game(release, game)));
        for (message, sequence) in guesses(bus).await {
            let by_id = json!({"id": message["id"], "game": message["game"]});
            let by_sequence = merged(by_id.clone(), json!({"sequence": sequence}));
            if bus.ask("result", by_sequence.clone()).await["error"].is_null() {
                answers.scored.push(message.clone());
            }
            if !answers.is_moving(&message["game"]) && message["id"] != SLOW {
                questions.extend([("result", by_id), ("result", by_sequence)]);
            }
        }
        let replies = for_each(&questions, async |question| {
            answers.ask(bus, question).await
        })
        .await;
        answers.exchanges = questions.into_iter().zip(replies).collect();
        answers
    }

    fn is_moving(&self, game: &Value) -> bool {
        game.as_str().is_some_and(|id| self.moving.contains(id))
    }

    /// The reply, less what is not promised to stay.
    async fn ask(&self, bus: &Bus, (endpoint, request): &Question) -> Value {
        let mut reply = bus.ask(endpoint, request.clone()).await;
        // A code is promised, and its wording is not.
        for field in ["error", "held"] {
            if let Some(Value::Object(explained)) = reply.get_mut(field) {
                explained.remove("message");
            }
        }
        if let Some(Value::Array(views)) = reply.get_mut("games") {
            views.retain(|view| !self.is_moving(&view["id"]));
            for view in views {
                if let Some(Value::Object(held)) = view.get_mut("held") {
                    held.remove("message");
                }
            }
            if request["state"].is_string() {
                reply["total"].take();
            }
        }
        reply
    }

    /// Asks the same questions again, of whichever worker is running now.
    pub async fn assert_unchanged(&self, bus: &Bus) {
        self.assert_replies_unchanged(bus, |_| true).await;

        let rejections = bus.cli(LIST_REJECTIONS, "").await.exits(0).lines();
        for mut released in self.rejections.clone() {
            // The releases gave the time of the rejection itself.
            released["time"] = time_of_message(&released).into();
            let is_listed = rejections.iter().any(|now| includes(now, &released));
            assert!(is_listed, "no longer listed: {released}");
        }

        let now = outcomes(bus).await;
        let text = |stored: &Stored| String::from_utf8(stored.body.clone()).unwrap();
        let bodies = BTreeMap::from_iter(now.iter().map(|it| (&it.subject, text(it))));
        assert_eq!(bodies.len(), now.len(), "a subject has two messages");
        for released in &self.outcomes {
            assert_eq!(bodies.get(&released.subject), Some(&text(released)));
        }
    }

    /// The same, for what the API says of one game.
    pub async fn assert_unchanged_for(&self, bus: &Bus, game: &Game) {
        let is_about_it = |request: &Value| request["game"] == game.id;
        self.assert_replies_unchanged(bus, is_about_it).await;
    }

    async fn assert_replies_unchanged(&self, bus: &Bus, is_wanted: impl Fn(&Value) -> bool) {
        let exchanges = self.exchanges.iter();
        let exchanges = Vec::from_iter(exchanges.filter(|((_, request), _)| is_wanted(request)));
        assert!(!exchanges.is_empty());
        for_each(exchanges, async |(question, released)| {
            let (endpoint, request) = question;
            let now = self.ask(bus, question).await;
            assert_includes(&now, released, format_args!("{endpoint} {request}"));
        })
        .await;
    }
}

/// A rejection's subject ends in the stamp of its message.
fn time_of_message(rejection: &Value) -> String {
    let subject = rejection["subject"].as_str().unwrap();
    let stamp = subject.rsplit('-').next().unwrap().parse().unwrap();
    let time = OffsetDateTime::from_unix_timestamp_nanos(stamp).unwrap();
    time.format(&Rfc3339).unwrap()
}

/// Each message in the guess stream with its sequence, but only a few of each crowd's. The
/// histories have them all.
async fn guesses(bus: &Bus) -> Vec<(Value, u64)> {
    let is_wanted = |(message, _): &(Value, u64)| {
        let id = message["id"].as_str().unwrap_or_default();
        !id.starts_with(CROWD) || id.ends_with("00")
    };
    let stored = bus.all("GUESSES").await;
    let messages = stored.iter().map(|it| (it.json(), it.sequence));
    messages.filter(is_wanted).collect()
}

async fn commitments(bus: &Bus) -> BTreeMap<String, String> {
    let list = bus.ask("game.list", json!({"limit": EVERYTHING})).await;
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let commitment = |view: &Value| Some((text(&view["id"])?, text(&view["commitment"])?));
    let views = list["games"].as_array().unwrap();
    views.iter().filter_map(commitment).collect()
}

async fn exports(release: Release, bus: &Bus, games: &[Game]) -> BTreeMap<String, String> {
    let can_export = |game: &&Game| {
        let release_can = release != Release::V0_1_0 && game.id != UNSET_DEADLINE;
        release_can && game.is_left("settled") && !game.is_forgotten()
    };
    let export = async |game: &Game| {
        let ran = release.cli(bus, &["game", "export", &game.id]).await;
        (game.id.clone(), ran.exits(0).out)
    };
    BTreeMap::from_iter(for_each(games.iter().filter(can_export), export).await)
}

async fn outcomes(bus: &Bus) -> Vec<Stored> {
    let mut all = Vec::new();
    for stream in OUTCOMES {
        all.extend(bus.all(stream).await);
    }
    all
}

fn about_all_games(release: Release) -> Vec<Question> {
    let mut lists = vec![json!({}), json!({"limit": 7, "offset": 5})];
    lists.extend(["open", "closing", "settled"].map(|state| json!({"state": state})));
    if release != Release::V0_1_0 {
        lists.extend([json!({"order": "newest"}), json!({"prefix": "room:"})]);
    }
    let whole = |list| ("game.list", merged(json!({"limit": EVERYTHING}), list));
    let mut questions = Vec::from_iter(lists.into_iter().map(whole));
    questions.push(("game.get", json!({"game": "nowhere"})));
    questions
}

fn about_a_game(release: Release, game: &Game) -> Vec<Question> {
    let about = |endpoint, request| (endpoint, merged(request, json!({"game": game.id})));
    let mut questions = vec![
        about("game.get", json!({})),
        about("board", json!({"limit": EVERYTHING})),
        about("board", json!({"around": "bob", "limit": 1})),
    ];
    for player in ["ada", "bob", "eve", "Zoë", &crowd_member(7)] {
        questions.push(about("history", json!({"player": player})));
    }
    if release != Release::V0_1_0 {
        let newest = json!({"all": true, "order": "newest", "offset": 1, "limit": 2});
        questions.push(about("history", json!({"all": true, "limit": EVERYTHING})));
        questions.push(about("history", newest));
    }
    if !game.is_outdated {
        let another = merged(game.definition.clone(), json!({"pool": 1}));
        questions.push(("game.create", game.definition.clone()));
        questions.push(("game.create", another));
    }
    if !game.is_left("open") {
        questions.push(about("game.close", json!({})));
    }
    questions
}
