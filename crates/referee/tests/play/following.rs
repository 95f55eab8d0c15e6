//! A follower refuses any event that would count or pay twice.

use scoring_referee::{Change, Decision, Event, Games, Prizes};
use serde_json::json;

use crate::log::Log;

/// The decisions on a create, a fund, the winner's guess, another's, a close and a settle.
fn decisions() -> Vec<Decision> {
    let mut log = Log::with_game(json!({"review": true}));
    log.rule("game.fund", json!({"id": "f", "amount": 5}));
    log.guess("g", "ada", "BACDEF");
    log.guess("h", "bob", "AAAAAA");
    log.close();
    log.rule("game.settle", json!({}));
    log.decisions
}

/// The error that a follower reports when it applies these decisions.
fn follower_error<'a>(decisions: impl IntoIterator<Item = &'a Decision>) -> String {
    let mut games = Games::default();
    let followed = decisions.into_iter().try_for_each(|it| games.follow(it));
    followed.expect_err("it followed them all").cause
}

#[test]
fn no_event_takes_effect_twice() {
    let decisions = decisions();
    for (repeated, cause) in [
        (0, "game G is created twice"),
        (1, "fund f is added twice"),
        (2, "guess g is counted twice"),
        (4, "game G is closing"),
        (5, "game G is settled"),
    ] {
        let with_repeat = decisions[..=repeated].iter().chain([&decisions[repeated]]);
        assert_eq!(follower_error(with_repeat), cause);
    }
}

#[test]
fn a_game_that_has_missed_an_event_does_not_pay() {
    let decisions = decisions();
    for (missed, cause) in [
        (0, "game G was never created"),
        (1, "game G does not add up"),
        (2, "game G pays others than its leaders"),
        (4, "game G is open"),
    ] {
        let error = follower_error(decisions[..missed].iter().chain(&decisions[missed + 1..]));
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_void_game_does_not_pay() {
    let mut decisions = decisions();
    let Event::Changed(_, Change::Settled(Prizes { void, .. })) = &mut decisions[5].events[1]
    else {
        panic!("the last decision settles");
    };
    *void = Some(scoring_client::Void::TooFewPlayers);
    assert_eq!(follower_error(&decisions), "game G is void, and pays");
}

#[test]
fn a_guess_is_not_played_after_the_end() {
    let decisions = decisions();
    let close_before_guess = [0, 4, 2].map(|number| &decisions[number]);
    assert_eq!(follower_error(close_before_guess), "game G is closing");
}
