//! Tables for people, and JSON Lines for scripts.

use std::io::{self, IsTerminal, Write};

use comfy_table::Table;
use indicatif::{ProgressBar, ProgressStyle};
use scoring_client::to_json;
use serde::Serialize;

/// A long listing is printed as a series of tables, so that memory stays bounded.
const ROWS_PER_TABLE: usize = 1000;

#[derive(Clone, Copy, Default, clap::Args)]
pub struct Output {
    /// Print JSON, one value to a line
    #[arg(long, env = "SCORING_JSON", value_parser = clap::builder::BoolishValueParser::new())]
    pub json: bool,
}

/// Such as "1 player" or "2 players".
pub fn count_of(amount: u64, one: &str, many: &str) -> String {
    format!("{amount} {}", if amount == 1 { one } else { many })
}

/// Escapes every character of untrusted text that could control a terminal.
pub fn plain(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if steers_terminal(c) {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

fn steers_terminal(c: char) -> bool {
    let breaks_line = matches!(c, '\u{2028}' | '\u{2029}');
    let sets_direction = matches!(
        c,
        '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
    );
    c.is_control() || breaks_line || sets_direction
}

/// `println!`, but with an error in place of a panic when the reader has gone.
pub fn say(line: impl std::fmt::Display) -> io::Result<()> {
    writeln!(io::stdout(), "{line}")
}

pub fn say_json(value: &impl Serialize) -> io::Result<()> {
    say(String::from_utf8_lossy(&to_json(value)))
}

/// A bar on standard error, drawn only if that is a terminal.
pub fn progress_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {percent}% {msg} {eta}")
        .expect("a valid template");
    ProgressBar::new(0).with_style(style)
}

/// RFC 3339, in UTC, to the second.
pub fn timestamp(time: time::OffsetDateTime) -> String {
    let whole = time.to_offset(time::UtcOffset::UTC).truncate_to_second();
    whole
        .format(&time::format_description::well_known::Rfc3339)
        .unwrap_or_else(|_| whole.to_string())
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

pub fn or_empty(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

pub fn spaced(items: impl IntoIterator<Item = impl ToString>) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(" ")
}

/// Clears the terminal between the frames of `--watch`. A pipe gets a blank line instead.
pub fn clear_screen() -> io::Result<()> {
    const HOME_AND_ERASE: &str = "\x1b[H\x1b[2J";
    let mut stdout = io::stdout();
    if stdout.is_terminal() {
        write!(stdout, "{HOME_AND_ERASE}")
    } else {
        writeln!(stdout)
    }
}

/// Prints rows under a header, and nothing if there are none. A column that is empty throughout is
/// left out.
pub fn table(header: &[&str], rows: &[Vec<String>]) -> io::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let used: Vec<usize> = (0..header.len())
        .filter(|&at| rows.iter().any(|row| !row[at].is_empty()))
        .collect();
    let mut table = Table::new();
    table
        .load_style(comfy_table::presets::NOTHING)
        .set_header(used.iter().map(|&at| header[at]));
    for row in rows {
        table.add_row(used.iter().map(|&at| plain(&row[at])));
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    say(table.trim_fmt())
}

/// Prints items as a table, or as JSON Lines under `--json`.
pub struct Listing {
    output: Output,
    header: &'static [&'static str],
    rows: Vec<Vec<String>>,
    progress: ProgressBar,
}

impl Listing {
    pub fn new(output: Output, header: &'static [&'static str]) -> Self {
        Self {
            output,
            header,
            rows: Vec::new(),
            progress: ProgressBar::hidden(),
        }
    }

    /// Keeps the listing clear of a progress bar on the same terminal.
    pub fn above(mut self, progress: &ProgressBar) -> Self {
        if io::stdout().is_terminal() {
            self.progress = progress.clone();
        }
        self
    }

    pub fn add(
        &mut self,
        value: &impl Serialize,
        row: impl FnOnce() -> Vec<String>,
    ) -> io::Result<()> {
        if self.output.json {
            return self.progress.suspend(|| say_json(value));
        }
        self.rows.push(row());
        if self.rows.len() >= ROWS_PER_TABLE {
            self.flush()?;
        }
        Ok(())
    }

    pub fn flush(&mut self) -> io::Result<()> {
        let rows = std::mem::take(&mut self.rows);
        self.progress.suspend(|| table(self.header, &rows))
    }
}
