//! Has the released worker write a store with every type of game in every state.

use std::collections::BTreeSet;

use async_nats::Subject;
use serde_json::{Value, json};

use crate::games::play;
use crate::release::{Kind, Version, bad_messages, create};
use crate::support::{Bus, Worker, guess, hand_back, hold, until};

/// The state that the release leaves a game in, and why.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Open,
    OpenUntilDeadline,
    ClosingByClose,
    ClosingByDeadline,
    ClosingBySolving,
    SettledByClose,
    SettledByDeadline,
    SettledBySolving,
}

impl Fate {
    const ALL: [Self; 8] = [
        Self::Open,
        Self::OpenUntilDeadline,
        Self::ClosingByClose,
        Self::ClosingByDeadline,
        Self::ClosingBySolving,
        Self::SettledByClose,
        Self::SettledByDeadline,
        Self::SettledBySolving,
    ];

    fn state(self) -> &'static str {
        match self {
            Self::Open | Self::OpenUntilDeadline => "open",
            Self::ClosingByClose | Self::ClosingByDeadline | Self::ClosingBySolving => "closing",
            Self::SettledByClose | Self::SettledByDeadline | Self::SettledBySolving => "settled",
        }
    }

    pub fn is_open(self) -> bool {
        self.state() == "open"
    }

    /// How the game ends at last. The test closes the open ones.
    pub fn ended_by(self) -> &'static str {
        match self {
            Self::ClosingByDeadline | Self::SettledByDeadline => "deadline",
            Self::ClosingBySolving | Self::SettledBySolving => "solved",
            _ => "close",
        }
    }
}

pub struct Game {
    pub id: String,
    pub kind: Kind,
    pub fate: Fate,
}

impl Game {
    fn all() -> Vec<Self> {
        let mut games = Vec::new();
        for kind in Kind::ALL {
            for fate in Fate::ALL {
                if fate.ended_by() != "solved" || kind.ends_when_solved() {
                    // A colon is spelled differently in a game's key, so that is covered too.
                    let id = format!("{kind:?}:{fate:?}");
                    games.push(Self { id, kind, fate });
                }
            }
        }
        games
    }

    pub fn definition(&self) -> Value {
        let mut definition = self.kind.definition(&self.id);
        if self.fate == Fate::OpenUntilDeadline {
            definition["ends_at"] = json!("2999-01-01T00:00:00Z");
        } else if self.fate.ended_by() == "deadline" {
            // It ends at once, so no guess counts.
            definition["ends_at"] = json!("2020-01-01T00:00:00Z");
        }
        definition
    }

    fn adas_guess(&self) -> Value {
        play(&self.id, "a", "ada", self.kind.codes().good)
    }
}

pub struct Store {
    pub games: Vec<Game>,
    /// A guess that has no outcome yet. The closing games wait for it.
    pub held: Vec<Subject>,
    /// The released worker, still running.
    pub worker: Worker,
}

impl Store {
    pub async fn written_by_the_release(bus: &Bus) -> Self {
        // A game whose deadline has passed would settle at once if nothing held it up.
        let (later, mut games): (Vec<_>, Vec<_>) = Game::all()
            .into_iter()
            .partition(|game| game.fate == Fate::ClosingByDeadline);
        let mut worker = Version::Released.worker(bus).await;
        for game in &games {
            create(bus, game.definition()).await;
        }
        worker.stop().await;

        let mut worker = play_every_game(bus, &games).await;
        send_what_is_refused(bus, &games).await;
        end_games(bus, &games, "settled").await;
        worker.stop().await;

        let held = hold(bus, &[guess("held", "BACDEF")]).await;
        let worker = Version::Released.worker(bus).await;
        for game in later {
            create(bus, game.definition()).await;
            games.push(game);
        }
        end_games(bus, &games, "closing").await;
        assert_nothing_is_left_out(bus, &games).await;
        Self {
            games,
            held,
            worker,
        }
    }
}

/// Ada and Bob tie, ahead of Cy. Ada's first copy is scored last, so her place takes a correction.
async fn play_every_game(bus: &Bus, games: &[Game]) -> Worker {
    let first_copies: Vec<_> = games.iter().map(Game::adas_guess).collect();
    let held = hold(bus, &first_copies).await;
    let worker = Version::Released.worker(bus).await;
    for game in games {
        let codes = game.kind.codes();
        bus.publish(&play(&game.id, "b", "bob", codes.good)).await;
        bus.publish(&game.adas_guess()).await;
        bus.publish(&play(&game.id, "c", "cy", codes.poor)).await;
    }
    until("the later copies are scored", async || {
        let results = bus.count("RESULTS").await + bus.count("SEALED").await;
        results == 3 * games.len() as u64
    })
    .await;
    hand_back(bus, held).await;
    worker
}

/// A conflict and a bad guess in every game, and the same outside any game.
async fn send_what_is_refused(bus: &Bus, games: &[Game]) {
    bus.publish(&guess("alone", "BACDEF")).await;
    bus.drained().await;
    bus.publish(&guess("alone", "ABCDEF")).await;
    bus.publish_all(bad_messages()).await;
    for game in games {
        let perfect = game.kind.codes().perfect;
        bus.publish(&play(&game.id, "c", "cy", perfect)).await;
        bus.publish(&play(&game.id, "bad", "cy", "1,2")).await;
    }
    bus.drained().await;
}

/// Ends the games that are to be left in `state`. Each then gets a perfect guess, too late.
async fn end_games(bus: &Bus, games: &[Game], state: &str) {
    let ending = || games.iter().filter(|game| game.fate.state() == state);
    for game in ending() {
        let perfect = game.kind.codes().perfect;
        match game.fate.ended_by() {
            "close" => drop(bus.ask("game.close", json!({"game": game.id})).await),
            "solved" => drop(bus.publish(&play(&game.id, "win", "cy", perfect)).await),
            _ => {}
        }
    }
    for game in ending() {
        until(&format!("{} is {state}", game.id), async || {
            bus.ask("game.get", json!({"game": game.id})).await["state"] == state
        })
        .await;
        let late = play(&game.id, "late", "eve", game.kind.codes().perfect);
        let sequence = bus.publish(&late).await;
        let request = json!({"game": game.id, "id": "late", "sequence": sequence});
        until("the late guess has its result", async || {
            bus.ask("result", request.clone()).await["id"] == "late"
        })
        .await;
    }
}

/// A store that lacked what it is meant to have would prove less than it seems to.
async fn assert_nothing_is_left_out(bus: &Bus, games: &[Game]) {
    let boards = bus.all("BOARDS").await;
    for game in games {
        let view = bus.ask("game.get", json!({"game": game.id})).await;
        assert_eq!(view["state"], game.fate.state(), "{view}");
        let correction = format!("scoring.boards.{}.place.", game.id);
        let is_corrected = boards
            .iter()
            .any(|stored| stored.subject.starts_with(&correction));
        assert!(
            is_corrected || game.fate.ended_by() == "deadline",
            "{}",
            game.id
        );
    }

    let rejections = bus.all("REJECTED").await;
    let codes: BTreeSet<_> = rejections
        .iter()
        .map(|stored| stored.json()["code"].to_string())
        .collect();
    // The one more is `id_conflict`.
    assert_eq!(codes.len(), bad_messages().len() + 1, "{codes:?}");
}
