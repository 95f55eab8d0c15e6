//! A paid room over NATS: it charges for guesses, and pays whatever is owed.
//!
//! Try it with `worker dev -- cargo run --example paid_room`. It takes every settlement from
//! `payments`, so do not run it beside a real payer.

use std::collections::HashSet;
use std::env::var;
use std::time::Duration;

use async_nats::{ConnectOptions, Error};
use futures_util::StreamExt;
use scoring_client::jetstream::JetStream;
use scoring_client::{Client, GameType, Namespace, NewGame, NewGuess};

const FEE: u64 = 10;
const TURNS: [(&str, &str); 4] = [
    ("ada", "🍑🍒🍓🍇🍌🍎"),
    ("bob", "🍌🍎🍓🍇🍒🍑"),
    ("ada", "🍌🍎🍇🍓🍒🍑"),
    ("eve", "🍑🍌🍓🍇🍒🍎"),
];

const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(2);
const TOTAL_TIMEOUT: Duration = Duration::from_secs(60);

#[tokio::main]
async fn main() -> Result<(), Error> {
    let client = connect().await?;
    let mut room = NewGame::new("friday".parse()?);
    room.kind = Some(GameType::Golden);
    room.secret = Some("🍎🍌🍇🍓🍒🍑".into());
    room.pool = Some(100);
    room.weights = Some(vec![3, 1]);
    room.fee = Some(FEE);
    room.pool_per_guess = Some(5);
    client.create_game(&room).await?;

    for (turn, (player, code)) in TURNS.into_iter().enumerate() {
        let id = turn.to_string().parse()?;
        let guess = NewGuess::in_game(id, room.id.clone(), player.parse()?, code);
        if client.guess(&guess).await?.charged {
            println!("charge {player} {FEE}");
        }
    }
    client.close_game(&room.id).await?;

    // A real service reads `client.owed()` for ever, and stores each key as it moves the money.
    let mut paid_keys = HashSet::new();
    while paid_keys.is_empty() {
        let mut owed = client.owed_so_far();
        while let Some(next) = owed.next().await {
            match next.map(|owed| owed.transfer) {
                Ok(it) if paid_keys.insert(it.key.clone()) => {
                    println!(
                        "pay {} {} as {}",
                        it.player.spelled_out(),
                        it.amount,
                        it.kind
                    );
                }
                Ok(_) => {}
                Err(error) => eprintln!("{error}; trying again"),
            }
        }
    }
    Ok(())
}

/// Connects to `NATS_URL`. The `game` role needs `NATS_USER`, `NATS_PASSWORD` and `NATS_JS_DOMAIN` too.
async fn connect() -> Result<Client, Error> {
    let setting = |name| var(name).ok().filter(|value| !value.is_empty());
    let mut options = ConnectOptions::new().request_timeout(Some(ATTEMPT_TIMEOUT));
    if let (Some(user), Some(password)) = (setting("NATS_USER"), setting("NATS_PASSWORD")) {
        options = options.user_and_password(user, password);
    }
    let url = setting("NATS_URL").unwrap_or("127.0.0.1:4222".into());
    let nats = options.connect(url).await?;
    let domain = setting("NATS_JS_DOMAIN");
    let client = Client::from(JetStream::new(
        nats,
        Namespace::default(),
        domain.as_deref(),
    ));
    Ok(client
        .with_timeout(TOTAL_TIMEOUT)
        .with_attempt_timeout(ATTEMPT_TIMEOUT)
        .with_no_worker_timeout(TOTAL_TIMEOUT))
}
