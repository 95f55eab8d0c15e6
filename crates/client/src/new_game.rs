//! A game's definition: as a game service writes it, and as it is read.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use scoring::payout::DEFAULT_WEIGHTS;
use scoring::{Symbol, codemojex, distance_wordle};
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;

use crate::RejectionCode::{InvalidId, InvalidRules};
use crate::fields::{Field, Fields};
use crate::reading::{self, CodeReader};
use crate::rules::{
    self, ALLOW_REPETITION, CODE_SIZE, NUMBER_VALUES, RULES, SECRET, WordleSettings,
};
use crate::{
    Code, GameId, GameType, Metadata, Reading, Rejection, RuleSet, Rules, Settings, metadata,
    terms, values,
};

const MAX_KEYBOARD: usize = 4096;

const ID: Field = Field::new("id", &["game", "game_id"], InvalidId);
const TYPE: Field = Field::new("type", &["game_type"], InvalidRules);
const KEYBOARD: Field = Field::new("keyboard", &[], InvalidRules);
const ENDS_AT: Field = Field::new("ends_at", &[], InvalidRules);
const POOL: Field = Field::new("pool", &[], InvalidRules);
const WEIGHTS: Field = Field::new("weights", &[], InvalidRules);
const REVIEW: Field = Field::new("review", &[], InvalidRules);
const STARTS_AT: Field = Field::new("starts_at", &[], InvalidRules);
const MAX_ATTEMPTS: Field = Field::new("max_attempts", &[], InvalidRules);
const MIN_PLAYERS: Field = Field::new("min_players", &[], InvalidRules);
const DURATION: Field = Field::new("duration", &[], InvalidRules);
const POOL_PER_GUESS: Field = Field::new("pool_per_guess", &[], InvalidRules);
const FEE: Field = Field::new("fee", &[], InvalidRules);
const MIN_SCORE: Field = Field::new("min_score", &[], InvalidRules);
const REVEAL: Field = Field::new("reveal", &[], InvalidRules);
const METADATA: Field = Field::new("metadata", &[], InvalidRules);
pub(crate) const KNOWN: &[&Field] = &[
    &ID,
    &RULES,
    &TYPE,
    &SECRET,
    &KEYBOARD,
    &CODE_SIZE,
    &NUMBER_VALUES,
    &ALLOW_REPETITION,
    &ENDS_AT,
    &POOL,
    &WEIGHTS,
    &REVIEW,
    &STARTS_AT,
    &MAX_ATTEMPTS,
    &MIN_PLAYERS,
    &DURATION,
    &POOL_PER_GUESS,
    &FEE,
    &MIN_SCORE,
    &REVEAL,
    &METADATA,
];

/// The body of `game.create`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewGame {
    /// The game's id. Creating the same game again is harmless.
    pub id: GameId,
    /// Codemojex unless given.
    pub rules: Option<RuleSet>,
    /// Classic unless given.
    #[serde(rename = "type")]
    pub kind: Option<GameType>,
    /// Drawn from the keyboard or the value range unless given.
    pub secret: Option<Code>,
    /// Codemojex: the symbols that guesses must keep to.
    pub keyboard: Option<Code>,
    /// Distance Wordle: the length of a code. The secret's length unless given.
    pub code_size: Option<u16>,
    /// Distance Wordle: values lie from 0 up to, but not including, this.
    pub number_values: Option<u64>,
    /// Distance Wordle: whether a code may hold a value twice. True unless given.
    pub allow_repetition: Option<bool>,
    /// When the game ends, in RFC 3339, by the broker's clock.
    #[serde(default, with = "time::serde::rfc3339::option")]
    #[schemars(with = "Option<String>")]
    pub ends_at: Option<OffsetDateTime>,
    /// What there is to win, up to 2^53 − 1. Zero unless given.
    pub pool: Option<u64>,
    /// How golden and blind games divide the pool. 40, 25, 15, 12, 8 unless given. A classic game
    /// takes no others.
    pub weights: Option<Vec<u64>>,
    /// Whether it is held when it ends, until `game.settle` lets it pay. False unless given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review: Option<bool>,
    /// A guess that the broker stamps before this, in RFC 3339, is rejected as `unknown_game`.
    #[serde(
        default,
        skip_serializing_if = "Option::is_none",
        with = "time::serde::rfc3339::option"
    )]
    #[schemars(with = "Option<String>")]
    pub starts_at: Option<OffsetDateTime>,
    /// How many of each player's guess ids count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_attempts: Option<u64>,
    /// With fewer players the game is void. Until they have come, a perfect guess does not end it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min_players: Option<u64>,
    /// For how many seconds it runs, from the guess that brings the last player that it needs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub duration: Option<u64>,
    /// What a player pays for each guess that is `charged`. It is at least `pool_per_guess`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fee: Option<u64>,
    /// A player with a lower score gets no prize. In Distance Wordle, −6 means solving in six turns.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min_score: Option<i64>,
    /// Whether the game commits to its secret, and shows it once it has settled. Unless given, it
    /// does if it is blind, or if its secret is drawn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reveal: Option<bool>,
    /// What each charged guess adds to the pool.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool_per_guess: Option<u64>,
    /// The service's own object of up to 4 KiB. It comes back in the view and the settlement.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Metadata>,
}

impl NewGame {
    /// A game that has yet to be given a secret, or something to draw one from.
    pub fn new(id: GameId) -> Self {
        Self {
            id,
            rules: None,
            kind: None,
            secret: None,
            keyboard: None,
            code_size: None,
            number_values: None,
            allow_repetition: None,
            ends_at: None,
            pool: None,
            weights: None,
            review: None,
            starts_at: None,
            max_attempts: None,
            min_players: None,
            duration: None,
            fee: None,
            min_score: None,
            reveal: None,
            pool_per_guess: None,
            metadata: None,
        }
    }
}

/// A `game.create` request that has been checked, with its defaults filled in and its symbols in
/// canonical form.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Definition {
    /// All but the secret.
    pub settings: Settings,
    /// The secret, unless one is to be drawn.
    pub secret: Option<Code>,
    /// As the request gave it. See [`reveals`](Self::reveals).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reveal: Option<bool>,
    /// The same request in [`Reading::Verbatim`], if that gives a different definition.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    verbatim: Option<Box<Self>>,
}

impl Definition {
    /// Reads the definition of a game that exists, as in an export. Unlike `game.create`, this
    /// takes settings that have no effect, as earlier releases stored those.
    pub fn parse(payload: &[u8]) -> Result<Self, Rejection> {
        Self::in_every_reading(&Fields::of_request(payload, KNOWN)?)
    }

    /// Reads the body of `game.create`.
    pub(crate) fn of_request(request: &Fields<'_>) -> Result<Self, Rejection> {
        let definition = Self::in_every_reading(request)?;
        let settings = &definition.settings;
        if settings.kind == GameType::Classic && settings.weights != DEFAULT_WEIGHTS {
            return Err(WEIGHTS.error(
                "have no effect in a classic game, where the best score takes the pool; \
                 leave them out, or choose a type that pays by rank",
            ));
        }
        let code_size = request.get(&CODE_SIZE, values::whole)?;
        let is_other_length = code_size.is_some_and(|size| size != codemojex::LENGTH as u64);
        if settings.rules == RuleSet::Codemojex && is_other_length {
            return Err(CODE_SIZE.error("is for Distance Wordle; a Codemojex code has 6 symbols"));
        }
        Ok(definition)
    }

    /// Whether the game commits to its secret, and shows it once it has settled.
    pub fn reveals(&self) -> bool {
        let by_default = self.settings.kind == GameType::Blind || self.secret.is_none();
        self.reveal.unwrap_or(by_default)
    }

    fn in_every_reading(request: &Fields<'_>) -> Result<Self, Rejection> {
        let mut definition = Self::read(request, Reading::Current)?;
        let verbatim = Self::read(request, Reading::Verbatim).ok();
        definition.verbatim = verbatim.filter(|other| *other != definition).map(Box::new);
        Ok(definition)
    }

    /// The request in each [`Reading`]. If an existing game matches any of these, the request is a
    /// repeat rather than a conflict.
    pub fn readings(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(self.verbatim.as_deref())
    }

    fn read(request: &Fields<'_>, reading: Reading) -> Result<Self, Rejection> {
        let keyboard: values::ValueReader<_> = match reading {
            Reading::Current => |raw| keyboard(reading::tidy_symbols(raw, MAX_KEYBOARD)?),
            Reading::Verbatim => |raw| keyboard(reading::verbatim_symbols(raw, MAX_KEYBOARD)?),
        };
        let mut settings = Settings {
            id: request.require(&ID, values::name)?,
            rules: request.get(&RULES, RuleSet::read)?.unwrap_or_default(),
            kind: request.get(&TYPE, values::word)?.unwrap_or_default(),
            keyboard: request.get(&KEYBOARD, keyboard)?,
            code_size: None,
            number_values: None,
            allow_repetition: None,
            ends_at: request.get(&ENDS_AT, terms::moment)?,
            pool: request.get(&POOL, terms::amount)?.unwrap_or(0),
            weights: request
                .get(&WEIGHTS, values::numbers)?
                .unwrap_or_else(|| DEFAULT_WEIGHTS.to_vec()),
            review: request.get(&REVIEW, values::flag)?.unwrap_or(false),
            starts_at: request.get(&STARTS_AT, terms::moment)?,
            max_attempts: request.get(&MAX_ATTEMPTS, terms::limit)?,
            min_players: request.get(&MIN_PLAYERS, terms::limit)?,
            duration: request.get(&DURATION, terms::seconds)?,
            pool_per_guess: request
                .get(&POOL_PER_GUESS, terms::amount)?
                .filter(|&amount| amount > 0),
            fee: None,
            min_score: None,
            metadata: request.get(&METADATA, metadata::read)?,
        };
        settings.fee = read_fee(request, &settings)?;
        settings.min_score = read_min_score(request, settings.rules)?;
        let reveal = request.get(&REVEAL, values::flag)?;
        if reveal == Some(false) && settings.kind == GameType::Blind {
            return Err(REVEAL.error("is false, and a blind game always reveals its secret"));
        }
        if let (Some(starts_at), Some(ends_at)) = (settings.starts_at, settings.ends_at)
            && starts_at >= ends_at
        {
            return Err(STARTS_AT.error("is not before ends_at, so no guess could count"));
        }
        if settings.weights.is_empty() || settings.weights.contains(&0) {
            return Err(WEIGHTS.error("must be one or more positive integers"));
        }
        let secret = match settings.rules {
            RuleSet::Codemojex => codemojex_secret(&CodeReader::new(request, reading), &settings)?,
            RuleSet::DistanceWordle => wordle_secret(request, &mut settings)?,
        };
        // A secret that could not be played is refused now, rather than at the first guess.
        if let Some(secret) = &secret {
            settings.with_secret(secret)?;
        }
        Ok(Self {
            settings,
            secret,
            reveal,
            verbatim: None,
        })
    }
}

fn read_fee(request: &Fields<'_>, settings: &Settings) -> Result<Option<u64>, Rejection> {
    let fee = request.get(&FEE, terms::amount)?;
    if fee.is_some() && fee < settings.pool_per_guess {
        return Err(FEE.error("is less than pool_per_guess, so each guess would lose money"));
    }
    Ok(fee.filter(|&fee| fee > 0))
}

/// Zero means no minimum, as that is how some languages write a field that was never set.
fn read_min_score(request: &Fields<'_>, rules: RuleSet) -> Result<Option<i64>, Rejection> {
    let best = i64::from(codemojex::MAX_TOTAL);
    match (request.get(&MIN_SCORE, values::signed)?, rules) {
        (None | Some(0), _) => Ok(None),
        (Some(score), RuleSet::Codemojex) if !(0..=best).contains(&score) => {
            Err(MIN_SCORE.error(format_args!("must be from 0 to {best}")))
        }
        (Some(score @ 1..), RuleSet::DistanceWordle) => Err(MIN_SCORE.error(format_args!(
            "is above any Distance Wordle score; for solving within {score} turns, send -{score}"
        ))),
        (score, _) => Ok(score),
    }
}

fn codemojex_secret(
    codes: &CodeReader<'_>,
    settings: &Settings,
) -> Result<Option<Code>, Rejection> {
    for field in [&NUMBER_VALUES, &ALLOW_REPETITION] {
        if codes.fields.has(field) {
            return Err(field.error("is for Distance Wordle; set rules to distance-wordle"));
        }
    }
    let Some(symbols) = codes.get(&SECRET)? else {
        if settings.keyboard.is_none() {
            return Err(SECRET.error("is missing, and there is no keyboard to draw one from"));
        }
        return Ok(None);
    };
    let spellings = symbols.iter().map(Symbol::to_string).collect();
    Ok(Some(Code::Symbols(spellings)))
}

/// Also fills in the settings that only Distance Wordle has.
fn wordle_secret(request: &Fields<'_>, settings: &mut Settings) -> Result<Option<Code>, Rejection> {
    if settings.kind == GameType::Blind {
        return Err(TYPE.error("must be classic or golden for Distance Wordle"));
    }
    if settings.keyboard.is_some() {
        return Err(KEYBOARD.error("is for Codemojex; Distance Wordle has number_values"));
    }
    let WordleSettings {
        code_size,
        number_values,
        allow_repetition,
    } = WordleSettings::read(request)?;
    let secret = request.get(&SECRET, values::numbers)?;
    let Some(code_size) = code_size.or(secret.as_ref().map(Vec::len)) else {
        return Err(CODE_SIZE.error("is missing, and there is no secret to take it from"));
    };
    distance_wordle::Rules::check_settings(code_size, number_values, allow_repetition)
        .map_err(rules::wordle_error)?;
    settings.code_size = Some(code_size as u16);
    settings.number_values = Some(number_values);
    settings.allow_repetition = Some(allow_repetition);
    Ok(secret.map(Code::Values))
}

impl Settings {
    /// The rules that score this game's guesses, given its secret.
    ///
    /// The first release could store a secret that is not valid without its invisible characters,
    /// as when one of them is a whole symbol. Such a game goes on being played verbatim.
    pub fn with_secret(&self, secret: &Code) -> Result<Rules, Rejection> {
        self.with_secret_as(secret, Reading::Current)
            .or_else(|problem| {
                self.with_secret_as(secret, Reading::Verbatim)
                    .or(Err(problem))
            })
    }

    /// The rules that score this game's guesses in one reading.
    pub fn with_secret_as(&self, secret: &Code, reading: Reading) -> Result<Rules, Rejection> {
        match (secret, self.number_values) {
            (Code::Symbols(symbols), None) => self.codemojex_rules(symbols, reading),
            (Code::Values(values), Some(number_values)) => {
                let settings = WordleSettings {
                    code_size: self.code_size.map(usize::from),
                    number_values,
                    allow_repetition: self.allow_repetition.unwrap_or(true),
                };
                Rules::wordle(values.clone(), settings)
            }
            _ => Err(SECRET.error("does not suit the game's rules")),
        }
    }

    fn codemojex_rules(&self, secret: &[String], reading: Reading) -> Result<Rules, Rejection> {
        let read = match reading {
            Reading::Current => Symbol::new,
            Reading::Verbatim => Symbol::verbatim,
        };
        let symbols: Result<Vec<_>, _> = secret.iter().map(|text| read(text)).collect();
        let symbols = symbols.map_err(|error| SECRET.error(error))?;
        let secret = codemojex::Secret::new(symbols).map_err(|error| SECRET.error(error))?;
        let Some(keys) = &self.keyboard else {
            return Ok(Rules::Codemojex(secret, None));
        };
        let keys = keys.iter().filter_map(|key| read(key.as_str()).ok());
        let keyboard = keys.collect();
        rules::on_keyboard(secret.expose(), &keyboard).map_err(|problem| SECRET.error(problem))?;
        Ok(Rules::Codemojex(secret, Some(keyboard)))
    }
}

fn keyboard(mut keys: Vec<Symbol>) -> Result<Vec<Symbol>, String> {
    let mut seen = BTreeSet::new();
    keys.retain(|key| seen.insert(key.clone()));
    if keys.len() < codemojex::LENGTH {
        return Err(format!(
            "has {} different symbols, and a secret needs {}",
            keys.len(),
            codemojex::LENGTH
        ));
    }
    Ok(keys)
}
