//! The rules in the manual that are about the API's answers, with one worker and no faults. The
//! rules that decide a game have their tests in the referee's crate.

use async_nats::service::NATS_SERVICE_ERROR_CODE;
use scoring_client::Stream;
use serde_json::{Value, json};

use super::faults::wait;
use super::scenes::{close, create, guess, play, stalled, with_a_worker};
use super::stored;
use super::stories::Stage;
use crate::broker::pull;

/// One field of each item in a list.
fn each(items: &Value, field: &str) -> Value {
    items
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item[field].clone())
        .collect()
}

#[test]
fn a_blind_game_shows_no_score_until_it_settles() {
    with_a_worker(async |_, service| {
        create(service, "G", "blind").await;
        play(service, "g1", "ada", "BACDEF").await;
        let totals = async || {
            let request = json!({"game": "G", "id": "g1"});
            let result = service.ask("result", &request).await;
            let board = service.ask("board", &json!({"game": "G"})).await;
            let history = service
                .ask("history", &json!({"game": "G", "player": "ada"}))
                .await;
            assert_eq!(each(&history["guesses"], "id"), json!(["g1"]));
            let in_history = &history["guesses"][0]["result"]["total"];
            json!([
                result["sealed"],
                result["total"],
                each(&board["rows"], "score"),
                in_history
            ])
        };
        assert_eq!(totals().await, json!([true, null, [], null]));
        close(service, "G").await;
        assert_eq!(totals().await, json!([null, 560, [560], 560]));
    });
}

#[test]
fn a_board_is_paged_by_offset_or_around_a_player_who_is_on_it() {
    with_a_worker(async |_, service| {
        create(service, "G", "golden").await;
        for player in ["a", "b", "c", "d", "e"] {
            play(service, player, player, "BACDEF").await;
        }
        let players = async |request| each(&service.ask("board", &request).await["rows"], "player");
        // First while the game is open, and then once it has settled.
        for _ in 0..2 {
            let by_offset = json!({"game": "G", "limit": 2, "offset": 1});
            assert_eq!(players(by_offset).await, json!(["b", "c"]));
            let centred = json!({"game": "G", "limit": 3, "around": "d"});
            assert_eq!(players(centred).await, json!(["c", "d", "e"]));
            assert_eq!(
                players(json!({"game": "G", "around": "nobody"})).await,
                json!([])
            );
            close(service, "G").await;
        }
    });
}

#[test]
fn a_guess_after_the_end_has_its_result_and_is_not_counted() {
    with_a_worker(async |_, service| {
        create(service, "G", "classic").await;
        play(service, "in-time", "ada", "BACDEF").await;
        close(service, "G").await;
        play(service, "late", "ada", "ABCDEF").await;
        let history = service
            .ask("history", &json!({"game": "G", "player": "ada"}))
            .await;
        assert_eq!(each(&history["guesses"], "counted"), json!([true, false]));
        assert_eq!(history["guesses"][1]["result"]["total"], 600);
    });
}

#[test]
fn an_ids_result_comes_before_its_rejections_unless_a_sequence_is_given() {
    with_a_worker(async |_, service| {
        create(service, "G", "classic").await;
        let outcome = async |sequence: Option<u64>| {
            let request = json!({"game": "G", "id": "g", "sequence": sequence});
            let answer = service.ask("result", &request).await;
            json!([answer["total"], answer["error"]["code"]])
        };
        assert_eq!(outcome(None).await, json!([null, "not_found"]));
        play(service, "g", "ada", "ABC").await;
        assert_eq!(outcome(None).await, json!([null, "invalid_guess"]));
        play(service, "g", "ada", "BACDEF").await;
        play(service, "g", "ada", "AAAAAA").await;
        assert_eq!(outcome(None).await, json!([560, null]));
        // The game's creation is the log's first message.
        assert_eq!(outcome(Some(2)).await, json!([null, "invalid_guess"]));
        assert_eq!(outcome(Some(3)).await, json!([560, null]));
        assert_eq!(outcome(Some(4)).await, json!([null, "id_conflict"]));
    });
}

#[test]
fn games_are_listed_by_id_and_filtered_by_state() {
    with_a_worker(async |_, service| {
        for id in ["c", "a", "d", "b"] {
            create(service, id, "classic").await;
        }
        close(service, "a").await;
        let ids = async |request| each(&service.ask("game.list", &request).await["games"], "id");
        assert_eq!(ids(json!({})).await, json!(["a", "b", "c", "d"]));
        assert_eq!(ids(json!({"state": "settled"})).await, json!(["a"]));
        assert_eq!(
            ids(json!({"state": "open", "offset": 1, "limit": 1})).await,
            json!(["c"])
        );
        assert_eq!(
            ids(json!({"order": "newest", "offset": 1, "limit": 2})).await,
            json!(["d", "a"])
        );
        assert_eq!(
            ids(json!({"order": "newest", "offset": 9})).await,
            json!([])
        );
    });
}

#[test]
fn a_list_needs_no_games_book_and_shows_what_has_changed_since_the_checkpoint() {
    with_a_worker(async |stage, service| {
        create(service, "G", "golden").await;
        create(service, "H", "classic").await;
        play(service, "g", "ada", "BACDEF").await;
        close(service, "G").await;
        let get = async |game| service.ask("game.get", &json!({"game": game})).await;
        let settled = get("G").await;
        stage.wait_until_checkpointed().await;

        let book = stored::last(stage.world, Stream::Books, "scoring.books.game.G").unwrap();
        stage
            .world
            .lock()
            .server
            .damage("SCORING_BOOKS", book.sequence);
        close(service, "H").await;
        stage.faults.fleet.kill_all();

        let list = service.ask("game.list", &json!({})).await;
        assert_eq!(list["games"], json!([settled, get("H").await]));
    });
}

/// The next worker then gets the part before it, as it may from a leader that has been deposed.
async fn lose_last_part(stage: &Stage<'_>, subject: &str) {
    let js = &stage.service.js;
    let part = stored::last(stage.world, Stream::Books, subject).unwrap();
    let delete = js.api_subject("STREAM.MSG.DELETE", Stream::Books, "");
    let request = json!({"seq": part.sequence, "no_erase": true});
    js.call::<Value>(delete, &request).await.unwrap();
    stage.faults.fleet.kill_all();
}

#[test]
fn a_settled_game_is_not_loaded_without_its_latest_guesses() {
    with_a_worker(async |stage, service| {
        create(service, "G", "golden").await;
        close(service, "G").await;
        stage.wait_until_checkpointed().await;
        play(service, "late", "ada", "BACDEF").await;
        stage.wait_until_checkpointed().await;

        lose_last_part(stage, "scoring.books.game.G").await;
        wait(3000).await;
        // The referee finds the book wanting, and builds the game again.
        play(service, "later", "ada", "BACDEF").await;
        wait(3000).await;
        let request = json!({"game": "G", "all": true});
        let history = service.ask("history", &request).await;
        assert_eq!(each(&history["guesses"], "id"), json!(["late", "later"]));
    });
}

#[test]
fn a_list_does_not_take_an_older_view_for_one_that_has_gone() {
    with_a_worker(async |stage, service| {
        create(service, "G", "golden").await;
        stage.wait_until_checkpointed().await;
        close(service, "G").await;
        stage.wait_until_checkpointed().await;

        lose_last_part(stage, "scoring.books.view.G").await;

        let list = service.ask("game.list", &json!({})).await;
        assert_eq!(list["games"][0]["state"], "settled");
    });
}

#[test]
fn each_error_has_its_header_code() {
    with_a_worker(async |_, service| {
        // Together, their views are larger than a message may be.
        let keyboard: Vec<_> = (0..900).map(|key| format!("{key:064}")).collect();
        for id in 0..20 {
            service
                .ask("game.create", &json!({"id": id, "keyboard": keyboard}))
                .await;
        }
        for (endpoint, request, code, header) in [
            ("game.get", json!({"game": "none"}), "unknown_game", "404"),
            ("result", json!({"id": "none"}), "not_found", "404"),
            (
                "game.create",
                json!({"id": 0, "secret": "ABCDEF"}),
                "game_exists",
                "409",
            ),
            (
                "game.create",
                json!({"id": "G", "secret": "A"}),
                "invalid_secret",
                "400",
            ),
            ("game.list", json!({"limit": 20}), "too_large", "400"),
        ] {
            let reply = service.call(endpoint, &request).await;
            let body: Value = serde_json::from_slice(&reply.payload).unwrap();
            assert_eq!(body["error"]["code"], code);
            assert_eq!(
                pull::header(&reply, NATS_SERVICE_ERROR_CODE),
                Some(header),
                "{code}"
            );
        }
    });
}

#[test]
fn a_stopping_worker_answers_what_it_has_and_takes_no_more() {
    with_a_worker(async |stage, service| {
        create(service, "G", "classic").await;
        // This keeps the call in hand for a while.
        let stall = stage.faults.suffer(stalled(stage, Stream::Guesses), 100);
        let guess = guess("g", "ada", "BACDEF");
        let stop_and_ask = async {
            wait(10).await;
            stage.faults.fleet.workers[0].process.borrow().stop.cancel();
            wait(1).await;
            service.try_call("game.get", &json!({"game": "G"})).await
        };
        let call = service.try_call("guess", &guess);
        let ((), in_hand, too_late) = tokio::join!(stall, call, stop_and_ask);
        let entry: Value = serde_json::from_slice(&in_hand.unwrap().payload).unwrap();
        assert_eq!(entry["result"]["total"], 560);
        assert_eq!(
            too_late.unwrap_err(),
            async_nats::RequestErrorKind::NoResponders
        );
    });
}
