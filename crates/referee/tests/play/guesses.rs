//! What becomes of a guess, and where a game ends.

use scoring::payout::MAX_POOL;
use scoring_referee::Input;
use serde_json::{Value, json};

use crate::log::{Log, answers, brief, read, second};

#[test]
fn an_id_belongs_to_its_first_valid_copy() {
    let mut log = Log::with_game(json!({}));
    assert_eq!(log.guess("g", "eve", "ABC"), "invalid_guess");
    assert_eq!(log.guess("g", "ada", "BACDEF"), "ok");
    assert_eq!(log.guess("g", "ada", "B A C D E F"), "repeated");
    assert_eq!(log.guess("g", "bob", "BACDEF"), "id_conflict");
    assert_eq!(log.guess("g", "ada", "ABCDEF"), "id_conflict");
    let rows = &read(log.game(), "board", json!({}))["rows"];
    assert_eq!(brief(rows, &["player", "score", "attempts"]), "ada 560 1");
    assert_eq!(log.entry("g")["sequence"], 3);
}

#[test]
fn nobody_wins_after_the_close_with_what_late_feedback_gave_away() {
    let mut log = Log::with_game(json!({"max_attempts": 1, "review": true}));
    log.guess("honest", "ada", "BACDEF");
    log.guess("g", "eve", "AAAAAA");
    assert_eq!(log.guess("g", "eve", "ABCDEF"), "id_conflict");
    assert_eq!(log.guess("h", "eve", "ABCDEF"), "no_attempts_left");
    log.close();

    assert_eq!(log.guess("g", "eve", "ABCDEF"), "id_conflict");
    assert_eq!(log.guess("h", "eve", "ABCDEF"), "ok");
    assert_eq!(log.entry("h")["reason"], "after_end");
    log.rule("game.settle", json!({}));
    assert_eq!(log.paid(), "ada 1000");
}

#[test]
fn a_guess_beyond_max_attempts_gets_no_feedback_and_adds_nothing() {
    let mut log = Log::with_game(json!({"max_attempts": 2, "pool_per_guess": 10}));
    assert_eq!(log.guess("1", "ada", "AAAAAA"), "ok");
    assert_eq!(log.guess("2", "ada", "BBBBBB"), "ok");
    assert_eq!(log.guess("3", "ada", "ABCDEF"), "no_attempts_left");
    assert_eq!(log.entry("3"), Value::Null);
    assert_eq!(log.guess("2", "ada", "BBBBBB"), "repeated");
    // The rejection has left the id free.
    assert_eq!(log.guess("3", "bob", "ABCDEF"), "ok");
    assert_eq!(log.paid(), "bob 1030");
}

#[test]
fn the_first_600_ends_a_game_and_a_disqualification_does_not_move_that() {
    let mut log = Log::with_game(json!({"review": true, "pool_per_guess": 1}));
    log.guess("1", "cy", "BACDEF");
    log.guess("2", "eve", "ABCDEF");
    log.guess("3", "bob", "ABCDEF");
    log.guess("4", "eve", "AAAAAA");
    log.close();
    let late = log.entry("4");
    assert_eq!(
        (&late["reason"], &late["final"]),
        (&json!("after_end"), &json!(true))
    );

    log.disqualify("eve");
    log.rule("game.settle", json!({}));
    assert_eq!(log.paid(), "cy 1002");
    assert_eq!(log.settlement()["end_sequence"], 3);
    assert_eq!(log.entry("2")["reason"], "disqualified");
    assert_eq!(log.entry("4"), late);
}

#[test]
fn a_600_waits_for_the_quorum_and_ends_nothing_once_its_player_is_disqualified() {
    for (disqualified, state) in [("nobody", "settled"), ("eve", "open")] {
        let mut log = Log::with_game(json!({"min_players": 2}));
        log.guess("1", "eve", "ABCDEF");
        assert_eq!(read(log.game(), "board", json!({}))["players_needed"], 1);
        log.disqualify(disqualified);
        log.guess("2", "bob", "AAAAAA");
        assert_eq!(log.view()["state"], state);
        assert_eq!(read(log.game(), "board", json!({}))["players_needed"], 0);
    }
}

#[test]
fn a_deadline_falls_just_before_the_first_message_stamped_at_it_and_then_stays() {
    let mut log = Log::with_game(json!({"starts_at": second(5), "ends_at": second(10)}));
    log.set_clock(4);
    assert_eq!(log.guess("early", "ada", "ABCDEF"), "unknown_game");
    log.set_clock(5);
    log.guess("in-time", "ada", "BACDEF");
    // A new leader's clock is behind, and a service must not refund what has been played.
    log.set_clock(4);
    assert_eq!(log.guess("in-time", "ada", "BACDEF"), "repeated");
    log.set_clock(10);
    log.guess("late", "bob", "ABCDEF");
    log.set_clock(9);
    log.guess("later", "cy", "ABCDEF");

    assert_eq!(log.paid(), "ada 1000");
    assert_eq!(log.settlement()["ended_by"], "deadline");
    assert_eq!(log.settlement()["end_sequence"], 4);
    assert_eq!(log.entry("later")["reason"], "after_end");
}

#[test]
fn the_clock_starts_with_the_quorum_and_a_tick_ends_the_game() {
    for (ends_at, closes_at) in [(100, 37), (20, 20)] {
        let settings = json!({"min_players": 2, "duration": 30, "ends_at": second(ends_at)});
        let mut log = Log::with_game(settings);
        log.guess("1", "ada", "BACDEF");
        assert_eq!(log.view()["closes_at"], Value::Null);
        log.set_clock(7);
        log.guess("2", "bob", "AAAAAA");
        assert_eq!(log.view()["closes_at"], second(closes_at));

        log.set_clock(closes_at - 1);
        log.append(Input::Tick);
        assert_eq!(log.view()["state"], "open");
        log.set_clock(closes_at);
        assert_eq!(log.games.next_deadline(), Some(log.now));
        log.append(Input::Tick);
        assert_eq!(log.paid(), "ada 1000");
        assert_eq!(log.games.next_deadline(), None);
    }
}

#[test]
fn a_game_that_is_created_at_its_deadline_ends_at_once() {
    let settlement = Log::with_game(json!({"ends_at": second(0)})).settlement();
    assert_eq!(settlement["ended_by"], "deadline");
    assert_eq!(
        (&settlement["end_sequence"], &settlement["unpaid"]),
        (&json!(1), &json!(1000))
    );
}

#[test]
fn a_pool_stops_growing_at_its_limit() {
    let mut log = Log::with_game(json!({"pool": MAX_POOL - 5, "pool_per_guess": 3}));
    log.guess("1", "ada", "AAAAAA");
    assert_eq!(
        log.rule("game.fund", json!({"id": "f", "amount": 3})),
        "too_large"
    );
    assert_eq!(log.rule("game.fund", json!({"id": "f", "amount": 2})), "ok");
    log.guess("2", "ada", "ABCDEF");
    assert_eq!(log.paid(), format!("ada {MAX_POOL}"));
}

#[test]
fn a_blind_game_shows_no_score_until_it_settles() {
    let mut log = Log::with_game(json!({"type": "blind", "review": true}));
    log.guess("1", "ada", "ABCDEF");
    assert_eq!(log.view()["state"], "open");
    log.close();
    let shown = answers(log.game());
    assert_eq!(shown["board"]["rows"], json!([]));
    assert_eq!(shown["history"]["guesses"][0]["result"], Value::Null);
    assert_eq!(shown["view"]["reveal"], Value::Null);
    assert!(shown["view"]["commitment"].is_string());

    log.rule("game.settle", json!({}));
    assert_eq!(log.entry("1")["result"]["total"], 600);
    assert_eq!(
        log.view()["reveal"]["commitment"],
        shown["view"]["commitment"]
    );
}

#[test]
fn debug_prints_neither_a_secret_nor_a_nonce() {
    let secret = "QZ1 QZ2 QZ3 QZ4 QZ5 QZ6";
    let mut log = Log::with_game(json!({"type": "blind", "secret": secret}));
    assert_eq!(log.guess("1", "ada", secret), "ok");
    let nonce = format!("{:032x}", 1);
    let printed = format!("{:?} {:?}", log.games, log.decisions);
    assert!(
        !printed.contains("QZ") && !printed.contains(&nonce),
        "{printed}"
    );
}

#[test]
fn boards_and_histories_come_in_pages() {
    let mut log = Log::with_game(json!({}));
    for number in 0..7 {
        log.guess(&number.to_string(), &format!("p{}", number % 6), "AAAAAA");
    }
    for (request, ranks) in [
        (json!({"offset": 4}), "5, 6"),
        (json!({"around": "p0", "limit": 3}), "1, 2, 3"),
        (json!({"around": "p3", "limit": 3}), "3, 4, 5"),
        (json!({"around": "p3", "limit": 4}), "2, 3, 4, 5"),
        (json!({"around": "p5", "limit": 3}), "4, 5, 6"),
        (json!({"around": "nobody"}), ""),
    ] {
        assert_eq!(
            brief(&read(log.game(), "board", request)["rows"], &["rank"]),
            ranks
        );
    }
    for (request, ids, total) in [
        (json!({"all": true, "offset": 5}), "5, 6", 7),
        (
            json!({"all": true, "order": "newest", "limit": 2}),
            "6, 5",
            7,
        ),
        (json!({"player": "p0", "order": "newest"}), "6, 0", 2),
        (json!({"player": "nobody"}), "", 0),
    ] {
        let history = read(log.game(), "history", request);
        assert_eq!(brief(&history["guesses"], &["id"]), ids);
        assert_eq!(history["total"], total);
    }
}
