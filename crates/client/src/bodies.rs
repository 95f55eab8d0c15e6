//! Writes the two commonest bodies. They are exactly those of [`to_json`], written faster.
//!
//! Serde escapes the same keys again for every result, which takes a fifth of a worker's time. So the
//! usual result is put together from ready-made text, and serde writes only its values.

use std::sync::LazyLock;

use bytes::Bytes;
use scoring::codemojex::{self, Mark};
use serde::Serialize;

use crate::json::USUAL_BYTES;
use crate::{Attempt, Position, Score, Scored, to_json};

impl Scored {
    /// The bytes that are stored.
    pub fn body(&self) -> Bytes {
        let mut body = Vec::with_capacity(USUAL_BYTES);
        match put_codemojex(&mut body, self) {
            Some(()) => body.into(),
            None => to_json(self),
        }
    }
}

impl Attempt {
    /// The reply to `guess`.
    #[doc(hidden)]
    pub fn into_body(mut self) -> Bytes {
        let result = self.result.take();
        let mut body = Vec::with_capacity(USUAL_BYTES + USUAL_BYTES / 2);
        let mut write = || {
            put(&mut body, "", &self)?;
            // The result is the last field, so it goes in place of the closing brace.
            body.pop();
            body.extend_from_slice(br#","result":"#);
            put_codemojex(&mut body, result.as_ref()?)?;
            body.push(b'}');
            Some(())
        };
        match write() {
            Some(()) => body.into(),
            None => to_json(&Self { result, ..self }),
        }
    }
}

/// Appends a Codemojex result as JSON. Returns `None` for any other result.
fn put_codemojex(body: &mut Vec<u8>, result: &Scored) -> Option<()> {
    let Score::Codemojex {
        total,
        max,
        percentage,
        solved,
        positions,
    } = &result.score
    else {
        return None;
    };
    put(body, r#"{"id":"#, &result.id)?;
    if let Some(game) = &result.game {
        put(body, r#","game":"#, game)?;
    }
    if let Some(player) = &result.player {
        put(body, r#","player":"#, player)?;
    }
    put(body, r#","rules":"codemojex","total":"#, total)?;
    put(body, r#","max":"#, max)?;
    put(body, r#","percentage":"#, percentage)?;
    put(body, r#","solved":"#, solved)?;
    let mut opening = r#","positions":[{"symbol":"#;
    for Position { symbol, mark } in positions {
        put(body, opening, symbol)?;
        body.push(b',');
        body.extend_from_slice(written_mark(mark)?);
        opening = r#",{"symbol":"#;
    }
    body.extend_from_slice(b"]}");
    Some(())
}

/// Appends `before` as it is, and then `value` as JSON.
fn put(body: &mut Vec<u8>, before: &str, value: &impl Serialize) -> Option<()> {
    body.extend_from_slice(before.as_bytes());
    serde_json::to_writer(body, value).ok()
}

/// A mark's JSON without its opening brace, which is how a position's JSON ends.
fn written_mark(mark: &Mark) -> Option<&'static [u8]> {
    static WRITTEN: LazyLock<[(Mark, Bytes); codemojex::LENGTH + 1]> =
        LazyLock::new(|| codemojex::scale().map(|mark| (mark, to_json(&mark).slice(1..))));
    let (_, written) = WRITTEN.iter().find(|(known, _)| known == mark)?;
    Some(written)
}
