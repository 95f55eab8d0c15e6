//! A broker whose disk fails says "no message found". Nothing may be decided on the strength of that.

use scoring_client::Stream;
use scoring_referee::Command;
use serde_json::{Value, json};

use super::chores::{self, ON_DISK_AFTER};
use super::faults::wait;
use super::run::Setting;
use super::scenes::{close, create, play, unreadable, with, with_a_worker};
use super::service::Service;
use super::stored;

async fn play_a_while(service: &Service) {
    create(service, "G", "classic").await;
    for id in 0..20 {
        play(service, &id.to_string(), "ada", "BACDEF").await;
    }
}

#[test]
fn an_erasure_leaves_nothing_behind() {
    let mut setting = Setting::PLAIN;
    setting.plot.has_chores = true;
    with(setting, async |stage, service| {
        play_a_while(service).await;
        close(service, "G").await;
        service.append(Command::Forget("G".parse().unwrap())).await;
        let trouble = unreadable(Stream::Guesses);
        stage.faults.suffer(trouble, 10 * ON_DISK_AFTER).await;
        wait(10 * ON_DISK_AFTER).await;

        let mut left = stored::kept(stage.world, Stream::Guesses);
        left.retain(|message| stored::game_named_by(message).is_some());
        let left = Vec::from_iter(left.iter().map(|message| message.json()["input"].clone()));
        assert_eq!(left, [json!({"command": {"forget": "G"}})]);
        let (_, violations) = chores::check_removals(stage.world, ON_DISK_AFTER);
        assert_eq!(violations, [""; 0]);
    });
}

/// Once the log has a hole, its size no longer says which messages it has.
#[test]
fn a_replay_holds_no_game_whose_messages_are_all_there() {
    with_a_worker(async |stage, service| {
        let js = &service.js;
        create(service, "E", "classic").await;
        service.publish("junk".to_owned()).await;
        play_a_while(service).await;
        let delete = js.api_subject("STREAM.MSG.DELETE", Stream::Guesses, "");
        js.call::<Value>(delete, &json!({"seq": 2})).await.unwrap();

        service.append(Command::Replay("G".parse().unwrap())).await;
        let trouble = unreadable(Stream::Guesses);
        stage.faults.suffer(trouble, 60_000).await;
        // A replay that keeps failing is tried less and less often.
        wait(120_000).await;

        close(service, "G").await;
        let board = service.ask("board", &json!({"game": "G"})).await;
        assert_eq!(board["rows"][0]["attempts"], 20);
    });
}

/// A worker that began again from the log would not know the game, whose creation is erased.
#[test]
fn a_starting_worker_waits_for_the_checkpoints_and_keeps_a_forgotten_game() {
    with_a_worker(async |stage, service| {
        play_a_while(service).await;
        close(service, "G").await;
        service.append(Command::Forget("G".parse().unwrap())).await;
        wait(15 * 60_000).await;

        for _ in 0..10 {
            stage.wait_until_checkpointed().await;
            let newest = stored::last(stage.world, Stream::Books, "scoring.books.checkpoint");
            let newest = newest.unwrap().sequence;
            stage.world.lock().server.damage("SCORING_BOOKS", newest);
            stage.faults.fleet.kill_all();
            stage.faults.suffer(unreadable(Stream::Books), 3000).await;

            let view = service.ask("game.get", &json!({"game": "G"})).await;
            assert_eq!(view["forgotten"], true, "{view}");
        }
    });
}
