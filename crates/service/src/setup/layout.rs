//! The settings that streams and consumers are created with.

use std::time::Duration;

pub use scoring_client::PAYMENTS;
use scoring_client::{CONSUMER, Namespace, Stream};

use crate::broker::config::{
    ConsumerConfig, DeliverPolicy, DiscardPolicy, Limit, Period, Republish, StreamConfig,
};
use crate::broker::version::Version;
use crate::journal;

pub const DEFAULT_ACK_WAIT: Duration = Duration::from_secs(30);

/// The shortest that a server allows. Within its window, a stream confirms and drops a message whose
/// `Nats-Msg-Id` it has seen. Many libraries set that to the guess's id, which another game may use
/// too. The workers need no window, as they store one result per id themselves.
pub const GUESS_DUPLICATE_WINDOW: Duration = Duration::from_millis(100);

/// The consumer through which the workers take the settlements, to post their transfers.
pub const WEBHOOK: &str = "webhook";

/// All workers share this limit. It gives 64 of them a full window each, where the server's default
/// would starve the second.
const MAX_ACK_PENDING: u64 = 65_536;

/// How many pulls may wait at once, over all workers.
const MAX_WAITING: u64 = 4096;

const FIRST_WITH_BATCHES: Version = Version(2, 12, 0);

/// The defaults store on file, and keep a message after it has been read.
pub fn stream_config(names: &Namespace, stream: Stream, replicas: u8) -> StreamConfig {
    let mut config = StreamConfig {
        name: names.stream(stream).to_owned(),
        subjects: subjects(names, stream),
        // A full stream refuses the new message, and its sender retries. Dropping an old one would
        // be silent.
        discard: DiscardPolicy::New,
        num_replicas: replicas,
        ..StreamConfig::default()
    };
    match stream {
        Stream::Guesses => config.duplicate_window = Period::of(GUESS_DUPLICATE_WINDOW),
        Stream::Results => config.allow_direct = true,
        Stream::Journal => config.republish = Some(journal_republish(names)),
        _ => {}
    }
    config
}

/// Whether a stream is to take atomic batches, on a server of this version.
pub fn takes_batches(stream: Stream, server: &str) -> bool {
    let is_busy = matches!(stream, Stream::Guesses | Stream::Results);
    is_busy && Version::read(server) >= FIRST_WITH_BATCHES
}

/// The consumer through which the workers share the journal's batches.
pub fn consumer_config(ack_wait: Option<Duration>) -> ConsumerConfig {
    ConsumerConfig {
        ack_wait: Period::of(ack_wait.unwrap_or(DEFAULT_ACK_WAIT)),
        max_deliver: Limit::NONE,
        max_ack_pending: Limit::of(MAX_ACK_PENDING),
        max_waiting: Limit::of(MAX_WAITING),
        ..durable_config(CONSUMER)
    }
}

/// The consumer for the webhook, which leaves out the settlements up to a sequence.
pub fn webhook_config(ack_wait: Duration, paid_through: u64) -> ConsumerConfig {
    let mut config = ConsumerConfig {
        durable_name: WEBHOOK.to_owned(),
        // Each game that the receiver refuses stays pending, and must not hold up the others.
        ..consumer_config(Some(ack_wait))
    };
    if paid_through > 0 {
        config.deliver_policy = DeliverPolicy::ByStartSequence;
        config.opt_start_seq = paid_through + 1;
    }
    config
}

/// A durable consumer. The defaults deliver every message, each until it is acknowledged.
pub fn durable_config(name: &str) -> ConsumerConfig {
    ConsumerConfig {
        durable_name: name.to_owned(),
        ..ConsumerConfig::default()
    }
}

/// The subjects that a stream stores.
pub fn subjects(names: &Namespace, stream: Stream) -> Vec<String> {
    let root = names.root(stream);
    match stream {
        Stream::Guesses => vec![root.to_owned(), format!("{root}.>"), commands(names)],
        Stream::Journal => vec![root.to_owned()],
        _ => vec![format!("{root}.>")],
    }
}

/// The filter for the log's commands and ticks.
pub fn commands(names: &Namespace) -> String {
    format!("{names}.commands.>")
}

/// What the guess stream's subjects are until a restore has finished. Publishers do not reach such
/// a stream, and workers of every release refuse it. `attempt` tells one restore from another.
pub fn subjects_while_restoring(names: &Namespace, attempt: &str) -> Vec<String> {
    // The restore itself may have to append a command.
    vec![restoring_subject(names, attempt), commands(names)]
}

/// The subject that marks a restore as unfinished. Nothing is ever published to it.
pub fn restoring_subject(names: &Namespace, attempt: &str) -> String {
    format!("_RESTORING.{names}.{attempt}")
}

pub fn is_being_restored(names: &Namespace, config: &StreamConfig) -> bool {
    let mark = restoring_subject(names, "");
    let mut subjects = config.subjects.iter();
    subjects.any(|subject| subject.starts_with(&mark))
}

/// Has the journal repeat each batch that it stores, which is how workers follow it without polling.
pub fn journal_republish(names: &Namespace) -> Republish {
    Republish {
        src: names.root(Stream::Journal).to_owned(),
        dest: journal::live_subject(names).to_string(),
        headers_only: false,
    }
}

/// A `republish` with which the results stream announces results in place of the workers. New
/// streams never get it, as it passes on the headers of atomic batches. It is accepted on an
/// existing stream because nats-server 2.9 cannot remove it.
pub fn results_republish(names: &Namespace) -> Republish {
    Republish {
        src: format!("{}.>", names.root(Stream::Results)),
        dest: format!("{}.>", names.live_root()),
        headers_only: false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_broker_is_sent_these_settings() {
        let sent = |stream| json!(stream_config(&Namespace::default(), stream, 3));
        let guesses = json!({
            "name": "SCORING_GUESSES",
            "subjects": ["scoring.guesses", "scoring.guesses.>", "scoring.commands.>"],
            "storage": "file", "retention": "limits", "discard": "new", "num_replicas": 3,
            "duplicate_window": 100_000_000,
        });
        assert_eq!(sent(Stream::Guesses), guesses);
        let results = json!({
            "name": "SCORING_RESULTS", "subjects": ["scoring.results.>"],
            "storage": "file", "retention": "limits", "discard": "new", "num_replicas": 3,
            "allow_direct": true,
        });
        assert_eq!(sent(Stream::Results), results);
        let journal = json!({
            "name": "SCORING_JOURNAL", "subjects": ["scoring.journal"],
            "storage": "file", "retention": "limits", "discard": "new", "num_replicas": 3,
            "republish": {"src": "scoring.journal", "dest": "scoring.journalled"},
        });
        assert_eq!(sent(Stream::Journal), journal);
        let consumer = json!({
            "durable_name": "workers", "deliver_policy": "all", "ack_policy": "explicit",
            "ack_wait": 30_000_000_000_u64, "max_deliver": -1, "max_ack_pending": 65_536,
            "max_waiting": 4096,
        });
        assert_eq!(json!(consumer_config(None)), consumer);
    }
}
