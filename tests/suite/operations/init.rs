//! `worker init`.

use futures_util::StreamExt;
use scoring_testbed::Series;
use serde_json::json;

use crate::support::{Bus, guess, on_every_server, until};

on_every_server!(
    the_horizon_changes_under_a_running_worker,
    a_full_guess_stream_refuses_new_guesses_and_drops_none,
    a_result_is_announced_once_whether_or_not_init_can_take_republish_off,
);

const HOUR: u64 = 3_600_000_000_000;

async fn the_horizon_changes_under_a_running_worker(series: Series) {
    let bus = Bus::start_series(series).await;
    bus.cli(&["init", "--dry-run", "--horizon", "1h"], "")
        .await
        .exits(0)
        .says("would create");
    assert_eq!(bus.info("GUESSES").await["error"]["code"], 404);
    bus.cli(&["init"], "").await.exits(0);
    let mut worker = bus.worker(&[]).await;
    for (horizon, nanos) in [
        ("5h", 5 * HOUR),
        ("1h", HOUR),
        ("1m", HOUR / 60),
        ("9h", 9 * HOUR),
        ("none", 0),
    ] {
        let results = if nanos == 0 {
            0
        } else {
            (2 * nanos).max(10 * HOUR)
        };
        bus.cli(&["init", "--horizon", horizon, "--ack-wait", "5s"], "")
            .await
            .exits(0)
            .says("update");
        for (stream, age) in [
            ("GUESSES", nanos),
            ("RESULTS", results),
            ("REJECTED", results),
            ("JOURNAL", 0),
            ("BOOKS", 0),
            ("SETTLEMENTS", 0),
        ] {
            assert_eq!(bus.info(stream).await["config"]["max_age"], age, "{stream}");
        }
    }
    assert_eq!(
        bus.consumer().await["config"]["ack_wait"],
        5_000_000_000_u64
    );
    let steps = bus.cli(&["init", "--json"], "").await.exits(0).lines();
    assert!(!steps.is_empty());
    assert!(
        steps.iter().all(|step| step["action"] == "keep"),
        "{steps:?}"
    );
    bus.cli(&["submit"], &guess("g", "ABCDEF").to_string())
        .await
        .exits(0);
    worker.stop().await;
}

async fn a_full_guess_stream_refuses_new_guesses_and_drops_none(series: Series) {
    let bus = Bus::start_series(series).await;
    bus.cli(&["init", "--max-guess-bytes", "1KiB"], "")
        .await
        .exits(0);
    let mut stored = 0;
    for n in 0..50 {
        let reply = bus
            .try_request(
                "scoring.guesses",
                guess(&n.to_string(), "ABCDEF").to_string(),
            )
            .await
            .unwrap();
        stored += u64::from(reply["error"].is_null());
    }
    let state = &bus.info("GUESSES").await["state"];
    assert!(
        (1..50).contains(&stored) && state["messages"] == stored && state["first_seq"] == 1,
        "{state}"
    );
    let status = bus.cli(&["status"], "").await;
    let remedy = "raise it with `worker init --max-guess-bytes`";
    assert!(status.out.contains(remedy), "{}", status.out);
    bus.cli(&["init", "--max-guess-bytes", "100"], "")
        .await
        .exits(3)
        .says("a lower limit would drop some");
}

async fn a_result_is_announced_once_whether_or_not_init_can_take_republish_off(series: Series) {
    let bus = Bus::start_series(series).await;
    let republish = json!({"src": "scoring.results.>", "dest": "scoring.scored.>"});
    let subjects = ["scoring.results.>"];
    let results = json!({"name": "SCORING_RESULTS", "subjects": subjects, "republish": republish});
    bus.must("STREAM.CREATE.SCORING_RESULTS", results).await;
    let mut worker = bus.worker(&[]).await;
    let live = bus.nats.subscribe("scoring.scored.>").await.unwrap();
    bus.publish(&guess("before", "ABCDEF")).await;
    bus.drained().await;

    bus.cli(&["init"], "").await.exits(0);
    let remains = !bus.info("RESULTS").await["config"]["republish"].is_null();
    assert_eq!(remains, series == Series::OLDEST);
    if !remains {
        worker.logs("republish has changed").await;
    }
    bus.publish(&guess("after", "ABCDEF")).await;
    bus.drained().await;
    worker.stop().await;

    bus.nats
        .publish("scoring.scored._.end", "".into())
        .await
        .unwrap();
    let subjects = live.map(|message| message.subject.to_string());
    let heard = subjects.take_while(|subject| std::future::ready(!subject.ends_with("end")));
    assert_eq!(
        heard.collect::<Vec<_>>().await,
        ["scoring.scored._.before", "scoring.scored._.after"]
    );
}

#[tokio::test]
async fn a_guess_stream_of_ones_own_must_take_commands_and_keep_them_in() {
    let bus = Bus::start().await;
    let subjects = ["scoring.guesses", "scoring.guesses.>"];
    let guesses = json!({"name": "SCORING_GUESSES", "subjects": subjects});
    bus.must("STREAM.CREATE.SCORING_GUESSES", guesses).await;
    bus.cli(&["run"], "")
        .await
        .exits(3)
        .says("scoring.commands.>");
    assert_eq!(bus.info("JOURNAL").await["error"]["code"], 404);
    bus.cli(&["init"], "")
        .await
        .exits(0)
        .says("scoring.commands.>");

    let republish = |src| json!({"republish": {"src": src, "dest": "copy.>"}});
    bus.update("GUESSES", republish("scoring.>")).await;
    for command in ["run", "init"] {
        bus.cli(&[command], "")
            .await
            .exits(3)
            .says("secrets get out");
    }
    bus.update("GUESSES", republish("scoring.guesses.>")).await;
    bus.cli(&["init"], "").await.exits(0);
}

#[tokio::test]
async fn a_horizon_that_would_cost_money_is_refused() {
    let bus = Bus::start().await;
    for flags in [
        &["--horizon", "2h", "--results-horizon", "2h"][..],
        &["--results-horizon", "1h"],
    ] {
        bus.cli(&[&["init"], flags].concat(), "")
            .await
            .exits(3)
            .says("scored twice");
    }
    assert_eq!(bus.info("RESULTS").await["error"]["code"], 404);

    let mut worker = bus.worker(&[]).await;
    bus.ask("game.create", json!({"id": "G", "secret": "ABCDEF"}))
        .await;
    worker.stop().await;
    let refusal = async |words: &str| {
        until(words, async || {
            bus.cli(&["init", "--dry-run", "--horizon", "1s"], "")
                .await
                .err
                .contains(words)
        })
        .await
    };
    refusal("an unsettled game").await;
    bus.publish(&guess("g", "ABCDEF")).await;
    refusal("an unscored guess").await;
    bus.must(
        "CONSUMER.DELETE.SCORING_JOURNAL.workers",
        serde_json::Value::Null,
    )
    .await;
    refusal("an unscored guess").await;
}
