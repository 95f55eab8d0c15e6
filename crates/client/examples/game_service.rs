//! A game service: it runs one blind game from creation to payment.
//!
//! Start `worker dev`, then `cargo run --example game_service`.

use async_nats::jetstream::consumer::pull;
use futures_util::StreamExt;
use scoring_client::{Client, GameType, Namespace, NewGame, NewGuess, Page, Settlement, Stream};

#[tokio::main]
async fn main() -> Result<(), async_nats::Error> {
    let nats =
        async_nats::connect(std::env::var("NATS_URL").unwrap_or("127.0.0.1:4222".into())).await?;
    let names = Namespace::default();
    let client = Client::new(nats.clone(), names.clone());

    let mut game = NewGame::new(
        format!(
            "example-{}",
            time::OffsetDateTime::now_utc().unix_timestamp_nanos()
        )
        .parse()?,
    );
    game.kind = Some(GameType::Blind);
    game.keyboard = Some("🍎🍌🍇🍓🍒🍑🥝🍍".into());
    game.pool = Some(1000);
    let commitment = client
        .create_game(&game)
        .await?
        .commitment
        .ok_or("a blind game has a commitment")?;
    println!("show this to the players before they play: {commitment}");

    // Give a guess its id when the player pays for it. Sending it again is then always safe.
    for (id, player, code) in [
        ("a1", "ada", "🍎🍌🍇🍓🍒🍑"),
        ("b1", "bob", "🥝🍍🍇🍓🍒🍑"),
        ("a1", "ada", "🍎🍌🍇🍓🍒🍑"),
    ] {
        let guess = NewGuess::in_game(id.parse()?, game.id.clone(), player.parse()?, code);
        println!("{:?}", client.submit(&guess).await?);
    }
    client.close_game(&game.id).await?;

    // A durable consumer misses no settlement, but may deliver one twice. So pay once per game id,
    // in the same transaction that records the id, and acknowledge afterwards.
    let config = pull::Config {
        durable_name: Some("payments".into()),
        ..Default::default()
    };
    let jetstream = async_nats::jetstream::new(nats.clone());
    let consumer = jetstream
        .create_consumer_on_stream(config, names.stream(Stream::Settlements))
        .await?;
    let mut settlements = consumer.messages().await?;
    while let Some(message) = settlements.next().await.transpose()? {
        let settlement: Settlement = serde_json::from_slice(&message.payload)?;
        for payout in &settlement.payouts {
            println!(
                "pay {} to {:?} for {}",
                payout.amount,
                payout.player.as_str(),
                settlement.game
            );
        }
        message.double_ack().await?;
        if settlement.game == game.id {
            println!(
                "the secret matches the commitment: {}",
                settlement
                    .reveal
                    .is_some_and(|reveal| reveal.verifies(&commitment))
            );
            break;
        }
    }
    for row in client.board(&game.id, Page::first(10)).await?.rows {
        println!(
            "{}. {:?}: {:?} in {} attempts",
            row.rank,
            row.player.as_str(),
            row.score,
            row.attempts
        );
    }
    Ok(())
}
