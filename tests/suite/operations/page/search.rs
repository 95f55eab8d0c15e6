//! Finding a player or a guess without knowing the game.

use futures_util::{StreamExt, stream};
use scoring_testbed::Series;
use serde_json::{Value, json};

use super::Site;
use crate::archives;
use crate::games::{brief, call, close, create, play};
use crate::operations::accounts::shell_of;
use crate::support::{Bus, get, guess, on_every_server};

fn names(found: &Value) -> Vec<&str> {
    let players = found["players"].as_array().unwrap();
    let names = players.iter().map(|it| it["player"].as_str().unwrap());
    names.collect()
}

#[tokio::test]
async fn a_name_is_found_as_people_type_and_paste_it() {
    let site = Site::start().await;
    create(&site.bus, "G", json!({})).await;
    let players = [
        "Zoë Lee",
        "amy",
        "amy\u{200b}",
        "O'Neil",
        "a/../b?&#%+",
        "7",
        "İpek Işık",
        "Straße",
    ];
    for (id, player) in players.iter().enumerate() {
        call(&site.bus, "G", format!("g{id}"), player, "BACDEF").await;
    }
    for (typed, expected) in [
        ("Zoë Lee", &["Zoë Lee"][..]),
        (" zoë  LEE\r\n", &["Zoë Lee"]),
        ("\u{feff}Zoe\u{308}\u{a0}Lee\u{200e}", &["Zoë Lee"]),
        ("“Zoë Lee”", &["Zoë Lee"]),
        ("amy", &["amy", "amy\u{200b}"]),
        (r#""amy\u{200b}""#, &["amy\u{200b}"]),
        ("o’neil", &["O'Neil"]),
        ("a/../b?&#%+", &["a/../b?&#%+"]),
        ("OʼNeil,", &["O'Neil"]),
        ("<@o‘neil>.", &["O'Neil"]),
        ("ipek IŞIK", &["İpek Işık"]),
        ("STRASSE", &["Straße"]),
        ("7", &["7"]),
        ("Zoë", &[]),
        (">", &[]),
        (" ", &[]),
    ] {
        assert_eq!(names(&site.search(typed).await), expected, "{typed:?}");
    }
    for typed in [" \"g1\"\t", "\"g1\",", "(g1).", "g\u{200b}\n1"] {
        let found = site.search(typed).await;
        assert_eq!(found["guesses"][0]["scored"]["player"], "amy", "{typed:?}");
    }

    // What has been read is kept, and must not hide a newcomer.
    call(&site.bus, "G", "new", "Zoë", "BACDEF").await;
    assert_eq!(names(&site.search("Zoë").await), ["Zoë"]);
}

#[tokio::test]
async fn a_search_that_is_cut_short_goes_on_where_it_stopped() {
    let site = Site::start().await;
    let bus = &site.bus;
    create(bus, "oldest", json!({})).await;
    call(bus, "oldest", "unique", "ada", "BACDEF").await;
    let add_game = async |n| drop(create(bus, &format!("G{n}"), json!({})).await);
    stream::iter(0..500).for_each_concurrent(16, add_game).await;

    let mut found = site.search("ada").await;
    assert_eq!((names(&found).len(), &found["total"]), (0, &json!(501)));
    let mut offset = 0;
    while names(&found).is_empty() {
        offset += found["searched"].as_u64().unwrap();
        assert!(offset <= 500, "{found}");
        found = site.json(&format!("search?q=ada&offset={offset}")).await;
    }
    assert_eq!(found["players"][0]["game"]["id"], "oldest");
    // An id needs no such walk.
    let found = site.search("unique").await;
    assert_eq!(brief(&found["guesses"], &["game_id"]), "oldest");
}

on_every_server!(an_id_is_found_wherever_its_outcome_is);

async fn an_id_is_found_wherever_its_outcome_is(series: Series) {
    let bus = Bus::start_series(series).await;
    let worker = bus.worker(&[]).await;
    let address = worker.http().await;
    let search = async |id: &str| {
        let path = format!("/page/search?q={id}");
        let (_, body) = get(&address, &path).await.unwrap();
        serde_json::from_str::<Value>(&body).expect(&body)["guesses"].take()
    };
    create(&bus, "limited", json!({"max_attempts": 100})).await;
    create(&bus, "blind", json!({"type": "blind"})).await;
    bus.publish_all((1..=700).map(|n| play("limited", n, "bot", "BACDEF")))
        .await;
    bus.drained().await;
    bus.publish_all([
        play("blind", 1, "ada", "BACDEF"),
        play("limited", 2, "eve", "FEDCBA"),
        play("typo", "lost", "ada", "BACDEF"),
        guess("alone", "BACDEF"),
    ])
    .await;
    bus.drained().await;

    assert_eq!(brief(&search("1").await, &["game_id"]), "limited, blind");
    assert_eq!(search("100").await[0]["scored"]["entry"]["counted"], true);
    for id in ["101", "700"] {
        assert_eq!(search(id).await[0]["rejection"]["code"], "no_attempts_left");
    }
    let reused = search("2").await[0].take();
    assert_eq!(reused["scored"]["player"], "bot");
    assert_eq!(reused["rejection"]["player"], "eve");
    assert_eq!(search("lost").await[0]["rejection"]["code"], "unknown_game");
    assert!(search("alone").await[0]["scored"].is_object());
    assert_eq!(search("never").await, json!([]));
}

#[tokio::test]
async fn an_archived_game_answers_as_it_did_before() {
    let site = Site::start().await;
    let bus = &site.bus;
    bus.must("CONSUMER.DELETE.SCORING_RESULTS.reader", Value::Null)
        .await;
    create(bus, "G", json!({})).await;
    call(bus, "G", "first", "ada", "BACDEF").await;
    call(bus, "G", "bad", "ada", "ABC").await;
    close(bus, "G").await;
    call(bus, "G", "second", "ada", "ABCDEF").await;
    bus.drained().await;
    let answers = async || {
        [
            site.search("ada").await["players"].take(),
            site.search("second").await["guesses"].take(),
            site.search("bad").await["guesses"].take(),
            site.json("player?game=G&player=ada").await["guesses"].take(),
            site.json("rejections?game=G").await["rejections"].take(),
        ]
    };
    let before = answers().await;
    assert!(before.iter().all(|it| it[0].is_object()), "{before:?}");
    assert_eq!(before[1][0]["scored"]["entry"]["reason"], "after_end");

    archives::turn_on(bus).await;
    archives::await_gone(bus, "G").await;
    assert_eq!(answers().await, before);

    // This worker has never seen the results on their own subjects.
    let newcomer = shell_of(site.server.url(), "scoring", "worker");
    let newcomer = newcomer.worker("").await;
    let address = newcomer.http().await;
    let (_, found) = get(&address, "/page/search?q=ada").await.unwrap();
    assert_eq!(names(&serde_json::from_str(&found).unwrap()), ["ada"]);
}

#[tokio::test]
async fn a_forgotten_game_still_leads_to_those_on_its_board() {
    let site = Site::start().await;
    let bus = &site.bus;
    bus.must("CONSUMER.DELETE.SCORING_RESULTS.reader", Value::Null)
        .await;
    create(bus, "G", json!({})).await;
    call(bus, "G", "g1", "ada", "BACDEF").await;
    close(bus, "G").await;
    call(bus, "G", "g2", "latecomer", "BACDEF").await;
    assert_eq!(names(&site.search("latecomer").await), ["latecomer"]);
    site.pay_one().await;
    bus.drained().await;

    let operator = shell_of(site.server.url(), "scoring", "operator");
    operator.run("game forget G").await.exits(0);
    let winner = site.search("Ada").await["players"][0].take();
    assert_eq!(winner["row"]["amount"], 1000);
    assert_eq!(winner["guesses"], json!([]));
    assert_eq!(site.search("latecomer").await["players"], json!([]));
    assert_eq!(site.search("g1").await["guesses"], json!([]));
}
