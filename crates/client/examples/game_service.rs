//! A game service: it runs one blind game from creation to payment.
//!
//! Start `worker dev`, then `cargo run --example game_service`.

mod shared;

use async_nats::Error;
use scoring_client::{GameType, NewGame, NewGuess, Page, Settlement};

#[tokio::main]
async fn main() -> Result<(), Error> {
    let (client, _) = shared::connect().await?;

    let now = time::OffsetDateTime::now_utc().unix_timestamp_nanos();
    let mut game = NewGame::new(format!("example-{now}").parse()?);
    game.kind = Some(GameType::Blind);
    game.keyboard = Some("🍎🍌🍇🍓🍒🍑🥝🍍".into());
    game.pool = Some(1000);
    let created = client.create_game(&game).await?;
    let commitment = created.commitment.ok_or("a blind game has a commitment")?;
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
    if let Some(held) = client.close_game(&game.id).await?.held {
        let (code, message) = (held.code, held.message);
        return Err(format!("held ({code}) until an operator decides: {message}").into());
    }

    // This looks its one game up, and so takes nothing from a real payer. golden_room.rs reads
    // every settlement from `payments`, as a long-lived service does.
    let look_up = async || -> Result<Settlement, Error> {
        let settlement = client.settlement(&game.id).await?;
        Ok(settlement.ok_or("the game has not settled")?)
    };
    let settlement = shared::persist(look_up).await?;
    pay(&settlement);
    let reveal = settlement.reveal;
    let is_fair = reveal.is_some_and(|reveal| reveal.verifies(&commitment));
    println!("the secret matches the commitment: {is_fair}");

    for row in client.board(&game.id, Page::first(10)).await?.rows {
        let player = row.player.as_str();
        println!(
            "{}. {player:?}: {:?} in {} attempts",
            row.rank, row.score, row.attempts
        );
    }
    Ok(())
}

/// A game that is held has no settlement yet, so it never gets here.
fn pay(settlement: &Settlement) {
    let game = &settlement.game;
    if let Some(void) = settlement.void {
        // It has no payouts. Its final board has each player's attempts, to refund them by.
        println!("{game} is void ({void}): pay nobody, and refund its players");
        return;
    }
    if settlement.incomplete {
        println!("{game} is incomplete: somebody chose to pay though guesses may be missing");
    }
    for player in &settlement.disqualified {
        println!("{:?} was disqualified from {game}", player.as_str());
    }
    for payout in &settlement.payouts {
        let player = payout.player.as_str();
        println!("pay {} to {player:?} for {game}", payout.amount);
    }
}
