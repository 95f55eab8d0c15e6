//! The settings that the streams and the consumer need, and the checks that refuse any others.

use std::time::Duration;

use anyhow::{Result, bail};
use scoring_client::{CONSUMER, Namespace, Stream};
use serde_json::{Value, json};

pub const DEFAULT_ACK_WAIT: Duration = Duration::from_secs(30);

/// Shared by the whole fleet: a full window for each of 64 workers. The server's default would
/// starve the second.
const MAX_ACK_PENDING: u64 = 65_536;

/// Uniqueness on a replicated stream rests on a check that earlier servers could pass twice.
const REPLICAS_NEED: (u32, u32, u32) = (2, 11, 0);
const OLDEST_SERVER: (u32, u32, u32) = (2, 9, 10);

pub fn stream_config(names: &Namespace, stream: Stream, replicas: u8) -> Value {
    let mut config = json!({
        "name": names.stream(stream),
        "subjects": subjects(names, stream),
        "storage": "file",
        "retention": "limits",
        // A full stream refuses the new message, and its sender retries. Dropping an old one would
        // be silent.
        "discard": "new",
        "num_replicas": replicas,
    });
    if stream == Stream::Results {
        config["republish"] = republish(names);
        config["allow_direct"] = json!(true);
    }
    if stream == Stream::Games {
        // What makes a stream a key-value bucket to other tools.
        config["max_msgs_per_subject"] = json!(1);
        for key in ["allow_rollup_hdrs", "deny_delete", "allow_direct"] {
            config[key] = json!(true);
        }
    }
    config
}

pub fn consumer_config(ack_wait: Duration) -> Value {
    json!({
        "durable_name": CONSUMER,
        "deliver_policy": "all",
        "ack_policy": "explicit",
        "ack_wait": ack_wait.as_nanos() as u64,
        "max_deliver": -1,
        "max_ack_pending": MAX_ACK_PENDING,
        "max_waiting": 4096,
    })
}

fn subjects(names: &Namespace, stream: Stream) -> Vec<String> {
    let root = names.root(stream);
    let bare = (stream == Stream::Guesses).then(|| root.to_owned());
    bare.into_iter().chain([format!("{root}.>")]).collect()
}

/// The stream announces only what it stored, which a second publish from the worker could not
/// promise.
fn republish(names: &Namespace) -> Value {
    json!({"src": format!("{}.>", names.root(Stream::Results)), "dest": format!("{}.>", names.live_root())})
}

/// Reads `2.11.0`, and passes over a suffix such as `-RC.1`.
pub fn version(text: &str) -> (u32, u32, u32) {
    let mut parts = text
        .split(['.', '-', '+'])
        .map(|part| part.trim().parse().unwrap_or(0));
    let mut next = || parts.next().unwrap_or(0);
    (next(), next(), next())
}

pub fn check_server(server: &str, replicas: u64) -> Result<()> {
    if version(server) < OLDEST_SERVER {
        bail!("nats-server {server} is too old; upgrade to 2.9.10 or later");
    }
    if replicas > 1 && version(server) < REPLICAS_NEED {
        bail!(
            "{replicas} replicas need nats-server 2.11 or later, and this is {server}: \
             before 2.11 a replicated stream can store two results for one id"
        );
    }
    Ok(())
}

/// A configuration under test, with its name for errors.
struct Settings<'a>(String, &'a Value);

impl Settings<'_> {
    fn refuse(&self, key: &str, expected: &str, harm: &str) -> Result<()> {
        bail!(
            "{} has {key} {}, and needs {expected}: otherwise {harm}",
            self.0,
            self.1[key]
        )
    }

    fn is(&self, key: &str, expected: &str, harm: &str) -> Result<()> {
        if self.1[key] == expected {
            Ok(())
        } else {
            self.refuse(key, expected, harm)
        }
    }

    fn has(&self, key: &str) -> bool {
        match &self.1[key] {
            Value::Null => false,
            Value::Bool(on) => *on,
            Value::Number(limit) => limit.as_i64() > Some(0),
            Value::String(text) => !matches!(text.as_str(), "" | "default"),
            Value::Array(items) => !items.is_empty(),
            Value::Object(_) => true,
        }
    }

    fn lacks(&self, keys: &[&str], harm: &str) -> Result<()> {
        keys.iter()
            .find(|key| self.has(key))
            .map_or(Ok(()), |key| self.refuse(key, "it unset", harm))
    }
}

pub fn max_age(config: &Value) -> Option<Duration> {
    config["max_age"]
        .as_u64()
        .filter(|&nanos| nanos > 0)
        .map(Duration::from_nanos)
}

/// `horizon` is the guess stream's `max_age`.
pub fn check_stream(
    names: &Namespace,
    stream: Stream,
    config: &Value,
    horizon: Option<Duration>,
) -> Result<()> {
    let settings = Settings(format!("stream {}", names.stream(stream)), config);
    let wanted = subjects(names, stream);
    let listed = |subject: &str| {
        config["subjects"]
            .as_array()
            .is_some_and(|all| all.iter().any(|s| s == subject))
    };
    // `results.*.*` catches as much as `results.>`, but a guess's tail may be of any length.
    let exact = |tokens| listed(&format!("{}{}", names.root(stream), ".*".repeat(tokens)));
    let is_exact = match stream {
        Stream::Settlements => exact(1),
        Stream::Results | Stream::Sealed => exact(2),
        Stream::Rejected => exact(3),
        _ => false,
    };
    if !wanted.iter().all(|subject| listed(subject)) && !is_exact {
        settings.refuse("subjects", &wanted.join(" and "), "messages go unstored")?;
    }
    settings.is("storage", "file", "a restart loses it")?;
    settings.is("retention", "limits", "messages vanish once they are read")?;
    settings.lacks(
        &["no_ack", "sealed", "mirror", "allow_msg_counter"],
        "no write is confirmed",
    )?;
    settings.lacks(&["persist_mode"], "a write is confirmed before it is made")?;
    if stream != Stream::Games {
        settings.lacks(
            &["allow_rollup_hdrs", "allow_msg_ttl"],
            "a header can erase messages",
        )?;
    }
    if settings.has("max_msgs") || settings.has("max_bytes") {
        settings.is("discard", "new", "a full stream drops its oldest messages")?;
    }
    if stream == Stream::Guesses {
        return settings.lacks(
            &["max_msgs_per_subject"],
            "a new guess pushes out an old one",
        );
    }
    settings.lacks(
        &["subject_transform"],
        "outcomes are not stored under their ids",
    )?;
    if config["max_msg_size"]
        .as_i64()
        .is_some_and(|size| (1..1 << 20).contains(&size))
    {
        settings.refuse(
            "max_msg_size",
            "1 MiB or more",
            "a large outcome can never be stored",
        )?;
    }
    if stream == Stream::Results {
        let (have, want) = (&config["republish"], republish(names));
        if have["src"] != want["src"]
            || have["dest"] != want["dest"]
            || have["headers_only"] == true
        {
            settings.refuse(
                "republish",
                &want.to_string(),
                "live subscribers hear nothing",
            )?;
        }
    }
    match stream {
        Stream::Sealed => settings.lacks(&["republish"], "a blind game's results get out")?,
        Stream::Settlements => settings.lacks(&["max_age"], "a game can be settled twice")?,
        Stream::Games => settings.lacks(
            &["max_age", "republish"],
            "games vanish or their secrets get out",
        )?,
        Stream::Boards => settings.lacks(
            &["max_age", "republish"],
            "final boards vanish or sealed scores get out",
        )?,
        _ => {}
    }
    if max_age(config).is_some_and(|age| horizon.is_none_or(|horizon| age <= horizon)) {
        let expected = format!(
            "it unset or longer than that of {}",
            names.stream(Stream::Guesses)
        );
        settings.refuse(
            "max_age",
            &expected,
            "a kept guess outlives its outcome and can be scored twice",
        )?;
    }
    Ok(())
}

pub fn check_consumer(config: &Value) -> Result<()> {
    let settings = Settings(format!("consumer {CONSUMER}"), config);
    settings.is(
        "ack_policy",
        "explicit",
        "a guess is settled before its outcome is stored",
    )?;
    settings.is("deliver_policy", "all", "earlier guesses are never scored")?;
    settings.lacks(&["max_deliver"], "a guess is silently left behind")?;
    settings.lacks(
        &["filter_subject", "filter_subjects"],
        "some guesses are never scored",
    )?;
    settings.lacks(&["headers_only"], "every guess looks empty")?;
    settings.lacks(
        &[
            "deliver_subject",
            "max_batch",
            "max_bytes",
            "max_expires",
            "priority_groups",
        ],
        "pulls are refused",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(mut config: Value, changes: &Value) -> Value {
        config
            .as_object_mut()
            .unwrap()
            .extend(changes.as_object().unwrap().clone());
        config
    }

    #[test]
    fn a_setting_that_breaks_a_guarantee_is_named() {
        let names = Namespace::default();
        for (stream, changes, named) in [
            (
                Stream::Guesses,
                json!({"subjects": ["scoring.guesses"]}),
                "subjects",
            ),
            (Stream::Guesses, json!({"storage": "memory"}), "storage"),
            (
                Stream::Guesses,
                json!({"retention": "workqueue"}),
                "retention",
            ),
            (
                Stream::Guesses,
                json!({"max_bytes": 1000, "discard": "old"}),
                "discard",
            ),
            (
                Stream::Guesses,
                json!({"max_msgs_per_subject": 5}),
                "max_msgs_per_subject",
            ),
            (
                Stream::Guesses,
                json!({"allow_rollup_hdrs": true}),
                "allow_rollup_hdrs",
            ),
            (
                Stream::Results,
                json!({"persist_mode": "async"}),
                "persist_mode",
            ),
            (Stream::Results, json!({"no_ack": true}), "no_ack"),
            (Stream::Results, json!({"republish": null}), "republish"),
            (
                Stream::Results,
                json!({"max_age": 60_000_000_000_u64}),
                "max_age",
            ),
            (
                Stream::Rejected,
                json!({"max_msg_size": 100}),
                "max_msg_size",
            ),
            (
                Stream::Sealed,
                json!({"republish": {"dest": "leak.>"}}),
                "republish",
            ),
            (
                Stream::Settlements,
                json!({"max_age": u64::MAX >> 1}),
                "max_age",
            ),
        ] {
            let (good, horizon) = (
                stream_config(&names, stream, 1),
                Some(Duration::from_secs(60)),
            );
            check_stream(&names, stream, &good, horizon).unwrap();
            let error = check_stream(&names, stream, &with(good, &changes), horizon)
                .unwrap_err()
                .to_string();
            assert!(
                error.contains(&format!("{} has {named} ", names.stream(stream))),
                "{error}"
            );
        }
        for changes in [
            json!({"ack_policy": "all"}),
            json!({"deliver_policy": "new"}),
            json!({"max_deliver": 5}),
            json!({"filter_subject": "scoring.guesses"}),
            json!({"headers_only": true}),
            json!({"deliver_subject": "push"}),
        ] {
            let error = check_consumer(&with(consumer_config(DEFAULT_ACK_WAIT), &changes))
                .unwrap_err()
                .to_string();
            assert!(
                error.contains(changes.as_object().unwrap().keys().next().unwrap()),
                "{error}"
            );
        }
    }

    #[test]
    fn versions_compare_as_numbers() {
        assert!(check_server("2.9.9", 1).is_err() && check_server("2.10.29", 3).is_err());
        assert!(check_server("2.9.10", 1).is_ok() && check_server("2.11.0-RC.1", 3).is_ok());
    }
}
