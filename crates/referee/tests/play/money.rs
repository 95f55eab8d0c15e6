//! What holds for the money of every log.

use std::collections::BTreeSet;

use scoring_client::{Transfer, TransferKind};
use scoring_referee::{Game, Games, Proposal};
use serde_json::{Value, json};

use crate::generated::GeneratedLog;
use crate::judge::replay::Replay;
use crate::judge::settlement;
use crate::log::{Log, answers, id};
use crate::properties::generated_logs;

fn transfers(game: &Game) -> Vec<Transfer> {
    game.transfers_from(0).unwrap().collect()
}

fn games(generated: &GeneratedLog) -> impl Iterator<Item = &Game> {
    generated
        .games
        .keys()
        .map(|game| generated.log.games.get(&id(game)).unwrap())
}

fn sum(transfers: &[Transfer], kind: TransferKind) -> u64 {
    transfers
        .iter()
        .filter(|it| it.kind == kind)
        .map(|it| it.amount)
        .sum()
}

fn entries(shown: &Value) -> &[Value] {
    shown["history"]["guesses"].as_array().unwrap()
}

#[test]
fn the_serial_judge_agrees_with_every_transfer() {
    let mut kinds = BTreeSet::new();
    for (seed, generated) in generated_logs() {
        let replay = Replay::of(&generated.log.messages);
        for game in games(&generated) {
            let mut ours = Vec::from_iter(transfers(game).iter().map(|it| json!(it)));
            for transfer in &mut ours {
                transfer.as_object_mut().unwrap().remove("key");
                kinds.insert(transfer["kind"].to_string());
            }
            let mut theirs = settlement::transfers(&replay.games[&game.id().to_string()]);
            for list in [&mut ours, &mut theirs] {
                list.sort_by_key(|it| it["player"].to_string());
            }
            assert_eq!(ours, theirs, "seed {seed}");
        }
    }
    assert_eq!(kinds.len(), 3, "the logs are too tame");
}

#[test]
fn prizes_and_unpaid_make_the_pool() {
    for (seed, generated) in generated_logs() {
        for game in games(&generated) {
            let settlement = game.settlement().unwrap();
            let prizes = sum(&transfers(game), TransferKind::Prize);
            assert_eq!(prizes + settlement.unpaid, settlement.pool, "seed {seed}");
        }
    }
}

#[test]
fn a_void_game_refunds_exactly_what_was_charged_and_no_other_refunds() {
    let mut refunded_though_disqualified = 0;
    for (seed, generated) in generated_logs() {
        for game in games(&generated) {
            let (shown, transfers) = (answers(game), transfers(game));
            let refunds = transfers
                .iter()
                .filter(|it| it.kind == TransferKind::Refund);
            if game.void().is_none() {
                assert_eq!(refunds.count(), 0, "seed {seed}");
                continue;
            }
            assert_eq!(refunds.count(), transfers.len(), "seed {seed}");
            let charged = Vec::from_iter(entries(&shown).iter().filter(|it| it["charged"] == true));
            let fee = game.settings().fee.unwrap_or(0);
            assert_eq!(
                sum(&transfers, TransferKind::Refund),
                charged.len() as u64 * fee,
                "seed {seed}"
            );
            for refund in &transfers {
                let theirs = charged
                    .iter()
                    .filter(|it| it["player"] == json!(refund.player));
                assert_eq!(refund.guesses, Some(theirs.count() as u64), "seed {seed}");
            }
            refunded_though_disqualified +=
                charged.iter().filter(|it| it["counted"] == false).count();
        }
    }
    assert!(refunded_though_disqualified > 0, "the logs are too tame");
}

#[test]
fn charged_never_changes() {
    let mut seen = BTreeSet::new();
    for (seed, generated) in generated_logs() {
        for then in &generated.snapshots {
            let game = id(then["view"]["id"].as_str().unwrap());
            let last = answers(generated.log.games.get(&game).unwrap());
            for (before, after) in entries(then).iter().zip(entries(&last)) {
                assert_eq!(before["charged"], after["charged"], "seed {seed}");
                seen.insert(before["charged"].as_bool().unwrap());
            }
        }
    }
    assert_eq!(seen.len(), 2, "the logs are too tame");
}

#[test]
fn no_key_is_used_twice_or_differs_after_a_replay() {
    for (seed, generated) in generated_logs() {
        let mut follower = Games::default();
        for decision in &generated.log.decisions {
            follower.follow(decision).unwrap();
        }
        let mut keys = BTreeSet::new();
        for game in games(&generated) {
            let transfers = transfers(game);
            assert_eq!(
                self::transfers(follower.get(game.id()).unwrap()),
                transfers,
                "seed {seed}"
            );
            for transfer in transfers {
                assert!(keys.insert(transfer.key), "seed {seed}");
            }
        }
    }
}

#[test]
fn a_preview_is_what_the_ruling_then_pays() {
    let eve = "eve".parse().unwrap();
    for (proposal, rulings) in [
        (Proposal::Settle, &["game.settle"][..]),
        (Proposal::Cancel, &["game.cancel"]),
        (
            Proposal::Disqualify(&eve),
            &["game.disqualify", "game.settle"],
        ),
    ] {
        let mut log = Log::new();
        let room = json!({"id": "g", "type": "golden", "secret": "ABCDEF", "pool": 90, "weights": [2, 1], "fee": 7, "review": true});
        assert_eq!(log.send("game.create", room), "ok");
        for (player, code) in [
            ("eve", "BACDEF"),
            ("ada", "BADCEF"),
            ("bob", "BADCFE"),
            ("cy", "FEDCBA"),
        ] {
            let guess =
                json!({"game": "g", "id": player, "player": player, "guess": code}).to_string();
            log.append(scoring_referee::Input::Guess(guess.as_bytes()));
        }
        assert_eq!(log.send("game.close", json!({"game": "g"})), "ok");
        let preview = log.games.get(&id("g")).unwrap().transfers_if(proposal, 10);
        for &endpoint in rulings {
            let mut request = json!({"game": "g"});
            if endpoint == "game.disqualify" {
                request["player"] = json!("eve");
            }
            assert_eq!(log.send(endpoint, request), "ok");
        }
        let game = log.games.get(&id("g")).unwrap();
        assert!(preview.1.len() >= 3);
        assert_eq!(preview, (game.totals().unwrap(), transfers(game)));
    }
}
