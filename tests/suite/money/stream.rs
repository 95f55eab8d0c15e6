//! The Rust client's stream of transfers.

use std::collections::BTreeSet;

use futures_util::{StreamExt, TryStreamExt};
use scoring_client::{Client, Namespace};
use serde_json::json;

use super::{play_crowd, play_room};
use crate::games::{close, create};
use crate::support::Bus;

#[tokio::test]
async fn it_pages_and_acknowledges_only_what_has_been_paid() {
    let bus = Bus::start().await;
    bus.cli(&["init", "--consumers"], "").await.exits(0);
    let payments = "SCORING_SETTLEMENTS.payments";
    let mut config = bus
        .must(&format!("CONSUMER.INFO.{payments}"), json!({}))
        .await["config"]
        .take();
    config["ack_wait"] = json!(2_000_000_000);
    let change = json!({"stream_name": "SCORING_SETTLEMENTS", "config": config});
    bus.must(&format!("CONSUMER.DURABLE.CREATE.{payments}"), change)
        .await;

    let _worker = bus.worker(&[]).await;
    play_room(&bus, "room", json!({})).await;
    create(&bus, "empty", json!({})).await;
    play_crowd(&bus, "crowd", 1200).await;
    for game in ["room", "empty", "crowd"] {
        close(&bus, game).await;
    }

    // This payer dies with the room's last transfer in its hands.
    let client = Client::new(bus.nats.clone(), Namespace::default());
    assert_eq!(client.owed().take(3).count().await, 3);

    let keys = client.owed_so_far().map_ok(|owed| owed.transfer.key);
    let keys: BTreeSet<_> = keys.try_collect().await.unwrap();
    assert_eq!(keys.len(), 3 + 1200);
    assert_eq!(client.owed_so_far().count().await, 0);
}
