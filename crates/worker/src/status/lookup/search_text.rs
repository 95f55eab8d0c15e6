//! What somebody has typed or pasted into a search box.

use scoring::invisible;
use scoring_client::{GameId, GuessId, Player};
use serde::Deserialize;

/// What mail, chat, JSON and sentences put around a name.
const WRAPPING: &str = "\"'`“”„‘’«»<>()[]@,.;!?";

#[derive(Default, Deserialize)]
#[serde(from = "String")]
pub struct SearchText {
    /// Without the spaces, invisible characters and punctuation around it.
    bare: String,
    /// In lower case and without invisible characters, for comparing with names.
    normalized: String,
}

impl From<String> for SearchText {
    fn from(text: String) -> Self {
        let bare = bare(&text).to_owned();
        // Parsing as a `Player` composes the accents, as they are in stored names.
        let normalized = match bare.parse::<Player>() {
            Ok(name) => normalized(name.as_str()),
            Err(_) => normalized(&bare),
        };
        Self { bare, normalized }
    }
}

impl SearchText {
    pub fn is_empty(&self) -> bool {
        self.bare.is_empty()
    }

    pub fn as_guess_id(&self) -> Option<GuessId> {
        // No id has a blank in it, but a pasted one may have been broken across lines.
        self.bare.replace(is_invisible, "").parse().ok()
    }

    pub fn is_part_of(&self, game: &GameId) -> bool {
        game.as_str()
            .to_ascii_lowercase()
            .contains(&self.normalized)
    }

    /// Whether the text is this player's name, ignoring case, spaces and invisible characters. The
    /// escaped form that the page and the commands print matches too.
    pub fn matches_player(&self, player: &Player) -> bool {
        let is_alike = |name: &str| normalized(bare(name)) == self.normalized;
        is_alike(player.as_str()) || (self.bare.contains('\\') && is_alike(&player.spelled_out()))
    }
}

fn is_invisible(character: char) -> bool {
    invisible::is_blank(character.encode_utf8(&mut [0; 4]))
}

fn bare(text: &str) -> &str {
    let unquoted = text.trim_matches(|it| is_invisible(it) || WRAPPING.contains(it));
    match unquoted {
        // A name may be nothing but punctuation.
        "" => text.trim_matches(is_invisible),
        _ => unquoted,
    }
}

/// The visible characters, in lower case.
fn normalized(text: &str) -> String {
    /// Lowercasing the Turkish İ gives an i followed by this combining dot.
    const DOT_ABOVE: char = '\u{307}';

    let visible = text.chars().filter(|&it| !is_invisible(it));
    // Going through upper case makes ß match ss, ı match i, and the two sigmas match each other.
    let capitals = visible
        .flat_map(char::to_lowercase)
        .flat_map(char::to_uppercase);
    let small = capitals.flat_map(char::to_lowercase);
    // A keyboard may curl an apostrophe.
    let plain = |it| if "‘’ʼ´`".contains(it) { '\'' } else { it };
    small.filter(|&it| it != DOT_ABOVE).map(plain).collect()
}
