//! Input that release 0.1.0 read otherwise than later ones do. What it made of that stands.

use serde_json::{Value, json};

use crate::release::stored::script::{Game, Step, close, guess, rejected, scored};

/// The id of a game that release 0.1.1 could not export.
pub const UNSET_DEADLINE: &str = "verbatim:deadline";

const FRUIT: &str = "🍎🍌🍇🍓🍒🍑";
const SWAPPED: &str = "🍌🍎🍇🍓🍒🍑";

/// To the release, the banana with an invisible character after it was another symbol.
const PASTED: &str = "🍎 🍌\u{200b} 🍇 🍓 🍒 🍑";

/// It took the invisible character for a symbol of its own.
const FIVE_FRUIT: &str = "🍎🍌\u{200b}🍇🍓🍒";
const SIX_FRUIT: &str = "🍎🍌\u{200b}🍇🍓🍒🍑";

/// A new copy of a guess is read as today. Where that makes it another guess, it is refused.
pub fn refusal_of_a_copy(message: &Value) -> Option<&'static str> {
    if message["player"] == "" {
        return Some("invalid_guess");
    }
    (message["guess"] == PASTED).then_some("id_conflict")
}

pub fn at_rest() -> Vec<Game> {
    // Read as they are today, Ada's guess and both of Eve's would win.
    let wrapped = json!({"game": "verbatim:guesses", "id": "e1", "player": "eve", "guess": FRUIT});
    let event = json!({"specversion": "1.0", "id": "e1", "data": wrapped});
    let guesses = Game::new("verbatim:guesses", json!({"secret": FRUIT}))
        .opening([
            scored("a", "ada", PASTED),
            scored("blank", "", SWAPPED),
            Step::Rejected(event, "invalid_guess"),
            rejected(guess("e2", "eve", SIX_FRUIT), "invalid_guess"),
        ])
        .left("open", json!({}))
        .after_upgrade([close()])
        .pays(" 1000", json!({"ended_by": "close", "players": 2}));

    // The commitment is to the secret as it was pasted.
    let secret = Game::new(
        "verbatim:secret",
        json!({"type": "blind", "secret": PASTED}),
    )
    .opening([scored("a", "ada", PASTED)])
    .left("open", json!({}))
    .after_upgrade([scored("b", "bob", SWAPPED), close()])
    .pays("ada 616, bob 384", json!({}));

    let five = Game::new("verbatim:five", json!({"secret": FIVE_FRUIT}))
        .outdated()
        .left("open", json!({}))
        .after_upgrade([scored("b", "bob", FIVE_FRUIT)])
        .pays("bob 1000", json!({"ended_by": "solved"}));

    let unset = json!({"ends_at": "0001-01-01T00:00:00Z"});
    let unset = Game::new(UNSET_DEADLINE, unset.clone())
        .outdated()
        .left("settled", unset)
        .pays("", json!({"ended_by": "deadline"}));

    vec![guesses, secret, five, unset]
}
