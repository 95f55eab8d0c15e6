//! What the servers have denied this process.
//!
//! All of its connections log in as one user, so they share one record.

use std::sync::LazyLock;

use async_nats::{Message, Subject};
use scoring_client::jetstream::Fault;
use scoring_client::{Denial, Denials};
use serde_json::json;

pub static DENIALS: LazyLock<Denials> = LazyLock::new(Denials::default);

/// The server does not answer a request that it denies. This is the reply that JetStream would give
/// if it refused one, so every caller reports a denial as it does any refusal.
pub fn as_refusal(subject: Subject, denial: &Denial) -> Message {
    let error = json!({"err_code": Fault::DENIED, "description": denial.to_string()});
    let payload = json!({"error": error}).to_string();
    Message {
        subject,
        reply: None,
        length: payload.len(),
        payload: payload.into(),
        headers: None,
        status: None,
        description: None,
    }
}

/// Adds the latest denial, and a hint on inboxes, to the error that a command exits with.
pub fn explain(error: anyhow::Error) -> anyhow::Error {
    let (mut text, denials) = (format!("{error:#}"), DENIALS.latest());
    let Some(latest) = denials.first() else {
        return error;
    };
    // Some messages await no reply, so one that is denied shows only as a silence later on.
    let is_named = |denial: &Denial| text.contains(&denial.to_string());
    if !denials.iter().any(is_named) {
        text += &format!("; the server has reported {latest}");
    }
    if denials.iter().any(is_of_default_inbox) {
        text += "; pass the --inbox-prefix that this user is allowed";
    }
    anyhow::anyhow!(text)
}

fn is_of_default_inbox(denial: &Denial) -> bool {
    matches!(denial, Denial::Subscribe(subject) if subject.starts_with("_INBOX."))
}
