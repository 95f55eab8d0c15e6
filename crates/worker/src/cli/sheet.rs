//! CSV that is safe to open in a spreadsheet.
//!
//! A spreadsheet runs a cell that looks like a formula, and rewrites one that looks like a number
//! or a date. An apostrophe before such a text keeps it as it is.

use std::io::{self, Stdout, Write};

use anyhow::Result;
use scoring_client::{Error, Page, RejectionCode};

use super::exit::usage;
use super::render::{Output, plain};

/// Without it, Excel does not take a file for UTF-8.
const BYTE_ORDER_MARK: &str = "\u{feff}";

const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
const MONTHS: [&str; 12] = [
    "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec",
];

/// How many rows are asked for at once, if they fit in a reply.
const PAGE: u64 = 1000;

#[derive(Clone, Copy, clap::Args)]
pub struct Csv {
    /// Print CSV that is safe to open in a spreadsheet; every row, unless --limit is given
    #[arg(long)]
    csv: bool,
}

impl Csv {
    /// A sheet, if `--csv` was given. `--csv` overrides `SCORING_JSON`, but conflicts with
    /// `--json`.
    pub fn sheet(self, output: Output, header: &'static [&'static str]) -> Result<Option<Sheet>> {
        if self.csv && output.json && std::env::var_os("SCORING_JSON").is_none() {
            return Err(usage("give either --csv or --json"));
        }
        Ok(self.csv.then_some(Sheet { header, rows: None }))
    }
}

pub struct Cell(String);

impl Cell {
    /// A number, a time or a word that the worker chose, which needs no escaping.
    pub fn trusted(value: impl ToString) -> Self {
        Self(value.to_string())
    }

    pub fn trusted_or_empty(value: Option<impl ToString>) -> Self {
        value.map_or_else(|| Self::trusted(""), Self::trusted)
    }

    /// Text that somebody else chose, escaped so that a spreadsheet neither runs nor rewrites it.
    pub fn text(text: impl ToString) -> Self {
        // In locales whose separator is the semicolon, a spreadsheet starts a new cell after each
        // one, so every piece is escaped.
        let text = plain(&text.to_string());
        let mut pieces = text.split(';');
        let mut safe = guarded(pieces.next().unwrap_or_default(), is_not_plain_text);
        for piece in pieces {
            safe += ";";
            safe += &guarded(piece, is_formula);
        }
        Self(safe)
    }

    pub fn text_or_empty(text: Option<impl ToString>) -> Self {
        text.map_or_else(|| Self::trusted(""), Self::text)
    }
}

fn guarded(text: &str, needs_it: fn(&str) -> bool) -> String {
    if needs_it(text) {
        return format!("'{text}");
    }
    text.to_owned()
}

fn is_formula(text: &str) -> bool {
    let start = text.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
    start.starts_with(FORMULA_STARTS)
}

fn is_not_plain_text(text: &str) -> bool {
    let lower = text.to_lowercase();
    let is_date = MONTHS.iter().any(|it| lower.starts_with(it)) && text.contains(char::is_numeric);
    is_formula(text)
        || text.starts_with(|c: char| c.is_numeric() || c.is_ascii() && !c.is_alphabetic())
        || matches!(lower.as_str(), "true" | "false")
        || is_date
}

/// One page of a listing.
pub struct SheetPage {
    pub rows: Vec<Vec<Cell>>,
    /// How many rows there are on all pages together.
    pub total: u64,
    pub as_of: Option<u64>,
}

/// CSV on standard output. The header is printed with the first row or by `finish`, so that an
/// early error does not leave what looks like an empty sheet.
pub struct Sheet {
    header: &'static [&'static str],
    rows: Option<csv::Writer<Stdout>>,
}

impl Sheet {
    pub fn add(&mut self, cells: Vec<Cell>) -> io::Result<()> {
        let texts = cells.iter().map(|Cell(text)| text);
        self.writer()?.write_record(texts).map_err(as_io)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.writer()?.flush()
    }

    /// Prints the rows in `wanted`, page by page. `fetch` is given the first page's `as_of`, so
    /// that all pages show the same moment.
    pub async fn fill(
        mut self,
        wanted: Page,
        fetch: impl AsyncFn(Page, Option<u64>) -> Result<SheetPage, Error>,
    ) -> Result<()> {
        let mut next = wanted.offset.unwrap_or(0);
        let end = next.saturating_add(wanted.limit.unwrap_or(u64::MAX));
        let (mut length, mut as_of) = (PAGE, None);
        loop {
            let page = Page {
                limit: Some(length.min(end - next)),
                offset: Some(next),
            };
            let fetched = match fetch(page, as_of).await {
                Err(Error::Api(error))
                    if error.code == RejectionCode::TooLarge.to_string() && length > 1 =>
                {
                    length /= 2;
                    continue;
                }
                fetched => fetched?,
            };
            for row in fetched.rows {
                self.add(row)?;
            }
            as_of = as_of.or(fetched.as_of);
            next = next.saturating_add(length);
            if next >= end.min(fetched.total) {
                return Ok(self.finish()?);
            }
        }
    }

    fn writer(&mut self) -> io::Result<&mut csv::Writer<Stdout>> {
        let writer = match self.rows.take() {
            Some(writer) => writer,
            None => {
                io::stdout().write_all(BYTE_ORDER_MARK.as_bytes())?;
                let mut writer = csv::Writer::from_writer(io::stdout());
                writer.write_record(self.header).map_err(as_io)?;
                writer
            }
        };
        Ok(self.rows.insert(writer))
    }
}

/// Keeps the I/O error's kind, so that a broken pipe is still recognised.
fn as_io(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) => cause.kind().into(),
        _ => error.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_a_spreadsheet_would_run_or_rewrite_gets_an_apostrophe() {
        for text in [
            "=1+1", "+1", "-1", "@SUM(A1)", " =1", "\u{a0}=1", "＝1", "007", "1e5", "1-2", "TRUE",
            "Sept2", "'quoted", "(5)", "$5",
        ] {
            assert_eq!(Cell::text(text).0, format!("'{text}"));
        }
        assert_eq!(Cell::text("ada;=1;x").0, "ada;'=1;x");
        assert_eq!(Cell::text("a\n=1").0, "a\\n=1");
    }

    #[test]
    fn ordinary_text_and_the_workers_numbers_stay_as_they_are() {
        for text in ["ada", "Mary", "g-17", "🍌 🍎", "José", "a=b", ""] {
            assert_eq!(Cell::text(text).0, text);
        }
        assert_eq!(Cell::trusted(-2).0, "-2");
    }
}
