//! `demo`: a tour of the product on a private server.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Result, ensure};
use scoring_client::{
    Client, Game, GameId, GameType, Namespace, NewGame, NewGuess, Outcome, Page, RuleSet, Stream,
};
use scoring_service::broker::connection::Connection;
use scoring_service::broker::inspect;
use scoring_service::broker::link::JetStream;
use scoring_service::journal;
use scoring_service::setup::installed::Installed;

use super::board::show_board;
use super::dev_view;
use super::exit::Exit;
use super::game_view::{show_settlement, show_would_pay};
use super::logging::Logging;
use super::outcomes::{OUTCOME_HEADER, outcome_row};
use super::render::{say, table};
use super::signals::stop_on_signal;
use super::targets::wait_until_settled_or_held;
use crate::dev::{Deployment, DeploymentConfig};
use crate::status::would_pay::WouldPay;

const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);
const DRAIN_POLL: Duration = Duration::from_millis(10);

pub async fn demo(logging: &Logging) -> Result<Exit> {
    let stop = stop_on_signal()?;
    // It takes no fixed port, so that it can run beside anything else.
    let mut deployment = Deployment::start(DeploymentConfig {
        address: (Ipv4Addr::LOCALHOST, 0).into(),
        names: Namespace::default(),
        workers: 3,
        worker_flags: logging.flags_for_workers(false),
        webhook: None,
        site: None,
        store: None,
        roles: None,
        chaos: None,
    })
    .await?;
    dev_view::say_ready(&deployment)?;
    tokio::select! {
        toured = tour(deployment.operator()) => toured?,
        Err(error) = deployment.supervise() => return Err(error),
        () = stop.cancelled() => {}
    }
    deployment.stop().await?;
    Ok(Exit::Done)
}

async fn tour(connection: Connection) -> Result<()> {
    let client = connection.client().await?;
    self_contained(&connection.open().await?, &client).await?;
    games(&client).await?;
    review(&client).await?;
    cancel(&client).await
}

async fn self_contained(js: &JetStream, client: &Client) -> Result<()> {
    let emoji =
        |id: &str, guess| anyhow::Ok(NewGuess::codemojex(id.parse()?, "🍎🍌🍇🍓🍒🍑", guess));
    let wordle =
        |id: &str, guess| anyhow::Ok(NewGuess::distance_wordle(id.parse()?, 6, "1,3,5,4", guess));
    let script = [
        ("Codemojex", emoji("g1", "🍌🍎🍇🍓🍒🍑")?),
        ("Codemojex", emoji("g2", "🍎🍌🍇🍓🍒🍑")?),
        ("Distance Wordle", wordle("g3", "1,4,3,0")?),
        ("Distance Wordle", wordle("g4", "1,3,5,4")?),
        ("g1 again", emoji("g1", "🍌🍎🍇🍓🍒🍑")?),
        ("g3 again", wordle("g3", "1,4,3,0")?),
        ("g1's id reused", emoji("g1", "🍑🍒🍓🍇🍌🍎")?),
        ("a bad guess", emoji("g5", "🍎🍌🍇🍓🍒")?),
    ];

    let mut rows = Vec::new();
    for (sent, guess) in &script {
        let outcome = client.submit(guess).await?;
        let mut row = vec![sent.to_string()];
        row.extend(outcome_row(&outcome, None));
        rows.push(row);
    }
    say("")?;
    table(&[&["SENT"], OUTCOME_HEADER].concat(), &rows)?;

    let installed = drained(js).await?;
    let count = |stream| installed.stream(stream).state.messages;
    say(format!(
        "\n{} guesses published, {} results stored, {} rejections",
        count(Stream::Guesses),
        count(Stream::Results),
        count(Stream::Rejected),
    ))?;
    Ok(())
}

/// A duplicate's sender has its answer before a worker has seen the copy, so the counts may still
/// be moving.
async fn drained(js: &JetStream) -> Result<Installed> {
    let deadline = tokio::time::Instant::now() + DRAIN_TIMEOUT;
    loop {
        let installed = inspect::installed(js).await?;
        if journal::backlog(js, &installed).await?.guesses == 0 {
            return Ok(installed);
        }
        ensure!(
            tokio::time::Instant::now() < deadline,
            "the workers did not finish"
        );
        tokio::time::sleep(DRAIN_POLL).await;
    }
}

async fn games(client: &Client) -> Result<()> {
    let emoji = [
        ("ada", "🍌🍎🍇🍓🍒🍑"),
        ("bob", "🍎🍇🍌🍓🍑🍒"),
        ("cy", "🍑🍌🍇🍓🍒🍎"),
        ("bob", "🍎🍌🍇🍓🍒🍑"),
    ];
    for (id, kind) in [
        ("classic", GameType::Classic),
        ("golden", GameType::Golden),
        ("blind", GameType::Blind),
    ] {
        let mut game = NewGame::new(id.parse()?);
        game.kind = Some(kind);
        game.secret = Some("🍎🍌🍇🍓🍒🍑".into());
        game.weights = (kind != GameType::Classic).then(|| vec![40, 25]);
        play(client, game, &emoji).await?;
    }
    let mut game = NewGame::new("wordle".parse()?);
    game.rules = Some(RuleSet::DistanceWordle);
    game.secret = Some("1,3,5,4".into());
    game.number_values = Some(6);
    let turns = [("ada", "1,4,3,0"), ("bob", "0,1,2,3"), ("ada", "1,3,5,4")];
    play(client, game, &turns).await
}

/// A game that waits for somebody to look at it, who finds that its leader has cheated.
async fn review(client: &Client) -> Result<()> {
    let mut game = NewGame::new("reviewed".parse()?);
    game.secret = Some("🍎🍌🍇🍓🍒🍑".into());
    game.pool = Some(1000);
    game.review = Some(true);
    let id = &game.id;
    client.create_game(&game).await?;
    let turns = [("ada", "🍎🍇🍌🍓🍑🍒"), ("bot", "🍌🍎🍇🍓🍒🍑")];
    send(client, id, &turns).await?;
    client.close_game(id).await?;
    let held = show_end(client, id).await?;
    show_would_pay(&WouldPay::from_api(client, &held).await?)?;

    let reason = Some("not a person");
    client.disqualify(id, &"bot".parse()?, reason).await?;
    client.settle_game(id).await?;
    show_end(client, id).await.map(drop)
}

async fn cancel(client: &Client) -> Result<()> {
    let mut game = NewGame::new("mistake".parse()?);
    game.secret = Some("🍎🍌🍇🍓🍒🍑".into());
    game.pool = Some(1_000_000);
    let id = &game.id;
    client.create_game(&game).await?;
    send(client, id, &[("ada", "🍌🍎🍇🍓🍒🍑")]).await?;
    client.cancel_game(id, Some("the pool is a typo")).await?;
    show_end(client, id).await.map(drop)
}

async fn play(client: &Client, mut game: NewGame, turns: &[(&str, &str)]) -> Result<()> {
    game.pool = Some(1000);
    let id = &game.id;
    let commitment = client.create_game(&game).await?.commitment;
    let sealed = send(client, id, turns).await?;
    client.close_game(id).await?;
    if let Some(reveal) = show_end(client, id).await?.reveal
        && let Some(commitment) = commitment
    {
        ensure!(
            reveal.verifies(&commitment),
            "the reveal does not match the commitment"
        );
        say(format!(
            "{sealed} results were sealed during play, and the secret matches the commitment"
        ))?;
    }
    Ok(())
}

/// Sends every guess twice, as a nervous game service would. Returns how many results were sealed.
async fn send(client: &Client, id: &GameId, turns: &[(&str, &str)]) -> Result<usize> {
    let mut sealed = 0;
    for (turn, (player, code)) in turns.iter().enumerate() {
        let guess = NewGuess::in_game(
            format!("t{turn}").parse()?,
            id.clone(),
            player.parse()?,
            *code,
        );
        client.submit(&guess).await?;
        if let Outcome::Sealed(_) = client.submit(&guess).await? {
            sealed += 1;
        }
    }
    Ok(sealed)
}

/// Shows the board of a game that has ended, and its settlement unless it is held.
async fn show_end(client: &Client, id: &GameId) -> Result<Game> {
    let game = wait_until_settled_or_held(client, id).await?;
    say("")?;
    show_board(&client.board(id, Page::default()).await?, &game)?;
    if let Some(settlement) = client.settlement(id).await? {
        show_settlement(&settlement)?;
    }
    Ok(game)
}
