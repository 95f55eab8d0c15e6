//! The places where a design like this one goes wrong most easily, each brought about on purpose.

use std::time::Duration;

use async_nats::HeaderMap;
use scoring_client::Stream;
use scoring_referee::Command;
use scoring_referee::stored::FORMAT;
use serde_json::{Value, json};

use super::faults::wait;
use super::nats::messages::{clock, written};
use super::nats::server::disk::Files;
use super::scenes::{close, create, full, guess, lose_power, play, stalled, with_a_worker};
use super::service::Service;
use super::stored;

const MINUTE: u64 = 60_000;

/// Asks once, and waits for as long as a real client does.
async fn ask_once(service: &Service, endpoint: &str, request: &Value) -> Value {
    let reply = service.call_within(Duration::from_secs(10), endpoint, request);
    serde_json::from_slice(&reply.await.unwrap().payload).unwrap()
}

async fn ids_played(service: &Service) -> Vec<Value> {
    let request = json!({"game": "G", "all": true});
    let history = service.ask("history", &request).await;
    let entries = history["guesses"].as_array().unwrap().iter();
    entries.map(|entry| entry["id"].clone()).collect()
}

#[test]
fn a_log_that_went_back_is_read_on_from_its_last_decided_message() {
    with_a_worker(async |stage, service| {
        create(service, "G", "golden").await;
        play(service, "kept", "ada", "BACDEF").await;
        let moment = stage.world.lock().now();
        wait(1).await;
        play(service, "journalled", "bob", "BACDEF").await;
        lose_power(stage, &[Stream::Guesses], moment).await;
        // This has the sequence of the lost guess.
        play(service, "new", "eve", "ABCDEF").await;
        wait(3000).await;

        assert_eq!(ids_played(service).await, ["kept", "journalled", "new"]);
        let view = service.ask("game.get", &json!({"game": "G"})).await;
        assert_eq!(view["state"], "closing");
        assert_eq!(view["held"]["code"], "incomplete");
    });
}

/// The worker's connections stay up here, as they can behind a leaf node.
#[test]
fn a_call_does_not_get_the_answer_to_the_message_that_took_its_sequence() {
    with_a_worker(async |stage, service| {
        create(service, "G", "golden").await;
        let moment = stage.world.lock().now();
        wait(1).await;
        let replace_it = async {
            wait(100).await;
            let earlier = [(Files::Stream(Stream::Guesses), moment)];
            stage.world.change(|it| it.server.restart_with(&earlier));
            play(service, "other", "bob", "BACDEF").await;
        };
        let own = guess("own", "ada", "AAAAAA");
        let ((), answer, ()) = tokio::join!(
            stage.faults.suffer(full(Stream::Journal), 300),
            ask_once(service, "guess", &own),
            replace_it
        );
        assert_eq!(answer["error"]["code"], "unavailable", "{answer}");
        assert_eq!(ids_played(service).await, ["other"]);
    });
}

#[test]
fn a_batch_that_is_stored_after_its_write_timed_out_counts_once() {
    with_a_worker(async |stage, service| {
        let game = json!({"id": "G", "secret": "ABCDEF", "pool_per_guess": 7});
        service.ask("game.create", &game).await;
        let stall = stage.faults.suffer(stalled(stage, Stream::Journal), 3500);
        tokio::join!(stall, play(service, "g", "ada", "BACDEF"));
        close(service, "G").await;

        let entries = stored::entries(&stored::all(stage.world, Stream::Journal));
        let decided = Vec::from_iter(entries.iter().map(|it| it.decision.at.sequence));
        assert_eq!(decided, [1, 2, 3]);
        assert_eq!(
            stored::settlement(stage.world, "G").unwrap().json()["pool"],
            7
        );
    });
}

#[test]
fn a_journal_that_falls_behind_the_books_adds_nothing_twice() {
    with_a_worker(async |stage, service| {
        create(service, "G", "golden").await;
        stage.wait_until_checkpointed().await;
        let moment = stage.world.lock().now();
        wait(1).await;
        let fund = json!({"game": "G", "id": "f", "amount": 50});
        service.ask("game.fund", &fund).await;
        play(service, "g", "ada", "BACDEF").await;
        stage.wait_until_checkpointed().await;
        lose_power(stage, &[Stream::Journal], moment).await;

        // The book now has both events twice, and a new worker has only that.
        stage.wait_until_checkpointed().await;
        stage.faults.fleet.kill_all();
        assert_eq!(ids_played(service).await, ["g"]);
        assert_eq!(
            service.ask("board", &json!({"game": "G"})).await["pool"],
            50
        );
    });
}

/// The seeds shorten the ten minutes. This does not, and the worker's clock is an hour fast.
#[test]
fn a_damaged_first_checkpoint_does_not_make_the_second_look_safely_on_disk() {
    with_a_worker(async |stage, service| {
        let world = stage.world;
        create(service, "earlier", "classic").await;
        stage.wait_until_checkpointed().await;
        let beginning = world.lock().now();
        create(service, "G", "classic").await;
        close(service, "G").await;
        stage.wait_until_checkpointed().await;
        let last = stored::last(world, Stream::Books, "scoring.books.checkpoint").unwrap();
        for earlier in stored::kept(world, Stream::Books) {
            if earlier.subject == last.subject && earlier.sequence < last.sequence {
                let server = &mut world.lock().server;
                server.damage("SCORING_BOOKS", earlier.sequence);
            }
        }

        lose_power(stage, &[Stream::Journal, Stream::Settlements], beginning).await;
        stage.wait_until_checkpointed().await;
        assert!(stored::settlement(world, "G").is_some());
    });
}

#[test]
fn nothing_is_trimmed_or_erased_for_ten_minutes_and_the_gaps_are_no_loss() {
    with_a_worker(async |stage, service| {
        let world = stage.world;
        world.lock().machines[stage.faults.fleet.workers[0].machine].clock_skew = 3_600_000;
        create(service, "open", "classic").await;
        create(service, "G", "classic").await;
        play(service, "g", "ada", "BACDEF").await;
        close(service, "G").await;
        service.append(Command::Forget("G".parse().unwrap())).await;
        let removed = || {
            let removals = world.lock().server.removals().into_iter();
            let subjects = removals.map(|(message, _)| message.subject);
            Vec::from_iter(subjects.filter(|it| it != "scoring.books.room"))
        };
        wait(10 * MINUTE - 1000).await;
        assert_eq!(removed(), [""; 0]);
        wait(4 * MINUTE).await;
        let mut from_log = removed();
        from_log.retain(|it| it.starts_with("scoring.commands") || it == "scoring.guesses");
        let command = "scoring.commands.G";
        assert_eq!(from_log, [command, "scoring.guesses", command]);
        assert!(removed().contains(&"scoring.journal".to_owned()));

        // A referee that has only the log reads over those gaps, and holds no game for them.
        let paid = stored::ever(world, Stream::Settlements);
        lose_power(stage, &[Stream::Journal, Stream::Books], 0).await;
        close(service, "open").await;
        assert_eq!(stored::all(world, Stream::Settlements)[..1], paid);
    });
}

/// By then, the checkpoint that tells of the removal looks old enough to be believed.
#[test]
fn a_removal_that_a_power_loss_undid_is_made_again_after_a_long_outage() {
    with_a_worker(async |stage, service| {
        let results = || stored::kept(stage.world, Stream::Results).len();
        create(service, "G", "classic").await;
        play(service, "g", "ada", "BACDEF").await;
        close(service, "G").await;
        service.append(Command::Forget("G".parse().unwrap())).await;
        let before = stage.world.lock().now();
        while results() > 0 {
            wait(1000).await;
        }
        stage.wait_until_checkpointed().await;

        let undone = (Files::Stream(Stream::Results), before);
        stage.faults.lose_power(&[undone]);
        wait(11 * MINUTE).await;
        assert_eq!(results(), 1);
        stage.faults.fleet.cut_off(false);
        wait(14 * MINUTE).await;
        assert_eq!(results(), 0);
    });
}

#[test]
fn a_call_with_a_self_contained_guess_waits_for_its_result_and_one_in_a_game_does_not() {
    with_a_worker(async |stage, service| {
        create(service, "G", "classic").await;
        let alone = json!({"id": "g", "secret": "ABCDEF", "guess": "BACDEF"});
        let in_game = guess("g", "ada", "BACDEF");
        let ((), refused, answered) = tokio::join!(
            stage.faults.suffer(full(Stream::Results), 9000),
            ask_once(service, "guess", &alone),
            ask_once(service, "guess", &in_game)
        );
        assert_eq!(refused["error"]["code"], "unavailable");
        assert_eq!(answered["result"]["total"], 560);
        assert_eq!(service.ask("guess", &alone).await["result"]["total"], 560);
    });
}

#[test]
fn a_create_that_may_have_been_appended_is_unavailable_and_its_repeat_draws_nothing_new() {
    with_a_worker(async |stage, service| {
        create(service, "first", "classic").await;
        let keyboard = ["A", "B", "C", "D", "E", "F", "G", "H"];
        let game = json!({"id": "G", "type": "blind", "keyboard": keyboard});
        let stall = stage.faults.suffer(stalled(stage, Stream::Guesses), 3200);
        let (unsure, ()) = tokio::join!(ask_once(service, "game.create", &game), stall);
        assert_eq!(unsure["error"]["code"], "unavailable");

        let view = service.ask("game.create", &game).await;
        assert_eq!(view["start_sequence"], 2, "the first copy was stored");
        assert_eq!(service.ask("game.create", &game).await, view);
    });
}

#[test]
fn a_referee_that_meets_a_newer_format_decides_nothing_more() {
    with_a_worker(async |stage, service| {
        create(service, "G", "classic").await;
        let command = json!({"format": FORMAT + 1, "input": "something new"});
        let (subject, body) = ("scoring.commands.G".into(), command.to_string().into());
        let published = service
            .js
            .publish(Stream::Guesses, subject, HeaderMap::new(), body);
        published.await.unwrap();
        play(service, "g", "ada", "ABCDEF").await;
        wait(10_000).await;

        let entries = stored::entries(&stored::all(stage.world, Stream::Journal));
        assert_eq!(entries.len(), 1);
        let error = stage.faults.fleet.workers[0].gave_up.take().unwrap();
        assert!(error.contains("upgrade this worker"), "{error}");
    });
}

#[test]
fn a_full_log_stops_commands_and_deadlines_until_it_has_room() {
    with_a_worker(async |stage, service| {
        create(service, "open", "classic").await;
        let ends_at = written(clock(stage.world.lock().now() + 1000, 0));
        let game = json!({"id": "G", "secret": "ABCDEF", "ends_at": ends_at});
        service.ask("game.create", &game).await;
        let meanwhile = async {
            wait(3000).await;
            let refusal = ask_once(service, "game.close", &json!({"game": "open"})).await;
            assert_eq!(refusal["error"]["code"], "unavailable");
            let view = service.ask("game.get", &json!({"game": "G"})).await;
            assert_eq!(view["state"], "open");
        };
        tokio::join!(stage.faults.suffer(full(Stream::Guesses), 5000), meanwhile);
        wait(2000).await;
        let settlement = stored::settlement(stage.world, "G").unwrap().json();
        assert_eq!(settlement["ended_by"], "deadline");
    });
}
