//! Refuses the servers and the settings that would break a guarantee.

use std::time::Duration;

use scoring_client::{CONSUMER, Namespace, Stream};
use serde_json::{Value, json};

use super::layout;
use crate::broker::config::{
    AckPolicy, ConsumerConfig, DeliverPolicy, DiscardPolicy, PersistenceMode, RetentionPolicy,
    StorageType, StreamConfig,
};
use crate::broker::version::Version;

const OLDEST_SERVER: Version = Version(2, 9, 10);

/// On a replicated stream, earlier servers could let two writes pass the uniqueness check.
const OLDEST_FOR_REPLICAS: Version = Version(2, 11, 0);

/// The least `max_msg_size` that every outcome fits in.
const LARGEST_OUTCOME: u64 = 1 << 20;

const SHORTEST_PULL: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
pub enum Unsafe {
    #[error("nats-server {server} is too old; upgrade to 2.9.10 or later")]
    OldServer { server: String },
    #[error(
        "{replicas} replicas need nats-server 2.11 or later, and this is {server}: \
         before 2.11 a replicated stream can store two results for one id"
    )]
    ReplicasOnOldServer { server: String, replicas: u8 },
    #[error("a restore of this namespace has not finished; if it stopped, run it again")]
    UnfinishedRestore,
    #[error("{owner} has {setting} {value}, and needs {needs}: otherwise {harm}")]
    Setting {
        owner: String,
        setting: &'static str,
        value: Value,
        needs: String,
        harm: &'static str,
    },
}

pub fn check_server(server: &str, replicas: u8) -> Result<(), Unsafe> {
    let version = Version::read(server);
    let server = server.to_owned();
    if version < OLDEST_SERVER {
        return Err(Unsafe::OldServer { server });
    }
    if replicas > 1 && version < OLDEST_FOR_REPLICAS {
        return Err(Unsafe::ReplicasOnOldServer { server, replicas });
    }
    Ok(())
}

/// `horizon` is the guess stream's `max_age`.
pub fn check_stream(
    names: &Namespace,
    stream: Stream,
    config: &StreamConfig,
    horizon: Option<Duration>,
) -> Result<(), Unsafe> {
    let check = ConfigCheck {
        owner: format!("stream {}", names.stream(stream)),
        config,
    };
    if layout::is_being_restored(names, config) {
        return Err(Unsafe::UnfinishedRestore);
    }
    if !stores_its_subjects(names, stream, config) {
        let needs = layout::subjects(names, stream).join(" and ");
        return check.refuse("subjects", &needs, "messages go unstored");
    }
    check.keeps_what_it_confirms()?;
    if matches!(stream, Stream::Guesses | Stream::Journal | Stream::Books) {
        let limits = [("max_msgs_per_subject", config.max_msgs_per_subject.is_set())];
        check.all_unset(limits, "a new message pushes out an old one")?;
    }
    if stream == Stream::Guesses {
        return check.leaves_commands_alone(names);
    }
    check.suits_the_workers_writes(names, stream)?;

    let expires_too_soon = |age| horizon.is_none_or(|horizon| age <= horizon);
    if config.max_age.get().is_some_and(expires_too_soon) {
        let needs = format!(
            "it unset or longer than that of {}",
            names.stream(Stream::Guesses)
        );
        let harm = "a kept guess outlives its outcome and can be scored twice";
        return check.refuse("max_age", &needs, harm);
    }
    Ok(())
}

pub fn check_consumer(config: &ConsumerConfig) -> Result<(), Unsafe> {
    let check = ConfigCheck {
        owner: format!("consumer {CONSUMER}"),
        config,
    };
    if config.ack_policy != AckPolicy::Explicit {
        let harm = "a batch counts as done before its outcomes are stored";
        return check.refuse("ack_policy", "explicit", harm);
    }
    if config.deliver_policy != DeliverPolicy::All {
        return check.refuse("deliver_policy", "all", "earlier outcomes are never stored");
    }
    let gives_up = [("max_deliver", config.max_deliver.is_set())];
    check.all_unset(gives_up, "outcomes are silently left behind")?;
    let filters = [
        ("filter_subject", !config.filter_subject.is_empty()),
        ("filter_subjects", !config.filter_subjects.is_empty()),
    ];
    check.all_unset(filters, "some outcomes are never stored")?;
    let drops_bodies = [("headers_only", config.headers_only)];
    check.all_unset(drops_bodies, "every batch looks empty")?;
    if config
        .max_expires
        .get()
        .is_some_and(|most| most < SHORTEST_PULL)
    {
        let harm = "idle workers send pulls without a pause";
        return check.refuse("max_expires", "100ms or more", harm);
    }
    let takes_no_pulls = [
        ("deliver_subject", !config.deliver_subject.is_empty()),
        ("priority_groups", !config.priority_groups.is_empty()),
    ];
    check.all_unset(takes_no_pulls, "pulls are refused")
}

fn stores_its_subjects(names: &Namespace, stream: Stream, config: &StreamConfig) -> bool {
    let is_listed = |subject: &String| config.subjects.contains(subject);
    if layout::subjects(names, stream).iter().all(is_listed) {
        return true;
    }
    // Where subjects have a fixed length, `results.*.*` is as good as `results.>`.
    let tail = match stream {
        Stream::Settlements => ".*",
        Stream::Results => ".*.*",
        Stream::Rejected => ".*.*.*",
        _ => return false,
    };
    is_listed(&format!("{}{tail}", names.root(stream)))
}

/// Whether a filter, or the destination of a transform, can stand for a command's subject. An empty
/// one stands for every subject.
fn may_match_a_command(names: &Namespace, pattern: &str) -> bool {
    let mut tokens = pattern.split('.');
    for expected in [&names.to_string(), "commands"] {
        match tokens.next() {
            Some(token) if token == expected || token == "*" => {}
            // A transform's function may give any number of tokens.
            Some(token) => {
                return matches!(token, "" | ">") || token.contains("{{") || is_placeholder(token);
            }
            None => return false,
        }
    }
    tokens.next().is_some()
}

/// As in `$1`.
fn is_placeholder(token: &str) -> bool {
    token
        .strip_prefix('$')
        .is_some_and(|rest| rest.parse::<u8>().is_ok())
}

/// A configuration that is being checked, and whose it is.
struct ConfigCheck<'a, C> {
    owner: String,
    config: &'a C,
}

impl<C: serde::Serialize> ConfigCheck<'_, C> {
    fn refuse(&self, setting: &'static str, needs: &str, harm: &'static str) -> Result<(), Unsafe> {
        Err(Unsafe::Setting {
            owner: self.owner.clone(),
            setting,
            value: json!(self.config)[setting].take(),
            needs: needs.to_owned(),
            harm,
        })
    }

    /// Each of `settings` is a name, and whether that setting is set.
    fn all_unset<const N: usize>(
        &self,
        settings: [(&'static str, bool); N],
        harm: &'static str,
    ) -> Result<(), Unsafe> {
        match settings.into_iter().find(|&(_, is_set)| is_set) {
            Some((setting, _)) => self.refuse(setting, "it unset", harm),
            None => Ok(()),
        }
    }
}

impl ConfigCheck<'_, StreamConfig> {
    fn keeps_what_it_confirms(&self) -> Result<(), Unsafe> {
        let config = self.config;
        if config.storage != StorageType::File {
            return self.refuse("storage", "file", "a restart loses it");
        }
        if config.retention != RetentionPolicy::Limits {
            return self.refuse("retention", "limits", "messages vanish once they are read");
        }
        let takes_no_writes = [
            ("no_ack", config.no_ack),
            ("sealed", config.sealed),
            ("mirror", config.mirror.is_some()),
            ("allow_msg_counter", config.allow_msg_counter),
        ];
        self.all_unset(takes_no_writes, "no write is confirmed")?;
        let writes_later = [(
            "persist_mode",
            config.persist_mode != PersistenceMode::Default,
        )];
        self.all_unset(writes_later, "a write is confirmed before it is made")?;
        let erasers = [
            ("allow_rollup_hdrs", config.allow_rollup_hdrs),
            ("allow_msg_ttl", config.allow_msg_ttl),
        ];
        self.all_unset(erasers, "a header can erase messages")?;
        let can_fill = config.max_msgs.is_set() || config.max_bytes.is_set();
        if can_fill && config.discard != DiscardPolicy::New {
            return self.refuse("discard", "new", "a full stream drops its oldest messages");
        }
        Ok(())
    }

    /// Refuses a `republish` or a transform that touches commands. One on guesses alone is allowed.
    fn leaves_commands_alone(&self, names: &Namespace) -> Result<(), Unsafe> {
        let needs = format!("it to leave out {}", layout::commands(names));
        let touches = |pattern: &str| may_match_a_command(names, pattern);
        if (self.config.republish.as_ref()).is_some_and(|republish| touches(&republish.src)) {
            return self.refuse("republish", &needs, "games' secrets get out");
        }
        if let Some(transform) = &self.config.subject_transform {
            let subject = |end| transform[end].as_str().unwrap_or_default();
            if touches(subject("src")) || touches(subject("dest")) {
                let harm = "a command is taken for a guess, or a guess for a command";
                return self.refuse("subject_transform", &needs, harm);
            }
        }
        Ok(())
    }

    fn suits_the_workers_writes(&self, names: &Namespace, stream: Stream) -> Result<(), Unsafe> {
        let config = self.config;
        let renames = [("subject_transform", config.subject_transform.is_some())];
        self.all_unset(renames, "messages are not stored where workers look")?;
        if config
            .max_msg_size
            .get()
            .is_some_and(|size| size < LARGEST_OUTCOME)
        {
            let harm = "a large message can never be stored";
            return self.refuse("max_msg_size", "1 MiB or more", harm);
        }
        let expires = ("max_age", config.max_age.is_set());
        let republishes = ("republish", config.republish.is_some());
        match stream {
            Stream::Results if config.republish != Some(layout::results_republish(names)) => {
                self.all_unset([republishes], "workers do not announce results")
            }
            Stream::Settlements => self.all_unset([expires], "a game can be settled twice"),
            Stream::Journal => {
                let live = Some(layout::journal_republish(names));
                if config.republish != live {
                    let needs = json!(live).to_string();
                    return self.refuse("republish", &needs, "workers do not hear of decisions");
                }
                self.all_unset(
                    [expires],
                    "decisions vanish before their outcomes are stored",
                )
            }
            Stream::Books => {
                let harm = "games vanish or their secrets get out";
                self.all_unset([expires, republishes], harm)
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use scoring_client::Stream::*;

    use super::*;

    const MINUTE: u64 = 60_000_000_000;

    /// A configuration as the broker would send it, with one setting changed.
    fn with<C: serde::de::DeserializeOwned>(mut config: Value, setting: &str, value: &Value) -> C {
        config[setting] = value.clone();
        serde_json::from_value(config).unwrap()
    }

    /// Under a horizon of a minute, and with the server's default of dropping old messages.
    fn check(stream: Stream, setting: &str, value: &Value) -> Result<(), Unsafe> {
        let names = Namespace::default();
        let mut config = layout::stream_config(&names, stream, 1);
        config.discard = DiscardPolicy::Old;
        let config = with(json!(config), setting, value);
        check_stream(&names, stream, &config, Some(Duration::from_nanos(MINUTE)))
    }

    #[test]
    fn a_stream_setting_that_breaks_a_guarantee_is_named() {
        for (stream, setting, value) in [
            (Guesses, "subjects", json!(["scoring.guesses"])),
            (Results, "subjects", json!(["scoring.results.*"])),
            (Guesses, "storage", json!("memory")),
            (Guesses, "storage", json!("from_a_later_server")),
            (Guesses, "retention", json!("workqueue")),
            (Guesses, "max_msgs_per_subject", json!(5)),
            (Guesses, "allow_rollup_hdrs", json!(true)),
            (Guesses, "allow_msg_ttl", json!(true)),
            (Guesses, "allow_msg_counter", json!(true)),
            (Guesses, "mirror", json!({"name": "OTHER"})),
            (Results, "sealed", json!(true)),
            (Results, "persist_mode", json!("async")),
            (Results, "no_ack", json!(true)),
            (Results, "subject_transform", json!({"dest": "other.>"})),
            (Results, "republish", json!({"src": ">", "dest": "other.>"})),
            (Journal, "republish", json!(null)),
            (Journal, "max_age", json!(9 * MINUTE)),
            (Journal, "max_msgs_per_subject", json!(5)),
            (
                Guesses,
                "subjects",
                json!(["scoring.guesses", "scoring.guesses.>"]),
            ),
            (Guesses, "republish", json!({"src": "", "dest": "leak.>"})),
            (
                Guesses,
                "republish",
                json!({"src": "*.commands.G", "dest": "leak.*"}),
            ),
            (
                Guesses,
                "subject_transform",
                json!({"src": "scoring.>", "dest": "other.>"}),
            ),
            (
                Guesses,
                "subject_transform",
                json!({"src": "in.>", "dest": "scoring.commands.>"}),
            ),
            (
                Guesses,
                "subject_transform",
                json!({"src": "in.*.*", "dest": "scoring.$1.$2"}),
            ),
            (Results, "max_age", json!(MINUTE)),
            (Rejected, "max_msg_size", json!(1_048_575)),
            (Books, "republish", json!({"src": ">", "dest": "leak.>"})),
            (Settlements, "max_age", json!(9 * MINUTE)),
            (Books, "max_age", json!(9 * MINUTE)),
        ] {
            let error = check(stream, setting, &value).unwrap_err().to_string();
            assert!(
                error.contains(&format!(" has {setting} {value}, ")),
                "{error}"
            );
        }
    }

    #[test]
    fn a_stream_that_can_fill_must_refuse_new_messages() {
        for limit in ["max_bytes", "max_msgs"] {
            let error = check(Guesses, limit, &json!(1000)).unwrap_err().to_string();
            assert!(
                error.starts_with("stream SCORING_GUESSES has discard"),
                "{error}"
            );
        }
    }

    #[test]
    fn other_settings_are_the_operators_own() {
        for (stream, setting, value) in [
            (Guesses, "max_age", json!(MINUTE)),
            (Guesses, "max_bytes", json!(-1)),
            (
                Guesses,
                "republish",
                json!({"src": "scoring.guesses.>", "dest": "copy.>"}),
            ),
            (
                Guesses,
                "subject_transform",
                json!({"src": "in.*", "dest": "scoring.guesses.$1"}),
            ),
            (
                Results,
                "republish",
                json!({"src": "scoring.results.>", "dest": "scoring.scored.>"}),
            ),
            (Results, "max_age", json!(MINUTE + 1)),
            (Results, "subjects", json!(["scoring.results.*.*"])),
            (Rejected, "subjects", json!(["scoring.rejected.*.*.*"])),
            (Settlements, "subjects", json!(["scoring.settled.*"])),
            (Rejected, "max_msg_size", json!(1_048_576)),
            (Books, "compression", json!("s2")),
        ] {
            check(stream, setting, &value).unwrap();
        }
    }

    #[test]
    fn a_consumer_setting_that_breaks_a_guarantee_is_named() {
        let good = layout::consumer_config(None);
        check_consumer(&good).unwrap();
        for (setting, value) in [
            ("ack_policy", json!("all")),
            ("deliver_policy", json!("new")),
            ("max_deliver", json!(5)),
            ("filter_subject", json!("scoring.guesses")),
            ("filter_subjects", json!(["scoring.guesses"])),
            ("headers_only", json!(true)),
            ("deliver_subject", json!("push")),
            ("max_expires", json!(10)),
            ("priority_groups", json!(["first"])),
        ] {
            let error = check_consumer(&with(json!(good), setting, &value)).unwrap_err();
            let start = format!("consumer workers has {setting} {value}, ");
            assert!(error.to_string().starts_with(&start), "{error}");
        }
    }

    #[test]
    fn one_server_needs_2_9_10_and_replicas_need_2_11() {
        assert!(check_server("2.9.9", 1).is_err());
        assert!(check_server("2.9.10", 1).is_ok());
        assert!(check_server("2.10.29", 2).is_err());
        assert!(check_server("2.11.0-RC.1", 3).is_ok());
    }
}
