//! What each command does, and when it is refused.

use scoring_client::{Definition, Held};
use scoring_referee::{Command, Drawn, Hold, Input};
use serde_json::{Value, json};

use crate::log::{Log, answers, brief, id, read, second};

fn played(settings: Value) -> Log {
    let mut log = Log::with_game(settings);
    log.guess("1", "ada", "BACDEF");
    log
}

#[test]
fn a_game_belongs_to_the_messages_after_its_creation() {
    let mut log = Log::new();
    assert_eq!(log.guess("1", "ada", "ABCDEF"), "unknown_game");
    assert_eq!(log.rule("game.close", json!({})), "unknown_game");
    log.send("game.create", json!({"id": "G", "secret": "ABCDEF"}));
    assert_eq!(log.view()["start_sequence"], 3);
    assert_eq!(log.view()["state"], "open");
}

#[test]
fn a_repeated_create_is_compared_without_what_was_drawn_for_it() {
    let mut wordle =
        json!({"id": "G", "rules": "distance-wordle", "code_size": 1, "number_values": 9});
    let mut log = Log::new();
    // `Log::send` uses the command's sequence as the drawn secret, so here that is 1.
    assert_eq!(log.send("game.create", wordle.clone()), "ok");
    assert_eq!(log.send("game.create", wordle.clone()), "ok");
    log.guess("g", "ada", "1");
    assert_eq!(log.entry("g")["result"]["solved"], true);

    // A create that gives the drawn secret must be refused too, or callers could test guesses at
    // it.
    wordle["secret"] = json!([1]);
    assert_eq!(log.send("game.create", wordle), "game_exists");

    let mut log = Log::with_game(json!({}));
    for (secret, pool, answer) in [
        ("ABCDEF", 1000, "ok"),
        ("ABCDEF", 1, "game_exists"),
        ("FEDCBA", 1000, "game_exists"),
    ] {
        let again = json!({"id": "G", "secret": secret, "pool": pool});
        assert_eq!(log.send("game.create", again), answer);
    }
}

#[test]
fn a_create_without_the_draw_that_it_needs_is_refused() {
    let mut log = Log::new();
    for (definition, code) in [
        (r#"{"id": "G", "keyboard": "ABCDEFG"}"#, "invalid_secret"),
        (
            r#"{"id": "G", "secret": "ABCDEF", "type": "blind"}"#,
            "invalid_rules",
        ),
    ] {
        let definition = Definition::parse(definition.as_bytes()).unwrap();
        let create = Command::Create(
            definition.into(),
            Drawn {
                secret: None,
                nonce: Some(String::new()),
            },
        );
        assert_eq!(log.append(Input::Command(create)), code);
    }
    // `Log::send` always draws a Distance Wordle secret, which does not suit this game.
    let codemojex = json!({"id": "G", "keyboard": "ABCDEFG"});
    assert_eq!(log.send("game.create", codemojex), "invalid_secret");
}

#[test]
fn a_fund_is_in_the_settlement_or_is_refused() {
    let mut log = played(json!({"review": true}));
    let fund =
        |log: &mut Log, id, amount| log.rule("game.fund", json!({"id": id, "amount": amount}));
    assert_eq!(fund(&mut log, "f", 5), "ok");
    assert_eq!(fund(&mut log, "f", 6), "id_conflict");
    log.close();
    assert_eq!(fund(&mut log, "f", 5), "ok");
    assert_eq!(fund(&mut log, "late", 7), "game_ended");
    log.rule("game.settle", json!({}));
    assert_eq!(log.paid(), "ada 1005");
    assert_eq!(log.view()["funded"], 5);
}

#[test]
fn a_review_is_lifted_by_settle_and_any_other_hold_by_force() {
    let mut log = played(json!({"review": true}));
    assert_eq!(log.rule("game.settle", json!({"force": true})), "game_open");
    log.close();
    assert_eq!(log.view()["held"]["code"], "review");
    assert_eq!(log.entry("1")["final"], false);
    assert_eq!(log.rule("game.settle", json!({"force": true})), "ok");
    assert_eq!(log.settlement()["incomplete"], Value::Null);
    assert_eq!(log.entry("1")["final"], true);

    let mut log = played(json!({}));
    log.hold("incomplete");
    assert_eq!(log.view()["held"]["code"], "incomplete");
    log.hold("restored");
    assert_eq!(
        read(log.game(), "board", json!({}))["held"]["code"],
        "restored"
    );
    log.guess("2", "bob", "ABCDEF");
    assert_eq!(log.rule("game.settle", json!({})), "game_held");
    assert_eq!(log.view()["incomplete"], Value::Null);
    assert_eq!(log.settlement(), Value::Null);
    assert_eq!(log.rule("game.settle", json!({"force": true})), "ok");
    assert_eq!(log.paid(), "bob 1000");
    for shown in ["view", "board", "settlement"] {
        assert_eq!(answers(log.game())[shown]["incomplete"], true);
    }
    assert_eq!(log.view()["held"], Value::Null);
}

#[test]
fn a_cancel_pays_nobody_and_keeps_the_rows_whatever_holds_the_game() {
    let mut log = played(json!({"type": "golden", "review": true}));
    log.hold("incomplete");
    assert_eq!(
        log.rule("game.cancel", json!({"reason": "a mistake"})),
        "ok"
    );
    assert_eq!(log.rule("game.cancel", json!({"reason": "another"})), "ok");
    let shown = answers(log.game());
    assert_eq!(shown["view"]["cancel_reason"], "a mistake");
    for part in ["view", "board", "settlement"] {
        assert_eq!(shown[part]["void"], "cancelled");
        assert_eq!(shown[part]["incomplete"], true);
    }
    assert_eq!(shown["settlement"]["unpaid"], 1000);
    let columns = ["player", "attempts", "amount", "clips"];
    assert_eq!(brief(&shown["board"]["rows"], &columns), "ada 1 0 null");
}

#[test]
fn nothing_changes_a_settlement() {
    let mut log = played(json!({}));
    log.disqualify("eve");
    log.close();
    let settled = answers(log.game());
    assert_eq!(log.rule("game.cancel", json!({})), "game_settled");
    assert_eq!(log.disqualify("ada"), "game_settled");
    assert_eq!(log.disqualify("eve"), "ok");
    assert_eq!(log.rule("game.settle", json!({"force": true})), "ok");
    log.close();
    log.hold("incomplete");
    assert_eq!(answers(log.game()), settled);
}

#[test]
fn a_games_disqualifications_are_bounded() {
    let mut log = Log::with_game(json!({}));
    let reason = "x".repeat(1014);
    // Each takes 1,024 bytes, as `["100","xx…"]`.
    let answers = (100..229).map(|player| {
        log.rule(
            "game.disqualify",
            json!({"player": player, "reason": reason}),
        )
    });
    let answers = Vec::from_iter(answers);
    assert_eq!(answers[127..], ["ok", "too_large"]);
    assert_eq!(log.view()["disqualification_reasons"]["227"], reason);
}

#[test]
fn a_forgotten_game_keeps_its_board_and_takes_no_guess() {
    let mut log = played(json!({"review": true}));
    assert_eq!(log.forget(), "game_open");
    log.close();
    assert_eq!(log.forget(), "game_held");
    log.rule("game.settle", json!({}));
    let before = answers(log.game());
    assert_eq!((log.forget(), log.forget()), ("ok".into(), "ok".into()));

    assert_eq!(log.guess("1", "ada", "BACDEF"), "unknown_game");
    assert_eq!(log.view()["forgotten"], true);
    assert_eq!(
        read(log.game(), "history", json!({"all": true}))["total"],
        0
    );
    let after = answers(log.game());
    assert_eq!(after["board"], before["board"]);
    assert_eq!(after["settlement"], before["settlement"]);
}

#[test]
fn a_hold_comes_before_the_deadlines_that_have_passed_meanwhile() {
    let mut log = played(json!({"ends_at": second(10)}));
    for game in ["F", "H"] {
        log.send(
            "game.create",
            json!({"id": game, "secret": "ABCDEF", "ends_at": second(5)}),
        );
    }
    log.set_clock(3600);
    log.hold("restored");
    for game in ["F", "G", "H"] {
        let view = json!(log.games.get(&id(game)).unwrap().view());
        let facts = [&view["state"], &view["ended_by"], &view["held"]["code"]];
        assert_eq!(facts, ["closing", "deadline", "restored"]);
    }
    log.hold("restored");
    assert_eq!(log.decisions.last().unwrap().events, []);
}

#[test]
fn a_cancel_succeeds_on_a_game_that_is_void_already() {
    let mut log = played(json!({"min_players": 2}));
    log.close();
    assert_eq!(log.rule("game.cancel", json!({})), "ok");
    assert_eq!(log.settlement()["void"], "too_few_players");
}

#[test]
fn a_disqualified_player_feeds_the_pool_and_neither_wins_nor_ends_the_game() {
    let mut log = played(json!({"pool_per_guess": 1}));
    log.disqualify("eve");
    log.guess("2", "eve", "ABCDEF");
    assert_eq!(log.view()["disqualified"], json!(["eve"]));
    let entry = log.entry("2");
    assert_eq!([&entry["counted"], &entry["final"]], [false, true]);
    assert_eq!(entry["at"], second(0));
    let board = json!({
        "game": "G", "state": "open", "players": 1, "pool": 1002, "as_of": 2,
        "rows": [{"rank": 1, "player": "ada", "score": 560, "attempts": 1}],
    });
    assert_eq!(read(log.game(), "board", json!({})), board);
}

#[test]
fn a_games_funds_are_bounded() {
    let mut log = Log::with_game(json!({}));
    // Each takes 128 bytes, as `["00…7",1]`.
    let fund = |number| {
        log.rule(
            "game.fund",
            json!({"id": format!("{number:0122}"), "amount": 1}),
        )
    };
    let answers = Vec::from_iter((0..1025).map(fund));
    assert_eq!(answers[1023..], ["ok", "too_large"]);
}

#[test]
fn a_recalled_settlement_that_was_cut_keeps_every_amount_on_the_board() {
    for (kind, amounts) in [("classic", "334, 333, 333"), ("golden", "501, 312, 187")] {
        let with_three_players = || {
            let mut log = Log::with_game(json!({"type": kind}));
            for player in ["ada", "bob", "cy"] {
                log.guess(player, player, "BACDEF");
            }
            log
        };
        let mut paid = with_three_players();
        paid.close();
        let mut cut = paid.game().settlement().unwrap();
        cut.payouts.truncate(2);
        cut.more = true;

        let mut log = with_three_players();
        log.append(Input::Command(Command::Recall(cut.into())));
        let board = read(log.game(), "board", json!({}));
        assert_eq!(brief(&board["rows"], &["amount"]), amounts);
    }
}

#[test]
fn a_hold_that_is_told_of_again_beyond_a_gap_still_acts() {
    let mut log = played(json!({}));
    let hold = Hold {
        after: log.last_sequence(),
        lost_at: None,
        held: Held::new(Held::INCOMPLETE, "guesses were lost"),
    };
    log.games.expect([(99, hold.clone())], hold.after);
    log.games.expect([(99, hold.clone())], hold.after + 50);
    log.close();
    assert_eq!(log.view()["held"]["code"], "incomplete");
}
