//! An archive that is damaged, or has something wrong in it.

use serde_json::json;

use super::{GUESSES, answers, nth_guess, record, settle, subjects_are, turn_on};
use crate::games::{close, create, play};
use crate::support::{Bus, until};

/// Flips a bit in the middle of one of a game's segments of results.
async fn spoil_a_segment(bus: &Bus, game: &str) {
    let record = record(bus, game).await;
    let volume = record["archive"]["volumes"][0]["name"].as_str().unwrap();
    let subject = format!("scoring.boards.{game}.archive.{volume}.0.0");
    let mut part = bus
        .get("BOARDS", json!({"last_by_subj": subject}))
        .await
        .unwrap()
        .body;
    let middle = part.len() / 2;
    part[middle] ^= 1;
    bus.try_request(&subject, part).await.unwrap();
}

#[tokio::test]
async fn no_subject_is_removed_for_an_archive_that_cannot_be_read_back() {
    let bus = &Bus::start().await;
    let mut worker = bus.worker(&[]).await;
    settle(bus, "G", "classic", 10).await;
    let before = answers(bus, "G").await;
    turn_on(bus).await;
    subjects_are(bus, "G", "kept").await;
    worker.stop().await;
    spoil_a_segment(bus, "G").await;

    let worker = bus.worker(&[]).await;
    worker.logs("will be packed again").await;
    subjects_are(bus, "G", "gone").await;
    assert_eq!(answers(bus, "G").await, before);
}

#[tokio::test]
async fn later_damage_stops_only_its_own_guesses_and_a_repair_mends_it() {
    let bus = &Bus::start().await;
    let mut worker = bus.worker(&[]).await;
    settle(bus, "G", "classic", GUESSES).await;
    let before = answers(bus, "G").await;
    turn_on(bus).await;
    subjects_are(bus, "G", "gone").await;
    worker.stop().await;
    spoil_a_segment(bus, "G").await;

    let worker = bus.worker(&[]).await;
    bus.cli(&["audit"], "")
        .await
        .exits(1)
        .says("the archive is damaged");
    let history = bus
        .try_request("scoring.api.history", r#"{"game": "G", "all": true}"#)
        .await
        .unwrap();
    assert!(
        history["error"]["message"]
            .as_str()
            .unwrap()
            .contains("audit --repair")
    );
    bus.publish_all((0..40).map(|n| nth_guess("G", n))).await;
    worker.logs("a guess has to wait").await;
    assert_eq!(
        bus.count("RESULTS").await,
        0,
        "a repeat is not taken for new"
    );
    create(bus, "other", json!({})).await;
    close(bus, "other").await;

    bus.cli(&["audit", "--repair"], "")
        .await
        .exits(0)
        .says("has been kept");
    bus.drained().await;
    bus.cli(&["audit"], "").await.exits(0);
    // The last answer is the audit's, which counts the repeats.
    let last = before.len() - 1;
    assert_eq!(answers(bus, "G").await[..last], before[..last]);
}

#[tokio::test]
async fn an_audit_finds_a_wrong_result_in_an_archive_and_a_second_one_beside_it() {
    let bus = &Bus::start().await;
    let mut worker = bus.worker(&[]).await;
    settle(bus, "G", "classic", 10).await;
    worker.stop().await;
    let store = async |subject: &str, sequence: u64, body: String| {
        let mut headers = async_nats::HeaderMap::new();
        headers.insert("Scoring-Sequence", sequence.to_string());
        let request = bus
            .nats
            .request_with_headers(subject.to_owned(), headers, body.into());
        request.await.unwrap();
    };
    let result = async |id| {
        let subject = json!({"last_by_subj": format!("scoring.results.G.{id}")});
        bus.get("RESULTS", subject).await.unwrap()
    };
    let (late, first) = (result("late").await, result("g0").await);
    bus.must(
        "STREAM.MSG.DELETE.SCORING_RESULTS",
        json!({"seq": late.sequence}),
    )
    .await;
    store(
        &late.subject,
        late.answers(),
        late.json().to_string().replace("600", "599"),
    )
    .await;

    turn_on(bus).await;
    let _worker = bus.worker(&[]).await;
    subjects_are(bus, "G", "gone").await;
    let repeat = bus.publish(&nth_guess("G", 0)).await;
    bus.drained().await;
    store(
        &first.subject,
        repeat,
        String::from_utf8(first.body).unwrap(),
    )
    .await;
    until("it is stored", async || bus.count("RESULTS").await == 1).await;

    let ran = bus.cli(&["audit", "--json"], "").await.exits(1);
    let mut findings: Vec<_> = ran
        .lines()
        .iter()
        .map(|it| format!("{} {}", it["finding"], it["subject"]))
        .collect();
    findings.pop();
    findings.sort();
    let expected = [
        r#""differing" "scoring.results.G.late""#,
        r#""orphaned" "scoring.results.G.g0""#,
    ];
    assert_eq!(findings, expected);
}

#[tokio::test]
async fn a_repair_keeps_the_volumes_that_are_whole_however_many_guesses_came_late() {
    let bus = &Bus::start().await;
    let _worker = bus.worker(&[]).await;
    settle(bus, "G", "classic", 2).await;
    turn_on(bus).await;
    subjects_are(bus, "G", "gone").await;
    for n in 10..14 {
        bus.publish(&nth_guess("G", n)).await;
        bus.publish(&play("G", format!("bad{n}"), "eve", "A")).await;
    }
    bus.drained().await;
    let record = record(bus, "G").await;
    let rejections = record["archive"]["volumes"][1]["name"].as_str().unwrap();
    let filter = format!("scoring.boards.G.archive.{rejections}.>");
    bus.must("STREAM.PURGE.SCORING_BOARDS", json!({"filter": filter}))
        .await;

    bus.cli(&["audit", "--repair"], "").await.exits(0);
    assert_eq!(bus.count("RESULTS").await, 4, "only the late ones");
    assert_eq!(bus.count("REJECTED").await, 6);
}
