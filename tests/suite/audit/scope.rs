//! `audit --game` and `audit --since`.

use serde_json::json;
use time::format_description::well_known::Rfc3339;

use super::{erase, findings, forge, played};
use crate::games::{close, create, play};
use crate::support::{Bus, guess};

#[tokio::test]
async fn a_scope_limits_what_is_found_and_what_is_repaired() {
    let bus = Bus::start().await;
    let mut worker = bus.worker(&[]).await;
    // One id is the start of the other.
    create(&bus, "a:", json!({})).await;
    create(&bus, "a:b", json!({})).await;
    bus.publish(&play("a:", 1, "ada", "BACDEF")).await;
    bus.publish(&play("a:b", 1, "ada", "BACDEF")).await;
    close(&bus, "a:").await;
    bus.ask("game.get", json!({"game": "a:"})).await;
    bus.drained().await;
    bus.publish(&play("a:b", 2, "ada", "BACDEF")).await;
    bus.publish(&play("a:b", 3, "ada", "too short")).await;
    bus.publish(&guess("alone", "BACDEF")).await;
    bus.publish(&play("a:", "late", "ada", "BACDEF")).await;
    bus.drained().await;
    worker.stop().await;
    // The third guess comes after three commands.
    let third = bus.all("GUESSES").await[5].time.format(&Rfc3339).unwrap();

    for (flags, counts) in [
        (&["--game", "a:"][..], "2 guesses, 0 waiting, 1 settlement:"),
        (&["--game", "a:b"], "3 guesses, 0 waiting, 0 settlements"),
        (&["--since", "1h"], "6 guesses, 0 waiting, 1 settlement:"),
        (&["--since", &third], "4 guesses, 0 waiting, 0 settlements"),
        (
            &["--since", "2999-01-01"],
            "0 guesses, 0 waiting, 0 settlements",
        ),
        (&["--game", "a:b", "--since", &third], "2 guesses"),
    ] {
        let audit = bus.cli(&[&["audit"], flags].concat(), "").await;
        audit.exits(0).says(counts);
    }

    let results = json!({"filter": "scoring.results.a:b.*"});
    bus.must("STREAM.PURGE.SCORING_RESULTS", results).await;
    forge(&bus, "scoring.results._.nobody", 99, b"junk").await;
    assert_eq!(findings(&bus, &["--game", "a:"], 0).await, [""; 0]);
    assert_eq!(
        findings(&bus, &["--game", "a:b"], 1).await,
        ["missing 4", "missing 6"]
    );
    assert_eq!(
        findings(&bus, &["--since", &third], 1).await,
        ["missing 6", "orphaned 99"]
    );
    let both = ["--repair", "--game", "a:b", "--since", &third];
    assert_eq!(findings(&bus, &both, 0).await, ["repaired 6"]);
    assert_eq!(findings(&bus, &[], 1).await, ["missing 4", "orphaned 99"]);

    let unknown = bus.cli(&["audit", "--game", "nowhere"], "").await;
    unknown.exits(1).says("there is no game nowhere");
    bus.cli(&["audit", "--since", "soon"], "").await.exits(2);
}

#[tokio::test]
async fn an_id_is_not_given_away_while_its_owner_is_out_of_scope() {
    let bus = played().await;
    erase(&bus, "RESULTS", &bus.all("RESULTS").await[0]).await;
    let conflict = bus.all("GUESSES").await[2].time.format(&Rfc3339).unwrap();
    let flags = ["--repair", "--since", &conflict];
    assert_eq!(findings(&bus, &flags, 1).await, ["differing 3"]);
    assert_eq!(bus.count("RESULTS").await, 1);
}
