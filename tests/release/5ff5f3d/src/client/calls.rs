//! `Client`, against a running worker.
//!
//! An `async fn` has no type that can be written down. So each is called, through `sendable`, and
//! its answer is given its type.

use std::fmt::Debug;
use std::time::Duration;

use anyhow::{Result, bail};
use bytes::Bytes;
use scoring_client::jetstream::{Fault, JetStream};
use scoring_client::{
    ApiError, Board, Client, Error, Game, GameId, GameType, History, Namespace, NewGame, NewGuess,
    Outcome, Page, Player, RejectionCode, Settlement, State,
};

use crate::pins::{AutoTraits, Shareable, implements, sendable};

implements!(Client: Shareable + Debug + Clone + From<JetStream>);
const _: fn(async_nats::Client, Namespace) -> Client = Client::new;
const _: fn(Client, Duration) -> Client = Client::with_timeout;

implements!(Error: AutoTraits + std::error::Error + From<Fault>);
const _: fn(Fault) -> Error = Error::Broker;
const _: fn(ApiError) -> Error = Error::Api;
const _: Error = Error::NoWorker;
const _: fn(usize, usize) -> Error = |size, limit| Error::TooLarge { size, limit };
const _: fn(u64) -> Error = |sequence| Error::Pending { sequence };

/// Waits for a call, and pins that it can be spawned and that it fails with the client's error.
async fn answer<T>(call: impl Future<Output = Result<T, Error>> + Send) -> Result<T, Error> {
    sendable(call).await
}

pub async fn check(nats: async_nats::Client) -> Result<()> {
    let client = Client::new(nats, Namespace::default()).with_timeout(Duration::from_secs(90));
    submit_guesses(&client).await?;
    let game = play_a_blind_game(&client).await?;
    read_a_settled_game(&client, &game).await
}

async fn submit_guesses(client: &Client) -> Result<()> {
    let guess = NewGuess::codemojex("g1".parse()?, "ABCDEF", "ABCDEF");
    let submitted: Outcome = answer(Client::submit(client, &guess)).await?;
    assert!(matches!(&submitted, Outcome::Scored(result) if result.score.solved()));
    let found: Option<Outcome> = answer(Client::outcome(client, None, &guess.id)).await?;
    assert_eq!(found, Some(submitted));

    let junk: Outcome = answer(Client::submit_bytes(client, Bytes::from("junk"))).await?;
    assert!(matches!(junk, Outcome::Rejected(why) if why.code == RejectionCode::Malformed));

    let unknown = client.game(&"nowhere".parse()?).await;
    assert!(matches!(unknown, Err(Error::Api(error)) if error.code == "unknown_game"));
    Ok(())
}

async fn play_a_blind_game(client: &Client) -> Result<GameId> {
    let mut game = NewGame::new("G".parse()?);
    game.kind = Some(GameType::Blind);
    game.secret = Some("ABCDEF".into());
    game.pool = Some(1000);
    let created: Game = answer(Client::create_game(client, &game)).await?;
    let open: Vec<Game> = answer(Client::games(client, Some(State::Open), Page::first(9))).await?;
    assert_eq!(open, [created]);

    for (player, code) in [("ada", "BACDEF"), ("bob", "AAAAAA")] {
        let guess = NewGuess::in_game(player.parse()?, game.id.clone(), player.parse()?, code);
        assert!(matches!(client.submit(&guess).await?, Outcome::Sealed(_)));
    }
    let closed: Game = answer(Client::close_game(client, &game.id)).await?;
    assert_ne!(closed.state, State::Open);
    Ok(game.id)
}

async fn read_a_settled_game(client: &Client, game: &GameId) -> Result<()> {
    let settlement = settlement(client, game).await?;
    let amounts = settlement.payouts.iter().map(|payout| payout.amount);
    assert!(amounts.eq([616, 384]), "{settlement:?}");

    let view: Game = answer(Client::game(client, game)).await?;
    let revealed = view.reveal.zip(view.commitment);
    assert!(revealed.is_some_and(|(reveal, commitment)| reveal.verifies(&commitment)));

    let bob: Player = "bob".parse()?;
    let board: Board = answer(Client::board(client, game, Page::default())).await?;
    let around: Board = answer(Client::board_around(client, game, &bob, 1_u64)).await?;
    assert_eq!(around.rows, board.rows[1..]);
    let history: History = answer(Client::history(client, game, &bob, Page::default())).await?;
    assert!(history.guesses.iter().map(|guess| guess.counted).eq([true]));
    Ok(())
}

async fn settlement(client: &Client, game: &GameId) -> Result<Settlement> {
    // So many that only a hang uses them up.
    for _ in 0..1500 {
        if let Some(settlement) = answer(Client::settlement(client, game)).await? {
            return Ok(settlement);
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    bail!("the game did not settle")
}
