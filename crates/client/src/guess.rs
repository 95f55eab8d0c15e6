//! A guess as it arrives.

use crate::RejectionCode::{self, InvalidGuess, InvalidId};
use crate::fields::{Field, Fields, refuse_oversize};
use crate::rules::{ALLOW_REPETITION, CODE_SIZE, GUESS, NUMBER_VALUES, RULES, SECRET};
use crate::{GameId, GuessId, Player, Rejection, RuleSet, Rules, Score, Scored, values};

pub(crate) const ID: Field = Field::new("id", &["guess_id"], InvalidId);
pub(crate) const GAME: Field = Field::new("game", &["game_id"], InvalidId);
pub(crate) const PLAYER: Field = Field::new("player", &["player_id"], InvalidGuess);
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

/// A message whose id, game and player have been read.
///
/// Scoring is a second step. How the code is read depends on the rules, and for a registered game
/// the caller has to look those up first.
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

/// Says whose guess a message is.
struct Identity {
    id: GuessId,
    game: Option<GameId>,
    player: Option<Player>,
}

impl Identity {
    /// The order of these checks decides which problem a message with several is rejected for.
    fn read(payload: &[u8], fields: &Fields<'_>) -> Result<Self, Rejection> {
        refuse_oversize(payload)?;
        fields.refuse_repeats(KNOWN)?;
        let id = fields.require(&ID, values::name)?;
        let game: Option<GameId> = fields.get(&GAME, values::name)?;
        let player: Option<Player> = fields.get(&PLAYER, values::name)?;

        let has_secret = fields.has(&SECRET);
        if game.is_some() && has_secret {
            return Err(SECRET.error("and game are both given, send one or the other"));
        }
        if game.is_none() && !has_secret {
            return Err(SECRET.error("is missing, and no game is named"));
        }
        if game.is_some() && player.is_none() {
            return Err(PLAYER.error("is missing, and a guess in a game needs one"));
        }
        Ok(Self { id, game, player })
    }
}

fn with_readable_ids(rejection: Rejection, fields: &Fields<'_>) -> Rejection {
    let game = fields.require(&GAME, values::name).ok();
    let id = fields.require(&ID, values::name).ok();
    rejection.of(game.as_ref(), id.as_ref())
}

impl<'a> Guess<'a> {
    /// Reads a message. A rejection carries whichever ids could be read, so that its sender can
    /// find it.
    pub fn parse(payload: &'a [u8]) -> Result<Self, Rejection> {
        // Even a message that is too large is parsed, for the sake of those ids.
        let fields = match Fields::parse(payload) {
            Ok(fields) => fields,
            Err(malformed) => {
                refuse_oversize(payload)?;
                return Err(malformed);
            }
        };
        match Identity::read(payload, &fields) {
            Ok(Identity { id, game, player }) => Ok(Self {
                id,
                game,
                player,
                fields,
            }),
            Err(rejection) => Err(with_readable_ids(rejection, &fields)),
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
        let score = self.apply_rules(registered);
        let score = score.map_err(|rejection| rejection.of(self.game(), Some(&self.id)))?;
        Ok(Scored {
            id: self.id.clone(),
            game: self.game.clone(),
            player: self.player.clone(),
            score,
        })
    }

    fn apply_rules(&self, registered: Option<&Rules>) -> Result<Score, Rejection> {
        let Some(game) = &self.game else {
            return Rules::read(&self.fields)?.score(&self.fields);
        };
        let Some(rules) = registered else {
            let message = format!("game {game} did not exist when this guess was stored");
            return Err(Rejection::new(RejectionCode::UnknownGame, message));
        };
        self.agrees_with(rules)?;
        rules.score(&self.fields)
    }

    /// Whether a result that is stored under this guess's id is this guess's, rather than another's
    /// with the same id.
    pub(crate) fn has_result(&self, stored: &Scored) -> bool {
        if self.game.is_none() {
            return self.score(None).is_ok_and(|own| own == *stored);
        }
        // A game service does not have the game's secret, so it cannot compare the scores.
        let same_code = match &stored.score {
            Score::Codemojex { positions, .. } => {
                let theirs = positions.iter().map(|position| &position.symbol);
                let own = self.fields.require(&GUESS, values::symbols);
                own.is_ok_and(|own| own.iter().eq(theirs))
            }
            Score::DistanceWordle { guess: theirs, .. } => {
                let own = self.fields.require(&GUESS, values::numbers);
                own.is_ok_and(|own| own == *theirs)
            }
        };
        same_code && self.player == stored.player
    }

    /// A guess may repeat its game's settings, but one that contradicts them was meant for another
    /// game.
    fn agrees_with(&self, rules: &Rules) -> Result<(), Rejection> {
        self.expect(&RULES, RuleSet::read, rules.rule_set())?;
        if let Rules::DistanceWordle(rules) = rules {
            self.expect(&CODE_SIZE, values::whole, rules.code_size() as u64)?;
            self.expect(&NUMBER_VALUES, values::whole, rules.number_values())?;
            self.expect(&ALLOW_REPETITION, values::flag, rules.allow_repetition())?;
        }
        Ok(())
    }

    /// Refuses a field that is given with another value than `actual`.
    fn expect<T>(&self, field: &Field, read: values::Reader<T>, actual: T) -> Result<(), Rejection>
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
