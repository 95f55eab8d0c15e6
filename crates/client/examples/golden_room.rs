//! Two Golden Rooms: one fills, runs its clock and pays; the other stays short of players and
//! refunds.
//!
//! Start `worker dev`, then `cargo run --example golden_room`. It takes every settlement from
//! `payments`, so do not run it beside a real payer.

mod shared;

use std::collections::HashSet;
use std::time::Duration;

use async_nats::Error;
use async_nats::jetstream::Message;
use async_nats::jetstream::consumer::PullConsumer;
use futures_util::StreamExt;
use scoring_client::{
    Client, GameId, GameType, Metadata, NewGame, NewGuess, Page, Payout, Row, Settlement,
};

use self::shared::persist;

const FEE: u64 = 10;
const GUESSES: [(&str, &str); 5] = [
    ("ada", "🍑🍒🍓🍇🍌🍎"),
    ("ada", "🍌🍎🍇🍓🍒🍑"),
    ("ada", "🍎🍌🍇🍓🍒🍑"),
    ("bob", "🍌🍎🍓🍇🍒🍑"),
    ("cy", "🍑🍒🍓🍇🍌🍎"),
];

#[tokio::main]
async fn main() -> Result<(), Error> {
    let (client, streams) = shared::connect().await?;
    let find_payments = async || {
        let found = streams.get_consumer_from_stream("payments", "SCORING_SETTLEMENTS");
        found.await
    };
    let payments: PullConsumer = persist(find_payments).await?;

    let rooms = HashSet::from([
        host(&client, &GUESSES).await?,
        host(&client, &GUESSES[..3]).await?,
    ]);

    // A real service records this in the transaction that moves the money.
    let mut paid = HashSet::new();
    while !(rooms.is_subset(&paid) && is_all_paid(&payments).await?) {
        let message = persist(async || next_settlement(&payments).await).await?;
        let settlement: Settlement = serde_json::from_slice(&message.payload)?;
        // A settlement may be delivered twice.
        if paid.insert(settlement.game.clone()) {
            pay(&client, &settlement).await?;
        }
        persist(async || message.double_ack().await).await?;
    }
    Ok(())
}

/// Whether the consumer has no settlement left that is undelivered or unacknowledged.
async fn is_all_paid(payments: &PullConsumer) -> Result<bool, Error> {
    let info = persist(async || payments.get_info().await).await?;
    Ok(info.num_pending == 0 && info.num_ack_pending == 0)
}

/// A short pull, as one that a broken connection has taken is not missed until it expires.
async fn next_settlement(payments: &PullConsumer) -> Result<Message, Error> {
    let pull = payments.batch().max_messages(1);
    let mut messages = pull.expires(Duration::from_secs(1)).messages().await?;
    messages.next().await.ok_or("no game has settled")?
}

async fn host(client: &Client, guesses: &[(&str, &str)]) -> Result<GameId, Error> {
    let now = time::OffsetDateTime::now_utc().unix_timestamp_nanos();
    let mut room = NewGame::new(format!("room-{now}").parse()?);
    room.kind = Some(GameType::Golden);
    room.secret = Some("🍎🍌🍇🍓🍒🍑".into());
    room.pool = Some(100);
    room.weights = Some(vec![3, 1]);
    room.min_players = Some(3);
    room.duration = Some(2);
    room.max_attempts = Some(2);
    room.pool_per_guess = Some(FEE);
    room.metadata = Some(Metadata::from_iter([("fee".into(), FEE.into())]));
    client.create_game(&room).await?;
    client.fund(&room.id, &"sponsor".parse()?, 60).await?;

    for (number, &(player, code)) in guesses.iter().enumerate() {
        let id = number.to_string().parse()?;
        let guess = NewGuess::in_game(id, room.id.clone(), player.parse()?, code);
        let verdict = match client.guess(&guess).await {
            Ok(entry) => match entry.reason {
                None => "guessed, counted".to_owned(),
                Some(reason) => format!("guessed, not counted ({reason})"),
            },
            Err(scoring_client::Error::Api(error)) if error.code == "no_attempts_left" => {
                "has no attempts left".to_owned()
            }
            Err(error) => return Err(error.into()),
        };
        let pool = client.board(&room.id, Page::first(1)).await?.pool;
        println!(
            "{player} {verdict}; the pool is {}",
            pool.unwrap_or_default()
        );
    }
    if let Some(closes_at) = client.game(&room.id).await?.closes_at {
        println!("the clock runs until {closes_at}");
    } else {
        // Nobody else is coming.
        client.close_game(&room.id).await?;
    }
    Ok(room.id)
}

async fn pay(client: &Client, settlement: &Settlement) -> Result<(), Error> {
    if let Some(void) = settlement.void {
        let metadata = settlement.metadata.as_ref();
        let fee = metadata.and_then(|it| it.get("fee")?.as_u64()).unwrap_or(0);
        for row in final_board(client, &settlement.game).await? {
            let player = row.player.spelled_out();
            println!("refund {} to {player} ({void})", row.attempts * fee);
        }
    }
    let mut payouts = settlement.payouts.clone();
    if settlement.more {
        let rows = final_board(client, &settlement.game).await?;
        payouts = rows.iter().map(Payout::of).collect();
    }
    for payout in payouts.iter().filter(|payout| payout.amount > 0) {
        println!("pay {} to {}", payout.amount, payout.player.spelled_out());
    }
    Ok(())
}

async fn final_board(client: &Client, game: &GameId) -> Result<Vec<Row>, Error> {
    let mut rows = Vec::new();
    loop {
        let page = Page {
            limit: None,
            offset: Some(rows.len() as u64),
        };
        let board = client.board(game, page).await?;
        if board.rows.is_empty() {
            return Ok(rows);
        }
        rows.extend(board.rows);
    }
}
