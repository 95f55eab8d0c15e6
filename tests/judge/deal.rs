//! Makes up games, and keeps what a game service would know of them.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::{Value, json};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

/// By id, which is also the order in which they were created.
pub type Games = BTreeMap<String, Dealt>;

/// What the game service has asked for in a game, and has been told. The log must bear it out.
#[derive(Clone)]
pub struct Dealt {
    pub definition: Value,
    /// The start that the workers reported.
    pub start: u64,
    /// If it was closed: the newest sequence that was confirmed before the close was first sent,
    /// and the stream's position after its reply.
    pub closed_between: Option<(u64, u64)>,
    /// Whether a `game.cancel` succeeded.
    pub is_cancelled: bool,
    /// The players for whom a `game.disqualify` succeeded.
    pub disqualified: BTreeSet<String>,
    /// The amounts for which a `game.fund` succeeded, by id.
    pub funds: BTreeMap<String, u64>,
    /// The ids for which a `game.fund` was refused.
    pub refused_funds: BTreeSet<String>,
}

impl Dealt {
    pub fn new(definition: Value, start: u64) -> Self {
        Self {
            definition,
            start,
            closed_between: None,
            is_cancelled: false,
            disqualified: BTreeSet::new(),
            funds: BTreeMap::new(),
            refused_funds: BTreeSet::new(),
        }
    }

    pub fn id(&self) -> &str {
        self.definition["id"].as_str().unwrap()
    }

    pub fn ends_at(&self) -> Option<OffsetDateTime> {
        time(&self.definition["ends_at"])
    }

    pub fn number(&self, setting: &str) -> Option<u64> {
        self.definition[setting].as_u64()
    }

    /// Takes in the reply to a `game.fund`. Returns false for one that no fund may get.
    pub fn note_fund(&mut self, request: &Value, reply: &Value) -> bool {
        let id = request["id"].as_str().unwrap().to_owned();
        if reply["error"].is_null() {
            self.funds.insert(id, request["amount"].as_u64().unwrap());
        } else {
            self.refused_funds.insert(id);
        }
        reply["error"].is_null() || reply["error"]["code"] == "game_ended"
    }
}

/// A setting that is a time, if it is set.
pub fn time(setting: &Value) -> Option<OffsetDateTime> {
    Some(OffsetDateTime::parse(setting.as_str()?, &Rfc3339).unwrap())
}

/// Any four numbers in a row give one game of each kind.
pub fn definition(number: u64, ends_at: Option<OffsetDateTime>, random: &mut Rng) -> Value {
    let mut symbols = ["A", "B", "C", "D", "E", "F", "G", "H"];
    random.shuffle(&mut symbols);
    let mut game = json!({
        "id": format!("G{number:05}"),
        "pool": random.u64(..100_000),
        "secret": symbols[..6],
    });
    match number % 4 {
        0 => game["type"] = json!("classic"),
        1 => game["type"] = json!("golden"),
        2 => game["type"] = json!("blind"),
        _ => {
            game["rules"] = json!("distance-wordle");
            game["number_values"] = json!(4);
            game["secret"] = json!([random.u8(..4), random.u8(..4)]);
        }
    }
    if random.bool() {
        let weights = (0..random.u8(1..8)).map(|_| random.u64(1..100)).collect();
        if game["type"] == "golden" || game["type"] == "blind" {
            game["weights"] = weights;
        }
    }
    if let Some(ends_at) = ends_at {
        game["ends_at"] = json!(ends_at.format(&Rfc3339).unwrap());
    }
    game
}

/// Leaves a third of all games plain, and gives each of the others any mix of the further settings.
/// Only with a `starts_at` to choose does it set anything that goes by the clock.
pub fn add_settings(game: &mut Value, starts_at: Option<OffsetDateTime>, random: &mut Rng) {
    if random.u8(..3) == 0 {
        return;
    }
    let mut choices = vec![
        ("max_attempts", json!(random.u8(1..=3))),
        ("min_players", json!(random.u8(1..=6))),
        ("pool_per_guess", json!(random.u8(1..100))),
        ("metadata", json!({"room": random.u16(..)})),
    ];
    if let Some(starts_at) = starts_at {
        choices.push(("starts_at", json!(starts_at.format(&Rfc3339).unwrap())));
        choices.push(("duration", json!(1)));
    }
    for (setting, value) in choices {
        if random.bool() {
            game[setting] = value;
        }
    }
    add_money(game);
}

/// The pool is random, so it serves as the seed.
fn add_money(game: &mut Value) {
    let mut random = Rng::with_seed(game["pool"].as_u64().unwrap());
    let is_wordle = game["rules"] == "distance-wordle";
    let min_score = if is_wordle {
        random.i64(-3..0)
    } else {
        random.i64(1..500)
    };
    let mut choices = vec![
        ("fee", json!(random.u8(100..))),
        ("min_score", json!(min_score)),
        ("reveal", json!(true)),
    ];
    if is_wordle {
        choices.push(("type", json!("golden")));
    }
    for (setting, value) in choices {
        if random.bool() {
            game[setting] = value;
        }
    }
}

pub fn fund(game: &str, random: &mut Rng) -> Value {
    json!({"game": game, "id": format!("f{}", random.u64(..)), "amount": random.u64(1..1000)})
}
