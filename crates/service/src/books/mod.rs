//! The books: each game's events, and the checkpoints that say how far all books go.

mod checkpoints;
mod draft;
mod reading;

use scoring_client::{GameId, Namespace, Stream};
use scoring_referee::stored::OutboxMark;

pub use self::checkpoints::{
    SavedCheckpoint, is_migrated, mark_stands, newest, newest_given, next_checkpoint,
    standing_mark, start,
};
pub use self::draft::Draft;
pub use self::reading::{Book, check_not_behind, read_lines, saved_view};

/// The last tokens of the subjects of the checkpoints, and of the catalogue of settled games.
pub const CHECKPOINTS: &str = "checkpoint";
pub const CATALOGUE: &str = "settled";

/// The last tokens of the subject that says how far the log had got when a store was migrated.
pub const IMPORT_END: &str = "import._";

/// The last token of the writes that only test the server, and are removed again.
pub const PROBES: &str = "room";

/// The streams that the outbox writes to, in the order of a mark's ends.
pub const OUTPUTS: [Stream; 3] = [Stream::Results, Stream::Rejected, Stream::Settlements];

/// The sequence at which a mark says that an output stream ended.
pub fn output_end(mark: OutboxMark, output: Stream) -> u64 {
    let mut ends = OUTPUTS.into_iter().zip(mark.ends);
    let found = ends.find(|&(stream, _)| stream == output);
    found.map_or(0, |(_, end)| end.sequence)
}

pub fn subject(names: &Namespace, tail: &str) -> String {
    format!("{}.{tail}", names.root(Stream::Books))
}

pub fn game_subject(names: &Namespace, game: &GameId) -> String {
    subject(names, &format!("game.{game}"))
}

/// The game whose book has this subject, if it is a game's.
fn game_of(names: &Namespace, book: &str) -> Option<GameId> {
    book.strip_prefix(&subject(names, "game."))?.parse().ok()
}

pub fn view_subject(names: &Namespace, game: &GameId) -> String {
    subject(names, &format!("view.{game}"))
}
