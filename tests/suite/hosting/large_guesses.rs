//! Guesses whose get would be too large for a leaf node's link.

use scoring_testbed::Series;
use serde_json::json;

use super::leaf::hub_and_leaf;
use super::play_and_settle;
use crate::games::{close, create, paid, play};
use crate::support::{UNPARSABLE, guess, on_every_server, publish_raw};

on_every_server!(
    no_reader_breaks_the_link,
    a_large_guess_that_cannot_be_parsed_stops_nothing,
    a_rejection_by_size_stands_on_both_sides_of_the_link
);

const MIB: usize = 1 << 20;

/// A guess of exactly this many bytes.
fn padded(id: &str, bytes: usize) -> String {
    let text = guess(id, "ABCDEF").to_string();
    let padding = " ".repeat(bytes - text.len());
    text + &padding
}

async fn no_reader_breaks_the_link(series: Series) {
    let (hub, leaf) = hub_and_leaf(series, series, "max_payload: 4MB").await;
    let cli = async |arguments: &[&str]| leaf.bus.cli(arguments, "").await;
    let mut worker = leaf.worker().await;
    create(&hub, "G", json!({})).await;
    worker.stop().await;

    // A large guess is the oldest that waits, and another is the last of the stream.
    hub.publish(&padded("fits", 900_000)).await;
    hub.publish(&padded("just-fits", MIB)).await;
    // This one breaks the referee's connection, and what follows is read by sequence.
    let port = hub.url.rsplit(':').next().unwrap().parse().unwrap();
    let odd = play("G", "odd", "ada", "BACDEF").to_string();
    assert_eq!(publish_raw(port, &[(UNPARSABLE[0], odd)]).await, [Some(4)]);
    hub.publish(&padded("just-too-large", MIB + 1)).await;
    hub.publish(&padded("twice-too-large", 2 * MIB)).await;

    cli(&["status"]).await.says("SCORING_GUESSES");
    cli(&["init", "--horizon", "1h"]).await.exits(0);
    let mut worker = leaf.worker().await;
    hub.drained().await;
    assert_eq!(paid(&close(&hub, "G").await), "ada 1000");
    worker.stop().await;

    let mut rejections = Vec::new();
    for stored in hub.all("REJECTED").await {
        let rejection = stored.json();
        assert_eq!(rejection["code"], "too_large");
        rejections.push(format!("{} {}", rejection["sequence"], rejection["id"]));
    }
    rejections.sort();
    // What cannot cross the link at all is rejected by its size, with no id.
    assert_eq!(
        rejections,
        [r#"2 "fits""#, r#"3 "just-fits""#, "5 null", "6 null"]
    );

    cli(&["audit"]).await.exits(0);
    cli(&["rejected", "show", "6"]).await.exits(0);
    let folder = tempfile::tempdir().unwrap();
    let backup = folder.path().join("backup");
    cli(&["backup", backup.to_str().unwrap()]).await.exits(0);
    leaf.assert_link_never_broke();
}

/// Only the hub can read the id of such a guess, and the id is part of the rejection's subject.
async fn a_rejection_by_size_stands_on_both_sides_of_the_link(series: Series) {
    let (hub, leaf) = hub_and_leaf(series, series, "max_payload: 4MB").await;
    let mut on_the_leaf = leaf.worker().await;
    hub.publish(&padded("by-the-leaf", 2 * MIB)).await;
    hub.drained().await;
    on_the_leaf.stop().await;
    let mut on_the_hub = hub.worker(&[]).await;
    hub.publish(&padded("by-the-hub", 2 * MIB)).await;
    hub.drained().await;
    on_the_hub.stop().await;

    for side in [&hub, &leaf.bus] {
        side.cli(&["audit"], "").await.exits(0);
        side.cli(&["audit", "--repair"], "").await.exits(0);
    }
    let rejections = hub.all("REJECTED").await;
    let ids = Vec::from_iter(rejections.iter().map(|stored| stored.json()["id"].take()));
    assert_eq!(ids, [json!(null), json!("by-the-hub")]);
    leaf.assert_link_never_broke();
}

#[tokio::test]
async fn a_reader_with_no_room_for_its_consumer_says_so_and_spares_the_link() {
    let (hub, leaf) = hub_and_leaf(Series::CURRENT, Series::CURRENT, "").await;
    hub.cli(&["init"], "").await.exits(0);
    // A stream's own limit is refused just as an account's is. It cannot be set afterwards.
    let mut config = hub.info("GUESSES").await["config"].take();
    config["max_consumers"] = json!(2);
    hub.must("STREAM.DELETE.SCORING_GUESSES", json!(null)).await;
    hub.must("STREAM.CREATE.SCORING_GUESSES", config).await;
    hub.cli(&["init"], "").await.exits(0);
    const OTHERS: [&str; 2] = ["first", "second"];
    for name in OTHERS {
        let config = json!({"durable_name": name, "ack_policy": "explicit"});
        let request = json!({"stream_name": "SCORING_GUESSES", "config": config});
        hub.must(&format!("CONSUMER.CREATE.SCORING_GUESSES.{name}"), request)
            .await;
    }
    hub.publish(&padded("large", 900_000)).await;

    let refused = leaf.bus.cli(&["status"], "").await;
    refused.exits(3).says("raise max_consumers");
    let worker = leaf.spawn_worker();
    worker.logs("raise max_consumers").await;

    for name in OTHERS {
        hub.must(
            &format!("CONSUMER.DELETE.SCORING_GUESSES.{name}"),
            json!(null),
        )
        .await;
    }
    play_and_settle(&hub, "G").await;
    leaf.assert_link_never_broke();
}

async fn a_large_guess_that_cannot_be_parsed_stops_nothing(series: Series) {
    let (hub, leaf) = hub_and_leaf(series, series, "").await;
    leaf.bus.cli(&["init"], "").await.exits(0);
    hub.publish(&guess("before", "ABCDEF")).await;
    let port = hub.url.rsplit(':').next().unwrap().parse().unwrap();
    publish_raw(port, &[(UNPARSABLE[0], padded("odd", 900_000))]).await;
    hub.publish(&guess("after", "ABCDEF")).await;

    let mut worker = leaf.worker().await;
    hub.drained().await;
    worker.stop().await;
    assert_eq!(hub.count("RESULTS").await, 2);
    let rejection = hub.all("REJECTED").await.remove(0);
    assert_eq!(rejection.json()["code"], "too_large");
    let odd = hub.get("GUESSES", json!({"seq": 2})).await.unwrap();
    let stamp = odd.time.unix_timestamp_nanos().to_string();
    assert_eq!(rejection.header("Scoring-Stamp").unwrap(), stamp);
    for side in [&hub, &leaf.bus] {
        side.cli(&["audit"], "").await.exits(0);
    }
    leaf.assert_link_never_broke();
}
