//! Games that a release played are erased like any other, though no book lists their repeats.

use serde_json::json;

use super::Release;
use crate::archives::hasty_worker;
use crate::games::{close, create, play};
use crate::support::Bus;

#[tokio::test]
#[ignore = "needs the releases, which .ci/release builds"]
async fn an_imported_game_loses_its_guesses_whichever_release_forgets_it() {
    let bus = &Bus::start().await;
    let mut old_worker = Release::LAST.worker(bus).await;
    let games = ["before", "after", "kept"];
    for game in games {
        create(bus, game, json!({})).await;
    }
    for (id, code) in [("a", "BACDEF"), ("a", "BACDEF"), ("b", "A")] {
        bus.publish_all(games.map(|game| play(game, id, "ada", code)))
            .await;
    }
    for game in games {
        close(bus, game).await;
    }
    let forget = ["game", "forget", "before"];
    Release::LAST.cli(bus, &forget).await.exits(0);
    old_worker.stop().await;

    let worker = hasty_worker(bus, &[]).await;
    bus.cli(&["game", "forget", "after"], "").await.exits(0);
    worker.logs("game before is erased").await;
    worker.logs("game after is erased").await;

    let mut log = bus.all("GUESSES").await;
    log.retain(|stored| stored.subject == "scoring.guesses");
    let named = Vec::from_iter(log.iter().map(|guess| guess.json()["game"].take()));
    assert_eq!(named, ["kept"; 3]);
    let import = json!({"last_by_subj": "scoring.books.import.after"});
    assert_eq!(bus.get("BOOKS", import).await, None);
    bus.cli(&["audit"], "").await.exits(0).says("3 settlements");
}
