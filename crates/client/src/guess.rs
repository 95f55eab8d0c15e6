//! A guess as it arrives.

use crate::RejectionCode::{self, InvalidGuess, InvalidId, Malformed};
use crate::fields::{Field, Fields, refuse_oversize};
use crate::reading::CodeReader;
use crate::rules::{ALLOW_REPETITION, CODE_SIZE, GUESS, NUMBER_VALUES, RULES, SECRET};
use crate::{
    GameId, GuessId, Player, Reading, Rejection, RuleSet, Rules, Score, Scored, envelope, values,
};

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
    payload: &'a [u8],
    reading: Reading,
    was_in_envelope: bool,
}

/// The fields that identify a guess.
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
        Self::parse_as(payload, Reading::Current)
    }

    /// Like [`parse`](Self::parse), for a guess that is to be read and scored in this way.
    pub fn parse_as(payload: &'a [u8], reading: Reading) -> Result<Self, Rejection> {
        // Even a message that is too large is parsed, so that its rejection can carry its ids.
        let mut fields = match Fields::parse(payload) {
            Ok(fields) => fields,
            Err(malformed) => {
                refuse_oversize(payload)?;
                return Err(malformed);
            }
        };
        let was_in_envelope = reading == Reading::Current && envelope::is_envelope(&fields);
        if was_in_envelope {
            fields = envelope::open(&fields, payload)?;
        }
        match Identity::read(payload, &fields) {
            Ok(Identity { id, game, player }) => Ok(Self {
                id,
                game,
                player,
                fields,
                payload,
                reading,
                was_in_envelope,
            }),
            Err(rejection) if rejection.code == RejectionCode::TooLarge => {
                Err(with_readable_ids(rejection, &fields))
            }
            Err(rejection) if was_in_envelope => {
                Err(envelope::inside(with_readable_ids(rejection, &fields)))
            }
            Err(rejection) => match envelope::wrapping(&fields) {
                Some(problem) if reading == Reading::Current => {
                    Err(Rejection::new(Malformed, problem))
                }
                _ => Err(with_readable_ids(rejection, &fields)),
            },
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

    /// The player, if the guess names one.
    pub fn player(&self) -> Option<&Player> {
        self.player.as_ref()
    }

    /// Scores the guess. `registered` is the rules of the game that it names, if there is such a
    /// game.
    pub fn score(&self, registered: Option<&Rules>) -> Result<Scored, Rejection> {
        self.score_with_note(registered).0
    }

    /// Like [`score`](Self::score), and also says whether another [`Reading`] of the message might
    /// give another outcome under the same rules. It would not for an ordinary guess.
    pub fn score_with_note(&self, registered: Option<&Rules>) -> (Result<Scored, Rejection>, bool) {
        let codes = CodeReader::new(&self.fields, self.reading);
        let outcome = match self.apply_rules(&codes, registered) {
            Ok(score) => Ok(Scored {
                id: self.id.clone(),
                game: self.game.clone(),
                player: self.player.clone(),
                score,
            }),
            Err(rejection) => Err(rejection.of(self.game(), Some(&self.id))),
        };
        let may_differ = outcome.is_err() || self.was_in_envelope || codes.has_tidied();
        (outcome, may_differ)
    }

    fn apply_rules(
        &self,
        codes: &CodeReader<'_>,
        registered: Option<&Rules>,
    ) -> Result<Score, Rejection> {
        if self.reading == Reading::Current && self.player.as_ref().is_some_and(Player::is_blank) {
            return Err(PLAYER.error("has nothing visible in it; send the player's name or id"));
        }
        let Some(game) = &self.game else {
            return Rules::read(codes)?.score(codes);
        };
        let Some(rules) = registered else {
            let message = format!("game {game} did not exist when this guess was stored");
            return Err(Rejection::new(RejectionCode::UnknownGame, message));
        };
        self.agrees_with(rules)?;
        rules.score(codes)
    }

    /// Whether `holds` is true of this guess in any [`Reading`].
    pub(crate) fn in_any_reading(&self, holds: impl Fn(&Guess<'_>) -> bool) -> bool {
        let verbatim = || Guess::parse_as(self.payload, Reading::Verbatim);
        holds(self) || verbatim().is_ok_and(|guess| holds(&guess))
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
                let own = CodeReader::new(&self.fields, self.reading).require(&GUESS);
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
    fn expect<T>(
        &self,
        field: &Field,
        read: values::ValueReader<T>,
        actual: T,
    ) -> Result<(), Rejection>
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
