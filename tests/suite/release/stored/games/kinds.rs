//! Every kind of game in every state, with nothing that the first release lacked.

use serde_json::{Value, json};

use crate::release::stored::script::{
    Game, Step, close, crowd_member, guess, merged, rejected, scored,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Classic,
    Golden,
    Blind,
    Wordle,
}

/// Guesses for one kind of game.
pub struct Codes {
    pub perfect: &'static str,
    pub good: &'static str,
    pub poor: &'static str,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Classic, Self::Golden, Self::Blind, Self::Wordle];

    /// In Codemojex they score 600, 560 and 300. In Distance Wordle only solving counts, so a good
    /// guess is a perfect one.
    pub fn codes(self) -> Codes {
        match self {
            Self::Wordle => Codes {
                perfect: "1,3,5,4",
                good: "1,3,5,4",
                poor: "1,4,3,0",
            },
            _ => Codes {
                perfect: "🍎🍌🍇🍓🍒❤",
                good: "🍌🍎🍇🍓🍒❤",
                poor: "🍎🍎🍎🍎🍎🍎",
            },
        }
    }

    pub fn game(self, name: &str, settings: Value) -> Game {
        let mut definition = match self {
            Self::Classic => json!({"keyboard": "🍎🍌🍇🍓🍒❤🥝"}),
            Self::Golden => json!({"type": "golden", "weights": [3, 1]}),
            Self::Blind => json!({"type": "blind"}),
            Self::Wordle => json!({"rules": "distance-wordle", "number_values": 6}),
        };
        definition["secret"] = json!(self.codes().perfect);
        Game::new(&format!("{self:?}:{name}"), merged(definition, settings))
    }

    /// Ada and Bob tie, ahead of Zoë. There is a repeat, a conflict and a bad guess too.
    fn played(self, name: &str, settings: Value) -> Game {
        let codes = self.codes();
        self.game(name, settings).opening([
            scored("a", "ada", codes.good),
            scored("b", "bob", codes.good),
            scored("z", "Zoë", codes.poor),
            scored("a", "ada", codes.good),
            rejected(guess("z", "Zoë", codes.perfect), "id_conflict"),
            rejected(guess("bad", "Zoë", "1,2"), "invalid_guess"),
        ])
    }

    fn late_guess(self) -> Step {
        scored("late", "eve", self.codes().perfect)
    }

    /// Each way of ending, left in `state`.
    fn ended(self, state: &str) -> Vec<Game> {
        let tie = match self {
            Self::Classic | Self::Wordle => "ada 500, bob 500",
            Self::Golden => "ada 750, bob 250",
            Self::Blind => "ada 501, bob 312, Zoë 187",
        };
        let closed = self.played(&format!("closed:{state}"), json!({}));
        let closed = closed.opening([close()]);
        let past = json!({"ends_at": "2020-01-01T00:00:00Z"});
        let overdue = self.played(&format!("overdue:{state}"), past);
        let mut games = vec![
            closed.pays(tie, json!({"ended_by": "close"})),
            overdue.pays("", json!({"ended_by": "deadline", "unpaid": 1000})),
        ];

        let solved = match self {
            Self::Classic => Some("Zoë 1000"),
            Self::Golden => Some("Zoë 750, ada 250"),
            Self::Blind | Self::Wordle => None,
        };
        games.extend(solved.map(|payouts| {
            self.played(&format!("solved:{state}"), json!({}))
                .opening([scored("win", "Zoë", self.codes().perfect)])
                .pays(payouts, json!({"ended_by": "solved"}))
        }));
        let leave = |game: Game| game.opening([self.late_guess()]).left(state, json!({}));
        games.into_iter().map(leave).collect()
    }

    /// Dee joins the tie, after the upgrade or in the backlog.
    fn open(self, name: &str, settings: Value) -> Game {
        let payouts = match self {
            Self::Classic | Self::Wordle => "ada 334, bob 333, dee 333",
            Self::Golden => "ada 750, bob 250",
            Self::Blind => "ada 436, bob 271, dee 163, Zoë 130",
        };
        self.played(name, settings)
            .left("open", json!({}))
            .pays(payouts, json!({"ended_by": "close", "players": 4}))
    }
}

pub fn at_rest() -> Vec<Game> {
    let mut games = Vec::new();
    for kind in Kind::ALL {
        let deadline = json!({"ends_at": "2999-01-01T00:00:00Z"});
        for game in [kind.open("open", json!({})), kind.open("timed", deadline)] {
            games.push(game.after_upgrade([scored("d", "dee", kind.codes().good), close()]));
        }
        games.extend(kind.ended("settled"));
    }

    // Only the store knows this secret, and the commitment shows whether it is kept.
    let drawn = json!({"type": "blind", "secret": null, "keyboard": "ABCDEFGH"});
    let drawn = Game::new("drawn:open", drawn)
        .opening([scored("a", "ada", "AAAAAA")])
        .left("open", json!({}))
        .after_upgrade([
            rejected(guess("x", "bob", "XBCDEF"), "invalid_guess"),
            close(),
        ])
        .pays("ada 1000", json!({}));

    // The releases showed these weights, and did not use them.
    let weighted = |id| {
        Game::new(id, json!({"weights": [3, 1]}))
            .outdated()
            .opening([scored("a", "ada", "BACDEF")])
            .pays("ada 500, bob 500", json!({"type": "classic"}))
    };
    let tie = || [scored("b", "bob", "BACDEF"), close()];
    games.push(
        weighted("weighted:open")
            .left("open", json!({}))
            .after_upgrade(tie()),
    );
    games.push(
        weighted("weighted:settled")
            .opening(tie())
            .left("settled", json!({})),
    );

    games.extend([drawn, crowded("crowded:settled")]);
    games
}

/// Its final board takes two pages, and an archive of it has several segments.
pub fn crowded(id: &str) -> Game {
    let (guesses, players) = (250, 200);
    let payouts: Vec<_> = (0..players)
        .map(|n| format!("{} 5", crowd_member(n)))
        .collect();
    Game::new(id, json!({}))
        .opening([Step::Crowd { guesses, players }, close()])
        .left("settled", json!({}))
        .pays(&payouts.join(", "), json!({"players": players}))
}

pub fn in_flight() -> Vec<Game> {
    let mut games = Vec::new();
    for kind in Kind::ALL {
        let good = kind.codes().good;
        let backlog = [
            guess("b", "bob", good),
            guess("b", "eve", good),
            guess("d", "dee", good),
        ];
        let behind = kind.open("behind", json!({})).backlog(backlog);
        games.push(behind.after_upgrade([close()]));
        games.extend(kind.ended("closing"));
    }
    games
}
