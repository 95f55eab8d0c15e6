//! Every step of a run: each message that arrives, and each fault.

use async_nats::Message;
use scoring_client::jetstream::Stored;
use serde::Deserialize;

use super::nats::messages::{header_block, written};

#[derive(Default)]
pub enum Trace {
    /// Writing the lines takes longer than the run, so it is done only on request.
    #[default]
    Off,
    Keep(Vec<String>),
    Print,
}

impl Trace {
    pub fn note(&mut self, line: impl FnOnce() -> String) {
        match self {
            Self::Off => {}
            Self::Keep(lines) => lines.push(line()),
            Self::Print => println!("{}", line()),
        }
    }
}

/// All that there is to a message, on one line.
pub fn describe(message: &Message) -> String {
    let reply = message
        .reply
        .as_ref()
        .map(|reply| format!("(reply to {reply})"));
    let status = message.status.map(|status| status.to_string());
    let parts = [
        message.subject.to_string(),
        reply.unwrap_or_default(),
        status.unwrap_or_default(),
        message.description.clone().unwrap_or_default(),
        header_block(message.headers.as_ref()),
        describe_body(&message.payload),
    ];
    let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
    parts.join(" ").replace("\r\n", "|")
}

/// The answer to a get has its message in base64, which is decoded here.
fn describe_body(body: &[u8]) -> String {
    #[derive(Deserialize)]
    struct Found {
        message: Stored,
    }
    let Ok(Found { message }) = serde_json::from_slice(body) else {
        return String::from_utf8_lossy(body).into_owned();
    };
    let Stored {
        sequence, subject, ..
    } = &message;
    let time = written(message.time);
    let headers = String::from_utf8_lossy(&message.headers);
    let body = String::from_utf8_lossy(&message.payload);
    format!("message {sequence} on {subject}, stamped {time}: {headers} {body}")
}
