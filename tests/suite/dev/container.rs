//! The guide's way to use `worker dev --chaos` from Rust, with testcontainers.

#[path = "../../../examples/testcontainers/chaotic_bus.rs"]
mod chaotic_bus;

use std::path::Path;
use std::time::Duration;

use scoring_client::{Client, Namespace, NewGame, NewGuess, Page};
use scoring_testbed::find_server;
use tokio::process::Command;

use self::chaotic_bus::ChaoticBus;
use crate::chaos::host::image;
use crate::support::{WORKER, run};

/// Builds the example's Dockerfile, on a base that has only the libraries that `worker` links to.
async fn build_image() {
    let context = tempfile::tempdir().unwrap();
    std::fs::copy(WORKER, context.path().join("worker")).unwrap();
    std::fs::copy(find_server(1).unwrap(), context.path().join("nats-server")).unwrap();
    let base = format!("BASE=scoring-chaos:{}", image(Path::new(WORKER)));
    let file = "../../examples/testcontainers/Dockerfile";
    let mut build = Command::new("docker");
    build
        .args(["build", "--tag", "scoring-dev", "--build-arg", &base])
        .args(["--file", file])
        .arg(context.path());
    run(&mut build, "").await.exits(0);
}

#[tokio::test]
#[ignore = "needs Docker"]
async fn a_game_is_played_on_a_chaotic_bus_in_a_container() -> anyhow::Result<()> {
    build_image().await;
    let bus = ChaoticBus::start(7).await?;
    let nats = async_nats::connect(&bus.url).await?;
    let client = Client::new(nats, Namespace::default())
        .with_attempt_timeout(Duration::from_secs(2))
        .with_no_worker_timeout(Duration::from_secs(30));

    let mut game = NewGame::new("g".parse()?);
    game.secret = Some("ABCDEF".into());
    client.create_game(&game).await?;
    for id in ["1", "2", "3"] {
        let guess = NewGuess::in_game(id.parse()?, game.id.clone(), "ada".parse()?, "BACDEF");
        client.guess(&guess).await?;
    }
    let board = client.board(&game.id, Page::default()).await?;
    assert_eq!(board.rows[0].attempts, 3);

    let report = bus.finish().await?;
    assert!(report.contains(r#""repeat-guesses":"#), "{report}");
    assert!(!report.contains(r#""repeat-guesses":0"#), "{report}");
    Ok(())
}
