//! Cuts a file into messages: one JSON object, an array of them, or JSON Lines.
//!
//! It only finds where each message starts and ends, and passes the bytes on unchanged. So a
//! message gets the same outcome from a file as over NATS, and a broken one does not spoil its
//! neighbours.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read};

use bytes::Bytes;
use encoding_rs_io::DecodeReaderBytesBuilder;
use scoring_client::MAX_MESSAGE_BYTES;
use serde::de::IgnoredAny;

/// A longer message is truncated to this many bytes. It is rejected as too large either way.
const MAX_KEPT: usize = 8 << 20;

/// What JSON text sequences (RFC 7464) put before each value.
const RECORD_SEPARATOR: u8 = 0x1e;
const DOS_END_OF_FILE: u8 = 0x1a;

/// A message, and the line that it starts on.
pub struct FileRecord {
    pub line: u64,
    pub payload: Bytes,
}

pub struct FileRecords {
    source: BufReader<Box<dyn Read + Send>>,
    /// Bytes that were taken for part of a message that turned out broken. They are read again.
    again: VecDeque<u8>,
    line: u64,
    in_array: bool,
}

/// The first `{` in a message that begins a line. If the message has lost its closing brace, this
/// is where the next one starts.
struct Restart {
    offset: usize,
    line: u64,
}

impl FileRecords {
    /// Reads UTF-8, or UTF-16 with a byte order mark, as Windows tools write it.
    pub fn new(source: impl Read + Send + 'static) -> Self {
        let decoded = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(source);

        Self {
            source: BufReader::new(Box::new(decoded)),
            again: VecDeque::new(),
            line: 1,
            in_array: false,
        }
    }

    fn peek(&mut self) -> io::Result<Option<u8>> {
        match self.again.front() {
            Some(&byte) => Ok(Some(byte)),
            None => Ok(self.source.fill_buf()?.first().copied()),
        }
    }

    fn advance(&mut self, byte: u8) {
        self.line += u64::from(byte == b'\n');
        if self.again.pop_front().is_none() {
            self.source.consume(1);
        }
    }

    /// Passes over what lies between messages.
    fn skip_gap(&mut self) -> io::Result<()> {
        while let Some(byte) = self.peek()? {
            match byte {
                b'[' if !self.in_array => self.in_array = true,
                b']' if self.in_array => self.in_array = false,
                b' ' | b'\t' | b'\r' | b'\n' | b',' | RECORD_SEPARATOR | DOS_END_OF_FILE => {}
                _ => return Ok(()),
            }
            self.advance(byte);
        }
        if std::mem::take(&mut self.in_array) {
            return Err(io::Error::other(
                "it ends inside an array, so it may have been cut short",
            ));
        }
        Ok(())
    }

    fn read(&mut self) -> io::Result<Option<FileRecord>> {
        self.skip_gap()?;
        let line = self.line;
        let mut kept = Vec::new();
        let mut brackets = BracketTracker::default();
        let mut restart = None;
        let mut is_line_blank = false;
        while let Some(byte) = self.peek()? {
            // An oversized message with a `{` at the start of a line has probably lost its closing
            // brace, and is swallowing the messages after it.
            let has_overrun = restart.is_some() && kept.len() > MAX_MESSAGE_BYTES;
            if has_overrun || brackets.ends_before(byte, self.in_array) {
                break;
            }
            if byte == b'{' && is_line_blank && restart.is_none() {
                restart = Some(Restart {
                    offset: kept.len(),
                    line: self.line,
                });
            }
            is_line_blank = byte == b'\n' || (is_line_blank && byte.is_ascii_whitespace());
            self.advance(byte);
            if kept.len() < MAX_KEPT || restart.is_some() {
                kept.push(byte);
            }
            if brackets.ends_after(byte) {
                break;
            }
        }
        if let Some(restart) = restart
            && serde_json::from_slice::<IgnoredAny>(&kept).is_err()
        {
            self.go_back(restart, &mut kept);
        }
        if kept.is_empty() {
            return Ok(None);
        }
        let payload = kept.into();
        Ok(Some(FileRecord { line, payload }))
    }

    /// Truncates a broken message at `restart`, and queues the rest to be read again.
    fn go_back(&mut self, restart: Restart, kept: &mut Vec<u8>) {
        for byte in kept.drain(restart.offset..).rev() {
            self.again.push_front(byte);
        }
        self.line = restart.line;
    }
}

impl Iterator for FileRecords {
    type Item = io::Result<FileRecord>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}

/// Follows brackets and strings through one message.
#[derive(Default)]
struct BracketTracker {
    started: bool,
    depth: u64,
    in_string: bool,
    escaped: bool,
}

impl BracketTracker {
    /// Whether `byte` ends a message that no bracket will close, such as a line of plain text.
    fn ends_before(&self, byte: u8, in_array: bool) -> bool {
        let between = byte == b'\n' || (in_array && !self.in_string && matches!(byte, b',' | b']'));
        self.started && self.depth == 0 && between
    }

    /// Takes `byte` in, and says whether it closes the message's outermost bracket.
    fn ends_after(&mut self, byte: u8) -> bool {
        self.started = true;
        let escaped = std::mem::take(&mut self.escaped);
        match byte {
            // No JSON string spans lines, so one that seems to has lost its closing quote.
            b'\n' => self.in_string = false,
            b'\\' if self.in_string => self.escaped = !escaped,
            b'"' if !escaped => self.in_string = !self.in_string,
            _ if self.in_string => {}
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' if self.depth > 0 => {
                self.depth -= 1;
                return self.depth == 0;
            }
            _ => {}
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cut(file: impl Into<Vec<u8>>) -> Vec<String> {
        let records = FileRecords::new(io::Cursor::new(file.into())).map(Result::unwrap);
        records
            .map(|record| {
                format!(
                    "{}:{}",
                    record.line,
                    String::from_utf8_lossy(&record.payload).trim()
                )
            })
            .collect()
    }

    #[test]
    fn objects_arrays_and_lines_are_cut_alike() {
        let both = [r#"1:{"a":"}\"\\"}"#, r#"2:{"b":[1,{}]}"#];
        let lines = "{\"a\":\"}\\\"\\\\\"}\n{\"b\":[1,{}]}";
        assert_eq!(cut(lines), both);
        assert_eq!(
            cut(format!("\u{feff}{}\r\n\r\n", lines.replace('\n', "\r\n"))),
            both
        );
        assert_eq!(cut(format!("[{}]", lines.replace('\n', ",\n"))), both);
        assert_eq!(
            cut(format!("\u{feff}{lines}")
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect::<Vec<_>>()),
            both
        );
        assert_eq!(
            cut("{\n\"a\":\n{\n}\n}\n{}"),
            ["1:{\n\"a\":\n{\n}\n}", "6:{}"]
        );
        assert_eq!(cut(" [ ] \n"), [""; 0]);
    }

    #[test]
    fn a_broken_line_spares_its_neighbours() {
        assert_eq!(
            cut("{\"a\":\"cut\n{\"b\":[1,\n{}\nnot, json\n{}"),
            [
                "1:{\"a\":\"cut",
                "2:{\"b\":[1,",
                "3:{}",
                "4:not, json",
                "5:{}"
            ]
        );
        assert_eq!(
            cut("[\n  {\"a\":1,\n  {},\n  {}\n]"),
            ["2:{\"a\":1,", "3:{}", "4:{}"]
        );
        assert_eq!(
            cut("{\n{}\n{\"a\":\n {}"),
            ["1:{", "2:{}", "3:{\"a\":", "4:{}"]
        );
        assert_eq!(cut("{\"a\":\n{}}"), ["1:{\"a\":\n{}}"]);
        assert_eq!(cut(format!("{{\n{}", "{}\n".repeat(50_000))).len(), 50_001);
        assert!(FileRecords::new(&b"[{},"[..]).last().unwrap().is_err());
        assert_eq!(cut("[7, \"x,y\", {}]"), ["1:7", "1:\"x,y\"", "1:{}"]);
    }
}
