//! Two Golden Rooms: one fills, runs its clock and pays; the other stays short of players and
//! refunds.
//!
//! Start `worker dev`, run `worker init --consumers`, and then `cargo run --example golden_room`.
//! It takes every settlement from `payments`, so do not run it beside a real payer. For the `game`
//! role, set `NATS_USER`, `NATS_PASSWORD` and `NATS_JS_DOMAIN`.

use std::collections::HashSet;
use std::env::var;

use async_nats::jetstream::consumer::PullConsumer;
use async_nats::{ConnectOptions, Error};
use futures_util::StreamExt;
use scoring_client::jetstream::JetStream;
use scoring_client::{
    Client, GameId, GameType, Metadata, Namespace, NewGame, NewGuess, Page, Payout, Row,
    Settlement, Stream,
};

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
    let options = match (var("NATS_USER"), var("NATS_PASSWORD")) {
        (Ok(user), Ok(password)) => ConnectOptions::with_user_and_password(user, password),
        _ => ConnectOptions::new(),
    };
    let nats = options
        .connect(var("NATS_URL").unwrap_or("127.0.0.1:4222".into()))
        .await?;
    let (names, domain) = (Namespace::default(), var("NATS_JS_DOMAIN").ok());
    let client = Client::from(JetStream::new(
        nats.clone(),
        names.clone(),
        domain.as_deref(),
    ));
    let streams = match domain {
        Some(domain) => async_nats::jetstream::with_domain(nats, domain),
        None => async_nats::jetstream::new(nats),
    };
    let settlements = names.stream(Stream::Settlements);
    let payments: PullConsumer = streams
        .get_consumer_from_stream("payments", settlements)
        .await?;

    let rooms = HashSet::from([
        host(&client, &GUESSES).await?,
        host(&client, &GUESSES[..3]).await?,
    ]);

    // A real service records this in the transaction that moves the money.
    let mut paid = HashSet::new();
    let mut messages = payments.messages().await?;
    while !rooms.is_subset(&paid) {
        let message = messages.next().await.ok_or("payments has ended")??;
        let settlement: Settlement = serde_json::from_slice(&message.payload)?;
        // A settlement may be delivered twice.
        if paid.insert(settlement.game.clone()) {
            pay(&client, &settlement).await?;
        }
        message.double_ack().await?;
    }
    Ok(())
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
        let verdict = match client.guess(&guess).await?.reason {
            None => "counted".to_owned(),
            Some(reason) => format!("not counted ({reason})"),
        };
        let pool = client.board(&room.id, Page::first(1)).await?.pool;
        println!(
            "{player} guessed, {verdict}; the pool is {}",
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
