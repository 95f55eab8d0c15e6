//! Generates docs/api from the wire types, and holds real traffic to it. `UPDATE_DOCS=1` rewrites
//! the files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use futures_util::StreamExt;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use scoring_client as wire;
use scoring_client::{Client, GameType, Namespace, NewGame, NewGuess, Page, RuleSet};
use serde_json::{Value, json};

use crate::support::{Bus, get};

/// A channel's name, its subject and its message.
const EVENTS: [(&str, &str, &str); 6] = [
    ("guesses", "scoring.guesses", "NewGuess"),
    ("results", "scoring.results.{game}.{id}", "Scored"),
    ("scored", "scoring.scored.{game}.{id}", "Scored"),
    (
        "rejected",
        "scoring.rejected.{game}.{id}.{copy}",
        "Rejection",
    ),
    ("settled", "scoring.settled.{game}", "Settlement"),
    ("events", "scoring.events.{game}", "Game"),
];

/// An endpoint, its request, and its replies apart from the error.
const ENDPOINTS: [(&str, &str, &[&str]); 13] = [
    ("game.create", "NewGame", &["Game"]),
    ("game.get", "GameRequest", &["Game"]),
    ("game.close", "GameRequest", &["Game"]),
    ("game.list", "ListRequest", &["GameList"]),
    ("result", "ResultRequest", &["Scored", "Sealed"]),
    ("board", "BoardRequest", &["Board"]),
    ("history", "HistoryRequest", &["History"]),
    ("game.settle", "SettleRequest", &["Game"]),
    ("game.cancel", "CancelRequest", &["Game"]),
    ("game.disqualify", "DisqualifyRequest", &["Game"]),
    ("game.fund", "FundRequest", &["Game"]),
    ("guess", "NewGuess", &["Attempt"]),
    ("transfers", "TransfersRequest", &["Transfers"]),
];

fn schemas() -> BTreeMap<String, Value> {
    fn of<T: JsonSchema>() -> (String, Value) {
        let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
        (
            T::schema_name().into(),
            settings
                .into_generator()
                .into_root_schema_for::<T>()
                .to_value(),
        )
    }
    macro_rules! all {
        ($($name:ident)*) => { [$(of::<wire::$name>()),*].into() };
    }
    all! {
        NewGuess Scored Sealed Rejection Settlement NewGame Game GameRequest ListRequest GameList
        ResultRequest BoardRequest Board HistoryRequest History ErrorReply
        SettleRequest CancelRequest DisqualifyRequest FundRequest Attempt TransfersRequest Transfers
    }
}

fn channel(address: Value, messages: &[&str]) -> Value {
    let parameters = address
        .as_str()
        .unwrap_or("")
        .split('.')
        .filter_map(|token| token.strip_prefix('{')?.strip_suffix('}'));
    let parameters: BTreeMap<_, _> = parameters
        .map(|name| (name.to_owned(), json!({})))
        .collect();
    let messages: BTreeMap<_, _> = messages
        .iter()
        .map(|name| (name, json!({"payload": {"$ref": format!("./{name}.json")}})))
        .collect();
    let mut channel = json!({"address": address, "messages": messages});
    if !parameters.is_empty() {
        channel["parameters"] = json!(parameters);
    }
    channel
}

fn asyncapi() -> Value {
    let (mut channels, mut operations) = (json!({}), json!({}));
    let link = |name: &str| json!({"$ref": format!("#/channels/{name}")});
    for (name, subject, message) in EVENTS {
        channels[name] = channel(subject.into(), &[message]);
        let action = if name == "guesses" { "receive" } else { "send" };
        operations[name] = json!({"action": action, "channel": link(name)});
    }
    for (endpoint, request, replies) in ENDPOINTS {
        let reply = format!("{endpoint}.reply");
        channels[endpoint] = channel(format!("scoring.api.{endpoint}").into(), &[request]);
        channels[&reply] = channel(Value::Null, &[replies, &["ErrorReply"]].concat());
        operations[endpoint] = json!({
            "action": "receive",
            "channel": link(endpoint),
            "reply": {"channel": link(&reply)},
        });
    }
    let description = "The workers' side of the bus, in the default namespace. \
                       Inputs are shown in their clean form.";
    json!({
        "asyncapi": "3.0.0",
        "info": {
            "title": "Scoring worker",
            "version": env!("CARGO_PKG_VERSION"),
            "description": description,
        },
        "defaultContentType": "application/json",
        "servers": {"local": {"host": "127.0.0.1:4222", "protocol": "nats"}},
        "channels": channels,
        "operations": operations,
    })
}

async fn openapi() -> Value {
    let bus = Bus::start().await;
    let worker = bus.worker(&[]).await;
    let (_, text) = get(&worker.http().await, "/v1/openapi.json").await.unwrap();
    serde_json::from_str(&text).unwrap()
}

#[tokio::test]
async fn the_published_documents_are_those_of_the_wire_types() {
    assert_eq!(
        ENDPOINTS.map(|(endpoint, ..)| endpoint),
        wire::Request::ENDPOINTS
    );
    let folder = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../docs/api");
    for (name, document) in schemas().into_iter().chain([
        ("asyncapi".to_owned(), asyncapi()),
        ("openapi".to_owned(), openapi().await),
    ]) {
        let (path, text) = (
            folder.join(format!("{name}.json")),
            format!("{document:#}\n"),
        );
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(&path, &text).unwrap();
        }
        assert!(
            std::fs::read_to_string(&path).is_ok_and(|stored| stored == text),
            "{name} is stale; run with UPDATE_DOCS=1"
        );
    }
}

async fn use_everything(client: &Client) -> Result<(), Box<dyn std::error::Error>> {
    client
        .submit(&NewGuess::codemojex("own".parse()?, "ABCDEF", "ABC"))
        .await?;
    for (id, kind) in [
        ("blind", GameType::Blind),
        ("golden", GameType::Golden),
        ("wordle", GameType::Classic),
    ] {
        let mut game = NewGame::new(id.parse()?);
        (game.kind, game.weights, game.ends_at) = (
            Some(kind),
            (kind != GameType::Classic).then(|| vec![1]),
            Some(time::OffsetDateTime::now_utc() + time::Duration::DAY),
        );
        match kind {
            GameType::Classic => {
                (game.rules, game.number_values, game.code_size) =
                    (Some(RuleSet::DistanceWordle), Some(900), Some(6))
            }
            _ => (game.secret, game.keyboard) = (Some("123456".into()), Some("0123456".into())),
        }
        let (id, player) = (&game.id, "ada".parse()?);
        client.game(id).await.expect_err("no such game");
        client.create_game(&game).await?;
        for name in ["ada", "bob"] {
            client
                .submit(&NewGuess::in_game(
                    name.parse()?,
                    id.clone(),
                    name.parse()?,
                    "0,1,2,3,4,5",
                ))
                .await?;
        }
        for _ in 0..2 {
            client.board_around(id, &player, 5).await?;
            client.history(id, &player, Page::default()).await?;
            client.outcome(Some(id), &"ada".parse()?).await?;
            client.games(None, Page::first(5)).await?;
            client.close_game(id).await?;
            crate::support::until("it settles", async || {
                client.settlement(id).await.unwrap().is_some()
            })
            .await;
        }
    }
    use_a_room(client).await?;
    use_rulings(client).await
}

async fn use_a_room(client: &Client) -> Result<(), Box<dyn std::error::Error>> {
    let mut game = NewGame::new("room".parse()?);
    game.secret = Some("123456".into());
    game.starts_at = Some(time::OffsetDateTime::now_utc() - time::Duration::DAY);
    (game.min_players, game.max_attempts) = (Some(1), Some(1));
    (game.duration, game.pool_per_guess) = (Some(600), Some(5));
    (game.fee, game.min_score, game.reveal) = (Some(5), Some(1), Some(true));
    game.metadata = Some(wire::parse_metadata(r#"{"room": 7}"#)?);
    let id = &game.id;
    client.create_game(&game).await?;
    for (guess, is_played) in [("counted", true), ("one-too-many", false)] {
        let guess = NewGuess::in_game(guess.parse()?, id.clone(), "ada".parse()?, "654321");
        assert_eq!(client.guess(&guess).await.is_ok(), is_played);
    }
    client
        .guess(&NewGuess::codemojex("call".parse()?, "ABCDEF", "BACDEF"))
        .await?;
    client.fund(id, &"sponsor".parse()?, 100).await?;
    client
        .game_history(id, wire::HistoryOrder::Newest, Page::default())
        .await?;
    client.board(id, Page::default()).await?;
    client.close_game(id).await?;
    client.transfers(id, Page::default()).await?;
    Ok(())
}

async fn use_rulings(client: &Client) -> Result<(), Box<dyn std::error::Error>> {
    let mut game = NewGame::new("ruled".parse()?);
    (game.secret, game.review) = (Some("123456".into()), Some(true));
    let id = &game.id;
    client.create_game(&game).await?;
    client.settle_game(id).await.expect_err("it is open");
    client.disqualify(id, &"bot".parse()?, Some("why")).await?;
    client.close_game(id).await?;
    client.board(id, Page::default()).await?;
    client.cancel_game(id, Some("why")).await?;
    crate::support::until("it settles", async || {
        client.settlement(id).await.unwrap().is_some()
    })
    .await;
    client.board(id, Page::default()).await?;
    Ok(())
}

#[tokio::test]
async fn real_traffic_keeps_to_the_schemas() {
    let bus = Bus::start().await;
    let _worker = bus.worker(&[]).await;
    let mut traffic = bus.nats.subscribe(">").await.unwrap();
    use_everything(&Client::new(bus.nats.clone(), Namespace::default()))
        .await
        .unwrap();
    bus.drained().await;
    traffic.drain().await.unwrap();

    let validators: BTreeMap<_, _> = schemas()
        .into_iter()
        .map(|(name, schema)| (name, jsonschema::validator_for(&schema).unwrap()))
        .collect();
    assert!(
        validators
            .values()
            .filter(|validator| validator.is_valid(&json!({"id": 1.5})))
            .count()
            <= 1,
        "the schemas accept anything"
    );
    let (mut awaited, mut seen) = (BTreeMap::new(), BTreeSet::new());
    while let Some(message) = traffic.next().await {
        let subject = message.subject.as_str();
        // A worker's write that is meant to be refused. It is empty, and never stored.
        if subject == "scoring.guesses.probe" {
            continue;
        }
        let event = EVENTS
            .iter()
            .find(|(_, address, _)| subject.starts_with(address.split('{').next().unwrap()));
        let endpoint = ENDPOINTS
            .iter()
            .find(|(endpoint, ..)| subject.strip_prefix("scoring.api.") == Some(endpoint));
        let allowed = match (event, endpoint) {
            (Some((_, _, name)), _) => vec![*name],
            (_, Some((_, request, replies))) => {
                awaited.insert(
                    message.reply.clone().unwrap(),
                    [*replies, &["ErrorReply"]].concat(),
                );
                vec![*request]
            }
            _ => awaited.remove(&message.subject).unwrap_or_default(),
        };
        if !allowed.is_empty() {
            let body: Value = serde_json::from_slice(&message.payload).unwrap();
            let fits = allowed
                .iter()
                .find(|&&name| validators[name].is_valid(&body));
            seen.insert(
                *fits.unwrap_or_else(|| panic!("{body} on {subject} is none of {allowed:?}")),
            );
        }
    }
    assert_eq!(seen, validators.keys().map(String::as_str).collect());
}
