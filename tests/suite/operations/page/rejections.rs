//! The list of rejections.

use serde_json::json;

use super::Site;
use crate::games::{brief, create, play};

#[tokio::test]
async fn every_rejection_is_on_one_page_and_a_filter_says_where_it_stopped() {
    let site = Site::start().await;
    let bus = &site.bus;
    create(bus, "G", json!({})).await;
    bus.publish(&play("G", "oldest", "Ada", "ABC")).await;
    bus.drained().await;
    bus.publish_all((0..520).map(|n| play("G", n, "bot", "A")))
        .await;
    bus.drained().await;
    bus.publish(&play("typo", "newest", "bob", "ABCDEF")).await;
    bus.drained().await;

    for (filter, expected) in [("", 522), ("game=G", 521)] {
        let mut sequences = Vec::new();
        let mut before = u64::MAX.to_string();
        while before != "null" {
            let route = format!("rejections?{filter}&before={before}");
            let page = site.json(&route).await;
            let listed = page["rejections"].as_array().unwrap();
            sequences.extend(listed.iter().map(|it| it["sequence"].as_u64().unwrap()));
            before = page["older"].to_string().replace('"', "");
        }
        sequences.sort_unstable();
        // The log begins with the command that created the game.
        assert_eq!(sequences, Vec::from_iter(2..=expected + 1), "{filter}");

        let route = format!("rejections?{filter}&player=ada");
        let newer = site.json(&route).await;
        assert_eq!(newer["rejections"], json!([]));
        assert_eq!(newer["examined"], 500);
        let before = newer["older"].to_string().replace('"', "");
        let older = site.json(&format!("{route}&before={before}")).await;
        assert_eq!(
            brief(&older["rejections"], &["id", "player", "message"]),
            "oldest Ada guess has 3 symbols, expected 6"
        );
    }
    for filter in ["code=unknown_game", "game=typo"] {
        let page = site.json(&format!("rejections?{filter}")).await;
        assert_eq!(brief(&page["rejections"], &["id", "player"]), "newest bob");
    }
}
