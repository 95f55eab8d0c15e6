//! The games that calls are made in.

use anyhow::Result;
use bytes::Bytes;
use serde_json::{Value, json};

use super::harness::Harness;
use super::load::{self, CELLS, MAX_ATTEMPTS};

/// The first six are the secret.
const EMOJIS: [&str; 9] = ["🍎", "🍌", "🍇", "🍓", "🍒", "❤️", "👍🏽", "🇵🇹", "🥝"];

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum CodeKind {
    /// Codemojex, with sprite cells such as 0305
    Cells,
    /// Codemojex, with emojis
    Emojis,
    /// Distance Wordle
    Wordle,
}

#[derive(clap::Args)]
pub struct Rooms {
    /// How many games the calls are spread over
    #[arg(long, value_name = "N", default_value_t = 100)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    pub rooms: u64,
    /// How many players each of those has
    #[arg(long, value_name = "N", default_value_t = 100)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    pub players: u64,
    /// What is guessed in them
    #[arg(long, default_value = "cells")]
    code: CodeKind,
    /// Give each a keyboard with so many more symbols
    #[arg(long, value_name = "N")]
    keyboard: Option<u16>,
    /// Call game.fund so many times for each game, up to 10,000
    #[arg(long, value_name = "N", default_value_t = 0)]
    #[arg(value_parser = clap::value_parser!(u64).range(..=10_000))]
    funds: u64,
}

impl Rooms {
    /// A worker must be running.
    pub async fn create(&self, harness: &Harness) -> Result<()> {
        let create = async |room| {
            let definition = self.definition(room).to_string();
            harness
                .ask("game.create", definition.into())
                .await
                .map(drop)
        };
        load::for_each(0..self.rooms, create).await?;

        let fund = async |n| {
            let (game, id) = (load::game_id(n % self.rooms), n / self.rooms);
            let fund = json!({"game": game, "id": id, "amount": 1}).to_string();
            harness.ask("game.fund", fund.into()).await.map(drop)
        };
        load::for_each(0..self.rooms * self.funds, fund).await
    }

    pub fn definition(&self, room: u64) -> Value {
        let mut game = json!({"id": load::game_id(room), "pool": 1000});
        game["max_attempts"] = MAX_ATTEMPTS.into();
        let Some(symbols) = self.symbols() else {
            game["rules"] = "distance-wordle".into();
            game["number_values"] = 9.into();
            game["secret"] = json!([0, 1, 2, 3, 4, 5]);
            return game;
        };
        game["secret"] = json!(symbols[..6]);
        if let Some(more) = self.keyboard {
            let keys = (0..more).map(|key| format!("k{key}"));
            game["keyboard"] = keys.chain(symbols.map(str::to_owned)).collect();
        }
        game
    }

    fn symbols(&self) -> Option<[&'static str; 9]> {
        match self.code {
            CodeKind::Cells => Some(CELLS),
            CodeKind::Emojis => Some(EMOJIS),
            CodeKind::Wordle => None,
        }
    }

    /// The room and the player of the guess with this number.
    pub fn seat(&self, n: u64) -> (u64, u64) {
        (n % self.rooms, n / self.rooms % self.players)
    }

    pub fn guess(&self, n: u64) -> Bytes {
        let (room, player) = self.seat(n);
        let digits = load::digits(n);
        let code = match self.symbols() {
            Some(symbols) => format!(r#"["{}"]"#, digits.map(|at| symbols[at]).join(r#"",""#)),
            None => format!("{digits:?}"),
        };
        format!(r#"{{"id":"g{n}","game":"G{room}","player":"player-{player}","guess":{code}}}"#)
            .into()
    }
}
