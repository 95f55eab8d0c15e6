//! `audit --repair` on outcomes that are stored and wrong.

use std::collections::BTreeMap;

use scoring_testbed::Series;
use serde_json::{Value, json};

use super::{erase, findings, forge, played};
use crate::games::{create, play};
use crate::support::{Bus, guess, on_every_server};

on_every_server!(two_repairs_at_once_leave_what_one_would);

/// Every result's and rejection's body, by subject.
async fn outcomes(bus: &Bus) -> BTreeMap<String, String> {
    let mut outcomes = BTreeMap::new();
    for stream in ["RESULTS", "REJECTED"] {
        for stored in bus.all(stream).await {
            let body = String::from_utf8_lossy(&stored.body).into_owned();
            assert_eq!(outcomes.insert(stored.subject, body), None);
        }
    }
    outcomes
}

async fn repair(bus: &Bus) {
    bus.cli(&["audit", "--repair"], "").await.exits(0);
    assert_eq!(findings(bus, &[], 0).await, [""; 0]);
}

/// Lets a worker handle these guesses.
async fn score(bus: &Bus, id: &str, codes: &[&str]) {
    let mut worker = bus.worker(&[]).await;
    for code in codes {
        bus.publish(&guess(id, code)).await;
        bus.drained().await;
    }
    worker.stop().await;
}

#[tokio::test]
async fn each_kind_of_wrong_outcome_is_put_right() {
    let bus = played().await;
    let right = outcomes(&bus).await;
    for (subject, body) in &right {
        let is_result = subject.starts_with("scoring.results.");
        let stream = if is_result { "RESULTS" } else { "REJECTED" };
        let query = json!({"last_by_subj": subject});
        let wrong = body
            .replace(r#""total":"#, r#""total":1"#)
            .replace("id_conflict", "malformed")
            .replace("invalid_guess", "id_conflict");
        for (replaces, has_header, body) in [
            (true, true, wrong.as_str()),
            (true, true, "junk"),
            (true, false, "junk"),
            (true, false, body),
            (false, true, &wrong),
            (false, false, "junk"),
        ] {
            let stored = bus.get(stream, query.clone()).await.unwrap();
            if replaces {
                erase(&bus, stream, &stored).await;
            }
            if has_header {
                let sequence = stored.answers();
                forge(&bus, subject, sequence, body.as_bytes()).await;
            } else {
                bus.try_request(subject, body).await.unwrap();
            }
            let repair = bus.cli(&["audit", "--repair"], "").await;
            repair.exits(0).says("repaired");
            assert_eq!(outcomes(&bus).await, right, "after {body} on {subject}");
        }
    }
}

#[tokio::test]
async fn a_conflict_that_only_a_corrupt_result_caused_is_cleared_up() {
    let bus = played().await;
    let right = outcomes(&bus).await;
    erase(&bus, "RESULTS", &bus.all("RESULTS").await[0]).await;
    forge(&bus, "scoring.results._.a", 1, b"junk").await;
    let mut worker = bus.worker(&[]).await;
    bus.publish(&guess("a", "BACDEF")).await;
    bus.drained().await;
    worker.stop().await;
    let conflict = json!({"last_by_subj": "scoring.rejected._.a.*"});
    let last_answered = async || bus.get("REJECTED", conflict.clone()).await.unwrap();
    assert_ne!(
        last_answered().await.answers(),
        3,
        "a repeat has a conflict"
    );

    let found = findings(&bus, &["--repair"], 0).await;
    // Which earlier copies have a conflict too depends on how many the worker stored again.
    assert!(found.contains(&"repaired 6".to_owned()), "{found:?}");
    assert_eq!(outcomes(&bus).await, right);
    assert_eq!(findings(&bus, &[], 0).await, [""; 0]);
}

#[tokio::test]
async fn an_id_that_junk_had_taken_goes_to_its_earliest_guess() {
    // The second time, an earlier repair has removed the junk and then died.
    for is_removed in [false, true] {
        let bus = Bus::start().await;
        bus.prepare(&[]).await;
        bus.try_request("scoring.results._.a", "junk")
            .await
            .unwrap();
        score(&bus, "a", &["BACDEF", "AAAAAA", "BACDEF"]).await;
        if is_removed {
            erase(&bus, "RESULTS", &bus.all("RESULTS").await[0]).await;
        }
        repair(&bus).await;
        assert_eq!(bus.all("RESULTS").await[0].json()["total"], 560);
        let rejections = bus.all("REJECTED").await;
        assert_eq!(rejections.len(), 1);
        assert_eq!(rejections[0].json()["sequence"], 2);
    }
}

#[tokio::test]
async fn an_id_stays_with_a_later_guess_that_was_scored_first() {
    let bus = Bus::start().await;
    bus.prepare(&[]).await;
    let later = [
        "score", "--json", "--id", "a", "--secret", "ABCDEF", "--guess", "AAAAAA",
    ];
    let result = bus.cli(&later, "").await.exits(0).out;
    bus.publish(&guess("a", "BACDEF")).await;
    bus.publish(&guess("a", "AAAAAA")).await;
    forge(&bus, "scoring.results._.a", 2, result.trim().as_bytes()).await;
    let mut worker = bus.worker(&[]).await;
    bus.drained().await;
    worker.stop().await;
    let right = outcomes(&bus).await;
    assert_eq!(findings(&bus, &["--repair"], 0).await, [""; 0]);

    for in_its_place in [None, Some("junk")] {
        erase(&bus, "RESULTS", &bus.all("RESULTS").await[0]).await;
        if let Some(junk) = in_its_place {
            bus.try_request("scoring.results._.a", junk).await.unwrap();
        }
        assert_eq!(findings(&bus, &["--repair"], 0).await, ["repaired 2"]);
        assert_eq!(outcomes(&bus).await, right);
    }
}

#[tokio::test]
async fn a_result_stays_when_its_guess_or_its_game_is_what_was_lost() {
    let bus = played().await;
    let mut worker = bus.worker(&[]).await;
    create(&bus, "G", json!({})).await;
    bus.publish(&play("G", 1, "ada", "BACDEF")).await;
    let in_lost_game = bus.publish(&play("lost", 1, "ada", "BACDEF")).await;
    bus.publish(&guess("b", "FFFFFF")).await;
    bus.drained().await;
    worker.stop().await;
    erase(&bus, "GUESSES", &bus.all("GUESSES").await[4]).await;
    let result = json!({"last_by_subj": "scoring.results.G.1"});
    let result = bus.get("RESULTS", result).await.unwrap().body;
    let result = String::from_utf8_lossy(&result).replace(r#""G""#, r#""lost""#);
    forge(
        &bus,
        "scoring.results.lost.1",
        in_lost_game,
        result.as_bytes(),
    )
    .await;

    let results = bus.all("RESULTS").await;
    let found = findings(&bus, &["--repair"], 1).await;
    assert_eq!(found, [&format!("differing {in_lost_game}"), "orphaned 5"]);
    assert_eq!(bus.all("RESULTS").await, results);
}

async fn two_repairs_at_once_leave_what_one_would(series: Series) {
    let bus = Bus::start_series(series).await;
    let mut worker = bus.worker(&[]).await;
    for code in ["BACDEF", "AAAAAA"] {
        bus.publish_all((1..=100).map(|n| guess(&n.to_string(), code)))
            .await;
        bus.drained().await;
    }
    worker.stop().await;
    let right = outcomes(&bus).await;
    bus.must("STREAM.PURGE.SCORING_RESULTS", json!({})).await;
    for n in 1..=100 {
        forge(&bus, &format!("scoring.results._.{n}"), n, b"junk").await;
    }
    tokio::join!(repair(&bus), repair(&bus));
    assert_eq!(outcomes(&bus).await, right);
}

#[tokio::test]
async fn an_id_is_not_given_away_while_its_owner_waits_for_a_worker() {
    let bus = played().await;
    let right = outcomes(&bus).await;
    erase(&bus, "RESULTS", &bus.all("RESULTS").await[0]).await;
    bus.must("CONSUMER.DELETE.SCORING_JOURNAL.workers", Value::Null)
        .await;
    bus.cli(&["init"], "").await.exits(0);
    assert_eq!(findings(&bus, &["--repair"], 1).await, ["differing 3"]);

    let mut worker = bus.worker(&[]).await;
    bus.drained().await;
    worker.stop().await;
    repair(&bus).await;
    assert_eq!(outcomes(&bus).await, right);
}
