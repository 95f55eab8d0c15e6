//! A game's definition and its rules.

use std::collections::BTreeSet;
use std::fmt::Display;

use anyhow::{Context, Result};
use scoring::{Symbol, codemojex, distance_wordle};
use scoring_client::{
    Code, Definition, GameId, GameType, NewGame, Rejection, RuleSet, Rules, Settings, to_json,
};
use time::OffsetDateTime;

use crate::pins::{Data, Wire, Written, assert_words, fields, implements};

implements!(GameType: Wire + Copy + Default + Display);
implements!(RuleSet: Wire + Copy + Default + Display);

implements!(Rules: Data);
const _: fn(codemojex::Secret, Option<BTreeSet<Symbol>>) -> Rules = Rules::Codemojex;
const _: fn(distance_wordle::Rules) -> Rules = Rules::DistanceWordle;
const _: fn(&Rules) -> RuleSet = Rules::rule_set;

implements!(NewGame: Written);
fields!(NewGame {
    id: GameId,
    rules: Option<RuleSet>,
    kind: Option<GameType>,
    secret: Option<Code>,
    keyboard: Option<Code>,
    code_size: Option<u16>,
    number_values: Option<u64>,
    allow_repetition: Option<bool>,
    ends_at: Option<OffsetDateTime>,
    pool: Option<u64>,
    weights: Option<Vec<u64>>,
});
const _: fn(GameId) -> NewGame = NewGame::new;

implements!(Definition: Data);
fields!(Definition { settings: Settings, secret: Option<Code> });
const _: fn(&[u8]) -> Result<Definition, Rejection> = Definition::parse;

implements!(Settings: Wire);
fields!(Settings {
    id: GameId,
    rules: RuleSet,
    kind: GameType,
    keyboard: Option<Vec<Symbol>>,
    code_size: Option<u16>,
    number_values: Option<u64>,
    allow_repetition: Option<bool>,
    ends_at: Option<OffsetDateTime>,
    pool: u64,
    weights: Vec<u64>,
});
const _: fn(&Settings, &Code) -> Result<Rules, Rejection> = Settings::with_secret;

pub fn check() -> Result<()> {
    assert_words! {
        GameType::Classic => "classic",
        GameType::Golden => "golden",
        GameType::Blind => "blind",
        RuleSet::Codemojex => "codemojex",
        RuleSet::DistanceWordle => "distance-wordle",
    }
    assert_eq!(GameType::default(), GameType::Classic);
    assert_eq!(RuleSet::default(), RuleSet::Codemojex);

    let mut game = NewGame::new("W".parse()?);
    game.rules = Some(RuleSet::DistanceWordle);
    game.number_values = Some(6);
    game.secret = Some("1,3,5,4".into());
    let definition = Definition::parse(&to_json(&game))?;
    assert_eq!(definition.settings.code_size, Some(4));
    let secret = definition.secret.context("the secret was given")?;
    let rules = definition.settings.with_secret(&secret)?;
    assert_eq!(rules.rule_set(), RuleSet::DistanceWordle);
    Ok(())
}
