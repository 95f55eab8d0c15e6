//! A guess as it arrives.

use crate::RejectionCode::{self, InvalidGuess, InvalidId};
use crate::fields::{Field, Fields, refuse_oversize};
use crate::rules::{ALLOW_REPETITION, CODE_SIZE, GUESS, NUMBER_VALUES, RULES, SECRET};
use crate::{GameId, GuessId, Player, Rejection, RuleSet, Rules, Score, Scored, values};

pub(crate) const ID: Field = Field("id", &["guess_id"], InvalidId);
pub(crate) const GAME: Field = Field("game", &["game_id"], InvalidId);
pub(crate) const PLAYER: Field = Field("player", &["player_id"], InvalidGuess);
const KNOWN: &[&Field] = &[
    &ID,
    &GAME,
    &PLAYER,
    &RULES,
    &CODE_SIZE,
    &NUMBER_VALUES,
    &ALLOW_REPETITION,
    &SECRET,
    &GUESS,
];

/// A message that is known to say whose guess it is. How its code reads depends on the rules, which
/// for a registered game the caller must look up, so scoring is a second step.
///
/// ```
/// use scoring_client::Guess;
///
/// let guess = Guess::parse(br#"{"guessId": 7, "secret": "ABCDEF", "guess": "A B C D E F"}"#)?;
/// assert_eq!(guess.id().as_str(), "7");
/// assert!(guess.score(None)?.score.solved());
/// # Ok::<(), scoring_client::Rejection>(())
/// ```
pub struct Guess<'a> {
    id: GuessId,
    game: Option<GameId>,
    player: Option<Player>,
    fields: Fields<'a>,
}

impl<'a> Guess<'a> {
    /// Reads a message. A rejection carries whichever ids could be read, so that its sender can
    /// find it.
    pub fn parse(payload: &'a [u8]) -> Result<Self, Rejection> {
        let size = refuse_oversize(payload);
        let fields =
            Fields::parse(payload).map_err(|malformed| size.clone().err().unwrap_or(malformed))?;
        let id: Result<GuessId, _> = fields.require(&ID, values::name);
        let game: Result<Option<GameId>, _> = fields.get(&GAME, values::name);
        let checked = || {
            size?;
            fields.refuse_repeats(KNOWN)?;
            let (id, game) = (id.clone()?, game.clone()?);
            let player = fields.get(&PLAYER, values::name)?;
            match (&game, fields.has(&SECRET), &player) {
                (Some(_), true, _) => {
                    Err(SECRET.error("and game are both given, send one or the other"))
                }
                (None, false, _) => Err(SECRET.error("is missing, and no game is named")),
                (Some(_), false, None) => {
                    Err(PLAYER.error("is missing, and a guess in a game needs one"))
                }
                _ => Ok((id, game, player)),
            }
        };
        match checked() {
            Ok((id, game, player)) => Ok(Self {
                id,
                game,
                player,
                fields,
            }),
            Err(rejection) => Err(rejection.of(game.ok().flatten().as_ref(), id.ok().as_ref())),
        }
    }

    /// The guess's id.
    pub fn id(&self) -> &GuessId {
        &self.id
    }

    /// The registered game that the guess names, unless it brings its own secret.
    pub fn game(&self) -> Option<&GameId> {
        self.game.as_ref()
    }

    /// Scores the guess. `registered` is the rules of the game that it names, if there is such a
    /// game.
    pub fn score(&self, registered: Option<&Rules>) -> Result<Scored, Rejection> {
        let score = match (&self.game, registered) {
            (None, _) => Rules::read(&self.fields).and_then(|rules| rules.score(&self.fields)),
            (Some(_), Some(rules)) => self
                .agrees_with(rules)
                .and_then(|()| rules.score(&self.fields)),
            (Some(game), None) => {
                let message = format!("game {game} did not exist when this guess was stored");
                Err(Rejection::new(RejectionCode::UnknownGame, message))
            }
        };
        let score = score.map_err(|rejection| rejection.of(self.game(), Some(&self.id)))?;
        Ok(Scored {
            id: self.id.clone(),
            game: self.game.clone(),
            player: self.player.clone(),
            score,
        })
    }

    /// Whether a result that is stored under this guess's id is this guess's, rather than another's
    /// with the same id.
    pub(crate) fn has_result(&self, stored: &Scored) -> bool {
        if self.game.is_none() {
            return self.score(None).is_ok_and(|own| own == *stored);
        }
        let same_code = match &stored.score {
            Score::Codemojex { positions, .. } => self
                .fields
                .require(&GUESS, values::symbols)
                .is_ok_and(|own| {
                    own.iter()
                        .eq(positions.iter().map(|position| &position.symbol))
                }),
            Score::DistanceWordle { guess, .. } => self
                .fields
                .require(&GUESS, values::numbers)
                .is_ok_and(|own| own == *guess),
        };
        same_code && self.player == stored.player
    }

    /// A guess may repeat its game's settings, but one that contradicts them was meant for another
    /// game.
    fn agrees_with(&self, rules: &Rules) -> Result<(), Rejection> {
        self.states(&RULES, RuleSet::read, rules.rule_set())?;
        if let Rules::DistanceWordle(rules) = rules {
            self.states(&CODE_SIZE, values::whole, rules.code_size() as u64)?;
            self.states(&NUMBER_VALUES, values::whole, rules.number_values())?;
            self.states(&ALLOW_REPETITION, values::flag, rules.allow_repetition())?;
        }
        Ok(())
    }

    fn states<T>(&self, field: &Field, read: values::Reader<T>, actual: T) -> Result<(), Rejection>
    where
        T: PartialEq + std::fmt::Display,
    {
        match self.fields.get(field, read)? {
            Some(stated) if stated != actual => {
                Err(field.error(format_args!("differs from the game's, {actual}")))
            }
            _ => Ok(()),
        }
    }
}
