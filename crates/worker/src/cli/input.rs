//! Cuts a file into messages: one JSON object, an array of them, or JSON Lines.
//!
//! It only finds the edges, and hands each message on as it was written. So a message gets the same answer from a
//! file as from the bus, and a broken one does not take its neighbours with it.

use std::io::{self, BufRead, BufReader, Read};

use bytes::Bytes;
use encoding_rs_io::DecodeReaderBytesBuilder;

/// The most that is kept of one message. Anything near this is rejected as too large in any case.
const MAX_KEPT: usize = 8 << 20;

/// A message, and the line that it starts on.
pub struct Record {
    pub line: u64,
    pub payload: Bytes,
}

pub struct Records {
    source: BufReader<Box<dyn Read + Send>>,
    line: u64,
    in_array: bool,
}

impl Records {
    /// Reads UTF-8, or UTF-16 with a byte order mark, as Windows tools write it.
    pub fn new(source: impl Read + Send + 'static) -> Self {
        let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
        Self { source: BufReader::new(Box::new(decoded)), line: 1, in_array: false }
    }

    fn peek(&mut self) -> io::Result<Option<u8>> {
        Ok(self.source.fill_buf()?.first().copied())
    }

    fn advance(&mut self, byte: u8) {
        self.line += u64::from(byte == b'\n');
        self.source.consume(1);
    }

    /// Passes over what lies between messages.
    fn skip_gap(&mut self) -> io::Result<()> {
        while let Some(byte) = self.peek()? {
            match byte {
                b'[' if !self.in_array => self.in_array = true,
                b']' if self.in_array => self.in_array = false,
                // The last two are JSON text sequences' separator and DOS's end of file.
                b' ' | b'\t' | b'\r' | b'\n' | b',' | 0x1e | 0x1a => {}
                _ => break,
            }
            self.advance(byte);
        }
        Ok(())
    }

    fn read(&mut self) -> io::Result<Option<Record>> {
        self.skip_gap()?;
        let line = self.line;
        let mut kept = Vec::new();
        let mut edge = Edge::default();
        while let Some(byte) = self.peek()? {
            if edge.ends_before(byte, self.in_array) {
                break;
            }
            self.advance(byte);
            if kept.len() < MAX_KEPT {
                kept.push(byte);
            }
            if edge.ends_after(byte) {
                break;
            }
        }
        Ok((!kept.is_empty()).then(|| Record { line, payload: kept.into() }))
    }
}

impl Iterator for Records {
    type Item = io::Result<Record>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}

/// Follows brackets and strings through one message.
#[derive(Default)]
struct Edge {
    started: bool,
    depth: u64,
    in_string: bool,
    escaped: bool,
    /// Whether the first line has more than its opening brace, as a line of JSON Lines does.
    dense: bool,
    past_first_line: bool,
    at_line_start: bool,
}

impl Edge {
    fn ends_before(&self, byte: u8, in_array: bool) -> bool {
        match byte {
            b'\n' | b'\r' => self.started && self.depth == 0,
            b',' | b']' => self.started && in_array && self.depth == 0 && !self.in_string,
            // A line that was cut short ends where the next one begins.
            b'{' => self.dense && self.at_line_start,
            _ => false,
        }
    }

    fn ends_after(&mut self, byte: u8) -> bool {
        let is_break = matches!(byte, b'\n' | b'\r');
        self.past_first_line |= is_break;
        self.dense |= self.started && !self.past_first_line && !byte.is_ascii_whitespace();
        self.at_line_start = is_break;
        self.started = true;
        let escaped = std::mem::take(&mut self.escaped);
        match byte {
            // No JSON string spans lines, so one that seems to has lost its closing quote.
            _ if is_break => self.in_string = false,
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
        let records = Records::new(io::Cursor::new(file.into())).map(Result::unwrap);
        records.map(|record| format!("{}:{}", record.line, String::from_utf8_lossy(&record.payload).trim())).collect()
    }

    #[test]
    fn objects_arrays_and_lines_are_cut_alike() {
        let both = [r#"1:{"a":"}\"\\"}"#, r#"2:{"b":[1,{}]}"#];
        let lines = "{\"a\":\"}\\\"\\\\\"}\n{\"b\":[1,{}]}";
        assert_eq!(cut(lines), both);
        assert_eq!(cut(format!("\u{feff}{}\r\n\r\n", lines.replace('\n', "\r\n"))), both);
        assert_eq!(cut(format!("[{}]", lines.replace('\n', ",\n"))), both);
        assert_eq!(cut(format!("\u{feff}{lines}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()), both);
        assert_eq!(cut("{\n\"a\":\n{\n}\n}\n{}"), ["1:{\n\"a\":\n{\n}\n}", "6:{}"]);
        assert_eq!(cut(" [ ] \n"), [""; 0]);
    }

    #[test]
    fn a_broken_line_spares_its_neighbours() {
        assert_eq!(
            cut("{\"a\":\"cut\n{\"b\":[1,\n{}\nnot, json\n{}"),
            ["1:{\"a\":\"cut", "2:{\"b\":[1,", "3:{}", "4:not, json", "5:{}"]
        );
        assert_eq!(cut("[7, \"x,y\", {}]"), ["1:7", "1:\"x,y\"", "1:{}"]);
    }
}
