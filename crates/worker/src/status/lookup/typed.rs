//! What somebody has typed or pasted into a search box.

use scoring::invisible;
use scoring_client::{GameId, GuessId, Player};
use serde::Deserialize;

/// What mail, chat, JSON and sentences put around a name.
const WRAPPING: &str = "\"'`“”„‘’«»<>()[]@,.;!?";

#[derive(Default, Deserialize)]
#[serde(from = "String")]
pub struct Typed {
    /// Without the spaces, invisible characters and punctuation around it.
    bare: String,
    /// What a name is compared with.
    outline: String,
}

impl From<String> for Typed {
    fn from(text: String) -> Self {
        let bare = bare(&text).to_owned();
        // Reading it as a name composes its accents, as a stored name's are.
        let outline = match bare.parse::<Player>() {
            Ok(name) => outline(name.as_str()),
            Err(_) => outline(&bare),
        };
        Self { bare, outline }
    }
}

impl Typed {
    pub fn is_empty(&self) -> bool {
        self.bare.is_empty()
    }

    pub fn as_guess_id(&self) -> Option<GuessId> {
        // No id has a blank in it, but a pasted one may have been broken across lines.
        self.bare.replace(shows_nothing, "").parse().ok()
    }

    pub fn is_part_of(&self, game: &GameId) -> bool {
        game.as_str().to_ascii_lowercase().contains(&self.outline)
    }

    /// Whether it is this player's name, but for capitals, spaces and what cannot be seen. It may
    /// also be the name as the page and the commands spell it out.
    pub fn may_mean(&self, player: &Player) -> bool {
        let is_alike = |name: &str| outline(bare(name)) == self.outline;
        is_alike(player.as_str()) || (self.bare.contains('\\') && is_alike(&player.spelled_out()))
    }
}

fn shows_nothing(character: char) -> bool {
    invisible::is_blank(character.encode_utf8(&mut [0; 4]))
}

fn bare(text: &str) -> &str {
    let unquoted = text.trim_matches(|it| shows_nothing(it) || WRAPPING.contains(it));
    match unquoted {
        // A name may be nothing but punctuation.
        "" => text.trim_matches(shows_nothing),
        _ => unquoted,
    }
}

/// The visible characters, in lower case.
fn outline(text: &str) -> String {
    /// What is left of the Turkish İ beside an i.
    const DOT_ABOVE: char = '\u{307}';

    let visible = text.chars().filter(|&it| !shows_nothing(it));
    // By way of the capitals, in which ß is SS, ı is I, and the two sigmas are one.
    let capitals = visible
        .flat_map(char::to_lowercase)
        .flat_map(char::to_uppercase);
    let small = capitals.flat_map(char::to_lowercase);
    // A keyboard may curl an apostrophe.
    let plain = |it| if "‘’ʼ´`".contains(it) { '\'' } else { it };
    small.filter(|&it| it != DOT_ABOVE).map(plain).collect()
}
