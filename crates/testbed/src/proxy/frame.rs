//! One operation of the NATS protocol, as it crosses the wire.

use std::io;

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

const LINE_END: &[u8] = b"\r\n";

/// An operation: a line, and for a message its headers and payload.
#[derive(Default)]
pub struct Frame {
    /// What is sent on. A rule may change it.
    pub bytes: Vec<u8>,
    /// Whether it is a message from the client, rather than one for it.
    pub is_published: bool,
    /// Empty unless it is a message.
    pub subject: String,
    /// Empty if it asks for no reply.
    pub reply: String,
    headers_at: usize,
    payload_at: usize,
}

impl Frame {
    /// The next operation, or `None` once the sender has closed the connection.
    pub(super) async fn read(from: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Option<Self>> {
        let mut frame = Self::default();
        if from.read_until(b'\n', &mut frame.bytes).await? == 0 {
            return Ok(None);
        }
        frame.headers_at = frame.bytes.len();
        frame.payload_at = frame.bytes.len();
        if let Some(size) = frame.parse_line() {
            let mut rest = from.take(u64::from(size) + LINE_END.len() as u64);
            rest.read_to_end(&mut frame.bytes).await?;
        }
        Ok(Some(frame))
    }

    /// Whatever has arrived, with no regard to where operations end.
    pub(super) async fn read_any(
        from: &mut (impl AsyncBufRead + Unpin),
    ) -> io::Result<Option<Self>> {
        let mut frame = Self::default();
        let count = from.read_buf(&mut frame.bytes).await?;
        Ok((count > 0).then_some(frame))
    }

    /// Returns the size of what follows the line, if the line announces a message.
    fn parse_line(&mut self) -> Option<u32> {
        let line = String::from_utf8_lossy(&self.bytes);
        let words = line.split([' ', '\t', '\r', '\n']);
        let mut words = words.filter(|word| !word.is_empty());
        let (is_published, has_headers) = match words.next()?.to_ascii_uppercase().as_str() {
            "PUB" => (true, false),
            "HPUB" => (true, true),
            "MSG" => (false, false),
            "HMSG" => (false, true),
            _ => return None,
        };
        let size = words.next_back()?.parse().ok()?;
        if has_headers {
            self.payload_at += words.next_back()?.parse::<u32>().ok()? as usize;
        }
        self.subject = words.next()?.to_owned();
        if !is_published {
            let _subscription = words.next();
        }
        self.reply = words.next().unwrap_or_default().to_owned();
        self.is_published = is_published;
        Some(size)
    }

    fn headers(&self) -> &[u8] {
        let range = self.headers_at..self.payload_at;
        self.bytes.get(range).unwrap_or_default()
    }

    /// A header's value.
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut lines = str::from_utf8(self.headers()).ok()?.lines();
        lines.find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
    }

    /// A message's payload.
    pub fn payload(&self) -> &[u8] {
        let rest = self.bytes.get(self.payload_at..).unwrap_or_default();
        rest.strip_suffix(LINE_END).unwrap_or(rest)
    }

    /// This message as a client would publish it, with another reply subject and payload.
    pub(super) fn republished(&self, reply: &str, payload: &[u8]) -> Vec<u8> {
        let (subject, headers) = (&self.subject, self.headers());
        let size = headers.len() + payload.len();
        let line = match headers.len() {
            0 => format!("PUB {subject} {reply} {size}\r\n"),
            header_size => format!("HPUB {subject} {reply} {header_size} {size}\r\n"),
        };
        [line.as_bytes(), headers, payload, LINE_END].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn frames(mut wire: &[u8]) -> Vec<Frame> {
        let mut frames = Vec::new();
        while let Some(frame) = Frame::read(&mut wire).await.unwrap() {
            frames.push(frame);
        }
        frames
    }

    #[tokio::test]
    async fn every_spelling_that_a_server_takes_is_read_and_passed_on_unchanged() {
        let wire = b"PING\r\npub  a\tb 6\r\nPING\r\n\r\n\
                     HMSG c 1 18 20\r\nNATS/1.0\r\nK: v\r\n\r\nhi\r\nMSG \xff 2 d 0\r\n\r\n";
        let frames = frames(wire).await;
        let parts = frames.iter().map(|frame| {
            let subjects = (frame.subject.as_str(), frame.reply.as_str());
            (frame.is_published, subjects, frame.payload())
        });
        let expected: [(bool, (&str, &str), &[u8]); 4] = [
            (false, ("", ""), b""),
            (true, ("a", "b"), b"PING\r\n"),
            (false, ("c", ""), b"hi"),
            (false, ("\u{fffd}", "d"), b""),
        ];
        assert_eq!(Vec::from_iter(parts), expected);
        assert_eq!(frames[2].header("K"), Some("v"));
        let passed_on = frames.into_iter().flat_map(|frame| frame.bytes);
        assert_eq!(Vec::from_iter(passed_on), wire);
    }

    #[tokio::test]
    async fn a_broken_message_is_passed_on_for_the_server_to_refuse() {
        for wire in [
            "PUB\r\n",
            "PUB a -1\r\n",
            "HPUB a 9 2\r\nhi\r\n",
            "PUB a 9\r\nh",
        ] {
            let [frame] = &frames(wire.as_bytes()).await[..] else {
                panic!("{wire:?} is not one frame");
            };
            assert_eq!(frame.bytes, wire.as_bytes());
            assert_eq!(frame.header("K"), None);
        }
    }
}
