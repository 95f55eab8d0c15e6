//! A repair at an awkward moment leaves its game as it would have been with none.

use scoring_client::Stream;
use scoring_referee::Command;
use serde_json::{Value, json};

use super::faults::wait;
use super::nats::messages::{clock, written};
use super::scenes::{close, create, lose_power, play, with_a_worker};
use super::service::Service;
use super::stored;

async fn repair(service: &Service) {
    service.append(Command::Replay("G".parse().unwrap())).await;
}

async fn view(service: &Service) -> Value {
    service.ask("game.get", &json!({"game": "G"})).await
}

#[test]
fn a_repair_may_be_the_first_message_after_its_games_deadline() {
    for review in [false, true] {
        with_a_worker(async |stage, service| {
            let ends_at = written(clock(stage.world.lock().now() + 2000, 0));
            let game = json!({"id": "G", "secret": "ABCDEF", "ends_at": ends_at, "review": review});
            service.ask("game.create", &game).await;
            play(service, "g", "ada", "BACDEF").await;
            // With no worker, there is no tick.
            stage.faults.fleet.cut_off(true);
            wait(3000).await;
            repair(service).await;
            stage.faults.fleet.cut_off(false);

            let settled = service.ask("game.settle", &json!({"game": "G"})).await;
            assert_eq!(settled["state"], "settled", "{settled}");
            let paid = stored::settlement(stage.world, "G").unwrap().json();
            assert_eq!(paid["payouts"][0]["player"], "ada");
            assert_eq!(paid["incomplete"], Value::Null);
        });
    }
}

#[test]
fn a_repair_from_before_a_games_creation_is_decided_again_after_its_settlement() {
    with_a_worker(async |stage, service| {
        repair(service).await;
        create(service, "G", "classic").await;
        play(service, "g", "ada", "BACDEF").await;
        close(service, "G").await;
        let before = view(service).await;

        lose_power(stage, &[Stream::Journal, Stream::Books], 0).await;
        stage.wait_until_checkpointed().await;
        assert_eq!(view(service).await, before);
    });
}

#[test]
fn a_repair_keeps_an_end_whose_message_was_erased_with_another_game() {
    with_a_worker(async |stage, service| {
        create(service, "H", "classic").await;
        let ends_at = written(clock(stage.world.lock().now() + 2000, 0));
        let game = json!({"id": "G", "secret": "ABCDEF", "ends_at": ends_at, "review": true});
        service.ask("game.create", &game).await;
        stage.faults.fleet.cut_off(true);
        wait(3000).await;
        service.append(Command::Close("H".parse().unwrap())).await;
        let close = stored::kept(stage.world, Stream::Guesses).pop().unwrap();
        stage.faults.fleet.cut_off(false);
        service.append(Command::Forget("H".parse().unwrap())).await;
        wait(15 * 60_000).await;
        let log = stored::kept(stage.world, Stream::Guesses);
        let is_erased = log.iter().all(|it| it.sequence != close.sequence);
        assert!(is_erased, "{log:?}");
        let before = view(service).await;
        assert_eq!(before["end_sequence"], close.sequence - 1);

        repair(service).await;
        wait(3000).await;
        assert_eq!(view(service).await, before);
    });
}
